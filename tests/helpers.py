"""Makes inputs, and reads datasets with none of clipkiln's code."""

import csv
import io
import json
import os
import sys
import tarfile
from pathlib import Path

import av
import framecode
import numpy as np
from PIL import Image

CLIPKILN = [sys.executable, "-P", "-m", "clipkiln"]
PYTHONPATH = f"{Path(__file__).parent}:{os.environ.get('PYTHONPATH', '')}".rstrip(":")
"""Lets another process import plugins.py."""


def write_frames(path, frames, fps=24, lossless=False, gop=12, **x264):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(f"file:{path}", "w") as container:
        options = {"crf": "0" if lossless else "14", "preset": "veryfast", "g": str(gop), **x264}
        stream = container.add_stream("libx264rgb" if lossless else "libx264", fps, options)
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt = "rgb24" if lossless else "yuv420p"
        stream.codec_context.thread_count = 1
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode(None))
    return path


def write_video(path, frames=24, first_id=0, size=(48, 80), **options):
    """Frame i shows the number `first_id + i`; see framecode.py."""
    pictures = [framecode.draw(first_id + i, size[1], size[0]) for i in range(frames)]
    return write_frames(path, pictures, **options)


def write_csv(path, rows, header=("path", "caption")):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return Path(path)


def corpus(folder, count, **options):
    """`count` different videos, and the path of their manifest."""
    rows = [(f"v{number}.mp4", f"clip number {number}") for number in range(count)]
    for number, (name, _) in enumerate(rows):
        write_video(Path(folder, name), first_id=number * 7 % 900, **options)
    return write_csv(Path(folder, "clips.csv"), rows)


def index(dataset):
    return json.loads(Path(dataset, "index.json").read_text())


def shards(dataset):
    return [shard["url"] for shard in index(dataset)["shardlist"]]


def samples(dataset):
    """The current version's members, by key and suffix."""
    found = {}
    for url in shards(dataset):
        with tarfile.open(Path(dataset, url)) as tar:
            for member in tar:
                key, _, suffix = member.name.partition(".")
                assert suffix not in found.setdefault(key, {})
                found[key][suffix] = tar.extractfile(member).read()
    return found


def meta(sample):
    return json.loads(sample["json"])


def by_source(dataset):
    return {meta(sample)["source"]: sample for sample in samples(dataset).values()}


def pictures(sample):
    """(T, H, W, 3), from any of the four formats."""
    if "frames.npy" in sample:
        return np.load(io.BytesIO(sample["frames.npy"]))
    if "mp4" in sample:
        with av.open(io.BytesIO(sample["mp4"])) as container:
            return np.stack([f.to_ndarray(format="rgb24") for f in container.decode(video=0)])
    names = sorted(suffix for suffix in sample if suffix.endswith((".jpg", ".png")))
    return np.stack([np.asarray(Image.open(io.BytesIO(sample[name]))) for name in names])


def shown_ids(sample):
    return [framecode.read_index(picture) for picture in pictures(sample)]


def rejected(cli, dataset):
    status, out, _ = cli("info", dataset, "--rejected")
    assert status == 0
    return [json.loads(line) for line in out.splitlines()]
