"""Scales what was seen of some sources up to the whole build."""

from collections import Counter
from dataclasses import dataclass, field

from clipkiln.dryrun.result import Forecast
from clipkiln.dryrun.trial import Trial, work_in
from clipkiln.engine.pipeline import Analysis
from clipkiln.engine.publish import refusals
from clipkiln.engine.publish.counts import Counts, count_unchanged
from clipkiln.engine.run import Run
from clipkiln.store.outcomes import Outcome, pair_by_key, same_samples
from clipkiln.store.tars import END_OF_TAR

UNSEEN = "unseen"
"""The status of a record whose source has to be opened, and has not been."""


@dataclass
class Survey:
    """How much of the build was looked at, and how closely."""

    sources: dict[str, int] = field(default_factory=lambda: {"to_open": 0, "probed": 0, "tried": 0})
    records_to_open: int = 0
    bytes_to_open: int = 0
    groups: dict[str, str] = field(default_factory=dict)
    """Whether each probed record was `settled` by that, or else `tried` or `untried`, by key."""
    probed_clips: Counter[str] = field(default_factory=Counter)
    """The number of clips that probing gave each record, by key."""


def conclude(run: Run, survey: Survey, trial: Trial) -> Forecast:
    counts, scaled = _count(run, survey, trial)
    current = run.previous.version
    shards = current.shardlist if current else []
    size: float = counts.work["keep", "amount"]
    size += len(END_OF_TAR) * (len(shards) or min(1, counts.samples))
    seconds = trial.seconds_for("open", survey.bytes_to_open)
    for kind in ("make", "copy"):
        seconds += trial.seconds_for(kind, counts.work[kind, "amount"])
        if trial.work[kind]:
            size += counts.work[kind, "amount"] * trial.bytes[kind] / trial.work[kind]
        elif current:
            size += counts.work[kind, "clips"] * sum(s.filesize for s in shards) / current.samples
    estimated = ["records", "causes", "reasons", "samples", "buckets"] if scaled else []
    if scaled or counts.work["make", "amount"] or counts.work["copy", "amount"]:
        estimated += ["bytes", "seconds"]
    notes, curation = list(run.input_notes()), run.pipeline.curation
    models = len(curation.annotators) - len(run.pipeline.source_annotators)
    if scaled and models:
        estimated.append("requests")
    if models and run.changes.jobs:
        notes.append(
            "No captioner, embedding model or annotator of your own was run. Their time is not "
            "counted, and a clip is taken to pass the filters that lack their answers."
        )
    if counts.work["make", "amount"] and run.pipeline.reads_source:
        notes.append("Damage that only decoding shows may fail more records.")
    if scaled and run.settings.filter.drops_duplicates:
        notes.append("Duplicates are known only among the sources seen, so there may be more.")
    return Forecast(
        output=str(run.storage),
        version=current.version if current else None,
        counts=counts,
        bytes=round(size),
        seconds=seconds / min(run.workers.count, max(1, run.changes.jobs)),
        requests=counts.work["caption", "clips"] if curation.captioners else None,
        questions=counts.work["ask", "clips"],
        workers=run.workers.count,
        sources=survey.sources,
        estimated=estimated,
        changed_keys=run.previous.changed_keys,
        refusal=_refusal(run, counts),
        notes=notes,
    )


def _count(run: Run, survey: Survey, trial: Trial) -> tuple[Counts, bool]:
    """Returns the whole build's counts, and whether they are scaled up from a part of it."""
    whole = count_unchanged(run.database, run.unchanged, run.ledger)
    whole.work["keep", "amount"] = run.unchanged.sample_bytes()
    opened, tried, untried = Counts(), Counts(), Counts()
    groups = {"known": whole, "settled": opened, "tried": tried, "untried": untried}
    clips, asked = Counter[str](), set[object]()
    for rejection in run.ledger.rejections():
        whole.add_rejection(rejection)
    for old, new in pair_by_key(run.ledger.published(), run.ledger.outcomes()):
        if new is None:
            whole.records["removed"] += 1
        elif new.status != UNSEEN:
            group = survey.groups.get(new.key, "known")
            group = "settled" if group != "known" and new.is_duplicate else group
            _count_record(groups[group], old, new, bool(run.previous.changed_keys))
            questions = trial.requests.get(new.key, set()) - asked  # copies share their answers
            asked |= questions
            for number, _ in questions:
                kind = "caption" if number in run.pipeline.curation.captioners else "ask"
                groups[group].work[kind, "clips"] += 1
            clips[group] += survey.probed_clips[new.key]
    analyses = run.pipeline.analysis != Analysis() or bool(run.pipeline.source_annotators)
    guessed = analyses and untried.total > 0
    if guessed and tried.total:  # only pixels tell what becomes of these, so the tried stand in
        opened.add(tried, untried.total / tried.total, clips["untried"] / clips["tried"])
    else:
        opened.add(untried)
    opened.add(tried)
    scale = survey.records_to_open / max(1, len(survey.groups))
    whole.add(opened, scale, scale)
    return whole, guessed or scale > 1


def _count_record(counts: Counts, old: Outcome | None, new: Outcome, new_settings: bool) -> None:
    if new.status != "built":
        return counts.add_rejection(new.rejection())
    reused = old is not None and same_samples(old, new)
    for clip in new.clips:
        if work := work_in(clip):
            counts.work.update({(work[0], "amount"): work[1], (work[0], "clips"): 1})
            reused = False
        elif clip.sample:
            counts.work["keep", "amount"] += clip.sample.place.size
    counts.add_built(new, reused)
    if not reused:
        counts.causes[_cause(old, new, new_settings)] += 1


def _cause(old: Outcome | None, new: Outcome, new_settings: bool) -> str:
    if old is None:
        return "new"
    if list(old.files.values()) != list(new.files.values()):
        return "with a changed file"
    if old.fingerprint == new.fingerprint:
        return "in a damaged shard"
    return "with changed settings or rows" if new_settings else "with a changed row"


def _refusal(run: Run, counts: Counts) -> str | None:
    try:
        refusals.check_result(run.previous.built, counts, run.settings, str(run.storage))
        refusals.check_losses(run.previous.built, run.ledger, run.settings)
    except refusals.Refusal as refusal:
        return " ".join([refusal.cause, *refusal.remedies])
    return None
