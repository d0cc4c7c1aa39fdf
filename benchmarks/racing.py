"""Runs commands in turn, and prints their medians, ratios and agreement."""

import os
import shutil
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import agreement
from common import Timing, timed

Command = Callable[[Path], list[Any]]
"""Given an output folder."""


@dataclass
class Track:
    work: Path
    repeats: int
    skipped: list[str]

    def race(self, title: str, sources: Path, commands: dict[str, Command]) -> dict[str, Timing]:
        """Each command's medians. The others are compared with the first."""
        print(f"\n{title}", flush=True)
        runs: dict[str, list[Timing]] = {name: [] for name in commands if name not in self.skipped}
        outputs = {name: self.work / name.replace(" ", "-") for name in runs}
        for _ in range(self.repeats):
            for name, timings in runs.items():
                shutil.rmtree(outputs[name], ignore_errors=True)
                command = commands[name](outputs[name])
                os.sync()
                timings.append(timed(command))
                print(f"    ({name}: {timings[-1].seconds:.1f} s)", file=sys.stderr, flush=True)
        first, medians = next(iter(runs)), {name: _median(ran) for name, ran in runs.items()}
        for name, timings in runs.items():
            median = medians[name].seconds
            rounds = [a.seconds / b.seconds for a, b in zip(timings, runs[first], strict=True)]
            line = f"  {name:22}{median:7.1f} s{median / medians[first].seconds:7.2f}x"
            print(f"{line}   (by round, {min(rounds):.2f}x to {max(rounds):.2f}x)", flush=True)
        for name, output in outputs.items():
            if any(output.glob("*.tar")):
                levels = agreement.check(outputs[first], output, sources)
                print(f"  {name} agrees within {levels:.1f} levels", flush=True)
        for output in outputs.values():
            shutil.rmtree(output, ignore_errors=True)
        return medians


def _median(timings: list[Timing]) -> Timing:
    seconds = statistics.median(one.seconds for one in timings)
    return Timing(seconds, statistics.median(one.peak_mb for one in timings), timings[-1].output)
