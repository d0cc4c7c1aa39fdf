"""Runs FFmpeg's bwdif on the frames that are marked as interlaced, keeping their number."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence

import av
import numpy as np
from av import VideoFrame
from numpy.typing import NDArray

from clipkiln.errors import BadInput
from clipkiln.video.scaler import chain


def deinterlaced(
    read: Callable[[Sequence[int]], Iterator[VideoFrame]],
    indices: Sequence[int],
    expected: NDArray[np.bool_],
) -> Iterator[VideoFrame]:
    """Yields these frames of `read`. `expected` says which are known to be interlaced.

    bwdif needs each frame's neighbours, which are decoded only if a frame turns out to need it.
    """
    done = 0
    if not expected[np.asarray(indices)].any():
        for frame in itertools.takewhile(lambda frame: not frame.interlaced_frame, read(indices)):
            done += 1
            yield frame
    if wanted := set(indices[done:]):
        around = {index + step for index in wanted for step in (-1, 0, 1)}
        needed = sorted(around - {-1, len(expected)})
        for index, frame in zip(needed, _through_bwdif(read(needed)), strict=False):
            if index in wanted:
                yield frame


def _through_bwdif(frames: Iterator[VideoFrame]) -> Iterator[VideoFrame]:
    def described(frame: VideoFrame) -> str:
        return (
            f"video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}:"
            f"colorspace={frame.colorspace}:range={frame.color_range}"
        )

    for description, alike in itertools.groupby(frames, described):
        try:
            graph = chain(description, "bwdif=mode=send_frame:deint=interlaced")
            for frame in itertools.chain(alike, [None]):
                graph.vpush(frame)
                with contextlib.suppress(av.BlockingIOError, av.EOFError):
                    while True:
                        yield graph.vpull()
        except av.FFmpegError as error:
            raise BadInput(
                "unsupported_pixels",
                f"FFmpeg cannot deinterlace it ({error.strerror}). Set deinterlace=false.",
            ) from None
