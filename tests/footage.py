"""Real footage at a small size, and the thumbnails of a file, for tests of the analysis."""

import contextlib
import functools
import itertools
import tempfile

import av
import numpy as np
from places import REAL

from clipkiln.video.analysis.thumbnails import Thumbnails
from clipkiln.video.opening import open_source

UNCUT = [
    "01_dog.mp4", "02_cups.mp4", "03_blocks.mp4", "04_coffee.mp4", "flipping_a_pancake.mkv",
    "test.avi", "test.mp4", "v_GGSY1Qvo990.mp4",
]  # fmt: skip


@functools.cache
def real_frames(name):
    with av.open(str(REAL / "videos" / name)) as container:
        frames = itertools.islice(container.decode(video=0), 110)
        return np.stack(
            [f.to_ndarray(width=160, height=96, format="rgb24", threads=1) for f in frames]
        )


@contextlib.contextmanager
def thumbnails_of(path):
    with (
        tempfile.NamedTemporaryFile() as file,
        open_source(str(path)) as source,
        contextlib.closing(Thumbnails(source, file.name, lambda: None)) as thumbnails,
    ):
        yield thumbnails
