"""The same frames always give the same MP4, whatever the encoder's memory held before."""

import os
import subprocess
import sys

ENCODE = """
import hashlib, sys
import numpy as np
from av import VideoFrame
from clipkiln.fields.frames import Frames, Quality
from clipkiln.fields.members import load
from clipkiln.geometry import Geometry
from clipkiln.video.plans import ClipPlan

texture = np.random.default_rng(0).integers(0, 256, (40, 220, 3), np.uint8)
texture = texture.repeat(4, 0).repeat(4, 1)
for width in (32, 832):
    plan = ClipPlan("", None, np.arange(9), [], Geometry((48, width)), 24)
    sink = Frames("mp4", Quality()).open(plan, sys.argv[1], None)
    for shift in range(9):
        picture = texture[shift:, 3 * shift :][:48, :width].copy()
        sink.add(VideoFrame.from_ndarray(picture, "rgb24"))
    print(hashlib.sha256(load(sink.finish())["mp4"]).hexdigest())
"""


def test_bytes_do_not_depend_on_uninitialised_memory(tmp_path):
    def encode(fill):
        env = os.environ | {"MALLOC_PERTURB_": str(fill)}
        return subprocess.check_output([sys.executable, "-c", ENCODE, tmp_path], env=env)

    assert encode(1) == encode(255)
