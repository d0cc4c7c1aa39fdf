"""How often `camera` is right, on known camera moves that are made over real footage.

    python benchmarks/camera.py VIDEO... [--moving VIDEO...]

Each VIDEO must come from a fixed camera, and keeps playing while the view moves over it. Of each
`--moving` video only single frames are used. Half of the clips get a large subject that crosses
the picture by itself.
"""

import argparse
import contextlib
import tempfile
from collections import Counter
from pathlib import Path

import cuts
import looks
import numpy as np

from clipkiln.video.analysis.measures import score
from clipkiln.video.analysis.thumbnails import Thumbnails
from clipkiln.video.opening import open_source

# How the view's centre and size change.
MOVES = {
    "static": (0, 0, 0), "pan_left": (-1, 0, 0), "pan_right": (1, 0, 0), "tilt_up": (0, -1, 0),
    "tilt_down": (0, 1, 0), "zoom_in": (0, 0, -2), "zoom_out": (0, 0, 2), "mixed": (0.7, -0.7, 0),
}  # fmt: skip
VIEW, SIZE = 0.5, (256, 144)


def filmed(pictures, move, rng):
    """Moves the view by 3 to 60% of its side a second."""
    seconds = (np.arange(len(pictures)) - len(pictures) / 2) / cuts.FPS
    speed = min(np.exp(rng.uniform(np.log(0.03), np.log(0.6))), 0.3 / seconds[-1])
    path = np.array([0.5, 0.5, VIEW]) + np.outer(seconds * speed * VIEW, MOVES[move])
    frames = [looks.view(p, *place, SIZE) for p, place in zip(pictures, path, strict=True)]
    if rng.random() < 0.5:
        subject = looks.view(pictures[0], *rng.uniform(0.3, 0.7, 2), 0.4, (70, 100))[::-1]
        lefts = np.linspace(*rng.uniform(0, SIZE[0] - 70, 2), len(frames), dtype=int)
        for frame, left in zip(frames, lefts, strict=True):
            frame[30:130, left : left + 70] = subject
    return frames


def cases(fixed, moving, rounds, seed):
    """Yields the frames of each clip, of 16 or 49 frames, with its camera's motion."""
    rng = np.random.default_rng(seed)
    for path in (*fixed, *moving):
        pictures = cuts.decode(path, 512, 288)
        for move in [*MOVES, "static"] * rounds:
            length = int(rng.choice([16, 49]))
            start = int(rng.integers(len(pictures) - length))
            part = pictures[start : start + length] if path in fixed else [pictures[start]] * length
            yield filmed(part, move, rng), move


def named(path):
    with (
        open_source(str(path)) as source,
        contextlib.closing(Thumbnails(source, f"{path}.small", lambda: None)) as thumbnails,
    ):
        return score(thumbnails, np.arange(len(source.timeline)), ["camera"])["camera"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("videos", type=Path, nargs="+")
    parser.add_argument("--moving", type=Path, nargs="+", default=[])
    parser.add_argument("--rounds", type=int, default=2, help="each has 9 clips of each video")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    answers = Counter()
    for frames, move in cases(args.videos, args.moving, args.rounds, args.seed):
        with tempfile.TemporaryDirectory() as folder:
            answers[move, named(cuts.encode(Path(folder, "clip.mp4"), frames))] += 1
    for move in MOVES:
        total = sum(count for (truth, _), count in answers.items() if truth == move)
        false = sum(count for (truth, said), count in answers.items() if said == move != truth)
        print(f"{move:10} {answers[move, move]} of {total} found, {false} false alarms")


if __name__ == "__main__":
    main()
