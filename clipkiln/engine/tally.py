"""Counts foreseen outcomes, in a form that can be scaled up from a sample."""

from collections import Counter, defaultdict
from typing import Any

from clipkiln.dryrun.trial import work_in
from clipkiln.engine.publish.counts import Account
from clipkiln.records import Rejection
from clipkiln.store.outcomes import Outcome, same_samples

_OF_RECORDS = ("records", "reasons", "causes")


class Tally:
    def __init__(self) -> None:
        self.counts: defaultdict[str, defaultdict[Any, float]] = defaultdict(
            lambda: defaultdict(float)
        )
        self.examples: dict[tuple[str, str], Rejection] = {}

    def total(self, table: str) -> float:
        return sum(self.counts[table].values())

    def reject(self, rejection: Rejection) -> None:
        kind = (rejection.status, rejection.reason)
        self.counts["records"][rejection.status] += 1
        self.counts["reasons"][kind] += 1
        self.examples.setdefault(kind, rejection)

    def count(self, old: Outcome | None, new: Outcome, settings_changed: bool) -> None:
        if new.status != "built":
            self.reject(new.rejection())
            return
        counts, changed = self.counts, old is None or not same_samples(old, new)
        for clip in new.clips:
            if clip.reason:
                counts["clip_reasons"][clip.reason] += 1
                continue
            counts["buckets"][clip.shape] += 1
            if work := work_in(clip):
                counts["work"][work[0]] += work[1]
                counts["unmade"][work[0]] += 1
                changed = True
            elif clip.sample:
                counts["kept_bytes"][""] += clip.sample.place.size
        counts["records"]["built" if changed else "reused"] += 1
        if changed:
            counts["causes"][_cause(old, new, settings_changed)] += 1

    def add(self, other: "Tally", records: float = 1, clips: float = 1) -> None:
        """Adds `other`, with its counts of records and of clips multiplied by these."""
        self.examples = other.examples | self.examples
        for table, counts in other.counts.items():
            for key, count in counts.items():
                self.counts[table][key] += count * (records if table in _OF_RECORDS else clips)

    def rounded(self, table: str) -> Counter[Any]:
        """Whole numbers that keep their total."""
        counts = self.counts[table]
        whole = Counter({key: int(count) for key, count in counts.items()})
        by_remainder = sorted(counts, key=lambda key: whole[key] - counts[key])
        whole.update(by_remainder[: round(self.total(table)) - whole.total()])
        return +whole

    def account(self) -> Account:
        return Account(
            records=self.rounded("records"),
            samples=round(self.total("buckets")),
            clip_reasons=self.rounded("clip_reasons"),
            reasons=self.rounded("reasons"),
            examples=self.examples,
        )


def _cause(old: Outcome | None, new: Outcome, settings_changed: bool) -> str:
    if old is None:
        return "new"
    if list(old.files.values()) != list(new.files.values()):
        return "with a changed file"
    if old.fingerprint == new.fingerprint:
        return "in a damaged shard"
    return "with changed settings or rows" if settings_changed else "with a changed row"
