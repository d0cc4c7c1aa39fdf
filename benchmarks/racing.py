"""Runs commands in turn, and prints their medians, ratios and agreement."""

import os
import shutil
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import agreement
from common import timed

Command = Callable[[Path], list[Any]]
"""Given an output folder."""


class Lap(NamedTuple):
    seconds: float
    cpu_seconds: float
    """Of all the command's processes."""
    peak_mb: float


@dataclass
class Track:
    work: Path
    repeats: int
    skipped: list[str]

    def race(self, title: str, sources: Path, commands: dict[str, Command]) -> dict[str, Lap]:
        """Each command's medians. The others are compared with the first."""
        print(f"\n{title}", flush=True)
        runs: dict[str, list[Lap]] = {name: [] for name in commands if name not in self.skipped}
        outputs = {name: self.work / name.replace(" ", "-") for name in runs}
        for _ in range(self.repeats):
            for name, timings in runs.items():
                shutil.rmtree(outputs[name], ignore_errors=True)
                command = commands[name](outputs[name])
                os.sync()
                timings.append(_lap(command))
                print(f"    ({name}: {timings[-1].seconds:.1f} s)", file=sys.stderr, flush=True)
        first, medians = next(iter(runs)), {name: _median(ran) for name, ran in runs.items()}
        for name, timings in runs.items():
            median = medians[name].seconds
            rounds = [a.seconds / b.seconds for a, b in zip(timings, runs[first], strict=True)]
            line = f"  {name:22}{median:7.1f} s{median / medians[first].seconds:7.2f}x"
            print(f"{line}   (by round, {min(rounds):.2f}x to {max(rounds):.2f}x)", end="")
            cpu = medians[name].cpu_seconds
            print(f"   CPU {cpu:.1f} s, {cpu / medians[first].cpu_seconds:.2f}x", flush=True)
        for name, output in outputs.items():
            if any(output.glob("*.tar")):
                levels = agreement.check(outputs[first], output, sources)
            elif any(output.glob("*.mp4")):
                levels = agreement.check_scenes(outputs[first], output)
            else:
                continue
            print(f"  {name} agrees within {levels:.1f} levels", flush=True)
        for output in outputs.values():
            shutil.rmtree(output, ignore_errors=True)
        return medians


def _lap(command: list[Any]) -> Lap:
    before, timing, after = os.times(), timed(command), os.times()
    cpu = after.children_user + after.children_system - before.children_user
    return Lap(timing.seconds, cpu - before.children_system, timing.peak_mb)


def _median(laps: list[Lap]) -> Lap:
    return Lap(*map(statistics.median, zip(*laps, strict=True)))
