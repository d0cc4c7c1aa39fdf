"""Analyses one open source, and remembers each result so that no frame is decoded for it twice."""

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import astuple
from typing import Any, Protocol

import numpy as np

from clipkiln.geometry import CropStep
from clipkiln.util.hashing import fingerprint
from clipkiln.video.analysis import borders, cuts, signature
from clipkiln.video.analysis.thumbnails import Thumbnails
from clipkiln.video.source import Source
from clipkiln.video.timeline import FrameIndices, Timeline


class Notebook(Protocol):
    """Where the results for one source are kept, and their cost is counted."""

    def recall(self, key: str) -> Any: ...

    def remember(self, key: str, value: Any) -> None: ...

    def count_frame(self) -> None: ...

    def timing(self) -> AbstractContextManager[None]: ...


class Analyst:
    """Frames are given by their positions in the whole source."""

    def __init__(self, source: Source, scratch: str, notebook: Notebook) -> None:
        self.source, self._notebook = source, notebook
        path = os.path.join(scratch, "thumbnails")
        self.thumbnails = Thumbnails(source, path, notebook.count_frame)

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
        keys = [fingerprint(name, self.source.corrections, group.tolist()) for group in groups]
        new = {
            k: group for k, group in zip(keys, groups, strict=True) if notebook.recall(k) is None
        }
        if new:
            with notebook.timing():
                for key, result in zip(new, analyse(list(new.values())), strict=True):
                    notebook.remember(key, result)
        return list(map(notebook.recall, keys))

    def with_cuts(self, usable: FrameIndices, threshold: float) -> Timeline:
        """Returns the timeline of these frames, with its cuts and transitions."""
        first, last = int(usable[0]), int(usable[-1])
        (stored,) = self.remembered(
            ("changes", cuts.REVISION),
            [usable[[0, -1]]],
            lambda _: [cuts.measure_changes(self.thumbnails, first, last).astype("<f4").tobytes()],
        )
        changes = np.frombuffer(stored, "<f4").reshape(-1, last - first + 1)
        return cuts.with_cuts(self.source.timeline, usable, changes, threshold)

    def pictures(self, clips: Sequence[FrameIndices]) -> Sequence[CropStep]:
        """Returns each clip's box inside its black borders."""

        def find(new: list[FrameIndices]) -> list[Any]:
            return list(map(astuple, borders.find_pictures(self.source, self.thumbnails, new)))

        return [CropStep(*box) for box in self.remembered("borders", clips, find)]

    def signature(self, usable: FrameIndices) -> bytes:
        """Returns the perceptual hash by which copies of these frames are found."""
        frames = usable[signature.signature_frames(self.source.timeline.select(usable))]
        (found,) = self.remembered(
            ("signature", signature.REVISION),
            [frames],
            lambda _: [signature.sign(self.thumbnails, frames)],
        )
        return bytes(found)
