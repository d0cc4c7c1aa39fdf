"""Times the driver on 100,000 and 1,000,000 rows, against parsing the CSV and a stat of each file.

    python benchmarks/refresh.py [ROWS ...] [--cases plain duplicates paired masks]

The sources are empty files. The dataset's tables are real, but what workers would make is made up
and its shards are sparse files. An unchanged refresh is the whole command. The other builds leave
out Prefect's start, the copying of shards, and what Ray's nodes would do, which is timed apart.
"""

import argparse
import csv
import gc
import json
import pickle
import sys
import tempfile
import time
from pathlib import Path

from common import timed

SAMPLE_BYTES, CHANGED, REPEATS, BATCH = 75_000, 100, 3, 1024
# Each case's settings, and the ends of the names of each row's files.
CASES = {
    "plain": ({}, [".mp4"]),
    "duplicates": ({"filter": {"duplicates": "exact"}}, [".mp4"]),
    "paired": ({"paired": ["depth"]}, [".mp4", "_depth.mp4"]),
    "masks": ({"masks": {"store": True}}, [".mp4", ".json"]),
}
FLOOR = """
import os, sys, pyarrow.csv
os.chdir(sys.argv[1])
for chunk in pyarrow.csv.read_csv("clips.csv")["path"].chunks:
    for path in chunk.to_pylist():
        os.stat(path)
        for end in sys.argv[2:]:
            os.stat(path[:-4] + end)
"""


def made_up(outcome):
    from msgspec.structs import replace

    from clipkiln.store.outcomes import ClipOutcome, Facts, Place, StoredSample
    from clipkiln.util.hashing import fingerprint

    digests = [fingerprint(outcome.fingerprint, outcome.key, number) for number in range(7)]
    kinds = (["mp4"], ["txt"], ["attention_mask.npy", "input_ids.npy"])
    place = Place("work/made-up.part", 0, SAMPLE_BYTES, int(digests[0][:16], 16))
    sample = StoredSample(digests[6], dict(zip(digests, kinds, strict=False)), place)
    return replace(
        outcome,
        files=dict.fromkeys(outcome.files, digests[3]),
        plan=digests[4],
        facts=Facts(300, 10.0, 720, 1280, 30.0),
        clips=[ClipOutcome(digests[5], (16, 256, 256), sample=sample, span=(0, 1))],
    )


def on_a_node(workers, sent: bytes) -> bytes:
    from clipkiln.store.outcomes import encode

    batch = pickle.loads(sent)
    if batch.rows:
        workers.make_jobs(batch)
    made = (made_up(pending.outcome) for job in batch.jobs for pending in job.records)
    batch.outcomes = [(outcome.key, encode(outcome)) for outcome in made]
    return pickle.dumps(batch.written())


def drive(folder: Path, case: str) -> dict[str, float]:
    """Takes a run through the driver's steps."""
    from clipkiln.conf.composition import compose
    from clipkiln.engine.run import Run
    from clipkiln.store.index import Shard
    from clipkiln.util.hashing import fingerprint

    gc.set_threshold(100_000)  # as the clipkiln command does
    request = {"input": str(folder / "clips.csv"), "output": str(folder / "ds")}
    node_seconds = 0
    with Run(compose(request | CASES[case][0] | {"text": {"tokenizer": "bytes"}})) as run:
        run.scan()
        run.compare()
        for batches in run.rounds(BATCH, 1):
            for sent in map(pickle.dumps, batches):
                began = time.perf_counter()
                returned = on_a_node(run.workers, sent)
                node_seconds += time.perf_counter() - began
                run.add(pickle.loads(returned))
        (folder / "ds" / "shards").mkdir(exist_ok=True)
        run.plan_shards()
        for plan in run.packing.plans():
            count, name = len(plan.places), fingerprint([one.checksum for one in plan.places])
            shard = Shard(f"shards/{name}.tar", count, count * SAMPLE_BYTES, "", plan.split)
            with open(folder / "ds" / shard.url, "wb") as file:
                file.truncate(shard.filesize)
            run.written[plan.number] = shard
        run.publish()
    built, shards = run.summary.counts.records["built"], run.summary.shards_written
    return {"built": built, "shards": shards, "node_seconds": node_seconds}


def measure(count: int, folder: Path, case: str) -> None:
    names, ends = [f"{n // 1000}/{n}" for n in range(count + CHANGED)], CASES[case][1]
    for number, name in enumerate(names):
        if number % 1000 == 0:
            (folder / name).parent.mkdir()
        for end in ends:
            (folder / (name + end)).touch()
    header = ["path", "caption", *CASES[case][0].get("paired", ())]
    rows = [
        [name + ".mp4", f"A caption of the usual length, for video {name}.", name + ends[-1]]
        for name in names
    ]

    def driven(listed: list, built: int):
        with open(folder / "clips.csv", "w", newline="") as file:
            csv.writer(file).writerows([header, *(row[: len(header)] for row in listed)])
        timing = timed([sys.executable, __file__, "--drive", folder, case])
        done = json.loads(timing.output.splitlines()[-1])
        assert done["built"] == built, done
        return timing.seconds - done["node_seconds"], timing.peak_mb, done

    def show(what: str, seconds: float, peak_mb: float, more: str = "") -> None:
        print(f"  {what:<12} {seconds:6.1f} s {peak_mb:6.0f} MB  {more}", flush=True)

    print(f"{count:,} rows, {case}")
    seconds, peak, done = driven(rows[:count], count)
    own, theirs = (1000 * each / count for each in (seconds, done["node_seconds"]))
    show("first build", seconds, peak, f"{own:.3f} ms a source, and {theirs:.3f} on the nodes")
    refresh = [sys.executable, "-m", "clipkiln", "build", "--json", f"output={folder / 'ds'}"]
    least = [sys.executable, "-c", FLOOR, folder, *ends[1:]]
    pairs = [(timed(least), timed(refresh)) for _ in range(REPEATS)]
    floor, same = (min(side, key=lambda one: one.seconds) for side in zip(*pairs, strict=True))
    assert f'"reused": {count}' in same.output, same.output
    show("floor", floor.seconds, floor.peak_mb)
    show("unchanged", same.seconds, same.peak_mb, f"{same.seconds / floor.seconds:.1f}x the floor")
    edited = [
        [path, "New." if number % (len(rows) // CHANGED) == 1 else caption, other]
        for number, (path, caption, other) in enumerate(rows)
    ]
    changed = sum(old != new for old, new in zip(rows, edited, strict=True))
    changes = [("100 added", rows, CHANGED), ("100 changed", edited, changed)]
    for what, listed, built in changes:
        seconds, peak, done = driven(listed, built)
        more = f"{seconds / same.seconds:.1f}x unchanged; {done['shards']} new shards"
        show(what, seconds, peak, more)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", type=int, nargs="*", default=[100_000, 1_000_000])
    parser.add_argument("--cases", nargs="+", choices=CASES, default=["plain"])
    args = parser.parse_args()
    for size in args.rows:
        for case in args.cases:
            with tempfile.TemporaryDirectory() as name:
                measure(size, Path(name), case)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--drive"]:
        print(json.dumps(drive(Path(sys.argv[2]), sys.argv[3])))
    else:
        main()
