"""What `filter.duplicates=semantic` misses and matches falsely, on altered copies of videos.

    python benchmarks/semantic.py FOLDER_OF_VIDEOS

The videos must all show different things, since a match between two of them counts as false.
"""

import argparse
import itertools
import sys
import tempfile
from collections import Counter
from pathlib import Path

import av
import common
import numpy as np

from clipkiln.annotations.embeddings import Embedder
from clipkiln.store import tables
from clipkiln.store.index import open_version
from clipkiln.store.opening import open_storage

SECONDS, FPS, HEIGHT = 6, 4, 288
SMALLER = f"scale=-2:{HEIGHT - 32}"  # so that the original is the one that stays
CROP, BARS, TRIM = "crop=iw*0.8:ih*0.8:iw*0.15:ih*0.05", "pad=iw:ih*1.5:0:ih/4", "trim=start=2"
VARIANTS = {
    "original": [f"scale=-2:{HEIGHT}"],
    "mirrored": ["hflip", SMALLER],
    "cropped": [CROP, SMALLER],
    "letterboxed": [BARS, SMALLER],
    "trimmed": [TRIM, SMALLER],
    "all four": ["hflip", CROP, BARS, TRIM, SMALLER],
}


def filtered(frames: list[av.VideoFrame], filters: list[str]) -> list[av.VideoFrame]:
    graph, result = av.filter.Graph(), []
    first = graph.add_buffer(template=frames[0], time_base=frames[0].time_base)
    steps = [graph.add(*one.split("=", 1)) for one in [*filters, "buffersink"]]
    graph.link_nodes(first, *steps).configure()
    for frame in [*frames, None]:
        graph.push(frame)
    while True:
        try:
            result.append(graph.pull())
        except av.EOFError:
            return result


def write_copies(video: Path, folder: Path) -> None:
    """Writes each variant of the video's opening to a subfolder, unless the video is too short."""
    with av.open(str(video)) as container:
        stream = container.streams.video[0]
        count = round(SECONDS * stream.average_rate)
        frames = list(itertools.islice(container.decode(stream), count))
    if len(frames) < count:
        return
    frames = filtered(frames, [f"setpts=N*{SECONDS}/{count}/TB", f"fps={FPS}", "scale=-2:360"])
    for name, filters in VARIANTS.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        with av.open(str(folder / name / f"{video.name}.mp4"), "w") as container:
            altered = filtered(frames, filters)
            size = {"width": altered[0].width, "height": altered[0].height}
            stream = container.add_stream("libx264", FPS, {"preset": "ultrafast"}, **size)
            for frame in altered:
                container.mux(stream.encode(av.VideoFrame.from_image(frame.to_image())))
            container.mux(stream.encode(None))


def measure(folder: Path, model: str, similarity: float) -> None:
    common.build(
        "recipe=t2v", f"input={folder / 'copies'}", f"output={folder / 'ds'}", "sampling=tile",
        f"sampling.num_frames={3 * FPS}", "transform.size=32", "text.tokenizer=null",
        f"embedding.model={model}", "filter.duplicates=semantic",
        f"filter.duplicate_similarity={similarity}", "allow_removal=true",
    )  # fmt: skip
    storage, embedder = open_storage(folder / "ds"), Embedder(model)
    outcomes = list(tables.read_outcomes(storage, open_version(storage).folder))
    stayed = Counter(Path(one.source).parent.name for one in outcomes if not one.is_duplicate)
    count = len(outcomes) // len(VARIANTS)
    clips = [(Path(one.source).name, v) for one in outcomes for v in embedder.stored(storage, one)]
    unrelated = np.array([a[1] @ b[1] for a, b in itertools.combinations(clips, 2) if a[0] != b[0]])
    print(f"filter.duplicate_similarity={similarity}, {count} videos")
    for name in list(VARIANTS)[1:]:
        print(f"  {name:14}{stayed[name]} missed")
    print(
        f"  {count - stayed['original']} originals dropped; {(unrelated >= similarity).sum()} false"
        f" matches among {len(unrelated):,} pairs of clips, the nearest at {unrelated.max():.2f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("videos", type=Path, help="a folder of videos")
    parser.add_argument("--model", default="google/siglip-base-patch16-224")
    parser.add_argument("--similarity", type=float, nargs="+", default=[0.85, 0.9, 0.95])
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for video in args.videos.glob("*"):
            if video.suffix.lower() in (".mp4", ".mov", ".mkv", ".webm", ".avi"):
                write_copies(video, folder / "copies")
        if len([*folder.glob("copies/original/*")]) < 2:
            sys.exit(f"{args.videos} holds fewer than two videos of {SECONDS} s. Name another.")
        for similarity in args.similarity:
            measure(folder, args.model, similarity)


if __name__ == "__main__":
    main()
