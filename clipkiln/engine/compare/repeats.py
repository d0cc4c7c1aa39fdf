"""Finds single clips that repeat others, within a source or across sources."""

import contextlib
import sqlite3
from collections.abc import Iterable, Iterator

import msgspec
from msgspec.structs import replace

from clipkiln.store.footage import covered_seconds
from clipkiln.store.outcomes import DUPLICATE, Outcome
from clipkiln.store.views import Part, View
from clipkiln.video.analysis import clip_signatures, signature
from clipkiln.video.analysis.clip_signatures import Echo

# Repeats last as long as each other, within these seconds or this share.
_SECONDS, _SHARE = 0.25, 0.1


class _Clip(msgspec.Struct, array_like=True):
    source: str
    span: tuple[float, float]
    part: Part
    stored: bytes
    middle: bytes
    """The signatures of the part that is stored, and of the frame's middle."""

    def repeats(self, other: "_Clip", most: float) -> bool:
        """Two showings may have other crops, as if one has subtitles. Their middles then decide."""
        (start, end), (other_start, other_end) = self.span, other.span
        if self.source == other.source and min(end, other_end) - max(start, other_start) > 1e-3:
            return False  # the settings or the manifest ask for these seconds twice
        if signature.distance(self.stored, other.stored) <= most:
            return True
        return self.part != other.part and signature.distance(self.middle, other.middle) <= most


def without_repeats(ranked: Iterable[Outcome], distance: float) -> Iterator[Outcome]:
    """Yields each record with the clips marked that repeat one which stays.

    Give the best records first. Within a record, the clip that is cropped least stays.
    """
    with contextlib.closing(_Index(distance)) as index:
        for outcome in ranked:
            clips, shown = list(outcome.clips), list[_Clip]()
            rivals = [n for n, clip in enumerate(clips) if clip.signature and not clip.reason]
            for number in sorted(rivals, key=lambda n: -(clips[n].view or View()).area):
                old, signed = clips[number], clip_signatures.decode(clips[number].signature)
                span, part = old.span or (0, 0), (old.view or View()).part
                clip = _Clip(outcome.source, span, part, signed.stored, signed.middle)
                echoed = (_echoed(clip, echo, shown, distance) for echo in signed.echoes)
                if twin := next(filter(None, echoed), None) or index.match_or_add(clip):
                    message = (
                        f"it repeats {twin.source} near {twin.span[0]:.2f} s (filter.duplicates)."
                    )
                    marks = {"reason": DUPLICATE, "refused_by": DUPLICATE, "message": message}
                    clips[number] = replace(old, sample=None, **marks)
                # A third showing may echo the second. A scene that drifts slowly is no such chain.
                if not twin or twin.source != clip.source or not _are_near(twin.span, span):
                    shown.append(clip)
            yield replace(outcome, clips=clips)


def _are_near(first: tuple[float, float], second: tuple[float, float]) -> bool:
    return abs(first[0] - second[0]) < 2.5 * (second[1] - second[0])


def _echoed(clip: _Clip, echo: Echo, shown: list[_Clip], most: float) -> _Clip | None:
    """Returns a clip at the place of the echo, if clips show over half of its seconds there."""
    if min(echo.stored_distance, echo.middle_distance) > most:
        return None
    start, end = (seconds + echo.shift_seconds for seconds in clip.span)
    twins = [
        other
        for other in shown
        if other.span[0] < end
        and start < other.span[1]
        and (echo.stored_distance <= most or other.part != clip.part)
    ]
    shared = covered_seconds([(max(start, t.span[0]), min(end, t.span[1])) for t in twins])
    return twins[0] if shared > (end - start) / 2 else None


class _Index:
    """The clips that stay, on disk, by the bands of their signatures."""

    def __init__(self, distance: float) -> None:
        self._distance, self._decode = distance, msgspec.msgpack.Decoder(_Clip).decode
        self._db = sqlite3.connect("")
        self._db.executescript(
            """
            PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -32000;
            CREATE TABLE clips (clip BLOB);
            CREATE TABLE bands (band INT, seconds REAL, clip INT,
                                PRIMARY KEY (band, seconds, clip)) WITHOUT ROWID;
            """
        )

    def close(self) -> None:
        self._db.close()

    def match_or_add(self, clip: _Clip) -> _Clip | None:
        """Returns the first clip that this one repeats, or else adds it."""
        bands = {*signature.bands(clip.stored), *signature.bands(clip.middle)}
        seconds = clip.span[1] - clip.span[0]
        slack = max(_SECONDS, _SHARE * seconds)
        query = (
            "SELECT clip FROM clips WHERE rowid IN (SELECT clip FROM bands WHERE band IN "
            f"({','.join('?' * len(bands))}) AND seconds BETWEEN ? AND ?) ORDER BY rowid"
        )
        for (data,) in self._db.execute(query, (*bands, seconds - slack, seconds + slack)):
            if clip.repeats(other := self._decode(data), self._distance):
                return other
        added = self._db.execute("INSERT INTO clips VALUES (?)", [msgspec.msgpack.encode(clip)])
        rows = [(band, seconds, added.lastrowid) for band in bands]
        self._db.executemany("INSERT INTO bands VALUES (?, ?, ?)", rows)
        return None
