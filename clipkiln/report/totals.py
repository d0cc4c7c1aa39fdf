"""A version's numbers, gathered from streams so that memory stays flat."""

import io
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np

from clipkiln.manage.versions import differences
from clipkiln.records import Rejection
from clipkiln.report.charts import coarse
from clipkiln.report.scores import Distribution, Scored
from clipkiln.store import notes, tables, tars
from clipkiln.store.index import Version, open_version
from clipkiln.store.outcomes import Outcome, Place
from clipkiln.store.storage import Storage

_EXAMPLES = 3
# Token counts are in the samples alone, so only so many of those are read.
_MOST_SAMPLES, _LEAST_SAMPLES, _MOST_BYTES = 5000, 100, 500e6


@dataclass
class Totals:
    values: defaultdict[str, Counter[float]] = field(default_factory=lambda: defaultdict(Counter))
    """How often each value occurs, by the name of its histogram."""
    scores: dict[str, Distribution] = field(default_factory=dict)
    classes: Counter[int] = field(default_factory=Counter)
    shapes: Counter[tuple[int, int, int]] = field(default_factory=Counter)
    seconds: float = 0
    """The total duration of the built records."""
    clip_reasons: Counter[str] = field(default_factory=Counter)
    clip_examples: dict[str, list[Rejection]] = field(default_factory=dict)
    reasons: Counter[tuple[str, str]] = field(default_factory=Counter)
    examples: dict[tuple[str, str], list[Rejection]] = field(default_factory=dict)
    samples_read: int = 0
    token_limit: int = 0
    classes_read: Counter[int] = field(default_factory=Counter)
    """Class counts among the samples that were read, for sources that carry their own label."""

    def add(self, outcome: Outcome) -> None:
        if facts := outcome.facts:
            self.seconds += facts.duration
            self.values["resolution"][min(facts.height, facts.width)] += 1
            if facts.frames > 1:
                self.values["duration"][coarse(round(facts.duration, 2))] += 1
                self.values["fps"][coarse(round(facts.fps, 2))] += 1
        for _, rejection in outcome.clip_rejections():
            if len(examples := self.clip_examples.setdefault(rejection.reason, [])) < _EXAMPLES:
                examples.append(rejection)
        for clip in outcome.clips:
            if clip.sample is None:
                self.clip_reasons[clip.reason] += 1
                continue
            self.classes.update(set(outcome.classes))
            if any(clip.shape):
                self.shapes[clip.shape] += 1
        for key, clip, sample in outcome.samples():
            for name, score in clip.scores.items():
                self.scores.setdefault(name, Distribution()).add(Scored(score, key, sample.place))


def gather(storage: Storage, version: Version) -> Totals:
    totals = Totals()
    latest = notes.latest(storage, version)  # scores may have been added since it was published
    for outcome in tables.read_outcomes(storage, latest.records if latest else version.folder):
        if outcome.status == "built":
            totals.add(outcome)
    for rejection in tables.read_rejections(storage, version.folder):
        kind = (rejection.status, rejection.reason)
        totals.reasons[kind] += 1
        if totals.reasons[kind] <= _EXAMPLES:
            totals.examples.setdefault(kind, []).append(rejection)
    _read_samples(storage, version, totals)
    return totals


def _read_samples(storage: Storage, version: Version, totals: Totals) -> None:
    size = sum(shard.filesize for shard in version.shardlist)
    affordable = max(_LEAST_SAMPLES, int(version.samples * _MOST_BYTES / size))
    count = min(version.samples, _MOST_SAMPLES, affordable)
    chosen = set(np.random.default_rng(0).choice(version.samples, count, replace=False).tolist())
    for number, row in enumerate(tables.read_rows(storage, version.folder, "samples")):
        if number not in chosen:
            continue
        url = version.shardlist[row["shard"]].url
        place = Place(url, row["offset"], row["size"], row["checksum"])
        members = tars.unpack_sample(next(tars.read_samples(storage, [place])))
        if "attention_mask.npy" not in members and (totals.classes or "cls" not in members):
            return  # all samples have the same members
        totals.samples_read += 1
        if "attention_mask.npy" in members:
            mask = np.load(io.BytesIO(members["attention_mask.npy"]), allow_pickle=False)
            totals.values["tokens"][int(mask.sum())] += 1
            totals.token_limit = mask.size
        if (label := int(members.get("cls", -1))) >= 0:
            totals.classes_read[label] += 1


@dataclass(frozen=True)
class Change:
    before: Version
    counts: Counter[str]
    sources: dict[str, list[str]]
    """A few example sources. Like `counts`, it is keyed by `added`, `removed` or `changed`."""


def change_since_last(storage: Storage, version: Version) -> Change | None:
    earlier = [number for number in open_version(storage).history if number < version.version]
    if not earlier:
        return None
    change = Change(open_version(storage, max(earlier)), Counter(), {})
    for kind, outcome in differences(storage, change.before, version):
        change.counts[kind] += 1
        if change.counts[kind] <= _EXAMPLES:
            change.sources.setdefault(kind, []).append(outcome.source)
    return change
