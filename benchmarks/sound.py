"""The cost of a clip's sound from a short file and from a long one, in CPU milliseconds.

    python benchmarks/sound.py [--minutes 3 120]

Run it with another installation's Python to compare. It needs ffmpeg.
"""

import argparse
import subprocess
import tempfile
import time

import numpy as np

from clipkiln.fields.audio import Audio, AudioSettings
from clipkiln.geometry import Geometry
from clipkiln.records import Record
from clipkiln.video.opening import open_source
from clipkiln.video.plans import ClipPlan

CLIPS, CLIP_FRAMES, FPS = 100, 50, 25


def ffmpeg(options: str, *paths: str) -> None:
    subprocess.run(["ffmpeg", "-v", "error", *options.format(*paths).split()], check=True)


def milliseconds_a_clip(path: str) -> float:
    field, record = Audio(AudioSettings(store=True), False), Record(source="", path="")
    with open_source(path) as source:
        began = time.process_time()
        for first in np.linspace(0, len(source.timeline) - CLIP_FRAMES, CLIPS).astype(int):
            frames = first + np.arange(CLIP_FRAMES)
            field.encode(ClipPlan("", record, frames, [], Geometry((1, 1)), FPS), source, {})
        return 1000 * (time.process_time() - began) / CLIPS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, nargs="+", default=[3, 120])
    with tempfile.TemporaryDirectory() as folder:
        piece = f"{folder}/piece.mp4"
        ffmpeg(f"-f lavfi -i color=s=64x48:r={FPS} -f lavfi -i sine=r=48000 -t 20 {{}}", piece)
        for minutes in parser.parse_args().minutes:
            path = f"{folder}/{minutes}.mp4"
            ffmpeg(f"-stream_loop {3 * minutes - 1} -i {{}} -c copy {{}}", piece, path)
            print(f"{minutes} minutes: {milliseconds_a_clip(path):.1f} ms a clip")


if __name__ == "__main__":
    main()
