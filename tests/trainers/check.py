"""Runs each trainer's own dataset code on an export, and compares what it loads with Dataset.

    python tests/trainers/check.py CHECKOUTS [LOADER[:DATASET] ...] [--videos FILE ...]

CHECKOUTS holds the trainers' clones under their repositories' names. environments.py installs
what they need. A DATASET is a function in sources.py, or a recipe, which is built from `--videos`.
The exit status is 1 unless every check ran and agreed.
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
from environments import python_of

TEXT = ("video", "caption")
SOUND = (*TEXT, "audio")
PLAIN = {"captioned": TEXT, "copied": TEXT, "coloured": TEXT}
PAIRED = PLAIN | {"conditioned": (*TEXT, "Depth map")}
NEWER = {"wan22_5b": TEXT, "ltx2": SOUND, "minimax_h3": SOUND}
TIMED = ("features", "feature_times", "segments", "segment_labels")
CHECKS = {
    "videofolder": ("", "folder", PAIRED),
    "musubi": ("musubi-tuner", "musubi", PAIRED | {"wan": TEXT, "hunyuan_video15": TEXT}),
    "ai_toolkit": ("ai-toolkit", "ai-toolkit", PLAIN | NEWER),
    "simpletuner": ("SimpleTuner", "simpletuner", PLAIN | NEWER),
    "diffusion_pipe": (
        "diffusion-pipe",
        "diffusion-pipe",
        PAIRED | {"wan22_5b": TEXT, "ltx2": TEXT},
    ),
    "diffsynth": ("DiffSynth-Studio", "diffsynth", PAIRED | NEWER),
    "finetrainers": ("finetrainers", "finetrainers", PLAIN | {"conditioned": TEXT}),
    "ltx_2": (
        "LTX-2",
        "ltx",
        PLAIN | {"conditioned": (*TEXT, "Depth map", "audio"), "ltx2": SOUND},
    ),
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


def load_with(loader, recipe, checkouts, usage, scratch):
    """Runs the loader in the trainer's own environment."""
    checkout = CHECKS[loader][0]
    (scratch / "usage").write_text("\n".join(usage))
    script = Path(__file__).with_name("loaders.py")
    files = ("usage", "items")
    done = subprocess.run(
        [python_of(checkouts, checkout), script, loader, checkouts / checkout, recipe, *files],
        cwd=scratch,
        env=os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(scratch / "hub")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-1500:]
    return pickle.loads((scratch / "items").read_bytes())


def compare(items, dataset, compared):
    """Returns the largest mean difference of any frame, in levels."""
    samples = {Path(one["meta"]["source"]).stem: one for one in dataset}
    names = [Path(item["path"]).stem.partition("-")[0] for item in items]
    assert sorted(names) == sorted(samples), f"it loads {sorted(names)}, not {sorted(samples)}"
    worst = 0.0
    for name, item in zip(names, items, strict=True):
        for key in compared:
            found, expected = item[PICTURES.get(key, key)], samples[name][key]
            if key in PICTURES:
                expected = expected.permute(0, 2, 3, 1).numpy().astype(np.float32)
                assert found.shape == expected.shape, f"{name}: {found.shape}, not {expected.shape}"
                worst = max(worst, np.abs(found - expected).mean(axis=(1, 2, 3)).max())
                assert worst <= MAX_LEVELS, f"{name}: {key} is {worst:.1f} levels off"
            elif key == "caption":
                assert found == expected, f"{name}: {found!r}, not {expected!r}"
            else:
                np.testing.assert_allclose(found, np.asarray(expected), 1e-6, 1e-4, err_msg=name)
    return worst


def check(loader, kind, checkouts, work, videos):
    checkout, format, keys = CHECKS[loader]
    compared = keys[kind]
    assert (checkouts / checkout).is_dir(), f"{checkouts / checkout} does not exist"
    dataset = work / kind / "dataset"
    if not (dataset / "index.json").exists():
        dataset.parent.mkdir(parents=True, exist_ok=True)
        if hasattr(sources, kind):
            settings = getattr(sources, kind)(dataset.parent)
        else:
            assert videos, "it needs --videos"
            settings = sources.real(dataset.parent, kind, [path.absolute() for path in videos])
        clipkiln.build(output=dataset, workers=1, **settings)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "an export, é")
        usage = clipkiln.export(dataset, folder, format)["usage"]
        items = load_with(loader, kind, checkouts, usage, Path(scratch))
    worst = compare(items, clipkiln.Dataset(dataset, normalize=False), compared)
    git = ["git", "-C", checkouts / checkout, "rev-parse", "--short=8", "HEAD"]
    commit = subprocess.run(git, capture_output=True, text=True).stdout.strip() if checkout else ""
    return {
        "commit": commit,
        "items": len(items),
        "same": compared,
        "levels": round(float(worst), 2),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkouts", type=Path)
    parser.add_argument("loaders", nargs="*", help=f"by default, all of: {', '.join(CHECKS)}")
    parser.add_argument("--work", type=Path, help="keep the built datasets here for the next run")
    parser.add_argument("--videos", type=Path, nargs="+", help="real footage, with sound")
    args = parser.parse_args()
    status = 0
    with tempfile.TemporaryDirectory() as scratch:
        named = [name.partition(":") for name in args.loaders or CHECKS]
        cases = [
            (name, k) for name, _, kind in named for k in ([kind] if kind else CHECKS[name][2])
        ]
        work = args.work or Path(scratch)
        for loader, kind in cases:
            try:
                result = check(loader, kind, args.checkouts.absolute(), work, args.videos)
                print(f"{loader}, {kind}: {json.dumps(result)}", flush=True)
            except AssertionError as error:
                print(f"{loader}, {kind}: FAILED: {error}", flush=True)
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
