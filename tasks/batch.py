from clipkiln.engine.jobs import Batch, Part
from clipkiln.engine.workshop import Workshop
from clipkiln.tasks.pool import pool
from clipkiln.tasks.sample import sample
from clipkiln.tasks.stage import stage
from clipkiln.tasks.tokenize import tokenize
from clipkiln.tasks.transform import transform
from clipkiln.tasks.write import write


@stage
def build_batch(workshop: Workshop, batch: Batch) -> Part:
    """One batch's stages, which share scratch files and so run on one machine."""
    sampled = sample(workshop, batch)
    made = [transform(workshop, sampled), tokenize(workshop, sampled)]
    if workshop.pipeline.reads_files:
        made.append(pool(workshop, sampled))
    return write(workshop, sampled, *made)
