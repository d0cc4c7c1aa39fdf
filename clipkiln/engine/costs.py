"""Where a build's time goes."""

import contextlib
import time
from collections.abc import Iterator

STAGES = ("read", "decode", "transform", "encode", "write")


class Costs:
    """Seconds by stage, summed over the workers, and the number of frames decoded."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self.decoded_frames = 0
        self.fallbacks = 0
        """Files that decord would have misread."""

    def add(self, other: "Costs") -> None:
        for stage, seconds in other.seconds.items():
            self.seconds[stage] = self.seconds.get(stage, 0) + seconds
        self.decoded_frames += other.decoded_frames
        self.fallbacks += other.fallbacks

    @contextlib.contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[stage] = self.seconds.get(stage, 0) + time.perf_counter() - start
