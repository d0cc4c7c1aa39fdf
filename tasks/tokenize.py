from clipkiln.engine.batch.workers import Workshop
from clipkiln.engine.jobs import Made, Sampled
from clipkiln.tasks.stage import stage


@stage
def tokenize(workshop: Workshop, sampled: Sampled) -> list[Made]:
    """Makes the fields that come from the manifest: captions, tokens and text embeddings."""
    return workshop.tokenize(sampled)
