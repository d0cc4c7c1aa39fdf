"""Times commands that take turns of a second each, so that a machine's drift slows them alike.

A command is suspended, with all of its processes, while it is another's turn.
"""

import contextlib
import os
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import psutil
from common import peaks_mb

TURN_SECONDS, LOOK_SECONDS = 1, 0.02


class Lap(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: float
    """These two are sums over the command's processes."""


class Runner:
    def __init__(self, command: Sequence[Any], log: Any) -> None:
        self.words, self.log = list(map(str, command)), log
        self.process: psutil.Popen | None = None
        self.suspended: list[psutil.Process] = []
        self.seconds, self.peaks = 0.0, {}

    def take_turn(self) -> Lap | None:
        """Returns the lap, if the command has ended."""
        began = time.perf_counter()
        self.process = self.process or psutil.Popen(self.words, stdout=self.log, stderr=self.log)
        self.resume()
        while time.perf_counter() < began + TURN_SECONDS:
            time.sleep(LOOK_SECONDS)
            ended, status, usage = os.wait4(self.process.pid, os.WNOHANG)
            if ended:
                if status:
                    self.log.seek(0)
                    sys.exit(f"{' '.join(self.words)} failed:\n{self.log.read()[-3000:]}")
                seconds = self.seconds + time.perf_counter() - began
                return Lap(seconds, usage.ru_utime + usage.ru_stime, sum(self.peaks.values()))
        self.suspend(self.process)
        self.seconds += time.perf_counter() - began
        self.peaks |= peaks_mb(self.process)
        return None

    def suspend(self, process: psutil.Process) -> None:
        """Parents go first, so that none starts a child that is missed."""
        with contextlib.suppress(psutil.NoSuchProcess):
            process.suspend()
            self.suspended.append(process)
            for child in process.children():
                self.suspend(child)

    def resume(self) -> None:
        while self.suspended:
            with contextlib.suppress(psutil.NoSuchProcess):
                self.suspended.pop().resume()


def in_turns(commands: Mapping[str, Sequence[Any]]) -> dict[str, Lap]:
    laps = {}
    with contextlib.ExitStack() as stack:
        logs = (stack.enter_context(tempfile.TemporaryFile("w+")) for _ in commands)
        runners = {name: Runner(words, next(logs)) for name, words in commands.items()}
        for runner in runners.values():
            stack.callback(runner.resume)
        while len(laps) < len(runners):
            for name, runner in runners.items():
                if name not in laps and (lap := runner.take_turn()):
                    laps[name] = lap
    return laps
