"""Puts a job's samples together as tar entries, from new members and from stored ones."""

import functools
import re
from collections.abc import Iterator
from typing import Any, BinaryIO

import msgspec
from msgspec.structs import replace

from clipkiln.engine.jobs import Job, PendingClip, PendingRecord
from clipkiln.errors import BadInput, Filtered, UsageError
from clipkiln.fields.members import load
from clipkiln.sampling.spans import own_segments
from clipkiln.store import tars
from clipkiln.store.outcomes import Outcome, Place, StoredSample, sample_key
from clipkiln.store.storage import Storage

_SUFFIX = re.compile(r"[a-z0-9_][a-z0-9_.-]{0,59}")
_FRAME_NUMBER = re.compile(r"^\d+\.")
# What a sample's .json has from its record and annotations. The rest describes the clip's plan.
_RECORD_KEYS = {
    "source", "caption", "split", "extra", "labels", "label_names", "segments", "scores",
}  # fmt: skip
_NO_PLAN = {
    "frame_indices": [],
    "pts_seconds": [],
    "original_size": (0, 0),
    "crop_top_left": (0, 0),
}


class SampleWriter:
    """Appends one job's new samples to `file`, which will be stored as `path`."""

    def __init__(self, storage: Storage, job: Job, file: BinaryIO, path: str) -> None:
        self._job, self._file, self._path = job, file, path

        @functools.lru_cache(maxsize=2)
        def read(place: Place) -> dict[str, bytes]:
            return tars.unpack_sample(next(tars.read_samples(storage, [place])))

        self._read = read

    def write(self) -> Iterator[Outcome]:
        """Yields each record's outcome, once its samples are written."""
        for pending in self._job.records:
            if not pending.rejected:
                self._apply_errors(pending)
            result = pending.result() if pending.rejected else self._write_record(pending)
            yield self._without_scratch(result)

    def _apply_errors(self, pending: PendingRecord) -> None:
        """Drops each clip that a field has filtered. Any other error fails the whole record."""
        members = self._job.members
        for clip in pending.clips:
            for name in clip.fields:
                if isinstance(error := members.get(name), Filtered):
                    clip.refuse(error, name)
                    break
        pending.reject_if_empty()
        for name in (name for clip in pending.clips for name in clip.fields):
            if isinstance(error := members.get(name), BadInput):
                return pending.reject(error)

    def _without_scratch(self, outcome: Outcome) -> Outcome:
        """Takes a download's folder out of the message, since it differs from run to run."""
        folder = re.compile(rf"{re.escape(self._job.scratch)}/[^/]+/")
        if not self._job.scratch:
            return outcome
        clips = [replace(clip, message=folder.sub("", clip.message)) for clip in outcome.clips]
        return replace(outcome, clips=clips, message=folder.sub("", outcome.message))

    def _write_record(self, pending: PendingRecord) -> Outcome:
        result, meta = pending.result(), pending.meta()
        clips = list(result.clips)
        for number, clip in enumerate(pending.clips):
            if clip.fields and clip.sample is None:
                key = sample_key(result.key, number)
                own = self._plan_meta(clip) | meta | clip.meta
                if pending.cuts_segments:
                    own["segments"] = own_segments(meta["segments"], own["pts_seconds"], own["fps"])
                sample = self._write_sample(key, clip, own)
                clips[number] = replace(clips[number], sample=sample)
        return replace(result, clips=clips)

    def _plan_meta(self, clip: PendingClip) -> dict[str, Any]:
        if clip.plan is not None:
            return clip.plan.meta()
        if not clip.content:  # no field reads the source
            return _NO_PLAN
        stored = msgspec.json.decode(self._read(self._job.stored[clip.content].place)["json"])
        return {key: value for key, value in stored.items() if key not in _RECORD_KEYS}

    def _write_sample(self, key: str, clip: PendingClip, meta: dict[str, Any]) -> StoredSample:
        members = {"json": msgspec.json.encode(meta, order="sorted")}
        label = (
            meta["labels"][0] if meta.get("labels", [-1]) != [-1] else meta.get("embedded_label")
        )
        if label is not None or "labels" in meta:
            members["cls"] = str(-1 if label is None else label).encode()
        kinds = {}
        for name in clip.fields:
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
        place = Place(self._path, self._file.tell(), len(data), tars.checksum(data))
        self._file.write(data)
        return StoredSample(clip.fingerprint, kinds, place)

    def _members(self, name: str) -> dict[str, bytes]:
        made = self._job.members.get(name)
        if made is not None:
            assert not isinstance(made, BadInput)
            return load(made)
        old = self._job.stored[name]
        return {
            s: data for s, data in self._read(old.place).items() if _kind(s) in old.fields[name]
        }


def _kind(suffix: str) -> str:
    """Returns the suffix without its frame number: `000.jpg` and `001.jpg` are one kind."""
    return _FRAME_NUMBER.sub("#.", suffix)
