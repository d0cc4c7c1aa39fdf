"""Turns the page's requests into changes to clips, and finds those that someone else has made."""

import re
from collections.abc import Iterable, Iterator

from clipkiln.errors import UsageError
from clipkiln.review.cards import edits_of
from clipkiln.review.catalog import Catalog, Clip
from clipkiln.review.drafting import Change
from clipkiln.review.requests import ClipEdits, Rewording, Seen
from clipkiln.review.states import States, extent

OTHER_CLIPS = "The dataset has other clips now, since a build has run."
_SAME_FIELD = {"cuts": ("drop", "trim"), "caption": ("caption",), "crop": ("crop",)}


class Conflict(UsageError):
    """What an edit would replace has changed since the page showed it."""


def listed_clips(catalog: Catalog, listed: list[Seen]) -> list[Clip]:
    """After a build with other sampling, the same key may be another part of the source."""
    clips = catalog.find([entry.key for entry in listed])
    for clip, entry in zip(clips, listed, strict=True):
        if clip is None or entry.span != (extent(clip) if clip.span else (0, 0)):
            raise Conflict(OTHER_CLIPS)
    return [clip for clip in clips if clip]


def requested(states: States, clips: Iterable[Clip], edits: ClipEdits) -> Iterator[Change]:
    given = edits.model_fields_set
    crop = edits.crop and tuple(round(edge, 4) for edge in edits.crop)
    if crop and not (crop[0] < crop[2] and crop[1] < crop[3]):
        raise UsageError(
            "The crop is empty. Its left and top must be less than its right and bottom."
        )
    for clip in clips:
        if edits.drop is not None or "trim" in given:
            yield Change(clip, "cuts", _cuts(states, clip, edits))
        if "caption" in given:
            yield _captioned(clip, edits.caption or "")
        if "crop" in given:
            yield Change(clip, "crop", None if crop == (0, 0, 1, 1) else crop)


def _cuts(states: States, clip: Clip, edits: ClipEdits) -> tuple[tuple[float, float], ...]:
    start, end = extent(clip)
    if edits.drop:
        return ((start, end),)
    if edits.trim is None:
        keeps_trim = "trim" not in edits.model_fields_set and not states.dropped[clip.number]
        return states.of(clip).cuts if keeps_trim else ()
    first, last = max(start, round(edits.trim[0], 3)), min(end, round(edits.trim[1], 3))
    if clip.span is None or first >= last:
        raise UsageError("The trim keeps nothing of the clip. Drop the clip instead.")
    return tuple(cut for cut in ((start, first), (last, end)) if cut[1] - cut[0] > 0.01)


def _captioned(clip: Clip, text: str) -> Change:
    return Change(clip, "caption", re.sub(r"\r\n?", "\n", text).strip() or None)


def reworded(states: States, clips: Iterable[Clip], how: Rewording) -> Iterator[Change]:
    """Yields the captions that change. None becomes empty, since that would take an edit back."""
    pattern = re.escape(how.find)
    pattern = rf"(?<!\w){pattern}(?!\w)" if how.whole_words else pattern
    find = re.compile(pattern, re.NOFLAG if how.match_case else re.IGNORECASE)
    for clip in clips:
        old = states.caption(clip)
        if how.mode == "replace":
            new = find.sub(lambda _: how.text, old) if how.find else old
            new = re.sub("  +", " ", new) if new != old and not how.text else new
        else:
            new = {"prepend": how.text + old, "append": old + how.text, "set": how.text}[how.mode]
        if new.strip() not in ("", old.strip()):
            yield _captioned(clip, new)


def addressable(catalog: Catalog, changes: list[Change]) -> list[Change]:
    """Leaves out new edits of a record without clips, if they would hit its video's other clips."""

    def hits_others(change: Change) -> bool:
        siblings = catalog.of_source(change.clip.record.source)
        return any(sibling.span for sibling in siblings)

    kept = [c for c in changes if c.clip.span or not c.value or not hits_others(c)]
    if changes and not kept:
        raise UsageError("This record gave no clip to edit. Mend its row in the manifest.")
    return kept


def effective(states: States, changes: Iterable[Change]) -> list[Change]:
    """Leaves out the changes that the edits file already says."""
    return [c for c in changes if c.value != getattr(states.of(c.clip), c.field)]


def require_unchanged(states: States, changes: list[Change], seen: dict[int, ClipEdits]) -> None:
    """`seen` holds the edits that the page showed, by row."""
    for change in changes:
        now, shown = edits_of(change.clip, states.of(change.clip)), seen.get(change.clip.number)
        if shown and any(getattr(now, n) != getattr(shown, n) for n in _SAME_FIELD[change.field]):
            raise changed_elsewhere(change)


def changed_elsewhere(change: Change) -> Conflict:
    what = "drop or trim" if change.field == "cuts" else change.field
    return Conflict(
        f"The {what} of a clip of {change.clip.record.source} was changed meanwhile, in another "
        "tab or in the edits file. The page now shows that change."
    )
