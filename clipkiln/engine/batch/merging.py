"""Runs `clipkiln pool`'s merges in isolated workers, on all cores."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec

from clipkiln.engine.worker.channel import Channel
from clipkiln.engine.worker.pool import WorkerPool
from clipkiln.errors import BadInput
from clipkiln.features.merge import Pair, merge_one
from clipkiln.records import Rejection
from clipkiln.util.processes import usable_cores

_TIMEOUT_SECONDS = 120


class Pairs(msgspec.Struct):
    paths: list[Pair]


class Merger:
    def __init__(self, dest: str, output_format: str) -> None:
        self._pool = WorkerPool((dest, output_format), _TIMEOUT_SECONDS)
        self._threads = ThreadPoolExecutor(usable_cores())
        self.rejections: list[Rejection] = []

    def merge(self, pairs: Pairs) -> None:
        self.rejections += filter(None, self._threads.map(self._merge_pair, pairs.paths))

    def _merge_pair(self, pair: Pair) -> Rejection | None:
        try:
            error = self._pool.call(_in_worker, *pair)
        except BadInput as death:
            error = death
        if error is None:
            return None
        rgb = pair[0]
        return Rejection(
            source=rgb.name, manifest=str(rgb), line=0, reason=error.reason, message=error.message
        )

    def close(self) -> None:
        self._pool.close()
        self._threads.shutdown(wait=False, cancel_futures=True)


def _in_worker(channel: Channel, rgb: Path, flow: Path | None) -> BadInput | None:
    try:
        merge_one(rgb, flow, *channel.context)
    except BadInput as rejection:
        return rejection
    return None
