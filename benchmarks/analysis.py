"""What scene detection and the scores without a model cost, and how well duplicates are found.

    python benchmarks/analysis.py FOLDER_OF_VIDEOS

The videos must all show different things, since a match between two of them counts as false.
"""

import argparse
import itertools
import resource
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import common
import numpy as np

from clipkiln.filters import Filters
from clipkiln.geometry import Geometry
from clipkiln.store import tables
from clipkiln.store.index import open_version
from clipkiln.store.opening import open_storage
from clipkiln.video.analysis.measures import MEASURES
from clipkiln.video.analysis.signature import distance
from clipkiln.video.opening import open_source
from clipkiln.video.scaler import scale

SETTINGS = ("recipe=t2v", "text.tokenizer=bytes", "max_failed=1")
PLAIN_DECODE = """
import av, sys
for path in sys.argv[1:]:
    with av.open(path) as container:
        stream = max(container.streams.video, key=lambda one: one.width * one.height)
        stream.codec_context.thread_count = 1
        for _ in container.decode(stream):
            pass
"""
# Name: the share of the size, the codec, its options, and the share of the frame rate.
VARIANTS = {
    "re-encoded": (1, "libx264", {"crf": "23", "preset": "ultrafast"}, 1),
    "low quality": (1, "libx264", {"crf": "38", "preset": "ultrafast"}, 1),
    "half size": (0.5, "libx264", {"crf": "26", "preset": "ultrafast"}, 1),
    "quarter size, MPEG-4": (0.25, "mpeg4", {"b": "300k"}, 1),
    "half size and frame rate": (0.5, "libx264", {"crf": "26", "preset": "ultrafast"}, 0.5),
}
MOST_FRAMES, MOST_HEIGHT = 450, 480


def measured(command: Sequence[Any]) -> tuple[float, float]:
    """Wall and CPU seconds."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    seconds = common.timed(command).seconds
    return seconds, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def cost(videos: list[Path], folder: Path, repeats: int) -> None:
    """One worker, so that wall times compare with those of the one decoding process."""
    manifest = common.write_manifest(folder / "cost.csv", [(str(v), "A video.") for v in videos])
    build = [*common.CLIPKILN, "build", *SETTINGS, f"input={manifest}", "workers=1"]
    analysed = ["sampling=scenes", f"scores=[{','.join(MEASURES)}]"]
    # Whole scenes, so that both builds store as many frames.
    clips = ["sampling.num_frames=100000", "sampling.short=keep", "sampling.stride=8"]
    clips.append("transform.size=64")
    commands = {
        "one plain decode": [sys.executable, "-c", PLAIN_DECODE, *videos],
        "build": [*build, "sampling=tile", *clips],
        "build with scenes and all scores": [*build, *analysed, *clips],
    }
    runs: dict[str, list[tuple[float, float]]] = {name: [] for name in commands}
    for number, (_, name) in enumerate(itertools.product(range(repeats), commands)):
        output = [f"output={folder / f'cost{number}'}"] * name.startswith("build")
        runs[name].append(measured([*commands[name], *output]))
    best = {name: np.min(times, axis=0) for name, times in runs.items()}
    for name, (wall, cpu) in best.items():
        print(f"{name:38}{wall:7.1f} s{cpu:7.1f} CPU s")
    decode, plain, full = best.values()
    wall, cpu = (full - plain) / decode
    print(f"Analysis adds {wall:.2f} plain decodes by the clock, {cpu:.2f} by CPU time (limit 1.5)")


def write_variants(video: Path, stem: Path) -> dict[str, Path]:
    """Of its opening, at a modest size; `original` is the best of them."""
    paths = {}
    recipes = {"original": (1, "libx264", {"crf": "12", "preset": "ultrafast"}, 1), **VARIANTS}
    with open_source(str(video)) as source:
        timeline = source.timeline
        shrink = min(1, MOST_HEIGHT / timeline.size[0])
        outputs = []
        for number, (name, (share, codec, options, pace)) in enumerate(recipes.items()):
            paths[name] = Path(f"{stem}_{number}.mp4")
            container = av.open(str(paths[name]), "w")
            rate = Fraction(timeline.frame_rate * pace).limit_denominator(1001)
            stream = container.add_stream(codec, rate, options)
            size = [max(2, round(side * shrink * share / 2) * 2) for side in timeline.size]
            stream.height, stream.width = size
            outputs.append((container, stream, Geometry(timeline.size).resize(*size), pace))
        for index, frame in enumerate(source.frames(range(min(len(timeline), MOST_FRAMES)))):
            scaled = {}
            for container, stream, geometry, pace in outputs:
                if index * pace % 1 == 0:
                    if geometry not in scaled:
                        scaled[geometry] = scale(frame, source.orientation, geometry, "yuv")
                    picture = scaled[geometry]
                    picture.pts, picture.time_base = (
                        int(index * pace),
                        1 / stream.codec_context.framerate,
                    )
                    picture.pict_type, picture.duration = 0, 1
                    container.mux(stream.encode(picture))
        for container, stream, _, _ in outputs:
            container.mux(stream.encode(None))
            container.close()
    return paths


def duplicates(videos: list[Path], folder: Path) -> None:
    """Each video's halves join in too: the same scene and length, but no copies."""
    origin, rows = {}, ["path,start,end"]
    for number, video in enumerate(videos):
        paths = write_variants(video, folder / str(number))
        for name, path in paths.items():
            origin[path.name] = (video.name, name)
            rows.append(f"{path.name},,")
        with open_source(str(paths["original"])) as source:
            middle = source.timeline.end_seconds / 2
        for half in range(2 * (middle > 1)):
            link = folder / f"{number}_half{half}.mp4"
            link.hardlink_to(paths["original"])
            origin[link.name] = (f"half {half + 1} of {video.name}", "half")
            rows.append(f"{link.name},{half * middle},{(half + 1) * middle}")
    (folder / "copies.csv").write_text("\n".join(rows))
    common.build(
        *SETTINGS, f"input={folder / 'copies.csv'}", f"output={folder / 'copies'}",
        "filter.duplicates=similar", "sampling.num_frames=1", "sampling.start=first",
        "transform.size=32",
    )  # fmt: skip
    storage = open_storage(folder / "copies")
    outcomes = list(tables.read_outcomes(storage, open_version(storage).folder))
    missed: Counter[str] = Counter()
    false = []
    for one in outcomes:
        video, variant = origin[one.source]
        if one.is_duplicate:
            kept = next(origin[name][0] for name in origin if f" as {name}," in one.message)
            false += [f"{video} ({variant}) with {kept}"] * (kept != video)
        else:
            missed[variant] += 1
    for name in VARIANTS:
        print(f"{name:38}{missed[name]} of {len(videos)} missed")
    signed = [(origin[one.source][0], one.signature) for one in outcomes if one.signature]
    apart = [distance(a[1], b[1]) for a, b in itertools.combinations(signed, 2) if a[0] != b[0]]
    print(f"False matches: {len(false)} among {len(apart):,} pairs", *false, sep="\n  ")
    print(f"The nearest such pair is {min(apart):.2f} apart (limit {Filters.duplicate_distance})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("videos", type=Path, help="a folder of videos")
    parser.add_argument("--repeats", type=int, default=3, help="timings, of which the best counts")
    parser.add_argument("--height", type=int, help="time only the H.264 videos of this height")
    args = parser.parse_args()
    suffixes = (".mp4", ".mov", ".mkv", ".webm", ".avi")
    videos = sorted(p.resolve() for p in args.videos.glob("*") if p.suffix.lower() in suffixes)
    if len(videos) < 2:
        sys.exit(f"{args.videos} holds fewer than two videos. Name a folder that holds more.")
    with tempfile.TemporaryDirectory() as folder:
        if args.repeats:
            timed = common.videos_of_height(args.videos, args.height) if args.height else videos
            cost([video.resolve() for video in timed], Path(folder), args.repeats)
        duplicates(videos, Path(folder))


if __name__ == "__main__":
    main()
