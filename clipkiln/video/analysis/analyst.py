"""Analyses one open source, and remembers each result so that no frame is decoded for it twice."""

import math
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import astuple
from functools import cache, partial
from itertools import groupby
from operator import itemgetter
from typing import Any, Protocol

import numpy as np

from clipkiln.errors import BadInput
from clipkiln.geometry import CropStep
from clipkiln.util.hashing import fingerprint
from clipkiln.video.analysis import borders, cuts, overlays, signature
from clipkiln.video.analysis.thumbnails import Box, Thumbnails
from clipkiln.video.source import Source
from clipkiln.video.timeline import FrameIndices, Timeline

_OVERLAY_BLOCK_SECONDS = 180
_CHANGES = ("changes", cuts.REVISION)


class Notebook(Protocol):
    """Where the results for one source are kept, and their cost is counted."""

    def recall(self, key: str) -> Any: ...

    def remember(self, key: str, value: Any) -> None: ...

    def count_frame(self) -> None: ...

    def timing(self) -> AbstractContextManager[None]: ...


class Analyst:
    """Frames are given by their positions in the whole source."""

    def __init__(
        self, source: Source, scratch: str, notebook: Notebook, keeps_sharpness: bool = True
    ) -> None:
        self.source, self._notebook = source, notebook
        path = os.path.join(scratch, "thumbnails")
        self.thumbnails = Thumbnails(source, path, notebook.count_frame, keeps_sharpness)
        self.examine = cache(partial(cuts.examine, self.thumbnails))

    def close(self) -> None:
        self.thumbnails.close()

    def remembered(
        self,
        name: Any,
        groups: Sequence[FrameIndices],
        analyse: Callable[[list[FrameIndices]], Sequence[Any]],
    ) -> list[Any]:
        """Returns a result for each group of frames. `analyse` gets the groups that have none.

        `name` holds all else that the results depend on. They must be plain values or bytes.
        """
        notebook = self._notebook
        keys = [self._key(name, group) for group in groups]
        new = {
            k: group for k, group in zip(keys, groups, strict=True) if notebook.recall(k) is None
        }
        if new:
            with notebook.timing():
                for key, result in zip(new, analyse(list(new.values())), strict=True):
                    notebook.remember(key, result)
        return list(map(notebook.recall, keys))

    def _key(self, name: Any, frames: FrameIndices) -> str:
        return fingerprint(name, self.source.corrections, frames.tolist())

    def has_seen(self, usable: FrameIndices) -> bool:
        """Whether `with_cuts` can do without decoding all of these frames, or some of them."""
        stored = self._notebook.recall(self._key(_CHANGES, usable[[0, -1]]))
        return stored is not None or self.thumbnails.has_any(usable)

    def with_cuts(self, usable: FrameIndices, threshold: float) -> Timeline:
        """Returns the timeline of these frames, with its cuts and transitions."""
        first, last = int(usable[0]), int(usable[-1])

        def measure(_: object) -> list[bytes]:
            self.thumbnails.load(np.arange(first, last + 1))
            return [cuts.measure_changes(self.examine, first, last).astype("<f4").tobytes()]

        (stored,) = self.remembered(_CHANGES, [usable[[0, -1]]], measure)
        changes = np.frombuffer(stored, "<f4").reshape(-1, last - first + 1)
        return cuts.with_cuts(self.source.timeline, usable, changes, threshold)

    def pictures(
        self, clips: Sequence[FrameIndices], hidden: Sequence[Sequence[Box]] | None = None
    ) -> Sequence[CropStep]:
        """Returns each clip's box inside its black borders. Its `hidden` boxes count as black."""
        numbers: dict[tuple[Box, ...], list[int]] = defaultdict(list)
        for number in range(len(clips)):
            numbers[tuple(hidden[number]) if hidden else ()].append(number)

        def find(boxes: Sequence[Box], new: list[FrameIndices]) -> list[Any]:
            found = borders.find_pictures(self.source, self.thumbnails, new, boxes)
            return list(map(astuple, found))

        pictures: dict[int, Sequence[int]] = {}
        for boxes, group in numbers.items():
            name = ("borders", boxes) if boxes else "borders"
            stored = self.remembered(name, [clips[n] for n in group], partial(find, boxes))
            pictures.update(zip(group, stored, strict=True))
        return [CropStep(*pictures[number]) for number in range(len(clips))]

    def overlays(self, clips: Sequence[FrameIndices]) -> list[list[Box]]:
        """Returns the boxes of the overlays that show in each clip.

        The source is examined in fixed blocks, so that a clip's boxes do not depend on which other
        clips there are.
        """
        timeline = self.source.timeline
        count = min(math.ceil(timeline.duration_seconds / _OVERLAY_BLOCK_SECONDS), len(timeline))
        blocks = np.array_split(np.arange(len(timeline)), max(count, 1))
        starts = np.array([block[0] for block in blocks])

        @cache
        def runs_in(block: int) -> list[Any] | None:
            try:
                return self._overlay_runs(blocks[block])
            except BadInput:  # damage in other frames must not cost a clip its sound ones
                return None

        found = []
        for clip in map(np.unique, clips):
            numbers, boxes = starts.searchsorted(clip, "right") - 1, set[Box]()
            for number in np.unique(numbers).tolist():
                runs = runs_in(number) or self._overlay_runs(clip[numbers == number])
                for first, last, shown in runs:
                    if first <= clip[-1] and clip[0] <= last:
                        boxes.update(map(tuple, shown))
            found.append(sorted(boxes))
        return found

    def _overlay_runs(self, frames: FrameIndices) -> list[Any]:
        """Returns the first frame, last frame and boxes of each run with the same overlays."""

        def find(_: object) -> list[Any]:
            each = overlays.find_overlays(self.source, self.thumbnails, list(frames[:, None]))
            runs = []
            for boxes, run in groupby(zip(frames.tolist(), each, strict=True), itemgetter(1)):
                indices = [index for index, _ in run]
                runs.append((indices[0], indices[-1], np.array(boxes, float).tolist()))
            return [runs]

        return list(self.remembered(("overlays", overlays.REVISION), [frames], find)[0])

    def signature(self, usable: FrameIndices) -> bytes:
        """Returns the perceptual hash by which copies of these frames are found."""
        frames = usable[signature.signature_frames(self.source.timeline.select(usable))]
        (found,) = self.remembered(
            ("signature", signature.REVISION),
            [frames],
            lambda _: [signature.sign(self.thumbnails, frames)],
        )
        return bytes(found)
