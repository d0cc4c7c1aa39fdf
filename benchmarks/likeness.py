"""Hits and false alarms of `like.NAME`, on ten videos from public repositories.

    python benchmarks/likeness.py FOLDER_OF_VIDEOS [KEY=VALUE ...]

Each video gives one clip, a few words (model-labelled) and an example: its frame at 6 seconds.
"""

import argparse
import csv
import subprocess
import tempfile
from pathlib import Path

import common
import numpy as np

import clipkiln

SUBJECTS = {
    "01_dog.mp4": "a woman with a dog",
    "02_cups.mp4": "red plastic cups",
    "03_blocks.mp4": "alphabet blocks",
    "04_coffee.mp4": "pouring from a kettle",
    "demo.mp4": "arm wrestling",
    "flipping_a_pancake.mkv": "a woman with a frying pan in a kitchen",
    "nasa_13013.mp4": "a space telescope",
    "test.avi": "applying eye makeup",
    "test.mp4": "a swimming pool",
    "v_GGSY1Qvo990.mp4": "weightlifting",
}
THRESHOLDS = {"words": 0.05, "example": 0.75}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("videos", type=Path, help="the folder that holds the videos")
    parser.add_argument("settings", nargs="*", help="more settings for the build")
    args = parser.parse_intermixed_args()
    with tempfile.TemporaryDirectory() as folder:
        likes, paths = [], [args.videos.resolve() / name for name in SUBJECTS]
        for number, path in enumerate(paths):
            example = f"{folder}/{number}.png"
            grab = ["ffmpeg", "-v", "fatal", "-ss", "6", "-i", path, "-frames:v", "1", example]
            subprocess.run(grab, check=True)
            likes += [
                f"like.words{number}={SUBJECTS[path.name]}",
                f"like.example{number}={example}",
            ]
        with open(f"{folder}/clips.csv", "w", newline="") as manifest:
            csv.writer(manifest).writerows([("path", "caption"), *((p, p.name) for p in paths)])
        common.build(
            "recipe=t2v", f"input={folder}/clips.csv", f"output={folder}/ds",
            "text.tokenizer=null", *likes, *args.settings,
        )  # fmt: skip
        rows = {row["caption"]: row for row in clipkiln.clips(f"{folder}/ds").to_pylist()}
    own = np.eye(len(paths), dtype=bool)
    for kind, threshold in THRESHOLDS.items():
        scores = np.array(
            [[rows[name][f"{kind}{n}"] for name in SUBJECTS] for n in range(len(own))]
        )
        print(
            f"{kind}: own clip first for {(scores.argmax(axis=1) == range(len(own))).sum()}; "
            f"at {threshold}, {(scores[own] >= threshold).sum()} hits of {own.sum()} and "
            f"{(scores[~own] >= threshold).sum()} false alarms of {(~own).sum()}; "
            f"own {np.sort(scores[own]).round(3)}, others up to {scores[~own].max():.3f}"
        )


if __name__ == "__main__":
    main()
