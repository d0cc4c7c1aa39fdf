"""Runs clipkiln and its peers in turn, and prints medians and ratios of whole-command time.

    python benchmarks/run.py VIDEOS [--jobs A B] [--repeats 3] [--scale 0.1] [--device cuda]

VIDEOS is a folder with H.264 MP4 files of height 720 (jobs A to C) and 256 (job D), which are
copied to make each job's corpus. Every command gets the same cores.
"""

import argparse
import json
import os
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import agreement
import av
from common import CLIPKILN, build, corpus, timed, videos_of_height, write_manifest
from environments import python_of
from peers import floor

PEERS = Path(__file__).parent / "peers"
CLIP = ["recipe=t2v", "sampling.stride=3", "sampling.start=center", "frames=jpg"]
WHOLE = ["recipe=t2v", "sampling=all", "sampling.fps=8"]
TSN = ["recipe=kinetics", "mode=valid"]

Command = Callable[[Path], list[Any]]
"""Given an output folder."""


@dataclass
class Bench:
    videos: Path
    work: Path
    cores: int
    repeats: int
    scale: float
    device: str

    def corpus(self, height: int, count: int) -> Path:
        sources = videos_of_height(self.videos, height)
        return corpus(sources, max(4, round(count * self.scale)), self.work / f"videos{height}")

    def ours(self, manifest: Path, *settings: str) -> Command:
        return lambda out: [*CLIPKILN, "build", *settings, f"input={manifest}", f"output={out}"]

    def peer(self, manifest: Path, *program: Any) -> Command:
        return lambda out: [*program, manifest, out, self.cores]

    def script(self, manifest: Path, kind: str) -> Command:
        return self.peer(manifest, python_of("scripts"), PEERS / "scripts.py", kind)

    def floor(self, manifest: Path) -> Command:
        plans = []
        for line in manifest.read_text().splitlines()[1:]:
            path = str(manifest.parent / line.partition(",")[0])
            with av.open(path, container_options={"codec_whitelist": "none"}) as container:
                first = (container.streams.video[0].frames - 46) // 2
            plans.append(floor.plan(path, range(first, first + 46, 3)))
        (self.work / "floor.json").write_text(json.dumps(plans))
        return lambda _: [sys.executable, PEERS / "floor.py", self.work / "floor.json", self.cores]

    def race(self, title: str, commands: dict[str, Command]) -> None:
        """The first command is the one that the others are compared with."""
        print(f"\n{title}", flush=True)
        seconds: dict[str, list[float]] = {name: [] for name in commands}
        outputs = {name: self.work / name.replace(" ", "-") for name in commands}
        for _ in range(self.repeats):
            for name, command in commands.items():
                shutil.rmtree(outputs[name], ignore_errors=True)
                os.sync()
                seconds[name].append(timed(command(outputs[name])).seconds)
        first = next(iter(commands))
        for name, times in seconds.items():
            median = statistics.median(times)
            line = f"  {name:22}{median:7.1f} s ({min(times):.1f} to {max(times):.1f})"
            line += f"{median / statistics.median(seconds[first]):7.2f}x"
            if any(outputs[name].glob("*.tar")):
                line += (
                    f"   agrees within {agreement.check(outputs[first], outputs[name]):.1f} levels"
                )
            print(line, flush=True)
        for output in outputs.values():
            shutil.rmtree(output, ignore_errors=True)


def job_a(bench: Bench) -> None:
    manifest = bench.corpus(720, 480)
    commands = {
        "clipkiln": bench.ours(manifest, *CLIP),
        "clipkiln keyframe": bench.ours(manifest, *CLIP, "sampling.start=keyframe"),
        "decord script": bench.script(manifest, "decord"),
        "torchcodec": bench.script(manifest, "torchcodec"),
        "floor": bench.floor(manifest),
    }
    bench.race("A: 720p, 16 frames at stride 3 from the middle, 256 px, JPEG", commands)


def job_b(bench: Bench) -> None:
    manifest = bench.corpus(720, 240)
    commands = {
        "clipkiln": bench.ours(manifest, *WHOLE),
        "ffmpeg": bench.peer(manifest, "bash", PEERS / "with_ffmpeg.sh"),
        "video2dataset": bench.peer(
            manifest, python_of("video2dataset"), PEERS / "with_video2dataset.py"
        ),
    }
    bench.race("B: whole 720p videos at 8 fps, 256 px, H.264", commands)


def job_c(bench: Bench) -> None:
    manifest = bench.corpus(720, 480)
    commands = {"clipkiln": bench.ours(manifest, *TSN), "opencv": bench.script(manifest, "opencv")}
    bench.race("C: 720p, 8 TSN segments for evaluation, JPEG", commands)


def job_d(bench: Bench) -> None:
    manifest = bench.corpus(256, 5000)
    commands = {"clipkiln": bench.ours(manifest, *CLIP), "floor": bench.floor(manifest)}
    bench.race("D: 340x256, as job A", commands)


def device(bench: Bench) -> None:
    manifest = bench.corpus(720, 480)
    names = dict.fromkeys(("cpu", bench.device))
    commands = {
        name: bench.ours(manifest, *CLIP, "engine=torch", f"device={name}") for name in names
    }
    bench.race("Job A with engine=torch", commands)


def refresh(bench: Bench) -> None:
    manifest = bench.corpus(720, 1010)
    rows = [line.split(",", 1) for line in manifest.read_text().splitlines()[1:]]
    first = rows[: len(rows) * 100 // 101]
    steps = {
        "full build": first,
        "rows reordered": first[::-1],
        "1% added": rows,
        "every caption edited": [(path, f"{caption} Edited.") for path, caption in rows],
    }
    print(f"\nRefreshing {len(first):,} 720p videos with the t2v recipe's defaults")
    seconds: dict[str, list[float]] = {name: [] for name in steps}
    for _ in range(bench.repeats):
        for name, listed in steps.items():
            edited = write_manifest(manifest.with_name("edited.csv"), listed)
            timing, _ = build("recipe=t2v", f"input={edited}", f"output={bench.work / 'refreshed'}")
            seconds[name].append(timing.seconds)
        shutil.rmtree(bench.work / "refreshed")
    full = statistics.median(seconds["full build"])
    for name, times in seconds.items():
        median = statistics.median(times)
        print(f"  {name:22}{median:7.1f} s{full / median:7.1f}x faster")


def growth(bench: Bench) -> None:
    print("\nJob D at a tenth of its size and in full; memory is the largest process's peak")
    runs = []
    for count in (500, 5000):
        manifest = bench.corpus(256, count)
        timing, counts = build(*CLIP, f"input={manifest}", f"output={bench.work / 'grown'}")
        shutil.rmtree(bench.work / "grown")
        print(f"  {counts['samples']:6,} videos {timing.seconds:7.1f} s {timing.peak_mb:6.0f} MB")
        runs.append(timing)
    small, large = runs
    time, memory = large.seconds / small.seconds, large.peak_mb / small.peak_mb
    print(f"  {time:.1f}x the time, {memory:.2f}x the memory")


JOBS = {"A": job_a, "B": job_b, "C": job_c, "D": job_d, "refresh": refresh, "growth": growth}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("videos", type=Path)
    parser.add_argument("--jobs", nargs="*", choices=JOBS, default=list(JOBS))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="a share of each job's videos")
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--device", help="also compare engine=torch here with it on the CPU")
    args = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.cores])
    os.environ.pop("PREFECT_API_URL", None)  # the embedded server's start counts against us
    with tempfile.TemporaryDirectory() as work:
        cores = len(os.sched_getaffinity(0))
        bench = Bench(args.videos, Path(work), cores, args.repeats, args.scale, args.device)
        # Once, untimed: the tokenizer's download and the creation of Prefect's database.
        first = corpus(videos_of_height(args.videos, 720), 4, bench.work / "first")
        build(*CLIP, f"input={first}", f"output={bench.work / 'first' / 'ds'}")
        for job in [*(JOBS[name] for name in args.jobs), *([device] if args.device else [])]:
            job(bench)


if __name__ == "__main__":
    main()
