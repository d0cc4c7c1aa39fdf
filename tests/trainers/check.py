"""Runs each trainer's own dataset code on an export, and compares what it loads with Dataset.

    python tests/trainers/check.py CHECKOUTS [LOADER ...]

CHECKOUTS holds the trainers' clones under their repositories' names. docs/export.md says what
to install for them. The exit status is 1 unless every check ran and agreed.
"""

import argparse
import json
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import clipkiln

sys.path.insert(0, str(Path(__file__).parents[1]))
import sources

TEXT = ("video", "caption")
PLAIN = {"captioned": TEXT, "copied": TEXT}
PAIRED = PLAIN | {"conditioned": (*TEXT, "Depth map")}
TIMED = ("features", "feature_times", "segments", "segment_labels")
CHECKS = {
    "videofolder": ("", "folder", PAIRED),
    "musubi": ("musubi-tuner", "musubi", PAIRED),
    "diffusion_pipe": ("diffusion-pipe", "diffusion-pipe", PAIRED),
    "diffsynth": ("DiffSynth-Studio", "diffsynth", PAIRED),
    "finetrainers": ("finetrainers", "finetrainers", PLAIN | {"conditioned": TEXT}),
    "ltx_2": ("LTX-2", "ltx", PLAIN | {"conditioned": (*TEXT, "Depth map", "audio")}),
    "ltx_video": ("LTX-Video-Trainer", "ltx", PAIRED),
    "mmaction_recognition": ("mmaction2", "mmaction", {"labelled": ("video", "label")}),
    "mmaction_localization": ("mmaction2", "mmaction", {"pooled": ("features", "segments")}),
    "actionformer": ("actionformer_release", "actionformer", {"unpooled": TIMED}),
    "sam2": ("sam2", "sam2", {"masked": ("video", "masks")}),
}
"""For each loader: its checkout, the format, and the keys to compare for datasets in sources.py."""
PICTURES = {"video": "frames", "Depth map": "paired"}
"""What the loaders call the keys that hold pictures."""
MAX_LEVELS = 3
"""How far a frame may be off, on average. Decoders round differently."""


def load_with(loader, checkouts, usage, scratch):
    """Runs the loader in a process of its own, with the packages that were installed for it."""
    checkout = CHECKS[loader][0]
    (scratch / "usage").write_text("\n".join(usage))
    packages = [checkouts / f"packages-{checkout}", checkouts / "packages"]
    environment = {"PYTHONPATH": os.pathsep.join(map(str, packages)), "HF_HUB_OFFLINE": "1"}
    script = Path(__file__).with_name("loaders.py")
    done = subprocess.run(
        [sys.executable, "-B", script, loader, checkouts / checkout, "usage", "items"],
        cwd=scratch,
        env=os.environ | environment | {"HF_HOME": str(scratch / "hub")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-2000:]
    return pickle.loads((scratch / "items").read_bytes())


def compare(items, dataset, compared):
    """Returns the largest mean difference of any frame, in levels."""
    samples = {Path(one["meta"]["source"]).stem: one for one in dataset}
    names = [Path(item["path"]).name.partition("-")[0] for item in items]
    assert sorted(names) == sorted(samples), f"it loads {sorted(names)}, not {sorted(samples)}"
    worst = 0.0
    for name, item in zip(names, items, strict=True):
        for key in compared:
            found, expected = item[PICTURES.get(key, key)], samples[name][key]
            if key in PICTURES:
                expected = expected.permute(0, 2, 3, 1).numpy().astype(float)
                assert found.shape == expected.shape, f"{name}: {found.shape}, not {expected.shape}"
                worst = max(worst, np.abs(found - expected).mean(axis=(1, 2, 3)).max())
                assert worst <= MAX_LEVELS, f"{name}: {key} is {worst:.1f} levels off"
            elif key == "caption":
                assert found == expected, f"{name}: {found!r}, not {expected!r}"
            else:
                np.testing.assert_allclose(found, np.asarray(expected), 1e-6, 1e-4, err_msg=name)
    return worst


def check(loader, kind, checkouts, work):
    checkout, format, keys = CHECKS[loader]
    compared = keys[kind]
    assert (checkouts / checkout).is_dir(), f"{checkouts / checkout} does not exist"
    dataset = work / kind / "dataset"
    if not (dataset / "index.json").exists():
        dataset.parent.mkdir(parents=True, exist_ok=True)
        clipkiln.build(output=dataset, workers=1, **getattr(sources, kind)(dataset.parent))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "export" if format == "mmaction" else "an export, é")
        usage = clipkiln.export(dataset, folder, format)["usage"]
        items = load_with(loader, checkouts, usage, Path(scratch))
    worst = compare(items, clipkiln.Dataset(dataset, normalize=False), compared)
    git = ["git", "-C", checkouts / checkout, "rev-parse", "--short=8", "HEAD"]
    commit = subprocess.run(git, capture_output=True, text=True).stdout.strip() if checkout else ""
    return {"commit": commit, "items": len(items), "same": compared, "levels": round(worst, 2)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkouts", type=Path)
    parser.add_argument("loaders", nargs="*", help=f"by default, all of: {', '.join(CHECKS)}")
    parser.add_argument("--work", type=Path, help="keep the built datasets here for the next run")
    args = parser.parse_args()
    status = 0
    with tempfile.TemporaryDirectory() as scratch:
        cases = [(one, kind) for one in args.loaders or CHECKS for kind in CHECKS[one][2]]
        for loader, kind in cases:
            try:
                result = check(loader, kind, args.checkouts.absolute(), args.work or Path(scratch))
                print(f"{loader}, {kind}: {json.dumps(result)}", flush=True)
            except AssertionError as error:
                print(f"{loader}, {kind}: FAILED: {error}", flush=True)
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
