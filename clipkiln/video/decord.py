"""The decord backend. Files that decord would misread go to PyAV, which also does the probing."""

import contextlib
import math
import os
import tempfile
from collections.abc import Iterator, Sequence
from typing import IO

import numpy as np
from av import VideoFrame
from numpy.typing import NDArray

from clipkiln.util.heartbeat import beat
from clipkiln.video.packets import is_format
from clipkiln.video.pyav import AvSource
from clipkiln.video.source import Probe

_CHUNK_BYTES = 100_000_000


class DecordSource(AvSource):
    def __init__(self, path: str, probe: Probe | None = None) -> None:
        super().__init__(path, probe)
        if self._decord_is_exact():
            self.decoder = "decord"

    def _decord_is_exact(self) -> bool:
        packets = self.packets
        key_times = np.maximum.accumulate(np.where(packets.key, packets.pts, packets.pts[0]))
        return (
            self.timed
            and self.codec_name in ("h264", "vp9")
            and is_format(self.container, "mov", "matroska")
            and self.container.duration is not None
            and len(self.container.streams.video) == 1
            and len(self.timeline) == len(packets)  # nothing hidden by an edit list
            and bool(np.all(packets.pts >= key_times))  # no open GOP
            and not self.orientation
            and self.colour == "sdr"
            # decord's RGB frames have lost their alpha, their fields and their colour matrix.
            and not (self.alpha or self.deep or self.interlaced or self.probe.untagged_hd)
            and self.timeline.sizes is None
        )

    def frames(self, indices: Sequence[int]) -> Iterator[VideoFrame]:
        step = max(1, _CHUNK_BYTES // (3 * math.prod(self.probe.stored_size)))
        for done in range(0, len(indices), step):
            batch = self._read(indices[done : done + step]) if self.decoder == "decord" else None
            if batch is None:
                self.decoder = "pyav"
                yield from super().frames(indices[done:])
                return
            for position in range(len(batch)):
                yield VideoFrame.from_ndarray(batch[position], format="rgb24")
            del batch

    def _read(self, indices: Sequence[int]) -> NDArray[np.uint8] | None:
        """The frames, or None where decord fails or complains: PyAV then finds the true cause."""
        import decord

        beat()
        batch: NDArray[np.uint8] | None = None
        # decord hides damage, but its FFmpeg prints an error.
        with (
            _captured_stderr() as complaints,
            contextlib.suppress(RuntimeError, decord.DECORDError),
        ):
            # The reader decodes ahead without bound, so it lives for one chunk only.
            reader = decord.VideoReader(self.path, num_threads=1, fault_tol=1)
            if len(reader) == len(self.timeline):
                batch = reader.get_batch(list(indices)).asnumpy()
            del reader
            if os.fstat(complaints.fileno()).st_size:
                batch = None
        return batch if batch is not None and batch.shape[1:3] == self.probe.stored_size else None


@contextlib.contextmanager
def _captured_stderr() -> Iterator[IO[bytes]]:
    with tempfile.TemporaryFile() as file:
        original = os.dup(2)
        os.dup2(file.fileno(), 2)
        try:
            yield file
        finally:
            os.dup2(original, 2)
            os.close(original)
