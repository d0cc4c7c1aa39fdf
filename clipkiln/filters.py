"""Filters, all off by default, in the order of their cost: columns, then probing, then pixels."""

import functools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta

from clipkiln.errors import BadInput, Filtered, UsageError
from clipkiln.manifests import text
from clipkiln.manifests.media import stem
from clipkiln.records import Record
from clipkiln.store.outcomes import Facts
from clipkiln.util.specs import Number, Path
from clipkiln.util.wording import amount


@dataclass(frozen=True)
class Range:
    """Optional lower and upper limits on a value, both inclusive."""

    min: Number | None = None
    max: Number | None = None

    def __post_init__(self) -> None:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"min={self.min:g} is above max={self.max:g}, so nothing can pass")

    def check(self, value: float, key: str, what: str) -> None:
        reason = key.split(".", 1)[-1]
        if self.min is not None and not value >= self.min:  # NaN passes neither test
            raise Filtered(reason, f"{what} is {value:g}, below filter.{key}.min={self.min:g}.")
        if self.max is not None and not value <= self.max:
            raise Filtered(reason, f"{what} is {value:g}, above filter.{key}.max={self.max:g}.")


@dataclass(frozen=True)
class Filters:
    include: Path | None = None
    exclude: Path | None = None
    """`include` and `exclude` are text files that list one source name per line."""
    caption_length: Range = Range()
    columns: dict[str, Range] = field(default_factory=dict)
    duration: Range = Range()
    resolution: Range = Range()
    aspect: Range = Range()
    fps: Range = Range()
    brightness: Range = Range()
    motion: Range = Range()
    duplicates: Literal["exact", "similar", "semantic", "mark"] | None = None
    """Which copies to drop. `mark` drops none, but stores the hashes that `verify` compares."""
    duplicate_distance: Annotated[float, Meta(ge=0, le=0.3)] = 0.1
    duplicate_similarity: Annotated[float, Meta(ge=0.5, le=1)] = 0.9
    scores: dict[str, Range] = field(default_factory=dict)

    def identity(self) -> "Filters":
        """Returns what is hashed. Keys that are UNSET are left out, as released versions did."""
        unset: Any = UNSET  # duplicates are judged anew by every run
        return replace(self, scores=self.limited_scores or unset, duplicate_similarity=unset)

    @property
    def limited_scores(self) -> dict[str, Range]:
        return {name: limits for name, limits in self.scores.items() if limits != Range()}

    @property
    def unstored_scores(self) -> dict[str, Range]:
        """The limits under `brightness` and `motion`, whose scores samples do not get."""
        both = {"brightness": self.brightness, "motion": self.motion}
        return both if any(limits != Range() for limits in both.values()) else {}

    @property
    def drops_duplicates(self) -> bool:
        return self.duplicates in ("exact", "similar", "semantic")

    @functools.cached_property
    def lists(self) -> tuple[set[str] | None, set[str]]:
        """The names in `include`, if it is set, and in `exclude`."""
        return _names(self.include) if self.include else None, _names(self.exclude)

    def list_notes(self, sources: Iterable[str]) -> Iterator[str]:
        """Names the lines of `include` and `exclude` that match none of the sources."""
        unmatched = {"include": set(self.lists[0] or ()), "exclude": set(self.lists[1])}
        for source in sources if any(unmatched.values()) else ():
            for names in unmatched.values():
                names -= {source, stem(source)}
        for key, names in unmatched.items():
            if names:
                shown = ", ".join(map(repr, sorted(names)[:5]))
                yield f"filter.{key} has {amount(len(names), 'line')} matching no source: {shown}."

    def check_caption(self, caption: str | None) -> None:
        self.caption_length.check(len(caption or ""), "caption_length", "its caption length")

    def check_record(self, record: Record) -> None:
        included, excluded = self.lists
        if included is not None or excluded:
            names = {record.source, stem(record.source)}
            if included is not None and names.isdisjoint(included):
                raise Filtered("not_included", "filter.include does not list it.")
            if names & excluded:
                raise Filtered("excluded", "filter.exclude lists it.")
        for name, limits in self.columns.items():
            limits.check(_number(record.extra.get(name), name), f"columns.{name}", f"its {name}")

    def check_source(self, facts: Facts) -> None:
        self.duration.check(facts.duration, "duration", "its duration in seconds")
        self.resolution.check(min(facts.height, facts.width), "resolution", "its shorter side")
        self.aspect.check(facts.width / facts.height, "aspect", "its width over its height")
        self.fps.check(facts.fps, "fps", "its frame rate")

    def check_scores(self, scores: Mapping[str, float]) -> None:
        """Raises Filtered if a score is out of range. A score that the clip lacks passes."""
        for prefix, ranges in (("", self.unstored_scores), ("scores.", self.scores)):
            for name, score in scores.items():
                ranges.get(name, Range()).check(score, prefix + name, f"its clip's {name}")


def _number(value: Any, column: str) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        raise BadInput(
            "bad_value", f"its {column} is {value!r}, but filter.columns needs a number there."
        ) from None


def _names(path: str | None) -> set[str]:
    if path is None:
        return set()
    try:
        lines = text.read_lines(path)
        return {line.strip() for _, line in lines} - {""}
    except OSError as error:
        raise UsageError(f"The list {path} cannot be read: {error.strerror}.") from None
