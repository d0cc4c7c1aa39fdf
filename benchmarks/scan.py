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
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from clipkiln.manifests import Scan, ScanOptions
from clipkiln.records import Record, Rejection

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


def peak_mb() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def scan(path: Path) -> tuple[int, float, float]:
    """Records, CPU seconds and peak MB. CPU time varies less than wall time on a busy machine."""
    started = time.process_time()
    records = sum(isinstance(entry, Record) for entry in Scan([str(path)], ScanOptions()))
    return records, time.process_time() - started, peak_mb()


def scan_in_columns(path: Path) -> tuple[int, float, float]:
    """The same for `Scan.tables`, which a refresh uses. Loading pyarrow is not counted."""
    list(Scan([str(path.with_name("100.csv"))], ScanOptions()).tables())
    started = time.process_time()
    tables = Scan([str(path)], ScanOptions()).tables()
    records = sum(len(table) for table in tables if not isinstance(table, Rejection))
    return records, time.process_time() - started, peak_mb()


def measure(read: Callable[[Path], tuple[int, float, float]], path: Path) -> tuple[float, float]:
    count = int(path.stem)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        records, seconds, peak = pool.submit(read, path).result()
    if records != count:
        raise SystemExit(f"{count:,} rows gave {records:,} records.")
    rate = f"{count / seconds:9,.0f}/s"
    print(f"{read.__name__:16} {count:>9,} rows {seconds:6.2f} s {rate} {peak:5.0f} MB")
    return seconds, peak


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{count}.csv") for count in (100, rows // 10, rows)]
        for path in paths:
            write_manifest(path, int(path.stem))
        (small_seconds, small_mb), (seconds, peak) = (measure(scan, one) for one in paths[1:])
        in_columns, _ = measure(scan_in_columns, paths[2])
    print(f"In columns: {seconds / in_columns:.1f}x as fast")
    growth = seconds / small_seconds
    print(f"10x the rows: {growth:.1f}x the time (target: at most {MAX_GROWTH}x)")
    print(f"10x the rows: {peak / small_mb:.2f}x the memory, {peak / MAX_MB:.0%} of 1 GB")
    return int(growth > MAX_GROWTH or peak >= MAX_MB)


if __name__ == "__main__":
    sys.exit(main())
