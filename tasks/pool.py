from clipkiln.engine.batch.merging import Merger, Pairs
from clipkiln.engine.batch.workers import Workshop
from clipkiln.engine.jobs import Made, Sampled
from clipkiln.tasks.stage import stage


@stage
def pool(workshop: Workshop, sampled: Sampled) -> list[Made]:
    """Makes the fields that come from other files, such as pooled features."""
    return workshop.pool(sampled)


@stage
def pool_files(merger: Merger, pairs: Pairs) -> None:
    """Pools pairs of RGB and flow files into MMAction2's files."""
    merger.merge(pairs)
