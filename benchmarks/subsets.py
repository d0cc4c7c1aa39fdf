"""What a subset and a mix cost the loader, and what a condition adds to opening a huge dataset.

    python benchmarks/subsets.py VIDEOS [--samples 1000000] [--before CHECKOUT]

Rates are clips per CPU second in one process. `--before` also measures another checkout's loader.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import common
import loader
import numpy as np

from clipkiln.store import descriptions
from clipkiln.store.index import open_version
from clipkiln.store.opening import open_storage
from clipkiln.store.storage import DESCRIPTIONS

RATE = """
import sys, time, torch, clipkiln
from clipkiln import Dataset
torch.set_num_threads(1)
path = sys.argv[1]
best = {{clipkiln.Loader(data, 8, num_workers=0): 0 for data in [{datasets}]}}
for epoch in range({rounds}):  # they take turns, so that a busy spell does not fall on one
    for loader in best:
        loader.set_epoch(epoch)
        start = time.process_time()
        clips = sum(len(batch["key"]) for batch in loader)
        best[loader] = max(best[loader], clips / (time.process_time() - start))
print(*best.values())
"""
OPEN = """
import sys, time, clipkiln.reading.dataset
start = time.perf_counter()
data = clipkiln.Dataset(sys.argv[1], where=sys.argv[2] or None)
print(time.perf_counter() - start, len(data))
"""
HALVES = [f"Dataset(path, where=\"source {sign} '000016'\")" for sign in ("<", ">")]
READERS = {
    "whole": "Dataset(path)",
    "subset": HALVES[0],
    "mix": f"clipkiln.Mix([{', '.join(HALVES)}], [1, 3])",
}
CONDITIONS = ["frames >= 49", "frames >= 49 AND aesthetic > 5", "caption ILIKE '%number 7%'"]


def python(code, *words, checkout=None):
    environment = os.environ | ({"PYTHONPATH": str(checkout)} if checkout else {})
    command = [sys.executable, "-P", "-c", code, *map(str, words)]
    return subprocess.check_output(command, env=environment, text=True).split()


def best_rates(readers, dataset, rounds, checkout=None):
    code = RATE.format(datasets=", ".join(readers.values()), rounds=rounds)
    return dict(zip(readers, map(float, python(code, dataset, checkout=checkout)), strict=True))


def describe_shards(dataset):
    """Gives each shard of a huge index captions, and ten manifest columns of numbers as text."""
    rng = np.random.default_rng(0)
    names = [f"extra.{name}" for name in ("aesthetic", *range(9))]
    rows = [
        {"caption": f"A short video of something that moves past the camera, number {number}."}
        | {name: f"{rng.random() * 10:.4f}" for name in names}
        for number in range(2500)
    ]
    tables = {}
    (dataset / DESCRIPTIONS).mkdir()
    for shard in open_version(open_storage(dataset)).shardlist:
        if shard.nsamples not in tables:
            tables[shard.nsamples] = descriptions.encode(rows[: shard.nsamples])
        (dataset / descriptions.path_of(shard)).write_bytes(tables[shard.nsamples])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("videos", type=Path, help="a folder with 720p H.264 MP4 files")
    parser.add_argument("--samples", type=int, default=1_000_000, help="in the huge index")
    parser.add_argument("--rounds", type=int, default=5, help="the best counts")
    parser.add_argument("--before", type=Path, help="a checkout to compare the plain loader with")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        videos, dataset = common.videos_of_height(args.videos, 720), Path(scratch, "dataset")
        manifest = common.corpus(videos, 32, Path(scratch, "videos"))
        common.build(f"input={manifest}", f"output={dataset}", "recipe=t2v", "text.tokenizer=bytes")
        rates = best_rates(READERS, dataset, args.rounds)
        if args.before:
            rates |= best_rates({"before": READERS["whole"]}, dataset, args.rounds, args.before)
        for name, rate in rates.items():
            print(f"{name:8}{rate:7.1f} clips/CPU s{rate / rates['whole']:7.2f}x")

        huge = loader.huge_index(dataset, Path(scratch, "huge"), args.samples, 5)
        describe_shards(huge)
        plain = float(python(OPEN, huge, "")[0])
        print(f"Opening {args.samples:,} samples takes {plain:.2f} s. A condition adds:")
        for condition in CONDITIONS:
            seconds, count = python(OPEN, huge, condition)
            print(f"{float(seconds) - plain:6.2f} s for the {int(count):,} with {condition}")


if __name__ == "__main__":
    main()
