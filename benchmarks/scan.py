"""How scanning scales: 1,000,000 rows in under 1 GB, and 10x the rows in at most 12x the time.

Usage: python benchmarks/scan.py [--rows N]. Each scan runs in a fresh process. The exit status
is 1 where a target is missed.
"""

import argparse
import csv
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from clipkiln.manifests import Scan, ScanOptions
from clipkiln.records import Record

MAX_GROWTH = 12
MAX_MB = 1000


def write_manifest(path: Path, rows: int) -> None:
    with path.open("w", newline="", encoding="utf-8") as stream:
        writer = csv.writer(stream)
        writer.writerow(["path", "caption", "label", "start", "end", "id"])
        for n in range(rows):
            caption = f"Clip {n}: a dog runs along the beach, and the camera follows it"
            path_cell = f"part{n // 1000:04}/{n:07}.mp4"
            writer.writerow(
                [path_cell, caption, f"class {n % 400}", n % 60, n % 60 + 9.5, f"{n:07}"]
            )


def scan(path: Path) -> tuple[int, float, float]:
    """Records, CPU seconds and peak MB. CPU time varies less than wall time on a busy machine."""
    started = time.process_time()
    records = sum(isinstance(entry, Record) for entry in Scan([str(path)], ScanOptions()))
    seconds = time.process_time() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return records, seconds, peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows = parser.parse_args().rows
    results = []
    with tempfile.TemporaryDirectory() as folder:
        for count in (rows // 10, rows):
            path = Path(folder, f"{count}.csv")
            write_manifest(path, count)
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                records, seconds, peak_mb = pool.submit(scan, path).result()
            if records != count:
                raise SystemExit(f"{count:,} rows gave {records:,} records.")
            print(f"{count:>9,} rows {seconds:6.2f} s {count / seconds:8,.0f}/s {peak_mb:5.0f} MB")
            results.append((seconds, peak_mb))
    (small_seconds, small_mb), (seconds, peak_mb) = results
    growth = seconds / small_seconds
    print(f"10x the rows: {growth:.1f}x the time (target: at most {MAX_GROWTH}x)")
    print(f"10x the rows: {peak_mb / small_mb:.2f}x the memory, {peak_mb / MAX_MB:.0%} of 1 GB")
    return int(growth > MAX_GROWTH or peak_mb >= MAX_MB)


if __name__ == "__main__":
    sys.exit(main())
