"""Filters, all off by default, in the order of their cost: columns, then probing, then pixels."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from msgspec import Meta

from clipkiln.errors import BadInput, Filtered, UsageError
from clipkiln.manifests import text
from clipkiln.manifests.media import stem
from clipkiln.records import Record
from clipkiln.store.outcomes import ClipOutcome, Facts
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
        reason = key.removeprefix("columns.")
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
    duplicates: Literal["exact", "similar", "mark"] | None = None
    """Which copies to drop. `mark` drops none, but stores the hashes that `verify` compares."""
    duplicate_distance: Annotated[float, Meta(ge=0, le=0.3)] = 0.1

    @property
    def needs_scores(self) -> bool:
        return self.brightness != Range() or self.motion != Range()

    @property
    def drops_duplicates(self) -> bool:
        return self.duplicates in ("exact", "similar")

    @functools.cached_property
    def _lists(self) -> tuple[set[str] | None, set[str]]:
        return _names(self.include) if self.include else None, _names(self.exclude)

    @functools.cached_property
    def _unmatched(self) -> dict[str, set[str]]:
        included, excluded = self._lists
        return {"include": set(included or ()), "exclude": set(excluded)}

    def list_notes(self) -> Iterator[str]:
        """Names the lines of `include` and `exclude` that no record checked so far has matched."""
        for key, names in self._unmatched.items():
            if names:
                shown = ", ".join(map(repr, sorted(names)[:5]))
                yield f"filter.{key} has {amount(len(names), 'line')} matching no source: {shown}."

    def check_record(self, record: Record) -> None:
        included, excluded = self._lists
        if included is not None or excluded:
            names = {record.source, stem(record.source)}
            for unmatched in self._unmatched.values():
                unmatched -= names
            if included is not None and names.isdisjoint(included):
                raise Filtered("not_included", "filter.include does not list it.")
            if names & excluded:
                raise Filtered("excluded", "filter.exclude lists it.")
        self.caption_length.check(len(record.caption or ""), "caption_length", "its caption length")
        for name, limits in self.columns.items():
            limits.check(_number(record.extra.get(name), name), f"columns.{name}", f"its {name}")

    def check_source(self, facts: Facts) -> None:
        self.duration.check(facts.duration, "duration", "its duration in seconds")
        self.resolution.check(min(facts.height, facts.width), "resolution", "its shorter side")
        self.aspect.check(facts.width / facts.height, "aspect", "its width over its height")
        self.fps.check(facts.fps, "fps", "its frame rate")

    def check_clip(self, clip: ClipOutcome) -> None:
        """Raises Filtered if a score is out of range. A score that the clip lacks passes."""
        for key, limits in (("brightness", self.brightness), ("motion", self.motion)):
            if key in clip.scores:
                limits.check(clip.scores[key], key, f"its clip's {key}")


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
        lines = text.read_lines(path, text.detect_encoding(path))
        return {line.strip() for _, line in lines} - {""}
    except OSError as error:
        raise UsageError(f"The list {path} cannot be read: {error.strerror}.") from None
