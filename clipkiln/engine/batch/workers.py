"""The stages that make a batch's members, over one process's workers and device."""

import functools
import re
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from clipkiln.engine.batch import stretches as sharing
from clipkiln.engine.batch.parts import write_part
from clipkiln.engine.compare import reuse as drafting
from clipkiln.engine.jobs import Batch, Draft, Item, Job, Made, Part, Sampled
from clipkiln.engine.pipeline import Pipeline
from clipkiln.engine.worker import encoding as isolated
from clipkiln.engine.worker import relay
from clipkiln.engine.worker.pool import WorkerPool
from clipkiln.errors import BadInput
from clipkiln.fields.base import ClipField, Field, FileField, PixelField, RecordField
from clipkiln.store.storage import Storage

if TYPE_CHECKING:
    from clipkiln.models.device import Device

Progress = Callable[[int, int], None]
"""Told how many more records are done, and how many of those failed."""


@dataclass
class _Started:
    scratch: str
    drafts: list[Future[list[Draft]]] = field(default_factory=list)
    made: list[Future[Made]] = field(default_factory=list)


class Workshop:
    """A worker goes straight on from sampling a source to decoding it, since it has it open.

    So `sample` and `transform` collect two results of the same call, which `start` may have
    begun before either is asked for.
    """

    def __init__(self, pipeline: Pipeline, storage: Storage, workers: int) -> None:
        self.pipeline, self.storage = pipeline, storage
        self.progress: Progress | None = None
        self._workers = workers
        self._pool = WorkerPool(pipeline, pipeline.settings.timeout)
        self._threads = ThreadPoolExecutor(workers, "clipkiln-worker")
        self._started: dict[int, _Started] = {}
        self._lock = threading.Lock()
        self._device_lock = threading.Lock()
        self._device: Device | None = None

    def close(self) -> None:
        self._pool.close()
        self._threads.shutdown(wait=False, cancel_futures=True)
        if self._device is not None:
            self._device.close()

    @property
    def device(self) -> "Device":
        with self._device_lock:
            if self._device is None:
                from clipkiln.models.device import Device

                self._device = Device(self.pipeline.settings.device)
            return self._device

    def start(self, batch: Batch) -> _Started:
        with self._lock:
            if batch.number not in self._started:
                started = _Started(tempfile.mkdtemp(dir=self.storage.scratch()))
                for job in batch.jobs:
                    started.drafts.append(drafts := Future[list[Draft]]())
                    made = self._threads.submit(self._visit, job, drafts, started.scratch)
                    made.add_done_callback(lambda _, drafts=drafts: drafts.cancel())  # type: ignore[misc]
                    started.made.append(made)
                self._started[batch.number] = started
            return self._started[batch.number]

    def sample(self, batch: Batch) -> Sampled:
        started = self.start(batch)
        for drafts, made in zip(started.drafts, started.made, strict=True):
            try:
                drafts.result()
            except CancelledError:
                made.result()  # raises whatever ended the visit before it had drafts
        return Sampled(batch, [drafts.result() for drafts in started.drafts])

    def transform(self, sampled: Sampled) -> list[Made]:
        return [made.result() for made in self.start(sampled.batch).made]

    def tokenize(self, sampled: Sampled) -> list[Made]:
        """Every field that is made from the manifest's columns, for the whole batch at once."""
        results = [Made() for _ in sampled.drafts]
        missing = list(self._missing(sampled, RecordField))
        for number, one in enumerate(self.pipeline.fields):
            asked = [
                (made, name, item.record)
                for made, wanted in zip(results, missing, strict=True)
                for name, (item, wanted_field) in wanted.items()
                if wanted_field == number
            ]
            if asked and isinstance(one, RecordField):
                with results[0].costs.timing("encode"):
                    records = [record for _, _, record in asked]
                    encoded = one.encode_batch(records, self.device if one.on_device else None)
                for (made, name, _), members in zip(asked, encoded, strict=True):
                    made.members[name] = members
        return results

    def pool(self, sampled: Sampled) -> list[Made]:
        """Every field that is made from other files, such as pooled features."""
        scratch = self.start(sampled.batch).scratch

        def encode(wanted: dict[str, tuple[Item, int]]) -> Made:
            try:
                return self._pool.call(isolated.encode_files, wanted, scratch) if wanted else Made()
            except BadInput as death:
                return Made(dict.fromkeys(wanted, death))

        return list(self._threads.map(encode, self._missing(sampled, FileField)))

    def write(self, sampled: Sampled, *stages: list[Made]) -> Part:
        _hide_scratch(self.start(sampled.batch).scratch, sampled, stages)
        part = write_part(self.storage, sampled, stages)
        with self._lock:
            shutil.rmtree(self._started.pop(sampled.batch.number).scratch)
        return part

    def _missing(
        self, sampled: Sampled, kind: type[Field]
    ) -> Iterator[dict[str, tuple[Item, int]]]:
        """For each job, an item and a field number for each fingerprint that no sample has."""
        for job, drafts in zip(sampled.batch.jobs, sampled.drafts, strict=True):
            yield {
                name: (item, number)
                for item, found in zip(job.items, drafts, strict=True)
                for _, number, name in drafting.wanted(self.pipeline, found, kind)
                if name not in job.stored
            }

    def _visit(self, job: Job, drafts: Future[list[Draft]], scratch: str) -> Made:
        recalled = [drafting.recall(self.pipeline, job, i, job.known_digests) for i in job.items]
        made = Made()
        if all(found is not None for found in recalled):
            drafts.set_result([found for found in recalled if found is not None])
        else:
            made = self._visit_in_worker(job, drafts, scratch)
        if self.progress is not None:
            failed = sum(found.outcome.status == "failed" for found in drafts.result())
            failed = failed or any(isinstance(one, BadInput) for one in made.members.values())
            self.progress(len(job.items), failed)
        return made

    def _visit_in_worker(self, job: Job, drafts: Future[list[Draft]], scratch: str) -> Made:
        shared = sharing.Shared()

        def help_with(path: str) -> Made:
            return self._decode(isolated.help_decode, path, scratch, shared.take)

        def listen(message: list[Draft] | sharing.Offer | sharing.Next) -> Any:
            if isinstance(message, list):
                return drafts.set_result(message)
            if isinstance(message, sharing.Offer):
                enlist = functools.partial(self._threads.submit, help_with, message.path)
                return shared.open(message, self._workers, enlist)
            if not (stretch := shared.take(message)):
                shared.close()  # this worker must keep the file until its helpers are done
            return stretch

        try:
            try:
                made = self._decode(isolated.sample_and_decode, job, scratch, listen)
            finally:
                helpers = shared.close()
            for helper in helpers:
                made.add(helper.result())
        except BadInput as death:
            if not drafts.done():
                drafts.set_result([drafting.rejected(item.outcome, death) for item in job.items])
            lost = (
                name
                for found in drafts.result()
                for _, _, name in drafting.wanted(self.pipeline, found, ClipField, PixelField)
                if name not in job.stored
            )
            return Made(dict.fromkeys(lost, death))
        return made

    def _decode(
        self, function: Callable[..., Made], source: Any, scratch: str, listen: Callable[[Any], Any]
    ) -> Made:
        """Calls a worker, and takes the pictures that it relays to the device."""
        receiver = relay.Receiver(self.pipeline, lambda: self.device, scratch)

        def hear(message: Any) -> Any:
            return (receiver.receive if isinstance(message, relay.MESSAGES) else listen)(message)

        made = self._pool.call(function, source, scratch, listen=hear)
        made.add(receiver.made)
        return made


def _hide_scratch(scratch: str, sampled: Sampled, stages: Sequence[list[Made]]) -> None:
    """Leaves a downloaded file's name alone in messages: its folder differs from run to run."""
    folder = re.compile(rf"{re.escape(scratch)}/[^/]+/")
    for draft in (draft for drafts in sampled.drafts for draft in drafts):
        if message := draft.outcome.message:
            draft.outcome = replace(draft.outcome, message=folder.sub("", message))
    for member in (one for stage in stages for made in stage for one in made.members.values()):
        if isinstance(member, BadInput):
            member.message = folder.sub("", member.message)
