"""Job A from tar shards against job A from files: within 10% of the time, in the same memory.

    python benchmarks/archives.py VIDEOS [--count 480] [--repeats 3]

VIDEOS is a folder with H.264 MP4 files of height 720. Each build from tars starts without a cached
list of their members. The exit status is 1 where a target is missed.
"""

import argparse
import io
import sys
import tarfile
import tempfile
from pathlib import Path

from common import CLIPKILN, corpus, videos_of_height
from racing import Command, Track
from run import CLIP

MAX_RATIO = 1.1
SHARD_VIDEOS = 40


def write_shards(manifest: Path, folder: Path) -> Path:
    folder.mkdir()
    rows = [line.split(",", 1) for line in manifest.read_text().splitlines()[1:]]
    for first in range(0, len(rows), SHARD_VIDEOS):
        with tarfile.open(folder / f"{first // SHARD_VIDEOS:03}.tar", "w") as tar:
            for name, quoted in rows[first : first + SHARD_VIDEOS]:
                tar.add(manifest.parent / name, name)
                caption, entry = quoted.strip('"').encode(), tarfile.TarInfo(f"{name[:-4]}.txt")
                entry.size = len(caption)
                tar.addfile(entry, io.BytesIO(caption))
    return folder


def job_a(source: Path) -> Command:
    def command(out: Path) -> list[str]:
        cache = tempfile.mkdtemp(dir=out.parent) if source.is_dir() else None
        env = ["env", f"XDG_CACHE_HOME={cache}"] if cache else []
        settings = [*CLIP, "text.tokenizer=bytes", f"input={source}", f"output={out}"]
        return [*env, *CLIPKILN, "build", *settings]

    return command


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", type=Path)
    parser.add_argument("--count", type=int, default=480)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary)
        manifest = corpus(videos_of_height(options.videos, 720), options.count, work / "videos")
        commands = {
            "files": job_a(manifest),
            "tars": job_a(write_shards(manifest, work / "shards")),
        }
        track = Track(work, options.repeats, skipped=[])
        laps = track.race(f"A: {options.count} videos", manifest.parent, commands)
    files, tars = laps["files"], laps["tars"]
    print(f"  peak memory: {files.peak_mb:.0f} MB from files, {tars.peak_mb:.0f} MB from tars")
    return int(max(tars.seconds / files.seconds, tars.peak_mb / files.peak_mb) > MAX_RATIO)


if __name__ == "__main__":
    sys.exit(main())
