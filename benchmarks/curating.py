"""What `curate=footage` keeps of the films of films.py, and its CPU time against scenes alone.

    python benchmarks/curating.py FOLDER [KEY=VALUE ...]

Set PREFECT_API_URL to a running server, or each build's time includes starting one.
"""

import argparse
import json
import os
import statistics
import tempfile
from collections import Counter
from pathlib import Path

import common
import cuts

from clipkiln.store import tables
from clipkiln.store.index import current_version
from clipkiln.store.opening import open_storage
from clipkiln.store.views import View
from clipkiln.video.analysis.boxes import covered_share


def kept_clips(dataset):
    """Yields each stored clip's source, first and last frame, and part of the picture."""
    storage = open_storage(dataset)
    for outcome in tables.read_outcomes(storage, current_version(storage).folder):
        for _, clip, _ in outcome.samples():
            first, end = (round(seconds * cuts.FPS) for seconds in clip.span)
            yield outcome.source, first, end - 1, (clip.view or View()).part


def flaw(truth, first, last, part, seen):
    """Returns what makes a clip unusable, or None. `seen` holds the moments already shown."""
    shots = [each for each in truth["parts"] if each["start"] <= last and first < each["end"]]
    if len(shots) > 1:
        return "cut"
    kind, start = shots[0]["kind"], shots[0]["start"]
    if kind not in ("shot", "repeat"):
        return kind
    moments = {(0 if kind == "repeat" else start) + n - start for n in range(first, last + 1)}
    if len(moments & seen) > len(moments) / 2:
        return "repeat"
    seen |= moments
    if covered_share([truth["picture"]], part) < 0.99:
        return "bars"
    shown = (o for o in truth["overlays"] if o["start"] <= last and first < o["end"])
    return next((o["kind"] for o in shown if covered_share([part], o["box"]) > 0.1), None)


def judge(folder, dataset):
    """Returns the clips by their flaw, the shots that gave a usable clip, and all shots."""
    truths = {path.stem: json.loads(path.read_text()) for path in folder.glob("*.json")}
    flaws, seen, served = Counter(), {name: set() for name in truths}, set()
    for source, first, last, part in kept_clips(dataset):
        name = Path(source).stem
        flaws[found := flaw(truths[name], first, last, part, seen[name])] += 1
        shot = next(each for each in truths[name]["parts"] if first < each["end"])
        if found is None:  # a repeat shows the film's first shot
            served.add((name, 0 if shot["kind"] == "repeat" else shot["start"]))
    shots = sum(part["kind"] == "shot" for truth in truths.values() for part in truth["parts"])
    return flaws, len(served), shots


def run(folder, settings):
    """Builds a dataset of the films, and returns its CPU seconds and what `judge` finds."""
    with tempfile.TemporaryDirectory() as scratch:
        films = [(path.resolve(), "A film.") for path in sorted(folder.glob("*.mp4"))]
        manifest, dataset = common.write_manifest(Path(scratch, "in.csv"), films), f"{scratch}/ds"
        began = sum(os.times()[2:4])
        common.build(f"input={manifest}", f"output={dataset}", "text.tokenizer=null", *settings)
        return sum(os.times()[2:4]) - began, judge(folder, dataset)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("settings", nargs="*")
    parser.add_argument("--rounds", type=int, default=3, help="the median CPU time counts")
    args = parser.parse_args()
    results = {"sampling=scenes": [], "curate=footage": []}
    for _ in range(args.rounds):
        for choice, runs in results.items():
            runs.append(run(args.folder, [choice, *args.settings]))
    medians = []
    for choice, runs in results.items():
        times, (flaws, served, shots) = [round(time, 1) for time, _ in runs], runs[0][1]
        usable = flaws.pop(None, 0)
        print(f"{choice}: {usable} of {usable + flaws.total()} clips are usable; {dict(flaws)}")
        print(f"  {served} of {shots} shots give a usable clip; CPU seconds {times}")
        medians.append(statistics.median(times))
    print(f"CPU time: {medians[1] / medians[0]:.2f} times that of scenes alone")


if __name__ == "__main__":
    main()
