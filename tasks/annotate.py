"""The annotate stage."""

import functools
from concurrent.futures import Future, wait

from clipkiln import files
from clipkiln.annotations.answers import Answer
from clipkiln.engine.batch.stamps import changed_files
from clipkiln.engine.batch.stretches import in_stretches
from clipkiln.engine.batch.workers import Call, Workers
from clipkiln.engine.compare import reuse
from clipkiln.engine.jobs import Batch, Job, PendingClip
from clipkiln.engine.worker.measuring import measure_source, unmeasured
from clipkiln.engine.worker.pictures import Taken, take_pictures
from clipkiln.errors import BadInput
from clipkiln.tasks.stage import BatchStage


@BatchStage
def annotate(workers: Workers, batch: Batch) -> dict[str, int]:
    """Scores, embeds and captions the clips, cheapest first, and drops those that filters reject.

    A model is asked only about the clips that are still kept, and for which no answer is stored.
    """
    before = batch.kept_clips()
    counts = {"sources measured": measure(workers, batch)}
    for number, annotator in enumerate(workers.pipeline.curation.annotators):
        counts[f"for {type(annotator).__name__}"] = _ask(workers, batch, number)
    return counts | {"clips dropped": before - batch.kept_clips()}


def measure(workers: Workers, batch: Batch) -> int:
    """Does the part of the stage that needs no model, and returns the number of sources read."""
    jobs = [job for job in batch.jobs if unmeasured(workers.pipeline, job)]
    workers.run(batch, (Call(measure_source, job) for job in jobs))
    return len(jobs)


def _ask(workers: Workers, batch: Batch, number: int) -> int:
    """Gets one annotator's missing answers, and returns how many they were."""
    jobs = [job for job in batch.jobs if job.questions(number)]
    asked: list[tuple[Job, str, Future[Answer]]] = []

    def ask(job: Job, clips: dict[str, PendingClip], taken: Taken) -> None:
        question, pictures = taken
        # A download cannot change, but a file can, and its answers would get the wrong digest.
        if not files.is_url(job.path) and changed_files(job, files.Stamper()):
            pictures = BadInput("changed", "it changed while it was read. Build again.")
        if isinstance(pictures, BadInput):
            job.answers[question] = Answer.of(pictures)
        else:
            known = clips[question].annotations
            future = workers.asker.ask(number, job.digest, question, known, pictures)
            asked.append((job, question, future))

    calls: list[Call] = []
    try:
        for job in jobs:
            clips = job.questions(number)
            listen = functools.partial(ask, job, clips)
            if workers.pipeline.curation.annotators[number].frames:
                stretches = in_stretches(workers.pipeline, job, clips, workers.count)
                calls += [Call(take_pictures, job, (number, one), listen) for one in stretches]
            else:
                for question in clips:
                    listen(Taken(question, {}))
        # These calls go ahead of other batches' encoding, so that the annotator never waits.
        workers.run(batch, calls, urgent=True)
    finally:
        wait([future for _, _, future in asked])  # they are saved, even if the run then stops
    for job, question, future in asked:
        job.answers[question] = future.result()
    workers.asker.merge(number, jobs)
    for job in jobs:
        reuse.decide_answered(workers.pipeline, job)
    return len(asked)
