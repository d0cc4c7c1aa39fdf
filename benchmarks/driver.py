"""Times the driver's own work, scan, compare and publish, on 100,000 and 1,000,000 records.

    python benchmarks/driver.py [RECORDS]

The sources are empty files. What workers would make is made up, and no shard is written, so that
only the driver is measured. A refresh that finds no change follows each build.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

from common import timed, write_manifest
from msgspec.structs import replace

from clipkiln.conf.composition import compose
from clipkiln.engine.run import Run
from clipkiln.store.index import Shard
from clipkiln.store.outcomes import ClipOutcome, Facts, Outcome, Place, StoredSample
from clipkiln.util.hashing import fingerprint

SAMPLE_BYTES = 75_000


def made_up(outcome: Outcome) -> Outcome:
    digests = [fingerprint(outcome.key, number) for number in range(7)]
    fields = dict(
        zip(digests, (["mp4"], ["txt"], ["attention_mask.npy", "input_ids.npy"]), strict=False)
    )
    place = Place("work/made-up.part", 0, SAMPLE_BYTES, int(digests[0][:16], 16))
    return replace(
        outcome,
        files=dict.fromkeys(outcome.files, digests[3]),
        plan=digests[4],
        facts=Facts(300, 10.0, 720, 1280, 30.0),
        clips=[
            ClipOutcome(digests[5], (16, 256, 256), sample=StoredSample(digests[6], fields, place))
        ],
    )


def drive(folder: Path) -> dict[str, float]:
    request = {"input": str(folder / "clips.csv"), "output": str(folder / "ds")}
    config = compose(request | {"text": {"tokenizer": "bytes"}})
    start = time.perf_counter()
    with Run(config) as run:
        run.scan()
        run.compare()
        compared = time.perf_counter()
        for batches in run.rounds():
            for job in (job for batch in batches for job in batch.jobs):
                for pending in job.records:
                    run.ledger.set_outcome(made_up(pending.outcome))
        made = time.perf_counter()
        (folder / "ds" / "shards").mkdir()
        run.plan_shards()
        for plan in run.packing.plans():
            shard = Shard(f"shards/{plan.number}.tar", len(plan.places), 0, "", plan.split)
            (folder / "ds" / shard.url).touch()
            run.written[plan.number] = shard
        run.publish()
    published = time.perf_counter()
    with Run(config) as run:
        run.scan()
        run.compare()
        run.plan_shards()
        assert not run.changes.jobs and not run.publish().published
    return {
        "scan and compare": compared - start,
        "publish": published - made,
        "unchanged refresh": time.perf_counter() - published,
    }


def measure(count: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rows = [
            (f"{n // 1000}/{n}.mp4", f"A caption of the usual length, for video {n}.")
            for n in range(count)
        ]
        for number, (path, _) in enumerate(rows):
            if number % 1000 == 0:
                (folder / path).parent.mkdir()
            (folder / path).touch()
        write_manifest(folder / "clips.csv", rows)
        del rows
        timing = timed([sys.executable, __file__, "--drive", folder])
    seconds = json.loads(timing.output.splitlines()[-1])
    parts = ", ".join(f"{stage} {value:.1f} s" for stage, value in seconds.items())
    print(f"{count:>9,} records: {parts}; peak {timing.peak_mb:.0f} MB", flush=True)
    return seconds


if __name__ == "__main__":
    if sys.argv[1:2] == ["--drive"]:
        print(json.dumps(drive(Path(sys.argv[2]))))
    else:
        records = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
        small, large = measure(records // 10), measure(records)
        print(
            f"Ten times the records take {sum(large.values()) / sum(small.values()):.1f}x the time."
        )
