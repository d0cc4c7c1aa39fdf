"""Foresees a build in three steps, each on fewer sources: recalling, probing and trying."""

import contextlib
import heapq
import os
from collections.abc import Iterator

from msgspec.structs import replace

from clipkiln.conf.composition import Config
from clipkiln.dryrun.result import Forecast
from clipkiln.dryrun.scaling import UNSEEN, Survey, conclude
from clipkiln.dryrun.trial import Trial, open_trial, work_in
from clipkiln.engine.compare import duplicates
from clipkiln.engine.jobs import Job
from clipkiln.engine.run import Run
from clipkiln.errors import ClipkilnError
from clipkiln.store.outcomes import Outcome
from clipkiln.store.storage import refuse_foreign

_MOST_PROBES, _MOST_TRIES, _MOST_COPIES = 5000, 64, 8


def plan_build(config: Config, seconds: float) -> Forecast:
    """Says what a build would do. Probing and trying take about `seconds` together, at most."""
    with contextlib.closing(Run(config)) as run:
        if os.path.isfile(run.storage.root):
            raise ClipkilnError(f"The output {run.storage} is a file. Name a new or empty folder.")
        if os.path.isdir(run.storage.root):
            refuse_foreign(run.storage, os.listdir(run.storage.root))
        run.scan()
        run.compare(defers=False)
        with open_trial(run.outside.screening, run.storage, run.workers.count) as trial:
            return conclude(run, _survey(run, trial, seconds), trial)


def _survey(run: Run, trial: Trial, seconds: float) -> Survey:
    """Leaves a foreseen outcome in the ledger for each record."""
    survey, ledger = Survey(), run.ledger
    recalled: dict[str, list[Job]] = {"make": [], "copy": []}
    # Keys are hashes, so the lowest are a fair sample.
    chosen = heapq.nsmallest(
        _MOST_PROBES, _recall(run, trial, survey, recalled), lambda job: job.key
    )
    unsettled = []
    for job, outcomes in trial.probe(chosen, seconds / 2):
        survey.sources["probed"] += 1
        for one in outcomes:
            ledger.set_outcome(one)
            survey.groups[one.key] = "untried" if _needs_pixels(run, trial, job, one) else "settled"
            survey.probed_clips[one.key] = len(one.clips)
        if first := next((o for o in outcomes if survey.groups[o.key] == "untried"), None):
            unsettled.append((_detail(first), job))
    jobs = _spread([job for _, job in sorted(unsettled, key=lambda pair: pair[0])])
    for _, outcomes in trial.build(jobs, seconds / 2):
        survey.sources["tried"] += 1
        for one in outcomes:
            ledger.set_outcome(one)
            if survey.groups[one.key] == "untried":
                survey.groups[one.key] = "tried"
    for some in recalled.values():
        list(trial.build(some, seconds / 2))  # only its measurements are new
    if run.settings.filter.drops_duplicates:
        duplicates.judge(ledger, run.unchanged, run.pipeline, run.storage)
        ledger.drop_duplicates()
        for key in (key for _, keys in ledger.revived() for key in keys):
            ledger.set_outcome(replace(ledger.outcome(key), status="built", reason=""))
    return survey


def _recall(
    run: Run, trial: Trial, survey: Survey, examples: dict[str, list[Job]]
) -> Iterator[Job]:
    """Foresees the jobs that need no source opened, keeps a few to time, and yields the others."""
    for job in run.ledger.jobs() if run.changes.jobs else ():
        if job.unsampled_records():
            survey.sources["to_open"] += 1
            survey.records_to_open += len(job.records)
            survey.bytes_to_open += job.source_bytes
            for pending in job.records:
                run.ledger.set_outcome(replace(pending.outcome, status=UNSEEN))
            yield job
            continue
        kinds: set[str] = set()
        for one in trial.foresee(job):
            run.ledger.set_outcome(one)
            if one.status == "built":
                kinds.update(work[0] for work in map(work_in, one.clips) if work)
        if kinds and len(examples[max(kinds)]) < _MOST_COPIES:
            examples[max(kinds)].append(job)


def _needs_pixels(run: Run, trial: Trial, job: Job, probed: Outcome) -> bool:
    """Whether decoding would tell more about a record than probing has."""
    needs = run.pipeline.analysis
    if needs.cut_threshold and probed.clips and probed.status != "built":
        return True  # edits dropped the clips that were planned without cuts, but may spare others
    planned_blind = (needs.cut_threshold or needs.crops) and not any(
        old.plan == probed.plan for old in job.previous
    )
    return probed.status == "built" and bool(
        planned_blind or probed.key in trial.unmeasured or any(map(work_in, probed.clips))
    )


def _detail(outcome: Outcome) -> float:
    """Returns the source's bytes a pixel, which foretell how well its clips compress."""
    facts = outcome.facts
    return outcome.source_bytes / (facts.frames * facts.height * facts.width if facts else 1)


def _spread(jobs: list[Job]) -> list[Job]:
    """Picks evenly spaced jobs, in an order in which the first few are evenly spaced too."""
    count = min(len(jobs), _MOST_TRIES)
    order = sorted(range(count), key=lambda number: f"{number:08b}"[::-1])
    return [jobs[(2 * number + 1) * len(jobs) // (2 * count)] for number in order]
