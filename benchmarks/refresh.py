"""Times refreshes of 100,000 and 1,000,000 rows, against parsing the CSV and a stat of each file.

    python benchmarks/refresh.py [ROWS ...]

The sources are empty files. The dataset's tables are real, but what workers would make is made up
and its shards are sparse files. An unchanged refresh is the whole command. With 100 rows changed
or added, all but Prefect's start, the decodes and the copying of shards is timed.
"""

import json
import sys
import tempfile
from pathlib import Path

from common import timed, write_manifest

SAMPLE_BYTES, CHANGED, REPEATS = 75_000, 100, 3
FLOOR = """
import os, sys, pyarrow.csv
os.chdir(sys.argv[1])
for chunk in pyarrow.csv.read_csv("clips.csv")["path"].chunks:
    for path in chunk.to_pylist():
        os.stat(path)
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


def drive(folder: Path) -> dict[str, int]:
    """Takes a run through the driver's steps."""
    from clipkiln.conf.composition import compose
    from clipkiln.engine.run import Run
    from clipkiln.store.index import Shard
    from clipkiln.util.hashing import fingerprint

    request = {"input": str(folder / "clips.csv"), "output": str(folder / "ds")}
    with Run(compose(request | {"text": {"tokenizer": "bytes"}})) as run:
        run.scan()
        run.compare()
        for batches in run.rounds():
            for job in (job for batch in batches for job in batch.jobs):
                for pending in job.records:
                    run.ledger.set_outcome(made_up(pending.outcome))
        (folder / "ds" / "shards").mkdir(exist_ok=True)
        run.plan_shards()
        for plan in run.packing.plans():
            count, name = len(plan.places), fingerprint([one.checksum for one in plan.places])
            shard = Shard(f"shards/{name}.tar", count, count * SAMPLE_BYTES, "", plan.split)
            with open(folder / "ds" / shard.url, "wb") as file:
                file.truncate(shard.filesize)
            run.written[plan.number] = shard
        run.publish()
    return {"built": run.summary.counts.records["built"], "shards": run.summary.shards_written}


def measure(count: int, folder: Path) -> None:
    rows = [
        (f"{n // 1000}/{n}.mp4", f"A caption of the usual length, for video {n}.")
        for n in range(count + CHANGED)
    ]
    for number, (path, _) in enumerate(rows):
        if number % 1000 == 0:
            (folder / path).parent.mkdir()
        (folder / path).touch()

    def driven(listed: list, built: int):
        write_manifest(folder / "clips.csv", listed)
        timing = timed([sys.executable, __file__, "--drive", folder])
        done = json.loads(timing.output.splitlines()[-1])
        assert done["built"] == built, done
        return timing, done["shards"]

    def show(what: str, timing, more: str = "") -> None:
        print(f"  {what:<12} {timing.seconds:6.1f} s {timing.peak_mb:6.0f} MB  {more}", flush=True)

    print(f"{count:,} rows")
    show("first build", driven(rows[:count], count)[0])
    refresh = [sys.executable, "-m", "clipkiln", "build", "--json", f"output={folder / 'ds'}"]
    pairs = [(timed([sys.executable, "-c", FLOOR, folder]), timed(refresh)) for _ in range(REPEATS)]
    floor, same = (min(side, key=lambda one: one.seconds) for side in zip(*pairs, strict=True))
    assert f'"reused": {count}' in same.output, same.output
    show("floor", floor)
    show("unchanged", same, f"{same.seconds / floor.seconds:.1f}x the floor")
    edited = [
        (p, "New." if n % (len(rows) // CHANGED) == 1 else c) for n, (p, c) in enumerate(rows)
    ]
    changed = sum(old != new for old, new in zip(rows, edited, strict=True))
    for what, listed, built in ("100 added", rows, CHANGED), ("100 changed", edited, changed):
        timing, shards = driven(listed, built)
        show(what, timing, f"{timing.seconds / same.seconds:.1f}x unchanged; {shards} new shards")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--drive"]:
        print(json.dumps(drive(Path(sys.argv[2]))))
    else:
        for size in map(int, sys.argv[1:] or (100_000, 1_000_000)):
            with tempfile.TemporaryDirectory() as name:
                measure(size, Path(name))
