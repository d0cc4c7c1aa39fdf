from clipkiln.engine.batch.workers import Workshop
from clipkiln.engine.jobs import Batch, Sampled
from clipkiln.tasks.stage import stage


@stage
def sample(workshop: Workshop, batch: Batch) -> Sampled:
    """Probes each source, and plans its clips' frames and geometry."""
    return workshop.sample(batch)
