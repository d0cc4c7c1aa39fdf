"""Measures a first build's peak disk, and the driver's CPU time for a clip of 16 JPEGs.

    python benchmarks/writing.py [CLIPS]

The videos are made up, 256 px a side and cheap to decode. The builds run in one process, after one
that loads the libraries, and the time of a build of a single video is taken off as start-up.
"""

import contextlib
import gc
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import av
import numpy as np
from common import corpus, joined

WORKERS, SHARD_MB, CLIPS_IN_A_LONG_VIDEO = 2, 256, 64
SETTINGS = [
    "recipe=t2v", "frames=jpg", "sampling=tile", "sampling.num_frames=16", "sampling.stride=1",
    "transform.size=256", "text.tokenizer=bytes", f"workers={WORKERS}",
    f"shard.max_mb={SHARD_MB}",
]  # fmt: skip


def write_video(path: Path) -> None:
    """16 frames of a drifting texture, whose JPEGs are about as large as those of real footage."""
    texture = np.random.default_rng(0).integers(80, 160, (70, 70, 3), np.uint8)
    texture = texture.repeat(4, 0).repeat(4, 1)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 24, {"preset": "ultrafast", "crf": "30"})
        stream.height = stream.width = 256
        for shift in range(16):
            picture = np.ascontiguousarray(texture[1:257, shift : shift + 256])
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        container.mux(stream.encode(None))


def driver_seconds(folder: Path, videos: str, output: str) -> float:
    from clipkiln.cli import main

    manifest, before = next((folder / videos).glob("*.csv")), time.process_time()
    if main(["build", f"input={manifest}", f"output={folder / output}", *SETTINGS]):
        sys.exit(1)
    return time.process_time() - before


def drive(folder: Path) -> dict[str, float]:
    from clipkiln.flows.server.connection import prefect_api

    gc.set_threshold(100_000)  # as the clipkiln command does
    with prefect_api() as connect, connect() as server:
        if server:
            os.environ["PREFECT_API_URL"] = server.api_url
        driver_seconds(folder, "single", "warm.ds")
        start = driver_seconds(folder, "single", "start.ds")
        return {
            name: driver_seconds(folder, name, f"{name}.ds") - start for name in ("short", "long")
        }


def files_under(folder: Path) -> dict[str, os.stat_result]:
    found = {}
    for parent, _, names in os.walk(folder):
        for path in (os.path.join(parent, name) for name in names):
            with contextlib.suppress(FileNotFoundError):
                found[os.path.relpath(path, folder)] = os.stat(path)
    return found


def disk_bytes(files: dict[str, os.stat_result]) -> int:
    return sum({status.st_ino: 512 * status.st_blocks for status in files.values()}.values())


def main(clips: int) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        folder, long_videos = Path(temporary), clips // CLIPS_IN_A_LONG_VIDEO
        write_video(folder / "short.mp4")
        joined(folder / "short.mp4", CLIPS_IN_A_LONG_VIDEO, folder / "long.mp4")
        corpus([folder / "short.mp4"], 1, folder / "single")
        corpus([folder / "short.mp4"], clips, folder / "short")
        corpus([folder / "long.mp4"], long_videos, folder / "long")

        peak, command = 0, [sys.executable, __file__, "--drive", temporary]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            while process.poll() is None:
                peak = max(peak, disk_bytes(files_under(folder / "long.ds")))
                time.sleep(0.02)
            if process.returncode:
                sys.exit("The build failed; see above.")
            seconds = json.loads(process.communicate()[0].splitlines()[-1])

        for name, what in (("short", "1 clip"), ("long", f"{CLIPS_IN_A_LONG_VIDEO} clips")):
            shards = json.loads((folder / f"{name}.ds/index.json").read_text())["shardlist"]
            count = sum(shard["nsamples"] for shard in shards)
            size = sum(shard["filesize"] for shard in shards)
            print(
                f"{what} a video: {1000 * seconds[name] / count:.2f} ms of the driver's CPU time "
                f"for each of {count:,} clips of {size / count / 1000:.0f} KB (target 0.5 ms)"
            )
        final = disk_bytes(files_under(folder / "long.ds"))
        limit = 1.1 + WORKERS * SHARD_MB * 1e6 / final
        print(
            f"Peak disk: {peak / final:.2f}x the dataset's {final / 1e6:,.0f} MB (target 1.1x and "
            f"a {SHARD_MB} MB shard for each of {WORKERS} workers: {limit:.2f}x)"
        )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--drive"]:
        print(json.dumps(drive(Path(sys.argv[2]))))
    else:
        main(int(sys.argv[1]) if sys.argv[1:] else 2560)
