"""Puts a job's samples together, from new members and stored ones, and appends them to parts."""

import functools
import os
import re
import shutil
from collections import Counter
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from clipkiln.engine.jobs import Job, PendingClip, PendingRecord
from clipkiln.errors import BadInput, UsageError
from clipkiln.fields.members import Blob, load
from clipkiln.sampling.spans import own_segments
from clipkiln.store import tars
from clipkiln.store.outcomes import Outcome, Place, StoredSample, sample_key
from clipkiln.store.parts import PartWriter
from clipkiln.store.storage import Storage

_SUFFIX = re.compile(r"[a-z0-9_][a-z0-9_.-]{0,59}")
_FRAME_NUMBER = re.compile(r"^\d+\.")
# What a sample's .json has from its record and annotations. The rest describes the clip's plan.
_RECORD_KEYS = {
    "source", "caption", "captions", "split", "extra", "labels", "label_names", "segments",
    "scores",
}  # fmt: skip
_NO_PLAN = {
    "frame_indices": [],
    "pts_seconds": [],
    "original_size": (0, 0),
    "crop_top_left": (0, 0),
}


def write_samples(storage: Storage, job: Job, parts: PartWriter) -> list[Outcome]:
    """Writes the job's samples that are not yet stored, in key order, and returns its outcomes.

    It deletes scratch files as it goes, so that a batch never lies on the disk twice.
    """
    maker = _SampleMaker(storage, job)
    for key, pending, clip in maker.wanted:
        pieces, kinds = maker.entries(key, pending, clip)
        place = parts.append(pending.outcome.split, pieces)
        clip.sample = StoredSample(clip.fingerprint, kinds, place)
        for path in maker.spent_files(clip):
            os.remove(path)
    if job.scratch:
        shutil.rmtree(job.scratch, ignore_errors=True)
    return maker.outcomes()


class _SampleMaker:
    def __init__(self, storage: Storage, job: Job) -> None:
        self._job = job
        self.wanted = [
            (sample_key(pending.outcome.key, number), pending, clip)
            for pending in sorted(job.live_records(), key=lambda pending: pending.outcome.key)
            for number, clip in enumerate(pending.clips)
            if clip.fields and clip.sample is None
        ]
        self._uses = Counter(path for *_, clip in self.wanted for path in self._spools(clip))

        @functools.lru_cache(maxsize=2)
        def read(place: Place) -> dict[str, memoryview]:
            data = next(tars.read_samples(storage, [place]))
            return {s: memoryview(data)[where] for s, where in tars.member_slices(data).items()}

        self._read = read

    def outcomes(self) -> list[Outcome]:
        """Returns each record's outcome, once every wanted clip has been given its sample."""
        return [self._without_scratch(pending.result()) for pending in self._job.records]

    def spent_files(self, clip: PendingClip) -> list[str]:
        """Notes that the clip is written, and returns the scratch files that no other needs."""
        self._uses.subtract(paths := self._spools(clip))
        return [path for path in paths if not self._uses[path]]

    def _spools(self, clip: PendingClip) -> set[str]:
        made = (self._job.members.get(name) for name in clip.fields)
        values = (value for one in made if isinstance(one, Mapping) for value in one.values())
        paths = {value.path for value in values if isinstance(value, Blob)}
        return {path for path in paths if os.path.dirname(path) == self._job.scratch}

    def _without_scratch(self, outcome: Outcome) -> Outcome:
        """Takes a download's folder out of the message, since it differs from run to run."""
        messages = [outcome.message, *(clip.message for clip in outcome.clips)]
        if not (self._job.scratch and any(messages)):
            return outcome
        folder = re.compile(rf"{re.escape(self._job.scratch)}/[^/]+/")
        clips = [replace(clip, message=folder.sub("", clip.message)) for clip in outcome.clips]
        return replace(outcome, clips=clips, message=folder.sub("", outcome.message))

    def _meta(self, pending: PendingRecord, clip: PendingClip) -> dict[str, Any]:
        of_record = pending.meta()
        meta = self._plan_meta(clip) | of_record | clip.meta
        if pending.cuts_segments:
            meta["segments"] = own_segments(of_record["segments"], meta["pts_seconds"], meta["fps"])
        return meta

    def _plan_meta(self, clip: PendingClip) -> dict[str, Any]:
        if clip.plan is not None:
            return clip.plan.meta()
        if not clip.content:  # no field reads the source
            return _NO_PLAN
        stored = msgspec.json.decode(self._read(self._job.stored[clip.content].place)["json"])
        return {key: value for key, value in stored.items() if key not in _RECORD_KEYS}

    def entries(
        self, key: str, pending: PendingRecord, clip: PendingClip
    ) -> tuple[list[tars.Bytes], dict[str, list[str]]]:
        """Returns a sample's tar entries in pieces, and the kinds of member of each field."""
        meta = self._meta(pending, clip)
        members: dict[str, tars.Bytes] = {"json": msgspec.json.encode(meta, order="sorted")}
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
        return tars.sample_pieces(key, members), kinds

    def _members(self, name: str) -> Mapping[str, tars.Bytes]:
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
