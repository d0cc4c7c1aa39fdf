"""Foresees a build in three steps, each on fewer sources: recalling, probing and trying."""

import contextlib
import heapq
import os
from collections.abc import Iterator

from msgspec.structs import replace

from clipkiln.conf.composition import Config
from clipkiln.dryrun.result import Forecast
from clipkiln.dryrun.trial import Trial, foreseen_all, open_trial, work_in
from clipkiln.engine import describing
from clipkiln.engine.compare import duplicates
from clipkiln.engine.compare import reuse as drafting
from clipkiln.engine.jobs import Job
from clipkiln.engine.publish import counts as accounting
from clipkiln.engine.run import Run
from clipkiln.engine.tally import Tally
from clipkiln.engine.worker.analysis import Needs
from clipkiln.errors import ClipkilnError
from clipkiln.store.outcomes import Outcome, pair_by_key
from clipkiln.store.storage import refuse_foreign
from clipkiln.store.tars import END_OF_TAR

_MOST_PROBES, _MOST_TRIES, _MOST_COPIES = 5000, 64, 8
_UNSEEN = "unseen"


def plan_build(config: Config, seconds: float) -> Forecast:
    reader = Run(config)
    with contextlib.closing(reader.workspace):
        return forecast(reader, seconds)


def forecast(run: Run, seconds: float) -> Forecast:
    """`run` is not entered. Probing and trying take about `seconds` together, at most."""
    if os.path.isfile(run.storage.root):
        raise ClipkilnError(f"The output {run.storage} is a file. Name a new or empty folder.")
    if os.path.isdir(run.storage.root):
        refuse_foreign(run.storage, os.listdir(run.storage.root))
    with open_trial(run.pipeline, run.storage, run.workers) as trial:
        study = _Study(run, trial)
        study.look(seconds)
        return study.conclude()


class _Study:
    def __init__(self, run: Run, trial: Trial) -> None:
        self._run, self._trial = run, trial
        self._needs = Needs.of(run.pipeline)
        self._sources = {"to_open": 0, "probed": 0, "tried": 0}
        self._records_to_open = self._bytes_to_open = 0
        self._recalled: dict[str, list[Job]] = {"make": [], "copy": []}
        self._groups: dict[str, str] = {}
        """For each probed record: whether it is `settled`, `tried` or `untried`."""
        self._probed_clips: dict[str, int] = {}

    def look(self, seconds: float) -> None:
        """Leaves a foreseen outcome in the workspace for each record."""
        workspace = self._run.workspace
        # Keys are hashes, so the lowest are a fair sample.
        chosen = heapq.nsmallest(_MOST_PROBES, self._recall(), lambda job: job.items[0].outcome.key)
        unsettled = []
        for job, outcomes in self._trial.probe(chosen, seconds / 2):
            self._sources["probed"] += 1
            for one in outcomes:
                workspace.set_outcome(one)
                self._groups[one.key] = "untried" if self._is_open(job, one) else "settled"
                self._probed_clips[one.key] = len(one.clips)
            if first := next((o for o in outcomes if self._groups[o.key] == "untried"), None):
                unsettled.append((_detail(first), job))
        jobs = _spread([job for _, job in sorted(unsettled, key=lambda pair: pair[0])])
        for job, outcomes in self._trial.build(jobs, seconds / 2):
            self._sources["tried"] += 1
            for item, one in zip(job.items, outcomes, strict=True):
                workspace.set_outcome(one)
                if self._groups[item.outcome.key] == "untried":
                    self._groups[item.outcome.key] = "tried"
        for recalled in self._recalled.values():
            for _ in self._trial.build(recalled, seconds / 2):
                pass  # only its measurements are new
        self._settle_duplicates()

    def _recall(self) -> Iterator[Job]:
        """Foresees what needs no source opened, and yields the other jobs."""
        pipeline, workspace = self._run.pipeline, self._run.workspace
        for job in workspace.jobs() if self._run.changes.jobs else ():
            recalled = [drafting.recall(pipeline, job, i, job.known_digests) for i in job.items]
            if len(drafts := list(filter(None, recalled))) < len(recalled):
                self._sources["to_open"] += 1
                self._records_to_open += len(job.items)
                self._bytes_to_open += job.items[0].outcome.source_bytes
                for item in job.items:
                    workspace.set_outcome(replace(item.outcome, status=_UNSEEN))
                yield job
                continue
            kinds: set[str] = set()
            for one in foreseen_all(pipeline, job, drafts):
                workspace.set_outcome(one)
                if one.status == "built":
                    kinds.update(work[0] for work in map(work_in, one.clips) if work)
            for kind in kinds:
                if len(self._recalled[kind]) < _MOST_COPIES:
                    self._recalled[kind].append(job)

    def _is_open(self, job: Job, probed: Outcome) -> bool:
        """Whether decoding would tell more of it."""
        needs = self._needs
        planned_blind = (needs.cut_threshold or needs.borders) and not any(
            old.plan == probed.plan for old in job.previous
        )
        return probed.status == "built" and bool(
            planned_blind
            or (needs.scores and not all(clip.scores for clip in probed.clips))
            or (needs.signature and not probed.signature)
            or any(map(work_in, probed.clips))
        )

    def _settle_duplicates(self) -> None:
        workspace, filters = self._run.workspace, self._run.settings.filter
        if filters.drops_duplicates:
            duplicates.judge(workspace, filters)
            workspace.drop_duplicates()
            for _, keys in workspace.revived():
                for key in keys:
                    workspace.set_outcome(
                        replace(workspace.outcome(key), status="built", reason="")
                    )

    def _tally(self) -> tuple[Tally, bool]:
        """For the whole build, and whether its counts are scaled up from a part."""
        run = self._run
        whole, opened = Tally(), Tally()
        groups = {"known": whole, "settled": opened, "tried": Tally(), "untried": Tally()}
        probed_clips = dict.fromkeys(groups, 0)
        for rejection in run.workspace.rejections():
            whole.reject(rejection)
        for old, new in pair_by_key(run.workspace.published(), run.workspace.outcomes()):
            if new is None:
                whole.counts["records"]["removed"] += 1
            elif new.status != _UNSEEN:
                group = self._groups.get(new.key, "known")
                group = "settled" if group != "known" and new.is_duplicate else group
                groups[group].count(old, new, bool(run.memory.changed_keys))
                probed_clips[group] += self._probed_clips.get(new.key, 0)
        tried, untried = groups["tried"], groups["untried"]
        guessed = self._needs != Needs() and bool(untried.total("records"))
        if guessed and tried.total(
            "records"
        ):  # only pixels tell what becomes of these, so the tried ones stand for them
            records = untried.total("records") / tried.total("records")
            opened.add(tried, records, probed_clips["untried"] / probed_clips["tried"])
        else:
            opened.add(untried)
        opened.add(tried)
        scale = self._records_to_open / max(1, len(self._groups))
        whole.add(opened, scale, scale)
        return whole, guessed or scale > 1

    def conclude(self) -> Forecast:
        run, trial = self._run, self._trial
        tally, scaled = self._tally()
        account, shards = tally.account(), run.current.shardlist if run.current else []
        size = tally.total("kept_bytes") + len(END_OF_TAR) * max(len(shards), bool(account.samples))
        seconds = trial.seconds_for("open", self._bytes_to_open)
        for kind, work in tally.counts["work"].items():
            seconds += trial.seconds_for(kind, work)
            if trial.work[kind]:
                size += work * trial.bytes[kind] / trial.work[kind]
            elif run.current:
                usual = sum(shard.filesize for shard in shards) / run.current.samples
                size += usual * tally.counts["unmade"][kind]
        estimated = ["records", "causes", "reasons", "samples", "buckets"] * scaled
        estimated += ["bytes", "seconds"] * (scaled or bool(tally.total("work")))
        buckets = tally.rounded("buckets")
        del buckets[0, 0, 0]
        notes = list(describing.input_notes(run))
        if tally.counts["work"]["make"] and run.pipeline.reads_source:
            notes.append("Damage that only decoding shows may fail more records.")
        if scaled and run.settings.filter.drops_duplicates:
            notes.append("Duplicates are known only among the sources seen, so there may be more.")
        return Forecast(
            output=str(run.storage),
            version=run.current.version if run.current else None,
            account=account,
            causes=tally.rounded("causes"),
            buckets=buckets,
            bytes=round(size),
            seconds=seconds / min(run.workers, max(1, run.changes.jobs)),
            workers=run.workers,
            sources=self._sources,
            estimated=estimated,
            changed_keys=run.memory.changed_keys,
            refusal=_refusal(run, account),
            notes=notes,
        )


def _detail(outcome: Outcome) -> float:
    """Source bytes a pixel, which foretell how well its clips compress."""
    facts = outcome.facts
    return outcome.source_bytes / (facts.frames * facts.height * facts.width if facts else 1)


def _spread(jobs: list[Job]) -> list[Job]:
    """Evenly spaced ones, in an order in which the first few are evenly spaced too."""
    count = min(len(jobs), _MOST_TRIES)
    order = sorted(range(count), key=lambda number: f"{number:08b}"[::-1])
    return [jobs[(2 * number + 1) * len(jobs) // (2 * count)] for number in order]


def _refusal(run: Run, account: accounting.Account) -> str | None:
    before = run.current.records["built"] if run.current else 0
    try:
        accounting.check_removal(before, account.total - account.records["failed"], run.settings)
        accounting.check_budget(account, run.settings, str(run.storage))
    except ClipkilnError as error:
        head, *rest = str(error).splitlines()
        advice = [line for line in rest if not line.startswith(("  ", "List them"))]
        return " ".join([head.removesuffix(" Nothing was published."), *advice])
    return None
