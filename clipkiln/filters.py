"""The filter keys, and the conditions on the table of clips that they stand for."""

import contextlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from msgspec import Meta

from clipkiln import files
from clipkiln.errors import BadInput, Filtered, UsageError
from clipkiln.manifests import text
from clipkiln.manifests.media import suffix
from clipkiln.manifests.source_names import find_sources
from clipkiln.util.specs import Number, Path
from clipkiln.util.wording import amount

Row = Mapping[str, Any]
"""What is known of a clip so far, by column name in lower case. None is a known lack of value."""

EDITED = "#edited"
"""A row's entry for whether a person wrote the caption."""

# By its key, the column that each short form limits, and what messages call it.
_SHORT_FORMS = {
    "caption_length": ("caption_length", "its caption length"),
    "duration": ("source_duration", "its duration in seconds"),
    "resolution": ("source_resolution", "its shorter side"),
    "aspect": ("source_aspect", "its width over its height"),
    "fps": ("source_fps", "its frame rate"),
    "brightness": ("brightness", "its clip's brightness"),
    "motion": ("motion", "its clip's motion"),
}


@dataclass(frozen=True)
class Range:
    """Optional lower and upper limits on a value, both inclusive."""

    min: Number | None = None
    max: Number | None = None

    def __post_init__(self) -> None:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"min={self.min:g} is above max={self.max:g}, so nothing can pass")


@dataclass(frozen=True)
class Limit:
    """Keeps the clips whose value in one column lies in a range."""

    key: str
    """Its setting, below `filter.`."""
    column: str
    subject: str
    range: Range

    @property
    def columns(self) -> set[str]:
        return {self.column}

    def refusals(self, rows: Sequence[Row]) -> list[BadInput | None]:
        waivable = self.column == "caption_match"  # no model judges a person's caption
        return [None if waivable and r[EDITED] else self._refusal(r[self.column]) for r in rows]

    def _refusal(self, cell: Any) -> BadInput | None:
        reason, low, high = self.key.split(".", 1)[-1], self.range.min, self.range.max
        with contextlib.suppress(TypeError, ValueError):
            value = float(cell)
            if low is not None and not value >= low:  # NaN passes neither test
                broken = f"below filter.{self.key}.min={low:g}"
            elif high is not None and not value <= high:
                broken = f"above filter.{self.key}.max={high:g}"
            else:
                return None
            return Filtered(reason, f"{self.subject} is {value:g}, {broken}.")
        if cell is None and not self.key.startswith("columns."):
            return Filtered(reason, f"it has no {reason}, which filter.{self.key} limits.")
        message = f"{self.subject} is {cell!r}, but filter.{self.key} needs a number there."
        return BadInput("bad_value", message)


class Where:
    """Keeps the clips for which a condition in SQL is true."""

    key = "where"

    def __init__(self, condition: str) -> None:
        from clipkiln.util.conditions import named_columns  # DuckDB is slow to import

        self.condition, self.columns = condition, named_columns(condition)

    def refusals(self, rows: Sequence[Row]) -> list[BadInput | None]:
        from clipkiln.util.conditions import matching_values

        values = {name: [row[name] for row in rows] for name in self.columns}
        kept = set(matching_values(values, len(rows), self.condition))
        refusal = Filtered("where", f"it does not meet filter.where={self.condition}")
        return [None if number in kept else refusal for number in range(len(rows))]


Condition = Limit | Where


@dataclass(frozen=True)
class Filters:
    include: Path | None = None
    """A text file with a video on each line. Only these are kept."""
    exclude: Path | None = None
    """A text file with a video on each line. These are left out."""
    where: str | None = None
    """A condition in SQL on the table of clips, such as `sharpness > 20 AND width > height`."""
    caption_length: Range = Range()
    """The caption's length in characters, before cleaning."""
    columns: dict[str, Range] = field(default_factory=dict)
    """Any numeric column of the manifest, a join or an annotator."""
    duration: Range = Range()
    """The seconds in the record's span."""
    resolution: Range = Range()
    """The source's shorter side in pixels, as displayed."""
    aspect: Range = Range()
    """The source's width over its height."""
    fps: Range = Range()
    """The source's frame rate."""
    brightness: Range = Range()
    """The clip's mean luma, from 0 to 255. Under 16 is black."""
    motion: Range = Range()
    """The mean change of luma between the clip's frames. Under 0.2 is static."""
    duplicates: Literal["exact", "similar", "clips", "semantic", "mark"] | None = None
    """Which copies to drop. `mark` drops none, but stores the hashes that `verify` compares."""
    duplicate_distance: Annotated[float, Meta(ge=0, le=0.3)] = 0.1
    """For `similar`: how far two copies' pictures may differ, as a share of their contrast."""
    duplicate_similarity: Annotated[float, Meta(ge=0.5, le=1)] = 0.9
    """For `semantic`: the lowest cosine between the embeddings of two copies."""
    scores: dict[str, Range] = field(default_factory=dict)
    """Any score, which is then also stored."""

    def conditions(self) -> list[Condition]:
        """Returns the conditions that are set, in the order in which they give a clip's reason."""
        limits = [Limit(key, *form, getattr(self, key)) for key, form in _SHORT_FORMS.items()]
        limits[1:1] = [
            Limit(f"columns.{name}", f"extra.{name.lower()}", f"its {name}", limit)
            for name, limit in self.columns.items()
        ]
        limits += [
            Limit(f"scores.{name}", name.lower(), f"its clip's {name}", limit)
            for name, limit in self.scores.items()
        ]
        where = [Where(self.where)] if self.where else []
        return [*(limit for limit in limits if limit.range != Range()), *where]

    @property
    def drops_duplicates(self) -> bool:
        return self.duplicates not in (None, "mark")


class SourceLists:
    """The sources that `filter.include` and `filter.exclude` name."""

    def __init__(self, filters: Filters, paths: Callable[[], Iterable[tuple[str, str]]]) -> None:
        """`paths` gives each listed source with its full path."""
        self.notes: list[str] = []
        self.included = self._read("include", filters.include, paths) if filters.include else None
        self.excluded = self._read("exclude", filters.exclude, paths) if filters.exclude else set()

    def _read(
        self, key: str, path: str, paths: Callable[[], Iterable[tuple[str, str]]]
    ) -> set[str]:
        names, links = _names(path), key == "exclude"
        # A long list is mostly of sources as they are called, and those need no search.
        listed = set() if links else {s for s, _ in paths() if s in names and suffix(s)}
        found = find_sources(names - listed, paths(), files.parent(path), links)
        if unmatched := sorted(name for name, sources in found.items() if not sources):
            count, shown = amount(len(unmatched), "line"), ", ".join(map(repr, unmatched[:5]))
            self.notes.append(f"filter.{key} has {count} matching no source: {shown}.")
        return listed.union(*found.values())

    def refusal(self, source: str) -> Filtered | None:
        if self.included is not None and source not in self.included:
            return Filtered("not_included", "filter.include does not list it.")
        return Filtered("excluded", "filter.exclude lists it.") if source in self.excluded else None


def first_refusals(conditions: Iterable[Condition], rows: Sequence[Row]) -> list[BadInput | None]:
    """Returns each row's first refusal, by the conditions whose columns it already has."""
    refusals: list[BadInput | None] = [None] * len(rows)
    for condition in conditions:
        needed = condition.columns
        ready = [n for n, row in enumerate(rows) if not refusals[n] and needed <= row.keys()]
        found = condition.refusals([rows[number] for number in ready]) if ready else []
        for number, refusal in zip(ready, found, strict=True):
            refusals[number] = refusal
    return refusals


def _names(path: str) -> set[str]:
    try:
        return {line.strip().strip('"') for _, line in text.read_lines(path)} - {""}
    except OSError as error:
        raise UsageError(f"The list {path} cannot be read: {error.strerror}.") from None
