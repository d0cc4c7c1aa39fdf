"""Carries pictures from a decode worker to the sinks that need the torch device.

The worker's half stands in for the sink; the other half runs in the process that owns the device.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from av import VideoFrame
from numpy.typing import NDArray

from clipkiln.engine.costs import Costs
from clipkiln.engine.pipeline import Pipeline
from clipkiln.engine.worker.channel import Channel
from clipkiln.errors import BadInput
from clipkiln.fields.base import PixelField, Sink, Tap
from clipkiln.fields.members import Members
from clipkiln.geometry import CropStep, FlipStep, Geometry, ResizeStep
from clipkiln.video.plans import ClipPlan

if TYPE_CHECKING:
    from clipkiln.models.device import Device

_CHUNK_BYTES, _CHUNK_FRAMES = 24_000_000, 32


@dataclass(frozen=True)
class Opened:
    """Announces a clip whose pictures follow, each chunk as its fingerprint and pixels."""

    fingerprint: str
    field: int
    plan: ClipPlan
    geometry: Geometry
    """The steps that are left for the device to do."""


@dataclass(frozen=True)
class Finished:
    fingerprint: str


def divide(tap: Tap, engine: str) -> tuple[Tap, Geometry]:
    """Splits a tap between the worker and the device. The worker crops, to send fewer bytes."""
    own = CropStep if engine == "torch" else CropStep | ResizeStep | FlipStep
    steps = tuple(itertools.takewhile(lambda step: isinstance(step, own), tap.geometry.steps))
    first = Geometry(tap.geometry.input_size, steps)
    return Tap(tap.frame_indices, first), Geometry(first.size, tap.geometry.steps[len(steps) :])


class Sender:
    """A sink in the worker that sends its pictures to the driver."""

    def __init__(self, channel: Channel, opened: Opened) -> None:
        self._channel, self._fingerprint = channel, opened.fingerprint
        self._frames: list[NDArray[Any]] = []
        channel.send(opened)

    def add(self, frame: VideoFrame) -> None:
        self._frames.append(pixels := frame.to_ndarray())
        count = len(self._frames)
        if count == _CHUNK_FRAMES or (count + 1) * pixels.nbytes > _CHUNK_BYTES:
            self._flush()

    def _flush(self) -> None:
        if self._frames:
            self._channel.share(self._fingerprint, self._frames)
            self._frames = []

    def finish(self) -> Members:
        self._flush()
        self._channel.send(Finished(self._fingerprint))
        return {}


class Receiver:
    """Runs the real sinks for one call of a worker. It loads torch only once it gets pictures."""

    def __init__(self, pipeline: Pipeline, device: Callable[[], "Device"], scratch: str) -> None:
        self._pipeline, self._device, self._scratch = pipeline, device, scratch
        self._sinks: dict[str, tuple[Sink, Geometry]] = {}
        self.members: dict[str, Members | BadInput] = {}
        self.costs = Costs()

    def receive(self, message: Opened | Finished | tuple[str, NDArray[np.uint8]]) -> None:
        fingerprint = message[0] if isinstance(message, tuple) else message.fingerprint
        try:
            if isinstance(message, Opened):
                field = self._pipeline.makers[message.field]
                assert isinstance(field, PixelField)
                sink = field.open(message.plan, self._scratch, self._device())
                self._sinks[fingerprint] = (sink, message.geometry)
            elif fingerprint not in self._sinks:
                return  # its sink has already failed
            elif isinstance(message, Finished):
                with self.costs.timing("encode"):
                    made = self._sinks.pop(fingerprint)[0].finish()
                self.members[fingerprint] = made
            else:
                self._add(*self._sinks[fingerprint], message[1])
        except BadInput as rejection:
            self._sinks.pop(fingerprint, None)
            self.members[fingerprint] = rejection

    def _add(self, sink: Sink, geometry: Geometry, frames: NDArray[np.uint8]) -> None:
        if geometry.steps:
            with self.costs.timing("transform"):
                frames = self._device().transform(frames, geometry)
        with self.costs.timing("encode"):
            for frame in frames:  # a copy, since the worker soon writes over its ring
                sink.add(VideoFrame.from_ndarray(frame, format="rgb24"))
