"""The annotate stage."""

import functools
from concurrent.futures import Future, wait

from clipkiln import files
from clipkiln.engine.batch.stamps import changed_files
from clipkiln.engine.batch.stretches import member_calls, most_undivided_frames
from clipkiln.engine.batch.workers import Call, Workers
from clipkiln.engine.compare import staleness
from clipkiln.engine.jobs import Batch, Job, Missing
from clipkiln.engine.worker.measuring import measure_source, sure_to_be_made, unmeasured
from clipkiln.errors import BadInput
from clipkiln.fields.members import Blob
from clipkiln.store import answers
from clipkiln.store.answers import Answer, Question
from clipkiln.tasks.stage import batch_stage
from clipkiln.util.hashing import fingerprint


@batch_stage
def annotate(workers: Workers, batch: Batch) -> dict[str, int]:
    """Runs the annotators, cheapest first, and drops the clips that filters reject.

    An annotator is asked only about the clips that are still kept, and have no stored answer.
    """
    before, pipeline = batch.kept_clips(), workers.pipeline
    counts = {"sources measured": measure(workers, batch)}
    for number, annotator in enumerate(pipeline.curation.annotators):
        if number not in pipeline.source_annotators:
            counts[f"for {type(annotator).__name__}"] = _ask(workers, batch, number)
    return counts | {"clips dropped": before - batch.kept_clips()}


def measure(workers: Workers, batch: Batch) -> int:
    """Does the part of the stage that runs in workers, and returns the number of sources read."""
    settings = workers.pipeline.settings
    jobs = [job for job in batch.jobs if unmeasured(workers.pipeline, job)]

    def call(job: Job) -> Call:
        most = most_undivided_frames(job, batch.fair_share, workers.count)
        # Scores are never measured in decord's pictures.
        shares = job.probe and len(job.probe.timeline) <= most and settings.decoder == "pyav"
        also = job.take_drafts(sure_to_be_made(workers.pipeline, job)) if shares else {}
        return Call(measure_source, job, (also,))

    try:
        workers.run(
            batch, map(call, jobs), on_result=workers.counting("videos measured", len(jobs))
        )
    finally:
        staleness.decide_answered(workers.pipeline, jobs)
    return len(jobs)


def _ask(workers: Workers, batch: Batch, number: int) -> int:
    """Gets one annotator's missing answers, and returns how many they were."""
    jobs = {
        job.key: _Questions(workers, job, number) for job in batch.jobs if job.questions(number)
    }
    try:
        calls = [call for questions in jobs.values() for call in questions.begin()]
        # These calls go ahead of other batches' encoding, so that the annotator never waits.
        workers.run(batch, calls, urgent=True, on_result=lambda job: jobs[job.key].ask_ready())
    finally:  # answers that are under way are saved, even if the run then stops
        wait([future for questions in jobs.values() for future in questions.asked.values()])
    for questions in jobs.values():
        job, identity = questions.job, workers.pipeline.curation.identities[number]
        job.answers.update((asked, future.result()) for asked, future in questions.asked.items())
        answers.merge(workers.storage, job.digest, identity)
    staleness.decide_answered(workers.pipeline, [questions.job for questions in jobs.values()])
    return sum(len(questions.asked) for questions in jobs.values())


class _Questions:
    """One job's questions to one annotator. Each is asked as soon as its inputs are made."""

    def __init__(self, workers: Workers, job: Job, number: int) -> None:
        self.job, self._workers, self._number = job, workers, number
        self.asked: dict[Question, Future[Answer]] = {}
        self._waiting = job.questions(number)
        self._fields = workers.pipeline.annotator_fields(number)
        annotator = workers.pipeline.curation.annotators[number]
        work = "/".join(annotator.columns or [type(annotator).__name__])
        self._tally = functools.partial(workers.tally, work)

    def begin(self) -> list[Call]:
        """Asks what needs no inputs, and returns the calls that make the others' inputs."""
        self._tally(len(self._waiting), 0)
        for question in list(self._waiting):
            if future := self._workers.annotators.already_asked(question):
                self._note(question, future)
                del self._waiting[question]
        missing = {
            name: Missing(pending.without_clips(), clip, field)
            for question, (pending, clip) in self._waiting.items()
            for name, field in self._inputs(question).items()
        }
        pipeline, missing = self._workers.pipeline, self.job.take_drafts(missing)
        self.ask_ready()
        if any(each.field_number in pipeline.pixel_makers for each in missing.values()):
            others = sure_to_be_made(pipeline, self.job).items()
            missing |= {
                name: each for name, each in others if each.field_number not in self._fields
            }
        return member_calls(pipeline, self.job, missing, self._workers.count)

    def ask_ready(self) -> None:
        job = self.job
        ready = [each for each in self._waiting if self._inputs(each).keys() <= job.members.keys()]
        # A download cannot change, but a file can, and its answers would get the wrong digest.
        changed = ready and not files.is_url(job.path) and changed_files(job)
        for question in ready:
            known, inputs = self._waiting.pop(question)[1].annotations, dict[str, bytes | Blob]()
            fault = (
                BadInput("changed", "it changed while it was read. Build again.")
                if changed
                else None
            )
            for made in map(job.members.pop, self._inputs(question)):
                if isinstance(made, BadInput):
                    fault = fault or made
                else:
                    inputs |= made
            if fault:
                job.answers.update([(question, Answer.of(fault))])
                self._tally(0, 1)
            else:
                pool = self._workers.annotators
                self._note(question, pool.ask(self._number, job.digest, question, known, inputs))

    def _note(self, question: Question, answer: Future[Answer]) -> None:
        self.asked[question] = answer
        answer.add_done_callback(lambda _: self._tally(0, 1))

    def _inputs(self, question: Question) -> dict[str, int]:
        """Returns the fields that make the question's inputs, by the name of their members."""
        return {fingerprint(question, field): field for field in self._fields}
