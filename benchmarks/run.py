"""Runs clipkiln and its peers in turns, and prints medians and ratios of whole-command time.

    python benchmarks/run.py VIDEOS [--jobs A B] [--skip video2dataset] [--repeats 3] [--scale 0.1]

VIDEOS is a folder with H.264 MP4 files of height 720 (most jobs) and 256 (job D), which are
copied to make each job's corpus. Every command gets the same cores.
"""

import argparse
import json
import os
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import footage
from common import CLIPKILN, build, corpus, joined, videos_of_height, write_manifest
from environments import python_of
from peers import floor
from racing import Command, Track
from turns import Lap

PEERS = Path(__file__).parent / "peers"
CLIP = ["recipe=t2v", "sampling.stride=3", "sampling.start=center", "frames=jpg"]
WHOLE = ["recipe=t2v", "sampling=all", "sampling.fps=8"]
TILES = ["recipe=t2v", "sampling=tile", "sampling.num_frames=12", "sampling.stride=4"]
SCENES = ["recipe=t2v", "sampling=scenes", "sample_on_read=true", "transform=none"]
LONG_TILES = ["recipe=t2v", "sampling=tile", "sampling.num_frames=96", "transform=none"]
TSN = ["recipe=kinetics", "mode=valid"]


@dataclass
class Bench(Track):
    videos: Path
    cores: int
    scale: float
    device: str
    before: Path | None

    def corpus(self, height: int, count: int) -> Path:
        return self.copies(videos_of_height(self.videos, height), count, f"videos{height}")

    def copies(self, sources: list[Path], count: int, folder: str) -> Path:
        return corpus(sources, max(4, round(count * self.scale)), self.work / folder)

    def job(
        self, title: str, manifest: Path, settings: list[str], others: dict[str, Command]
    ) -> dict[str, Lap]:
        """Races a build with the others, with a tenth of itself, and with any other checkout."""
        rows = [line.split(",", 1) for line in manifest.read_text().splitlines()[1:]]
        tenth = write_manifest(manifest.with_name("tenth.csv"), rows[: len(rows) // 10 or 1])
        commands = {"clipkiln": (ours := self.ours(manifest, *settings)), **others}
        commands["a tenth"] = self.ours(tenth, *settings)
        if self.before:
            other = ["env", "-C", self.before, f"PYTHONPATH={self.before}"]
            commands["before"] = lambda out: [*other, *ours(out)]
        medians = self.race(title, manifest.parent, commands)
        large, small = medians["clipkiln"], medians["a tenth"]
        print(
            f"  Ten times the videos take {large.seconds / small.seconds:.1f}x the time and "
            f"{large.peak_mb / small.peak_mb:.2f}x the memory ({large.peak_mb:.0f} MB in all)"
        )
        return medians

    def ours(self, manifest: Path, *settings: str) -> Command:
        return lambda out: [*CLIPKILN, "build", *settings, f"input={manifest}", f"output={out}"]

    def peer(self, manifest: Path, environment: str, script: str, *words: str) -> Command:
        return lambda out: [
            python_of(environment), PEERS / script, *words, manifest, out, self.cores
        ]  # fmt: skip

    def script(self, manifest: Path, kind: str) -> Command:
        return self.peer(manifest, "scripts", "scripts.py", kind)

    def floor(self, manifest: Path, choose: Callable[[int], Iterable[int]]) -> Command:
        names = (line.partition(",")[0] for line in manifest.read_text().splitlines()[1:])
        plans = [one for name in names for one in floor.plan(str(manifest.parent / name), choose)]
        (self.work / "floor.json").write_text(json.dumps(plans))
        return lambda _: [sys.executable, PEERS / "floor.py", self.work / "floor.json", self.cores]


def middle(frames: int) -> range:
    first = (frames - 46) // 2
    return range(first, first + 46, 3)


def segments(frames: int) -> range:
    part = frames // 8
    return range((part - 1) // 2, 8 * part, part)


def job_a(bench: Bench) -> None:
    manifest = bench.corpus(720, 480)
    commands = {
        "clipkiln keyframe": bench.ours(manifest, *CLIP, "sampling.start=keyframe"),
        "decord": bench.script(manifest, "decord"),
        "torchcodec": bench.script(manifest, "torchcodec"),
        "floor": bench.floor(manifest, middle),
    }
    bench.job(
        "A: 720p, 16 frames at stride 3 from the middle, 256 px, JPEG", manifest, CLIP, commands
    )


def job_b(bench: Bench) -> None:
    manifest = bench.corpus(720, 240)
    commands = {
        "ffmpeg": lambda out: ["bash", PEERS / "with_ffmpeg.sh", manifest, out, bench.cores],
        "video2dataset": bench.peer(manifest, "video2dataset", "with_video2dataset.py"),
    }
    bench.job("B: whole 720p videos at 8 fps, 256 px, H.264", manifest, WHOLE, commands)


def job_c(bench: Bench) -> None:
    manifest = bench.corpus(720, 480)
    commands = {
        "opencv": bench.script(manifest, "opencv"),
        "floor": bench.floor(manifest, segments),
    }
    bench.job("C: 720p, 8 TSN segments for evaluation, JPEG", manifest, TSN, commands)


def job_d(bench: Bench) -> None:
    manifest = bench.corpus(256, 5000)
    bench.job("D: 340x256, as job A", manifest, CLIP, {"floor": bench.floor(manifest, middle)})


def job_e(bench: Bench) -> None:
    film = footage.with_scenes(videos_of_height(bench.videos, 720), bench.work / "scenes.mp4")
    manifest, script = bench.copies([film], 40, "scenes"), PEERS / "with_scenedetect.sh"
    commands = {
        "floor": lambda out: ["bash", PEERS / "scenes_floor.sh", manifest, out, bench.cores],
        "frames=copy": bench.ours(manifest, *SCENES, "frames=copy"),
        "scenedetect": lambda out: [
            "bash", script, python_of("scenedetect"), manifest, out, bench.cores
        ],
    }  # fmt: skip
    medians = bench.job("E: 720p footage to one H.264 clip a scene", manifest, SCENES, commands)
    if peer := medians.get("scenedetect"):
        ratio = peer.seconds / medians["frames=copy"].seconds
        print(f"  scenedetect takes {ratio:.2f}x the time of frames=copy")


def copy(bench: Bench) -> None:
    manifest = bench.corpus(720, 240)
    commands = {
        name: bench.ours(manifest, *LONG_TILES, name) for name in ("frames=copy", "frames=mp4")
    }
    bench.race("720p videos in back-to-back clips of 96 frames", manifest.parent, commands)


def sound(bench: Bench) -> None:
    videos = videos_of_height(bench.videos, 720)
    sources = [footage.with_sound(one, bench.work / f"sound-{one.name}") for one in videos]
    manifest = bench.copies(sources, 240, "sound")
    commands = {
        "without": bench.ours(manifest, *WHOLE),
        "with sound": bench.ours(manifest, *WHOLE, "audio.store=true"),
    }
    bench.race("Job B on videos with sound, and with that stored", manifest.parent, commands)


def long(bench: Bench) -> None:
    video, count = videos_of_height(bench.videos, 720)[0], max(2, round(100 * bench.scale))
    apart = corpus([video], count + 10, bench.work / "long")
    joined(video, count, apart.with_name("film.mp4"))
    rows = [(f"{number:06}.mp4", "Short.") for number in range(10)]
    together = write_manifest(apart.with_name("film.csv"), [*rows, ("film.mp4", "Long.")])
    commands = {"apart": bench.ours(apart, *TILES), "joined": bench.ours(together, *TILES)}
    title = f"{count + 10} 720p videos in back-to-back clips; then with {count} joined into one"
    bench.race(title, apart.parent, commands)


def device(bench: Bench) -> None:
    manifest = bench.corpus(720, 480)
    names = dict.fromkeys(("cpu", bench.device))
    commands = {
        name: bench.ours(manifest, *CLIP, "engine=torch", f"device={name}") for name in names
    }
    bench.race("Job A with engine=torch", manifest.parent, commands)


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


JOBS = {"A": job_a, "B": job_b, "C": job_c, "D": job_d, "E": job_e}
JOBS |= {job.__name__: job for job in (copy, sound, long, refresh)}
PEER_NAMES = ("decord", "torchcodec", "ffmpeg", "video2dataset", "opencv", "scenedetect", "floor")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("videos", type=Path)
    parser.add_argument("--jobs", nargs="*", choices=JOBS, default=list(JOBS))
    parser.add_argument("--skip", nargs="*", choices=(*PEER_NAMES, "frames=mp4"), default=[])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="a share of each job's videos")
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--device", help="also compare engine=torch here with it on the CPU")
    parser.add_argument("--before", type=Path, help="another checkout, to run jobs A to E with too")
    args = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.cores])
    os.environ.pop("PREFECT_API_URL", None)  # the embedded server's start counts against us
    with tempfile.TemporaryDirectory() as work:
        cores = len(os.sched_getaffinity(0))
        bench = Bench(
            Path(work), args.repeats, args.skip, args.videos, cores, args.scale, args.device,
            args.before,
        )  # fmt: skip
        # Once, untimed: the tokenizer's download.
        first = corpus(videos_of_height(args.videos, 720), 4, bench.work / "first")
        build(*CLIP, f"input={first}", f"output={bench.work / 'first' / 'ds'}")
        for job in [*(JOBS[name] for name in args.jobs), *([device] if args.device else [])]:
            job(bench)


if __name__ == "__main__":
    main()
