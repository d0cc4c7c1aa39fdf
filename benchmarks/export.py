"""An export of stored MP4s against `cp -r` of its result, and an export with nothing to do.

    python benchmarks/export.py [--clips 10000] [--kb 100] [--rounds 2]

So that the dataset builds in seconds, its MP4 members are random bytes, which an export never
parses. It is in the page cache for every round. Exports are timed as a call and as a command.
"""

import argparse
import os
import shutil
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import av
import common
import numpy as np

import clipkiln
from clipkiln.fields import PixelField

FRAMES, SIDE = 5, 16


@dataclass(frozen=True)
class RandomMp4(PixelField):
    kb: int

    def encode(self, plan, frames):
        return {"mp4": np.random.default_rng(plan.frame_indices).bytes(self.kb * 1000)}


def build_dataset(work, clips, kb):
    with av.open(str(work / "source.mp4"), "w") as container:
        stream = container.add_stream("mpeg4", 16, height=SIDE, width=SIDE)
        picture = np.zeros((SIDE, SIDE, 3), np.uint8)
        for _ in range(clips * FRAMES):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture)))
        container.mux(stream.encode(None))
    manifest = common.write_manifest(work / "clips.csv", [("source.mp4", "A caption. " * 20)])
    os.chdir(Path(__file__).parent)  # where the workers find RandomMp4
    common.build(
        *(f"input={manifest}", f"output={work / 'ds'}", "text.tokenizer=null", "frames=npy"),
        *("sampling=tile", f"sampling.num_frames={FRAMES}", "transform=none"),
        f"fields=[{{_target_: export.RandomMp4, kb: {kb}}}]",
    )


def seconds(function, *arguments):
    os.sync()
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def one_round(work):
    dataset, out, copy = work / "ds", work / "out", work / "copy"
    command = [*common.CLIPKILN, "export", dataset, out, "--format", "musubi"]
    ways = {"call": (clipkiln.export, dataset, out, "musubi"), "command": (common.timed, command)}
    times = {}
    for name, way in ways.items():
        shutil.rmtree(out, ignore_errors=True)
        times[name], times[f"{name} again"] = seconds(*way), seconds(*way)
    times["cp"] = seconds(common.timed, ["cp", "-r", "--reflink=never", out / "videos", copy])
    shutil.rmtree(copy)
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--clips", type=int, default=10_000)
    parser.add_argument("--kb", type=int, default=100, help="the size of each MP4")
    parser.add_argument("--rounds", type=int, default=2, help="the best counts")
    parser.add_argument("--work", type=Path, help="keep the built dataset here for the next run")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        work = (args.work or Path(scratch)).absolute()
        if not (work / "ds/index.json").exists():
            work.mkdir(exist_ok=True)
            build_dataset(work, args.clips, args.kb)
        rounds = [one_round(work) for _ in range(args.rounds)]
        clips = len(list(work.glob("out/videos/*/*.mp4")))
    best = {name: min(one[name] for one in rounds) for name in rounds[0]}
    print(f"{clips:,} clips; cp -r takes {best['cp']:.2f} s")
    for name in ("call", "command"):
        first, again = best[name], best[f"{name} again"]
        print(
            f"{name:8} {first:.2f} s, {best['cp'] / first:.2f}x the rate of cp (target 0.5); "
            f"again {again:.2f} s, {again / first:.1%} of the first (target 10%)"
        )


if __name__ == "__main__":
    main()
