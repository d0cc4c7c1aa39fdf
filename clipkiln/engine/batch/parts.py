"""Puts a batch's samples together and stores them under work/, where a later run can find them.

Which shard a sample belongs in is known only once all sizes are, so shards are packed from parts.
"""

import functools
import re
import uuid
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, BinaryIO

import msgspec
from msgspec.structs import replace

from clipkiln.engine.costs import Costs
from clipkiln.engine.jobs import Draft, Item, Job, Made, Part, Sampled
from clipkiln.errors import BadInput, UsageError
from clipkiln.fields.members import Members, load
from clipkiln.store import outcomes, tars
from clipkiln.store.outcomes import Outcome, Place, StoredSample, sample_key
from clipkiln.store.storage import WORK, Storage
from clipkiln.util.hashing import fingerprint

_SUFFIX = re.compile(r"[a-z0-9_][a-z0-9_.-]{0,59}")
_FRAME_NUMBER = re.compile(r"^\d+\.")
# What describes the record in a sample's .json. The rest describes the clip's plan.
_RECORD_KEYS = ("source", "caption", "split", "extra", "labels", "label_names", "segments")


def write_part(storage: Storage, sampled: Sampled, stages: Sequence[list[Made]]) -> Part:
    name = f"{WORK}/{uuid.uuid4().hex}"
    costs = Costs()
    results = []
    temporary = storage.temporary()
    with costs.timing("write"):
        with open(temporary, "wb") as file:
            for number, (job, drafts) in enumerate(
                zip(sampled.batch.jobs, sampled.drafts, strict=True)
            ):
                made: dict[str, Members | BadInput] = {}
                for stage in stages:
                    made |= stage[number].members
                    costs.add(stage[number].costs)
                writer = _JobWriter(storage, job, made, file, f"{name}.part")
                results += [writer.write(*pair) for pair in zip(job.items, drafts, strict=True)]
        storage.put(temporary, f"{name}.part")
        storage.write(f"{name}.jsonl", b"\n".join(map(outcomes.encode, results)))
    return Part(f"{name}.jsonl", costs)


def read_part(storage: Storage, notes: str) -> Iterator[Outcome]:
    return map(outcomes.decode, storage.read(notes).splitlines())


class _JobWriter:
    def __init__(
        self,
        storage: Storage,
        job: Job,
        made: Mapping[str, Members | BadInput],
        file: BinaryIO,
        file_name: str,
    ) -> None:
        self._job, self._made, self._file, self._file_name = job, made, file, file_name
        self._unchanged = {s.fingerprint: s for old in job.previous for _, _, s in old.samples()}

        @functools.lru_cache(maxsize=2)
        def read(place: Place) -> dict[str, bytes]:
            return tars.unpack_sample(next(tars.read_samples(storage, [place])))

        self._read = read

    def write(self, item: Item, draft: Draft) -> Outcome:
        outcome = draft.outcome
        for names in draft.fields.values():
            for name in names:
                if isinstance(failure := self._made.get(name), BadInput):
                    return outcome.rejected(failure.status, failure.reason, failure.message)
        clips = list(outcome.clips)
        described = describe(item)
        for number, names in draft.fields.items():
            key, content = sample_key(outcome.key, number), clips[number].content
            identity = sample_fingerprint(key, content, names, described)
            sample = self._unchanged.get(identity)
            if sample is None:
                plan = (
                    draft.metas.get(number) or self._read(self._job.stored[content].place)["json"]
                )
                kept = {k: v for k, v in msgspec.json.decode(plan).items() if k not in _RECORD_KEYS}
                sample = self._write_sample(key, identity, kept | described, names)
            clips[number] = replace(clips[number], sample=sample)
        return replace(outcome, clips=clips)

    def _write_sample(
        self, key: str, identity: str, meta: dict[str, Any], names: list[str]
    ) -> StoredSample:
        members = {"json": msgspec.json.encode(meta, order="sorted")}
        label = (
            meta["labels"][0] if meta.get("labels", [-1]) != [-1] else meta.get("embedded_label")
        )
        if label is not None or "labels" in meta:
            members["cls"] = str(-1 if label is None else label).encode()
        kinds = {}
        for name in names:
            own = self._members(name)
            for suffix in own:
                if suffix in members or not _SUFFIX.fullmatch(suffix):
                    raise UsageError(
                        f"A field makes the member {suffix!r}, which is taken or is not a "
                        "lower-case file suffix. Give it another, such as 'score.json'."
                    )
            kinds[name] = sorted({_kind(suffix) for suffix in own})
            members |= own
        data = tars.pack_sample(key, members)
        place = Place(self._file_name, self._file.tell(), len(data), tars.checksum(data))
        self._file.write(data)
        return StoredSample(identity, kinds, place)

    def _members(self, name: str) -> dict[str, bytes]:
        made = self._made.get(name)
        if made is not None:
            assert not isinstance(made, BadInput)
            return load(made)
        old = self._job.stored[name]
        return {
            s: data for s, data in self._read(old.place).items() if _kind(s) in old.fields[name]
        }


def sample_fingerprint(key: str, content: str, fields: list[str], described: dict[str, Any]) -> str:
    return fingerprint(key, content, fields, described)


def _kind(suffix: str) -> str:
    """`000.jpg` and `001.jpg` are one kind of member."""
    return _FRAME_NUMBER.sub("#.", suffix)


def describe(item: Item) -> dict[str, Any]:
    """No value is ever null, since some readers fix each key's type from the first samples."""
    record = item.record
    meta: dict[str, Any] = {
        "source": record.source,
        "caption": record.caption or "",
        "split": item.outcome.split,
        "extra": record.extra,
    }
    if item.class_ids:
        meta |= {"labels": item.class_ids, "label_names": list(map(str, record.labels)) or [""]}
    if item.segment_class_ids is not None:
        meta["segments"] = [
            {"start": float(one.start), "end": float(one.end), "label": one.label or "", "class": i}
            for one, i in zip(record.segments, item.segment_class_ids, strict=True)
        ]
    return meta
