from clipkiln.engine.batch.workers import Workshop
from clipkiln.engine.jobs import Made, Sampled
from clipkiln.tasks.stage import stage


@stage
def transform(workshop: Workshop, sampled: Sampled) -> list[Made]:
    """Decodes, transforms and encodes the planned clips."""
    return workshop.transform(sampled)
