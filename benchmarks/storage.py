"""What each way of storing frames costs in size and fidelity: `storage.py VIDEOS`.

It takes the first two seconds of the folder's 720p videos, and compares what `Dataset` returns
with what it returns from `frames=png`, whose tensors are the published pipeline's.
"""

import csv
import sys
import tempfile
from pathlib import Path

import torch
from common import videos_of_height

import clipkiln
from clipkiln.flows.server.connection import prefect_api

# The recipe, its settings, the levels of 255 in one unit of its tensors, and the formats.
CASES = [
    ("t2v", {}, 127.5, ["mp4", "jpg", "npy"]),
    ("open_sora_plan", {}, 127.5, ["mp4"]),
    ("kinetics", {"mode": "train"}, 0.226 * 255, ["mp4"]),
    ("kinetics", {"mode": "valid"}, 0.226 * 255, ["jpg"]),
]


def stored(work: Path, recipe: str, frames: str, settings: dict) -> tuple[torch.Tensor, float]:
    output = Path(tempfile.mkdtemp(dir=work))
    settings = {"input": work / "clips.csv", "text.tokenizer": None, "frames": frames, **settings}
    clipkiln.build(recipe=recipe, output=output, **settings)
    videos = torch.stack([sample["video"] for sample in clipkiln.Dataset(output)])
    return videos, sum(tar.stat().st_size for tar in output.glob("shards/*")) / len(videos) / 1000


def main(videos: Path) -> None:
    with tempfile.TemporaryDirectory() as name, prefect_api() as connect, connect():
        work = Path(name)
        with open(work / "clips.csv", "w", newline="") as file:
            rows = [(path.resolve(), "A clip.", 0, 2) for path in videos_of_height(videos, 720)]
            csv.writer(file).writerows([("path", "caption", "start", "end"), *rows])
        for recipe, settings, levels, formats in CASES:
            exact, kilobytes = stored(work, recipe, "png", settings)
            print(f"{recipe} {settings.get('mode', '')}\n  png {kilobytes:9,.0f} kB a sample")
            for frames in formats:
                near, kilobytes = stored(work, recipe, frames, settings)
                error = (near - exact).abs().mean() * levels
                print(
                    f"  {frames} {kilobytes:9,.0f} kB a sample, {error:.1f} levels off on average"
                )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
