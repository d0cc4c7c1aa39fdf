"""Races commands, and prints their medians, ratios and agreement."""

import os
import shutil
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import agreement
from common import CLIPKILN
from startup import cpu_seconds, tiny_corpus
from turns import Lap, in_turns

Command = Callable[[Path], list[Any]]
"""Given an output folder."""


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
            for output in outputs.values():
                shutil.rmtree(output, ignore_errors=True)
            ready = {n: [*self._own_prefect(n), *commands[n](outputs[n])] for n in runs}
            os.sync()
            for name, lap in in_turns(ready).items():
                runs[name].append(lap)
                print(f"    ({name}: {lap.seconds:.1f} s)", file=sys.stderr, flush=True)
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

    def _own_prefect(self, name: str) -> list[str]:
        """A suspended server may hold its database's lock, so each command gets a copy."""
        used, home = self.work / "prefect", self.work / f"prefect-{name}"
        if not used.exists():  # creating the database is paid once on a machine, and not timed
            cpu_seconds(CLIPKILN, tiny_corpus(self.work), used)
        if not home.exists():
            shutil.copytree(used, home)
        return ["env", f"PREFECT_HOME={home}"]


def _median(laps: list[Lap]) -> Lap:
    return Lap(*map(statistics.median, zip(*laps, strict=True)))
