"""Clips per CPU second of the loader and of two other ways to read, and opening a huge index.

    python benchmarks/loader.py VIDEOS [--clips 64] [--rounds 3] [--samples 10000000]

Every reader gives float batches of eight 16 x 3 x 256 x 256 clips from -1 to 1, on one thread.
"""

import argparse
import io
import json
import os
import resource
import sys
import tempfile
import time
from pathlib import Path

import av
import common
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
import webdataset
from torch.utils.data import DataLoader

import clipkiln

FRAMES, SIDE, BATCH = 16, 256, 8
OPEN = """
import re, sys, time, clipkiln, clipkiln.reading.loading.loader
start = time.process_time()
loader = clipkiln.Loader(clipkiln.Dataset(sys.argv[1]), 32, num_workers=0, rank=0, world_size=8)
opened = time.process_time()
loader._begin()
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1000
print(f"open {opened - start:.1f} s, order an epoch {time.process_time() - opened:.1f} s, "
      f"peak {peak:.0f} MB with torch")
"""


def from_sources(paths):
    """What training does without a build: a random window of each source, through decord."""
    import decord

    rng, clips = np.random.default_rng(0), []
    for path in paths:
        reader = decord.VideoReader(str(path), num_threads=1)
        start = int(rng.integers(len(reader) - FRAMES + 1))
        frames = torch.from_numpy(reader.get_batch(range(start, start + FRAMES)).asnumpy())
        del reader
        side = min(frames.shape[1:3])
        top, left = ((length - side) // 2 for length in frames.shape[1:3])
        square = frames[:, top : top + side, left : left + side].permute(0, 3, 1, 2)
        clip = torch.nn.functional.interpolate(square / 255, (SIDE, SIDE), mode="bilinear")
        clips.append(clip.sub_(0.5).div_(0.5))
        if len(clips) == BATCH:
            yield {"video": torch.stack(clips)}
            clips = []


def decode(sample):
    with av.open(io.BytesIO(sample["mp4"])) as container:
        container.streams.video[0].codec_context.thread_count = 1
        converter = av.video.reformatter.VideoReformatter()
        frames = [
            converter.reformat(frame, format="rgb24", threads=1).to_ndarray()
            for frame in container.decode(video=0)
        ]
    video = torch.from_numpy(np.stack(frames)).permute(0, 3, 1, 2)
    return {
        "video": video.contiguous().float().div_(127.5).sub_(1),
        "caption": sample["txt"].decode(),
        "source": json.loads(sample["json"])["source"],
        "input_ids": np.load(io.BytesIO(sample["input_ids.npy"])),
        "attention_mask": np.load(io.BytesIO(sample["attention_mask.npy"])),
    }


def plain_webdataset(urls, workers):
    pipeline = webdataset.WebDataset(urls, shardshuffle=100).shuffle(100).map(decode)
    return DataLoader(pipeline, BATCH, num_workers=workers)


def cpu_seconds():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def rate(batches):
    start = cpu_seconds()
    clips = sum(len(batch["video"]) for batch in batches)
    return clips / (cpu_seconds() - start)


def compare(videos, dataset, rounds):
    data, raw = clipkiln.Dataset(dataset), clipkiln.Dataset(dataset, normalize=False)
    first = decode(next(iter(data.webdataset())))["video"]
    torch.testing.assert_close(data[0]["video"], first)
    sources = (videos * 2 * BATCH)[: 2 * BATCH]
    readers = {"decord on the sources": lambda: from_sources(sources)}
    for name, workers in (("in process", 0), ("one worker", 1)):
        readers |= {
            f"webdataset, {name}": lambda n=workers: plain_webdataset(data.shard_urls, n),
            f"Loader, {name}": lambda n=workers: clipkiln.Loader(data, BATCH, num_workers=n),
            f"Loader, {name}, uint8": lambda n=workers: clipkiln.Loader(raw, BATCH, num_workers=n),
        }
    # Rounds take turns, so that a busy spell does not fall on one reader.
    rates = [{name: rate(make()) for name, make in readers.items()} for _ in range(rounds)]
    best = {name: max(one[name] for one in rates) for name in readers}
    print(f"{'':28}{'clips/CPU s':>12}{'to decord':>11}{'to webdataset':>15}  (targets 15x, 1x)")
    for name, value in best.items():
        row = f"{name:28}{value:12.1f}{value / best['decord on the sources']:10.1f}x"
        if name.startswith("Loader"):
            row += f"{value / best['webdataset, ' + name.split(', ')[1]]:14.2f}x"
        print(row, flush=True)


def huge_index(dataset, folder, samples, buckets):
    """A copy of the dataset's index that lists `samples` samples. Their shards do not exist."""
    index = json.loads((dataset / "index.json").read_text())
    schema = pq.read_schema(dataset / index["folder"] / "samples.parquet")
    (folder / index["folder"]).mkdir(parents=True)
    rng, per_shard, size = np.random.default_rng(0), 2500, 100_000
    with pq.ParquetWriter(folder / index["folder"] / "samples.parquet", schema) as writer:
        for first in range(0, samples, 16384):
            rows = np.arange(first, min(first + 16384, samples))
            names, shape = pa.array(rows).cast("string"), rng.integers(buckets, size=len(rows))
            columns = {
                "key": names,
                "source": names,
                "shard": rows // per_shard,
                "offset": rows % per_shard * size,
                "size": np.full(len(rows), size),
                "checksum": rng.integers(2**63, size=len(rows)),
                "frames": 17 + shape % 5 * 16,
                "height": 256 + shape // 5 * 16,
                "width": np.full(len(rows), 256),
            }
            writer.write_table(pa.table(columns).select(schema.names).cast(schema))
    like = index["shardlist"][0] | {"filesize": per_shard * size}
    index["shardlist"] = [
        like
        | {"url": f"shards/{first}.tar", "sha256": f"{first:032x}" * 2}
        | {"nsamples": min(per_shard, samples - first)}
        for first in range(0, samples, per_shard)
    ]
    for key in ("checksum", "tables", "highest_number"):  # they describe the real dataset
        del index[key]
    (folder / "index.json").write_text(json.dumps(index))
    return folder


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("videos", type=Path, help="a folder with 720p H.264 MP4 files")
    parser.add_argument("--clips", type=int, default=64, help="in the built dataset")
    parser.add_argument("--rounds", type=int, default=3, help="the best counts")
    parser.add_argument("--samples", type=int, default=10_000_000, help="in the huge index")
    parser.add_argument("--work", type=Path, help="keep the built dataset here for the next run")
    args = parser.parse_args()
    torch.set_num_threads(1)
    videos = common.videos_of_height(args.videos, 720)
    with tempfile.TemporaryDirectory() as scratch:
        work = args.work or Path(scratch)
        dataset, manifest = work / "dataset", common.corpus(videos, args.clips, work / "videos")
        settings = ["recipe=t2v", "text.tokenizer=bytes", "shard.max_samples=16"]
        common.build(f"input={manifest}", f"output={dataset}", *settings)
        print(f"{args.clips} clips from {len(videos)} videos, on {os.cpu_count()} cores")
        compare(videos, dataset, args.rounds)
        for buckets in (1, 40) if args.samples else ():
            huge = huge_index(dataset, Path(scratch, str(buckets)), args.samples, buckets)
            result = common.timed([sys.executable, "-c", OPEN, huge]).output.strip()
            print(f"{args.samples:,} samples in {buckets} bucket(s): {result}")


if __name__ == "__main__":
    main()
