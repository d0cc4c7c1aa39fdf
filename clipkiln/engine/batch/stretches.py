"""Lets idle workers take stretches of a long source, so that one film does not hold up a build.

The worker that planned the clips offers them, and then asks for one stretch after another as its
helpers do. Stretches have no frame in common, so no result depends on who decodes which.
"""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass

import numpy as np

from clipkiln.engine.jobs import Made
from clipkiln.video.plans import ClipPlan
from clipkiln.video.timeline import Timeline

Stretch = dict[str, tuple[int, ClipPlan]]
"""A field number and a plan, for each field fingerprint."""

_LEAST_FRAMES = 500


@dataclass(frozen=True)
class Offer:
    path: str
    """On this machine. It may be a download, which goes when the offering worker is done."""
    stretches: list[Stretch]


@dataclass(frozen=True)
class Next:
    """Asks for a stretch; an empty one means that none is left."""

    all_the_rest: bool


def divide(clips: Stretch, timeline: Timeline) -> list[Stretch]:
    """Each stretch starts at the first clip after a key frame, so little is decoded twice."""
    groups = np.cumsum(timeline.keyframes)
    spans = ((plan.frame_indices, name) for name, (_, plan) in clips.items())
    stretches: list[Stretch] = [{}]
    frames, begun, reached = 0, 0, -1
    for first, last, name in sorted((int(f.min()), int(f.max()), name) for f, name in spans):
        if frames >= _LEAST_FRAMES and first > reached and groups[first] > groups[begun]:
            stretches.append({})
            frames = 0
        stretches[-1][name] = clips[name]
        frames += max(0, last - max(reached, first - 1))
        begun, reached = first, max(reached, last)
    return stretches


class Shared:
    """The stretches of one source that nobody has taken, and the calls that help with them."""

    def __init__(self) -> None:
        self._left: deque[Stretch] = deque()
        self._helpers: list[Future[Made]] = []
        self._lock = threading.Lock()

    def open(self, offer: Offer, workers: int, enlist: Callable[[], Future[Made]]) -> None:
        """`enlist` queues a helper behind the other sources, where only an idle worker finds it."""
        with self._lock:
            self._left.extend(offer.stretches)
            self._helpers = [enlist() for _ in range(min(workers, len(offer.stretches)) - 1)]

    def take(self, asked: Next) -> Stretch:
        with self._lock:
            taken = self._left.popleft() if self._left else {}
            while self._left and (asked.all_the_rest or not self._helpers):
                taken |= self._left.popleft()
            return taken

    def close(self) -> list[Future[Made]]:
        """Hands out no more, and waits for the helpers that have begun."""
        with self._lock:
            self._left.clear()
        begun = [helper for helper in self._helpers if not helper.cancel()]
        wait(begun)
        return begun
