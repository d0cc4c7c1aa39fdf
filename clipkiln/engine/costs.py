"""Adds up where a build's time goes."""

import contextlib
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

KINDS = ("read", "decode", "transform", "encode", "write")
"""The kinds of work that a summary always shows."""
ANALYSIS = "analyse"


@dataclass
class Costs:
    """Seconds by kind of work, summed over the workers, and the number of frames decoded."""

    seconds: dict[str, float] = field(default_factory=dict)
    decoded_frames: int = 0
    fallbacks: int = 0
    """The number of files that went to PyAV because decord would have misread them."""
    uncut: Counter[str] = field(default_factory=Counter)
    """The clips that `frames=copy` had to encode, by cause."""

    def __str__(self) -> str:
        spent = (f"{kind} {seconds:.2f} s" for kind, seconds in self.seconds.items())
        return ", ".join([f"{self.decoded_frames:,} frames decoded", *spent])

    def add(self, other: "Costs") -> None:
        for kind, seconds in other.seconds.items():
            self.seconds[kind] = self.seconds.get(kind, 0) + seconds
        self.decoded_frames += other.decoded_frames
        self.fallbacks += other.fallbacks
        self.uncut += other.uncut

    @contextlib.contextmanager
    def timing(self, kind: str) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[kind] = self.seconds.get(kind, 0) + time.perf_counter() - start
