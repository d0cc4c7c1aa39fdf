from collections.abc import Callable

from clipkiln.engine.batch.workers import Workshop
from clipkiln.engine.jobs import Batch, Made, Part, Sampled
from clipkiln.errors import BadInput
from clipkiln.tasks.pool import pool
from clipkiln.tasks.sample import sample
from clipkiln.tasks.stage import stage
from clipkiln.tasks.tokenize import tokenize
from clipkiln.tasks.transform import transform
from clipkiln.tasks.write import write


@stage
def build_batch(open_workshop: Callable[[], Workshop], batch: Batch) -> tuple[Part, int, int]:
    """One batch's stages, which share scratch files and so run on one machine.

    The numbers are for showing progress: the batch's records, and how many of them failed.
    """
    workshop = open_workshop()
    sampled = sample(workshop, batch)
    made = [transform(workshop, sampled), tokenize(workshop, sampled)]
    if workshop.pipeline.reads_files:
        made.append(pool(workshop, sampled))
    records = sum(map(len, sampled.drafts))
    return write(workshop, sampled, *made), records, _failures(sampled, made)


def _failures(sampled: Sampled, stages: list[list[Made]]) -> int:
    return sum(
        sum(draft.outcome.status == "failed" for draft in drafts)
        or any(isinstance(member, BadInput) for one in made for member in one.members.values())
        for drafts, *made in zip(sampled.drafts, *stages, strict=True)
    )
