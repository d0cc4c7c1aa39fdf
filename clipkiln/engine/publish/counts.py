"""Counts what became of the records, or for `plan`, what would."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from clipkiln.engine.compare.database import Database
from clipkiln.engine.compare.ledger import Ledger
from clipkiln.engine.compare.unchanged import Unchanged
from clipkiln.records import Rejection
from clipkiln.store.footage import Footage
from clipkiln.store.outcomes import Outcome, pair_by_key, same_samples
from clipkiln.util.wording import amount

RECORD_COUNTS = ("built", "reused", "filtered", "failed", "removed")
_TABLES_OF_RECORDS = ("records", "reasons", "causes")
_TABLES_OF_CLIPS = ("shapes", "colours", "corrections", "clip_reasons", "clip_statuses")


@dataclass
class Counts:
    records: Counter[str] = field(default_factory=Counter)
    """Records under each of RECORD_COUNTS."""
    reasons: Counter[tuple[str, str]] = field(default_factory=Counter)
    """Rejected records, by status and reason."""
    examples: dict[tuple[str, str], Rejection] = field(default_factory=dict)
    """The first rejection of each status and reason."""
    shapes: Counter[tuple[int, int, int]] = field(default_factory=Counter)
    """Samples, by frames, height and width."""
    colours: Counter[str] = field(default_factory=Counter)
    """Samples, by `sdr`, `pq` or `hlg`."""
    corrections: Counter[str] = field(default_factory=Counter)
    """The samples of the records built in this run, by each correction that was made to them."""
    clip_reasons: Counter[str] = field(default_factory=Counter)
    """Clips that are left out of records which keep others, by reason."""
    clip_statuses: Counter[str] = field(default_factory=Counter)
    """The same clips, by whether they are `filtered` or `failed`."""
    clip_examples: dict[str, Rejection] = field(default_factory=dict)
    footage: Footage = field(default_factory=Footage)
    rejected_splits: set[str] = field(default_factory=set)
    """The splits that the rejected records would have been in."""
    causes: Counter[str] = field(default_factory=Counter)
    """For `plan`: the records to build, by why they need it."""
    work: Counter[tuple[str, str]] = field(default_factory=Counter)
    """For `plan`: the `amount` and the `clips` that there are to `make`, `copy` and `keep`."""

    @property
    def total(self) -> int:
        """The number of records that the manifests list."""
        return self.records.total() - self.records["removed"]

    @property
    def samples(self) -> int:
        return self.shapes.total()

    def add_rejection(self, rejection: Rejection) -> None:
        kind = (rejection.status, rejection.reason)
        self.records[rejection.status] += 1
        self.reasons[kind] += 1
        self.examples.setdefault(kind, rejection)

    def note_footage(self, outcome: Outcome) -> None:
        self.footage.add(outcome)
        if outcome.status != "built" and outcome.split:
            self.rejected_splits.add(outcome.split)

    def add_built(self, outcome: Outcome, reused: bool) -> None:
        self.records["reused" if reused else "built"] += 1
        for clip in outcome.clips:
            if clip.reason:
                self.clip_reasons[clip.reason] += 1
                self.clip_statuses[clip.status] += 1
                if clip.reason not in self.clip_examples:
                    named = {one.reason: one for _, one in outcome.clip_rejections()}
                    self.clip_examples = named | self.clip_examples
            else:
                self.shapes[clip.shape] += 1
                self.colours[outcome.facts.colour if outcome.facts else "sdr"] += 1
                self.corrections.update(clip.view.corrections if clip.view and not reused else ())

    def add(self, other: "Counts", records: float = 1, clips: float = 1) -> None:
        """Adds `other`, with its counts of records and of clips multiplied by these factors."""
        self.examples = other.examples | self.examples
        self.clip_examples = other.clip_examples | self.clip_examples
        for tables, factor in ((_TABLES_OF_RECORDS, records), (_TABLES_OF_CLIPS, clips)):
            for name in tables:
                vars(self)[name] += _scaled(vars(other)[name], factor)
        self.work += Counter({key: round(count * clips) for key, count in other.work.items()})

    def describe_reasons(self, most: int = 6) -> list[str]:
        """Returns lines about the commonest rejections, each with an example."""
        lines = []
        failures_first = sorted(self.reasons.most_common(), key=lambda entry: entry[0][0])
        for (status, reason), count in failures_first[:most]:
            lines += [f"  {count:,} {status}: {reason}", f"    {self.examples[status, reason]}"]
        for reason, count in self.clip_reasons.most_common():
            example = self.clip_examples[reason]
            how = "failed in" if example.status == "failed" else "filtered from"
            lines.append(f"  {amount(count, 'clip')} {how} records that keep others: {reason}")
            lines.append(f"    {example}")
        return lines


def _scaled(counts: Counter[Any], factor: float) -> Counter[Any]:
    """Multiplies the counts, and rounds them so that their total is right."""
    whole = Counter({key: int(count * factor) for key, count in counts.items()})
    by_remainder = sorted(counts, key=lambda key: whole[key] - counts[key] * factor)
    whole.update(by_remainder[: round(counts.total() * factor) - whole.total()])
    return whole


def count_unchanged(database: Database, unchanged: Unchanged, ledger: Ledger) -> Counts:
    """Counts the unchanged records that are built, and adds the others to the rejections."""
    counts, irregular = Counts(), Counts()
    for outcome in unchanged.outcomes("NOT ordinary"):
        counts.note_footage(outcome)
        if outcome.status == "built":
            irregular.add_built(outcome, reused=True)
        else:
            ledger.add_rejection(outcome.rejection())
    query = "SELECT frames, height, width, count(*) FROM samples GROUP BY ALL ORDER BY ALL"
    counts.shapes.update({row[:3]: row[3] for row in database.rows(query)})
    counts.shapes -= irregular.shapes
    counts.colours["sdr"] = counts.samples
    counts.records["reused"] = unchanged.count("ordinary")
    counts.footage.add_planned(unchanged.footage())
    counts.add(irregular)
    return counts


def count_changed(ledger: Ledger, counts: Counts) -> None:
    """Adds the ledger's records to `counts`, and its rejected ones to its rejections."""
    for old, new in pair_by_key(ledger.published(), ledger.outcomes()):
        if new is None:
            counts.records["removed"] += 1
            continue
        counts.note_footage(new)
        if new.status != "built":
            ledger.add_rejection(new.rejection())
        else:
            counts.add_built(new, reused=old is not None and same_samples(old, new))
    for rejection in ledger.rejections():
        counts.add_rejection(rejection)
