"""A user's own classes, some of which misbehave."""

import ctypes
import json
import os
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from clipkiln import BadInput, Filtered
from clipkiln.fields import PixelField, RecordField


@dataclass(frozen=True)
class Backwards:
    num_frames: int

    def sample(self, timeline, rng):
        yield np.arange(len(timeline))[::-1][: self.num_frames]


@dataclass(frozen=True)
class TopHalf:
    def plan(self, geometry, rng):
        height, width = geometry.size
        return geometry.crop(0, 0, height // 2, width)


class Words(RecordField):
    def encode(self, record):
        if "bad" in record.caption:
            raise BadInput("bad_word", "its caption is bad.")
        return {"words.json": json.dumps(record.caption.split()).encode()}


class Trouble(PixelField):
    """Does what the source's name says."""

    def encode(self, plan, frames):
        name = plan.record.source
        if "crash" in name:
            ctypes.string_at(0)
        if "hang" in name:
            time.sleep(600)
        if "bug" in name:
            raise KeyError("a mistake")
        return {"mean.json": json.dumps(frames.mean()).encode()}


@dataclass(frozen=True)
class Gate(PixelField):
    """Stalls on every source after the first `after`, while the file `closed` exists."""

    closed: str
    after: int

    def encode(self, plan, frames):
        if os.path.exists(self.closed):
            with open(self.closed, "a") as file:
                file.write(".")
            while os.path.exists(self.closed) and os.path.getsize(self.closed) > self.after:
                time.sleep(0.1)
        return {"gate.txt": b"passed"}


@dataclass(frozen=True)
class Meeting(PixelField):
    """Holds up a process that decodes film.mp4 until a second one does too."""

    folder: str
    then: str

    def encode(self, plan, frames):
        if plan.record.source == "film.mp4":
            Path(self.folder, str(os.getpid())).touch()
            while len(os.listdir(self.folder)) < 2:
                time.sleep(0.05)
            first = plan.frame_indices[0]
            if self.then == {0: "crash_early", 800: "crash_late"}.get(first):
                ctypes.string_at(0)
        return {"process.json": str(os.getpid()).encode()}


@dataclass(frozen=True)
class SlowSampler:
    seconds: float

    def sample(self, timeline, rng):
        time.sleep(self.seconds)
        yield np.arange(2)


@dataclass(frozen=True)
class SlowField(PixelField):
    seconds: float

    def encode(self, plan, frames):
        time.sleep(self.seconds)
        return {"slow.txt": b""}


@dataclass(frozen=True)
class Killed(PixelField):
    """Notes each call in the file `log`, and is killed at the first `times` calls for v0.mp4."""

    log: str
    times: int

    def encode(self, plan, frames):
        with open(self.log, "a") as file:
            print(plan.record.source, file=file)
        if plan.record.source == "v0.mp4" and Path(self.log).read_text().count("v0") <= self.times:
            os.kill(os.getpid(), 9)
        return {"lived.txt": b""}


class Start(RecordField):
    def encode(self, record):
        return {"start.json": json.dumps([record.start, record.path]).encode()}


@dataclass(frozen=True)
class Weights(PixelField):
    path: str

    def encode(self, plan, frames):
        return {"weights.txt": Path(self.path).read_bytes()}


class NotTheSecond(PixelField):
    def encode(self, plan, frames):
        if plan.frame_indices[0] == 8:
            raise Filtered("second", "it is the second clip.")
        return {"kept.txt": b""}


@dataclass(frozen=True)
class Swap(PixelField):
    """While the file `once` exists, it overwrites v0.mp4 with that and then puts it back."""

    once: str

    def encode(self, plan, frames):
        if plan.record.source == "v0.mp4" and os.path.exists(self.once):
            video = Path(plan.record.path)
            own = video.read_bytes()
            video.write_bytes(Path(self.once).read_bytes())
            video.write_bytes(own)
            os.remove(self.once)
        return {"swap.txt": b""}


class OwnCaption(PixelField):
    def encode(self, plan, frames):
        return {"own.txt": plan.record.caption.encode()}
