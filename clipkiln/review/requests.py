"""What the page may ask for."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat

from clipkiln.exports.request import FormatName

Text = Annotated[str, Field(max_length=100_000, pattern=r"^[^\x00]*$")]
Share = Annotated[float, Field(ge=0, le=1)]
Seconds = tuple[FiniteFloat, FiniteFloat]


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Limit(_Request):
    """Keeps the clips whose value lies from `low` to `high`, or is among `values`."""

    column: str
    low: FiniteFloat | None = None
    high: FiniteFloat | None = None
    below: bool = False
    """Whether `high` itself is left out, as the right edge of a histogram's bar is."""
    values: list[bool | int | FiniteFloat | str | None] = []
    exclude: bool = False
    """Whether `values` are those to leave out."""


class ClipQuery(_Request):
    """Which clips to show, and in what order."""

    view: Literal["kept", "edited", "rejected", "duplicates"] = "kept"
    search: Text = ""
    meaning: bool = False
    like: str = ""
    """The key of a clip, by nearness to which the others are ordered."""
    where: Text = ""
    limits: list[Limit] = []
    group: str = ""
    """A column, for each of whose values a few clips are shown."""
    sort: str = "source"
    descending: bool = False
    offset: Annotated[int, Field(ge=0)] = 0
    limit: Annotated[int, Field(ge=1, le=200)] = 48


class ClipEdits(_Request):
    """Edits of a clip. One that is not given stays as it is, and null takes one back."""

    drop: bool | None = None
    trim: Seconds | None = None
    """The seconds to keep."""
    caption: Text | None = None
    crop: tuple[Share, Share, Share, Share] | None = None


class Seen(_Request):
    """A clip as the page shows it. An edit is refused if what it would replace has changed."""

    key: str = ""
    span: Seconds
    seen: ClipEdits | None = None


class ClipChange(Seen, ClipEdits):
    """Edits of one clip."""


class Rewording(_Request):
    mode: Literal["replace", "prepend", "append", "set"] = "replace"
    find: Text = ""
    text: Text = ""
    match_case: bool = False
    whole_words: bool = False


class BulkChange(_Request):
    """Edits of the listed clips, or else of all that match `query`."""

    clips: list[Seen] | None = None
    query: ClipQuery = ClipQuery()
    revision: str = ""
    """The state of the dataset and its edits in which the page counted the matches."""
    edits: ClipEdits = ClipEdits()
    rewording: Rewording | None = None


class ExportTarget(_Request):
    folder: Text
    format: FormatName


class JobRequest(_Request):
    """An export, or a refresh that may store a new `filter.where` or `filter.duplicates`."""

    where: Text | None = None
    seen_where: Text = ""
    duplicates: Literal["exact", "similar", "semantic", "mark"] | None = None
    export: ExportTarget | None = None
