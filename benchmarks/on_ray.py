"""The CPU time of the driver and of the Prefect server for each new source, on a real Ray.

    python benchmarks/on_ray.py [ROWS]

It starts Ray on this machine; docs/ray.md says what that asks of the network. All rows but one name
missing files, so the nodes have nothing to decode. A small build's time is taken off as start-up.
"""

import gc
import os
import sys
import tempfile
import time
from pathlib import Path

import psutil
from common import write_manifest
from startup import tiny_corpus

from clipkiln.cli import main
from clipkiln.flows.server.connection import prefect_api

SMALL, FLUSH_SECONDS = 2000, 2


def cpu_seconds(rows: int, server: psutil.Process) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        listed = [(f"{number}.mp4", "A caption.") for number in ("a", *range(rows))]
        manifest = write_manifest(tiny_corpus(Path(folder)), listed)
        settings = [f"input={manifest}", f"output={folder}/ds", "text.tokenizer=bytes"]
        before = time.process_time(), sum(server.cpu_times()[:2])
        if main(["build", *settings, "transform.size=32", "max_failed=1", "runner=ray"]):
            sys.exit(1)
        time.sleep(FLUSH_SECONDS)
        return time.process_time() - before[0], sum(server.cpu_times()[:2]) - before[1]


def measure(rows: int) -> None:
    import ray

    gc.set_threshold(100_000)  # as the clipkiln command does
    os.environ.pop("PREFECT_API_URL", None)
    with prefect_api() as connect, connect() as server:
        (process,) = psutil.Process().children()
        os.environ["PREFECT_API_URL"] = server.api_url
        with ray.init(num_cpus=2, include_dashboard=False):
            _, small, large = (cpu_seconds(n, process) for n in (SMALL, SMALL, SMALL + rows))
    driver, prefect = (1000 * (b - a) / rows for a, b in zip(small, large, strict=True))
    print(f"For each source: the driver {driver:.3f} ms, the Prefect server {prefect:.3f} ms")


if __name__ == "__main__":
    measure(int(sys.argv[1]) if sys.argv[1:] else 100_000)
