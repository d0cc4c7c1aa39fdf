"""How busy a build keeps a captioning server that takes a second for each request.

    python benchmarks/captioner.py FOLDER_OF_VIDEOS [--height 720] [KEY=VALUE ...]

With `captioner.concurrency=16`, no build can get more than 16 captions a second from it.
"""

import argparse
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import common

from clipkiln.cli.demo_captioner import serving

CONCURRENCY = 16


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("videos", type=Path, help="a folder of videos")
    parser.add_argument("--height", type=int, default=256, help="of the videos to use")
    parser.add_argument("--copies", type=int, default=64, help="how many sources to build")
    parser.add_argument("--seconds", type=float, default=1, help="that a request takes")
    parser.add_argument("settings", nargs="*", help="more settings for the build")
    args = parser.parse_intermixed_args()
    arrivals: list[float] = []

    def describe(pictures: Sequence[bytes]) -> str:
        arrivals.append(time.perf_counter())
        time.sleep(args.seconds)
        return "A video."

    with tempfile.TemporaryDirectory() as name, serving(describe) as url:
        videos = common.videos_of_height(args.videos, args.height)
        manifest = common.corpus(videos, args.copies, Path(name))
        start = time.perf_counter()
        timing, counts = common.build(
            "recipe=t2v", f"input={manifest}", f"output={name}/ds", "sampling=tile",
            "text.tokenizer=bytes", f"captioner.url={url}", "captioner.model=slow",
            "captioner.when=always", f"captioner.concurrency={CONCURRENCY}", *args.settings,
        )  # fmt: skip
    clips, asking = counts["samples"], max(arrivals) + args.seconds - min(arrivals)
    print(f"{clips} clips, {len(arrivals)} requests, the first after {min(arrivals) - start:.1f} s")
    for name, seconds in (("whole command", timing.seconds), ("while it asks", asking)):
        share = clips / seconds / (CONCURRENCY / args.seconds)
        print(f"{name}{seconds:7.1f} s{clips / seconds:6.1f} clips/s{share:6.0%} (target 80%)")


if __name__ == "__main__":
    main()
