"""What runs inside a worker: everything that parses a user's media."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from clipkiln import files
from clipkiln.engine.batch import stretches as sharing
from clipkiln.engine.compare import reuse as drafting
from clipkiln.engine.jobs import Draft, Item, Job, Made
from clipkiln.engine.pipeline import Pipeline
from clipkiln.engine.worker import relay
from clipkiln.engine.worker import sampling as planning
from clipkiln.engine.worker.analysis import Analyst, Needs
from clipkiln.engine.worker.decoding import Feed, decode
from clipkiln.engine.worker.pool import Channel
from clipkiln.errors import BadInput, reading_input
from clipkiln.fields.base import ClipField, FileField, Files, PixelField
from clipkiln.store.outcomes import ClipOutcome, Outcome
from clipkiln.util.hashing import content_digest, fingerprint
from clipkiln.video.opening import open_source
from clipkiln.video.plans import ClipPlan
from clipkiln.video.source import Source
from clipkiln.video.timeline import FrameIndices


def sample_and_decode(channel: Channel, job: Job, scratch: str) -> Made:
    """Sends the job's drafts as soon as they are known, then makes what its source must give."""
    with contextlib.ExitStack() as stack:
        visit = _Visit(channel, job, scratch, stack)
        drafts = [visit.sample(item) for item in job.items]
        if job.most_clips:
            drafts = drafting.thinned(drafts, job.most_clips, job.stored)
        channel.send(drafts)
        if job.most_clips != 0:
            visit.make(drafts)
        return visit.made


def help_decode(channel: Channel, path: str, scratch: str) -> Made:
    """Takes stretches of a source that another worker has offered."""
    made = Made()
    with contextlib.ExitStack() as stack:
        try:
            with reading_input(), made.costs.timing("read"):
                source = stack.enter_context(open_source(path))
        except BadInput:
            return made  # the worker that has it open takes them instead
        _Decoder(channel, source, scratch, made).take_stretches()
    return made


def encode_files(channel: Channel, wanted: dict[str, tuple[Item, int]], scratch: str) -> Made:
    """`wanted` has an item and a field number for each fingerprint."""
    made = Made()
    for name, (item, number) in wanted.items():
        field = channel.context.fields[number]
        assert isinstance(field, FileField)
        with _noting(made, name), made.costs.timing("encode"):
            local = {
                role: files.local_copy(path, scratch) for role, path in item.files[number].items()
            }
            made.members[name] = field.encode(item.record, local)
    return made


@contextlib.contextmanager
def _noting(made: Made, *names: str) -> Iterator[None]:
    try:
        with reading_input():
            yield
    except BadInput as rejection:
        made.members |= dict.fromkeys(names, rejection)


class _Visit:
    """One job's use of its files, each fetched, hashed and opened at most once."""

    def __init__(self, channel: Channel, job: Job, scratch: str, stack: contextlib.ExitStack):
        self._channel, self._job, self._scratch, self._stack = channel, job, scratch, stack
        self._pipeline: Pipeline = channel.context
        self._digests = dict(job.known_digests)
        self._copies: dict[str, str] = {}
        self._plans: dict[str, list[ClipPlan]] = {}
        self._needs = Needs() if job.most_clips == 0 else Needs.of(self._pipeline)
        self.made = Made()

    def _local(self, path: str) -> str:
        if path not in self._copies:
            self._copies[path] = files.local_copy(path, self._scratch)
        return self._copies[path]

    def _field_files(self, item: Item) -> list[Files]:
        return [
            {role: self._local(path) for role, path in read.items() if isinstance(field, ClipField)}
            for field, read in zip(self._pipeline.fields, item.files, strict=True)
        ]

    @functools.cached_property
    def _source(self) -> Source:
        settings = self._pipeline.settings
        with self.made.costs.timing("read"):
            path = self._local(self._job.items[0].record.path)
            return self._stack.enter_context(
                open_source(path, settings.decoder, settings.folder_fps)
            )

    @functools.cached_property
    def _analyst(self) -> Analyst:
        analyst = Analyst(self._needs, self._source, self._scratch, self.made.costs)
        return self._stack.enter_context(contextlib.closing(analyst))

    def sample(self, item: Item) -> Draft:
        pipeline, record, outcome = self._pipeline, item.record, item.outcome
        try:
            with reading_input():
                with self.made.costs.timing("read"):
                    for path, stamp in item.stamps.items():
                        if stamp not in self._digests:
                            self._digests[stamp] = content_digest(self._local(path))
                if recalled := drafting.recall(pipeline, self._job, item, self._digests):
                    return recalled
                outcome = drafting.identify(pipeline, item, self._digests)
                source = self._source
                usable = planning.usable_frames(pipeline, record, source, self._field_files(item))
                facts = planning.facts_of(source, source.timeline.select(usable))
                outcome = replace(outcome, facts=facts)
                pipeline.settings.filter.check_source(facts)
                outcome = replace(outcome, attempt=drafting.planning_attempt(pipeline))
                digest = self._digests[item.stamps[record.path]]
                identity = planning.record_identity(record, digest)
                plans = planning.plan_clips(
                    pipeline, outcome.key, record, identity, source, usable, self._analyst
                )
                metas = [msgspec.json.encode(plan.meta()) for plan in plans]
                clips = [
                    ClipOutcome(
                        fingerprint(digest, meta.decode(), repr(plan.geometry.steps)),
                        (len(plan.frame_indices), *plan.geometry.size),
                    )
                    for plan, meta in zip(plans, metas, strict=True)
                ]
                outcome = self._measured(replace(outcome, clips=clips), plans, usable)
        except BadInput as rejection:
            return drafting.rejected(outcome, rejection)
        self._plans[outcome.key] = plans
        found = drafting.draft(pipeline, item, outcome, self._digests)
        return replace(found, metas={number: metas[number] for number in found.fields})

    def _measured(self, outcome: Outcome, plans: list[ClipPlan], usable: FrameIndices) -> Outcome:
        """With the scores and the signature that are known, and those that are needed."""
        scores = [self._job.known_scores.get(clip.content, {}) for clip in outcome.clips]
        signed = (old.signature for old in self._job.previous if old.plan == outcome.plan)
        signature = next(filter(None, signed), b"")
        unscored = [n for n, known in enumerate(scores) if self._needs.scores and not known]
        new_scores, new_signature = self._analyst.measure(
            [plans[number].frame_indices for number in unscored],
            usable if self._needs.signature and not signature else None,
        )
        for number, new in zip(unscored, new_scores, strict=True):
            scores[number] = new
        clips = [replace(c, scores=own) for c, own in zip(outcome.clips, scores, strict=True)]
        return replace(outcome, clips=clips, signature=signature or new_signature)

    def make(self, drafts: list[Draft]) -> None:
        clips: sharing.Stretch = {}
        for item, found in zip(self._job.items, drafts, strict=True):
            for clip, number, name in drafting.wanted(self._pipeline, found, ClipField, PixelField):
                if name in self._job.stored or name in self.made.members or name in clips:
                    continue
                field, plan = self._pipeline.fields[number], self._plans[found.outcome.key][clip]
                with _noting(self.made, name), self.made.costs.timing("encode"):
                    if isinstance(field, ClipField):
                        read = self._field_files(item)[number]
                        self.made.members[name] = field.encode(plan, self._source, read)
                    elif isinstance(field, PixelField):
                        if copied := field.copy(plan, self._source, self._scratch):
                            self.made.members[name] = copied
                        else:
                            clips[name] = (number, plan)
        if clips:
            self._decode(clips)

    def _decode(self, clips: sharing.Stretch) -> None:
        source = self._source
        decoder = _Decoder(self._channel, source, self._scratch, self.made)
        shareable = source.seeks and self._job.most_clips is None
        if shareable and len(stretches := sharing.divide(clips, source.timeline)) > 1:
            path = self._local(self._job.items[0].record.path)
            self._channel.send(sharing.Offer(path, stretches))
            decoder.take_stretches()
        else:
            decoder.make(clips)
        if self._pipeline.settings.decoder == "decord" and source.decoder == "pyav":
            self.made.costs.fallbacks += 1


@dataclass
class _Decoder:
    channel: Channel
    source: Source
    scratch: str
    made: Made

    def take_stretches(self) -> None:
        while stretch := self.channel.ask(sharing.Next(all_the_rest=not self.source.seeks)):
            self.make(stretch)

    def make(self, clips: sharing.Stretch) -> None:
        feeds = {}
        for name, (number, plan) in clips.items():
            with _noting(self.made, name):
                feeds[name] = self._feed(name, number, plan)
        with _noting(self.made, *feeds):
            decode(self.source, list(feeds.values()), self.made.costs)
            self.made.members |= {n: f.result for n, f in feeds.items() if f.result is not None}

    def _feed(self, name: str, number: int, plan: ClipPlan) -> Feed:
        pipeline: Pipeline = self.channel.context
        field, engine = pipeline.fields[number], pipeline.settings.engine
        assert isinstance(field, PixelField)
        if engine == "ffmpeg" and not field.on_device:
            return Feed(field.tap(plan), lambda: field.open(plan, self.scratch, None))
        tap, rest = relay.divide(field.tap(plan), engine)
        return Feed(tap, lambda: relay.Sender(self.channel, relay.Opened(name, number, plan, rest)))
