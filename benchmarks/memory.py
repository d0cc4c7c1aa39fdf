"""A decode worker's peak memory on one long video, at 256 px: `memory.py VIDEO`."""

import contextlib
import subprocess
import sys
import tempfile
import time

import psutil
from common import CLIPKILN

for decoder in ("pyav", "decord"):
    with tempfile.TemporaryDirectory() as folder:
        settings = [f"input={sys.argv[1]}", f"output={folder}", f"decoder={decoder}"]
        command = [*CLIPKILN, "build", *settings, "sampling=all", "sampling.stride=12"]
        build, peak = psutil.Popen(command, stdout=subprocess.DEVNULL), 0
        while build.poll() is None:
            with contextlib.suppress(psutil.Error):
                workers = [p for p in build.children() if "clipkiln.engine.worker" in p.cmdline()]
                peak = max([peak, *(worker.memory_info().rss for worker in workers)])
            time.sleep(0.05)
        if build.returncode:
            sys.exit(build.returncode)
        print(f"{decoder}: {peak / 1e6:.0f} MB")
