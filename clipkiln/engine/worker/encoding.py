"""The transform and pool stages for one source: makes members from its pictures and files."""

import contextlib
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from clipkiln.engine.jobs import Job, Missing
from clipkiln.engine.worker import relay
from clipkiln.engine.worker.channel import Channel
from clipkiln.engine.worker.decoding import Feed, Watcher, decode
from clipkiln.engine.worker.inputs import Inputs
from clipkiln.errors import BadInput
from clipkiln.fields.base import ClipField, PixelField
from clipkiln.video.cutting import Uncuttable
from clipkiln.video.plans import ClipPlan


def encode_clips(channel: Channel, job: Job, missing: Mapping[str, Missing]) -> Job:
    """Makes these members, in one pass over the source."""
    with Inputs(channel.context, job) as inputs:
        encode_members(channel, inputs, missing)
    return replace(job, records=[], probe=None)


def encode_files(channel: Channel, job: Job, missing: Mapping[str, Missing]) -> Job:
    """Makes these members, which come from files other than the source."""
    inputs = Inputs(channel.context, job)
    for name, (pending, _, number) in missing.items():
        with _failing(inputs, name), job.costs.timing("encode"):
            read = inputs.field_files(pending, number)
            job.members[name] = channel.context.fields[number].encode(pending.record, read)
    job.spool_large_members()
    return replace(job, records=[], probe=None)


def encode_members(
    channel: Channel, inputs: Inputs, missing: Mapping[str, Missing], watch: Watcher | None = None
) -> None:
    """Adds these members, or their errors, to the job."""
    with _failing(inputs, *missing):
        _make_members(channel, inputs, missing, watch)


def _make_members(
    channel: Channel, inputs: Inputs, missing: Mapping[str, Missing], watch: Watcher | None
) -> None:
    pipeline, job, source = inputs.pipeline, inputs.job, inputs.source()
    feeds, uncut = {}, {}
    for name, (pending, clip, number) in missing.items():
        field, plan = pipeline.makers[number], clip.plan
        assert plan is not None
        with _failing(inputs, name), job.costs.timing("encode"):
            if isinstance(field, ClipField):
                read = inputs.field_files(pending, number) if number < len(pending.files) else {}
                job.members[name] = field.encode(plan, source, read)
            elif isinstance(field, PixelField):
                try:
                    copied = field.copy(plan, source, job.scratch)
                except Uncuttable as cause:
                    copied, uncut[name] = None, str(cause)
                if copied:
                    job.members[name] = copied
                else:
                    feeds[name] = _feed(channel, job.scratch, name, number, plan)
    if feeds:
        with _failing(inputs, *feeds):
            decode(source, list(feeds.values()), job.costs, watch)
            job.members |= {name: f.result for name, f in feeds.items() if f.result is not None}
        job.costs.uncut.update(c for n, c in uncut.items() if isinstance(job.members[n], Mapping))
        if pipeline.settings.decoder == "decord" and source.decoder == "pyav":
            job.costs.fallbacks += 1
    job.spool_large_members()


def _feed(channel: Channel, scratch: str, name: str, number: int, plan: ClipPlan) -> Feed:
    """Returns a feed to the field's sink, or to the driver if the sink needs the torch device."""
    field, engine = channel.context.makers[number], channel.context.settings.engine
    if engine == "ffmpeg" and not field.on_device and not plan.geometry.needs_torch:
        return Feed(field.tap(plan), lambda: field.open(plan, scratch, None))
    tap, rest = relay.divide(field.tap(plan), engine)
    opened = relay.Opened(name, number, plan, rest)
    return Feed(tap, lambda: relay.Sender(channel, opened))


@contextlib.contextmanager
def _failing(inputs: Inputs, *fingerprints: str) -> Iterator[None]:
    """Puts bad input in the place of these members, so that only their records are rejected."""
    try:
        with inputs.pipeline.reading_input():
            yield
    except BadInput as rejection:
        inputs.job.members |= dict.fromkeys(fingerprints, rejection)
