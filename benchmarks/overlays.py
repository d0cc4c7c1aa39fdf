"""Hits and false alarms of overlay detection and of `graphic`, on the films of films.py.

    python benchmarks/overlays.py FOLDER

The peer is RapidOCR alone: every text that it finds in a clip's middle frame counts as an overlay.
"""

import argparse
import contextlib
import json
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

from clipkiln.sampling.scenes import Scenes
from clipkiln.video.analysis.boxes import covered_share, largest_free_box
from clipkiln.video.analysis.cuts import find_cuts
from clipkiln.video.analysis.graphics import MOST_IN_FOOTAGE
from clipkiln.video.analysis.lettering import find_text
from clipkiln.video.analysis.measures import score
from clipkiln.video.analysis.overlays import find_overlays
from clipkiln.video.analysis.thumbnails import Thumbnails
from clipkiln.video.opening import open_source

CLIP_FRAMES = 16


def text_in_each_clip(source, thumbnails, clips):
    middles = np.array([clip[len(clip) // 2] for clip in clips])
    return [find_text(picture) for _, picture in thumbnails.pictures(middles, (352, 640))]


def judge(boxes, clip, truth):
    """An overlay is found if the free part of the picture holds under a tenth of it."""
    shown = [o for o in truth["overlays"] if o["start"] <= clip[-1] and clip[0] < o["end"]]
    free, counts = largest_free_box(boxes, truth["picture"]), Counter(clips=1)
    for kind in {overlay["kind"] for overlay in shown}:
        left = max(covered_share([free], o["box"]) for o in shown if o["kind"] == kind)
        counts.update({kind: 1, f"{kind} found": left < 0.1})
    best = largest_free_box([overlay["box"] for overlay in shown], truth["picture"])
    counts["kept"] = min(1, covered_share([free]) / covered_share([best]))
    real = [overlay["box"] for overlay in truth["overlays"]]
    counts["false"] = any(covered_share(real, box) < 0.1 for box in boxes)
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--peer", action="store_true")
    args = parser.parse_args()
    detectors = {"clipkiln": find_overlays} | ({"RapidOCR": text_in_each_clip} if args.peer else {})
    counts, kinds, graphic = {name: Counter() for name in detectors}, Counter(), Counter()
    cut_seconds = 0
    find_text(np.zeros((64, 64, 3), np.uint8))  # loads the model
    for path in sorted(args.folder.glob("*.mp4")):
        truth = json.loads(path.with_suffix(".json").read_text())
        clips = [
            (part["kind"], np.arange(start, start + CLIP_FRAMES))
            for part in truth["parts"]
            for start in range(part["start"], part["end"] - CLIP_FRAMES + 1, CLIP_FRAMES)
        ]
        with (
            open_source(str(path)) as source,
            tempfile.NamedTemporaryFile() as file,
            contextlib.closing(Thumbnails(source, file.name, lambda: None)) as thumbnails,
        ):
            began = time.process_time()
            find_cuts(thumbnails, np.arange(len(source.timeline)), Scenes.cut_threshold)
            cut_seconds += time.process_time() - began
            for kind, clip in clips:
                value = score(thumbnails, clip, ["graphic"], truth["picture"])["graphic"]
                kinds[kind] += 1
                graphic[kind] += value > MOST_IN_FOOTAGE
            for name, detect in detectors.items():
                began = time.process_time()
                found = detect(source, thumbnails, [clip for _, clip in clips])
                counts[name]["seconds"] += time.process_time() - began
                for (kind, clip), boxes in zip(clips, found, strict=True):
                    counts[name].update(judge(boxes, clip, truth) if kind == "shot" else {})
    for name, count in counts.items():
        hits = (f"{k} {count[f'{k} found']} of {count[k]}" for k in ("logo", "subtitle"))
        print(f"{name}: {', '.join(hits)}, false alarms in {count['false']} of {count['clips']}")
        print(f"  {count['kept'] / count['clips']:.0%} of the best free area kept")
        print(f"  {count['seconds'] / cut_seconds:.1f} times the CPU time of finding the cuts")
    print(f"graphic > {MOST_IN_FOOTAGE}:", *(f"{k} {graphic[k]} of {n};" for k, n in kinds.items()))


if __name__ == "__main__":
    main()
