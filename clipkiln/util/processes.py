"""What every process that clipkiln starts has in common."""

import contextlib
import ctypes
import functools
import os
import signal
import sys
import threading
import time

_PR_SET_PDEATHSIG = 1


def usable_cores() -> int:
    """Counts the cores that this process may run on, within its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    try:
        with open("/sys/fs/cgroup/cpu.max") as file:
            quota, period = file.read().split()
        return max(1, min(cores or 1, round(int(quota) / int(period))))
    except (OSError, ValueError):
        return cores or 1


@functools.cache
def has_avx512() -> bool:
    with contextlib.suppress(OSError), open("/proc/cpuinfo") as file:
        return any("avx512f" in line for line in file)
    return False


def die_with_parent(parent: int) -> None:
    """Makes this process end when its parent does, even if the parent is killed.

    On Linux the parent is the thread that started this process, which must therefore outlive it.
    """
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if sys.platform != "linux" or os.getppid() != parent:
        die_with(parent)


def die_with(process: int) -> None:
    """Ends this process within a second of that one's end."""

    def watch() -> None:
        with contextlib.suppress(ProcessLookupError):
            while True:
                os.kill(process, 0)
                time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
