"""The annotate stage."""

from concurrent.futures import Future, wait

from clipkiln import files
from clipkiln.annotations.answers import Answer
from clipkiln.engine.batch.stamps import changed_files
from clipkiln.engine.batch.stretches import in_stretches
from clipkiln.engine.batch.workers import Call, Workers
from clipkiln.engine.compare import reuse
from clipkiln.engine.jobs import Batch, Job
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
    for job in jobs:  # a call that was made ahead may have known fewer answers
        reuse.decide_answered(workers.pipeline, job)
    return len(jobs)


def _ask(workers: Workers, batch: Batch, number: int) -> int:
    """Gets one annotator's missing answers, and returns how many they were."""
    asked = [(job, dict[str, Future[Answer]]()) for job in batch.jobs]
    try:
        calls = [call for job, own in asked for call in put_questions(workers, job, number, own)]
        # These calls go ahead of other batches' encoding, so that the annotator never waits.
        workers.run(batch, calls, urgent=True)
    finally:
        wait([one for _, own in asked for one in own.values()])  # saved, even if the run then stops
    for job, own in asked:
        job.answers |= {question: future.result() for question, future in own.items()}
        reuse.decide_answered(workers.pipeline, job)
    workers.asker.merge(number, batch.jobs)
    return sum(len(own) for _, own in asked)


def put_questions(
    workers: Workers, job: Job, number: int, asked: dict[str, Future[Answer]]
) -> list[Call]:
    """Asks an annotator the job's questions, and puts the coming answers into `asked`.

    Those that need pictures are asked while the calls that are returned run.
    """
    pipeline, asker, clips = workers.pipeline, workers.asker, job.questions(number)
    asked |= asker.already_asked(clips)
    clips = {question: clip for question, clip in clips.items() if question not in asked}

    def ask(taken: Taken) -> None:
        question, pictures = taken
        # A download cannot change, but a file can, and its answers would get the wrong digest.
        if not files.is_url(job.path) and changed_files(job, files.Stamper()):
            pictures = BadInput("changed", "it changed while it was read. Build again.")
        if isinstance(pictures, BadInput):
            job.answers[question] = Answer.of(pictures)
        else:
            known = clips[question].annotations
            asked[question] = asker.ask(number, job.digest, question, known, pictures)

    if pipeline.curation.annotators[number].frames:
        stretches = in_stretches(pipeline, job, clips, workers.count)
        return [Call(take_pictures, job, (number, stretch), ask) for stretch in stretches]
    for question in clips:
        ask(Taken(question, {}))
    return []
