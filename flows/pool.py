"""The flow behind `clipkiln pool`."""

import contextlib

from prefect import flow

from clipkiln.engine.batch.merging import Merger, Pairs
from clipkiln.features.merge import list_pairs
from clipkiln.tasks.stage import stage

_BATCH = 256


@flow(name="clipkiln-pool", persist_result=False)
def pool_flow(rgb: str, flow: str | None, dest: str, output_format: str = "csv") -> Merger:
    """Pools each video's RGB and flow features, and writes them side by side."""
    pairs = list_pairs(rgb, flow)[0]
    with contextlib.closing(Merger(dest, output_format)) as merger:
        for start in range(0, len(pairs), _BATCH):
            pool_files(merger, Pairs(pairs[start : start + _BATCH]), start // _BATCH + 1)
    return merger


@stage("pool_files-batch{number}")
def pool_files(merger: Merger, pairs: Pairs, number: int) -> None:
    """Pools pairs of RGB and flow files into MMAction2's files."""
    merger.merge(pairs)
