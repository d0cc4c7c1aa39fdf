"""What the benchmarks share: a corpus of copies, and timing of whole commands."""

import contextlib
import csv
import json
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av
import psutil

CLIPKILN = [sys.executable, "-m", "clipkiln"]


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_mb: float
    """The sum of its processes' peaks, as last seen at one look a second."""
    output: str


def videos_of_height(folder: Path, height: int) -> list[Path]:
    """The folder's H.264 MP4 files of this height that last 5 to 30 seconds."""
    found = []
    for path in sorted(folder.glob("*.mp4")):
        with av.open(str(path)) as container:
            stream = container.streams.video[0]
            seconds = (container.duration or 0) / av.time_base
            if (stream.height, stream.codec_context.name) == (height, "h264") and 5 < seconds < 30:
                found.append(path)
    if not found:
        sys.exit(f"{folder} holds no H.264 MP4 file of height {height} and 5 to 30 s.")
    return found


def corpus(videos: Sequence[Path], count: int, folder: Path) -> Path:
    """`count` copies, and their manifest. Each ends in its own padding, so no two are equal."""
    folder.mkdir(parents=True, exist_ok=True)
    rows = [(f"{number:06}.mp4", f"A short video, number {number}.") for number in range(count)]
    for number, (name, _) in enumerate(rows):
        if not (folder / name).exists():
            shutil.copyfile(videos[number % len(videos)], folder / name)
            with open(folder / name, "ab") as file:
                file.write(b"\0\0\0\x10free" + number.to_bytes(8, "big"))
    return write_manifest(folder / f"clips{count}.csv", rows)


def write_manifest(path: Path, rows: Sequence[Sequence[str]]) -> Path:
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows([("path", "caption"), *rows])
    return path


def joined(video: Path, times: int, path: Path) -> None:
    """One long video: this one over and over, with no new encoding."""
    with av.open(str(video)) as source, av.open(str(path), "w") as target:
        own = source.streams.video[0]
        stream = target.add_stream_from_template(own)
        for number in range(times):
            source.seek(0)
            for packet in source.demux(own):
                if packet.size:
                    packet.pts += number * own.duration
                    packet.dts += number * own.duration
                    packet.stream = stream
                    target.mux(packet)


def timed(command: Sequence[Any]) -> Timing:
    words, peaks = list(map(str, command)), {}
    start = time.perf_counter()
    with psutil.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        while True:
            try:
                output = process.communicate(timeout=1)[0].decode()
                break
            except subprocess.TimeoutExpired:
                peaks |= peaks_mb(process)
    if process.returncode:
        sys.exit(f"{' '.join(words)} failed:\n{output[-3000:]}")
    return Timing(time.perf_counter() - start, sum(peaks.values()), output)


def peaks_mb(process: psutil.Process) -> dict[int, float]:
    peaks = {}
    with contextlib.suppress(psutil.Error, OSError):
        for one in (process, *process.children()):
            if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{one.pid}/status").read_text()):
                peaks[one.pid] = int(found[1]) / 1024
    return peaks


def build(*settings: str) -> tuple[Timing, dict[str, Any]]:
    """A whole `clipkiln build` command, and the counts that it prints."""
    timing = timed([*CLIPKILN, "build", "--json", *settings])
    return timing, json.loads(next(line for line in timing.output.splitlines() if line[:1] == "{"))
