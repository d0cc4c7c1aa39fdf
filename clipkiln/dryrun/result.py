"""The result of `clipkiln plan`, as text and as JSON."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from clipkiln.engine.publish.counts import RECORD_COUNTS, Counts
from clipkiln.util.wording import counted, printable, size_text

_VERBS = {"built": "to build", "reused": "to reuse", "filtered": "to filter", "failed": "to fail"}
_VERBS |= {"removed": "to remove"}
_MOST_BUCKETS = 12


@dataclass(frozen=True)
class Forecast:
    output: str
    version: int | None
    """The number of the dataset's current version."""
    counts: Counts
    bytes: int
    seconds: float
    requests: int | None
    """How many clips the captioner would be asked about; None without a captioner."""
    questions: int
    """How many answers the other models, and the user's own annotators, would be asked for."""
    workers: int
    sources: dict[str, int]
    """How many sources need opening, and how many of those were probed and tried."""
    estimated: list[str]
    """The keys of `as_json` that are estimates."""
    changed_keys: list[str]
    refusal: str | None
    notes: list[str]

    def _buckets(self) -> list[tuple[tuple[int, int, int], int]]:
        return [(shape, count) for shape, count in self.counts.shapes.most_common() if any(shape)]

    def as_json(self) -> dict[str, Any]:
        counts = self.counts
        return {
            "records": {name: counts.records[name] for name in RECORD_COUNTS},
            "causes": dict(counts.causes),
            "reasons": [
                {"status": status, "reason": reason, "records": count}
                | {"example": str(counts.examples[status, reason])}
                for (status, reason), count in counts.reasons.most_common()
            ],
            "samples": counts.samples,
            "buckets": [
                dict(zip(("frames", "height", "width", "samples"), (*shape, count), strict=True))
                for shape, count in self._buckets()
            ],
            "bytes": self.bytes,
            "seconds": round(self.seconds, 1),
            "requests": self.requests or 0,
            "questions": self.questions,
            "estimated": self.estimated,
            "sources": self.sources,
            "changed": self.changed_keys,
            "refusal": self.refusal,
        }

    def __str__(self) -> str:
        def mark(key: str) -> str:
            return " (estimate)" if key in self.estimated else ""

        counts = self.counts
        state = "new" if self.version is None else f"now at version {self.version}"
        records = {_VERBS[name]: counts.records[name] for name in RECORD_COUNTS}
        lines = [f"Plan for {self.output} ({state}). Nothing was written."]
        lines.append(f"  records  {counted(records)}{mark('records')}")
        why = dict(counts.causes.most_common())
        if counts.records["removed"]:
            why["no longer listed"] = counts.records["removed"]
        if why:
            lines.append(f"  because  {counted(why)}")
        if self.changed_keys:
            lines.append(f"  changed  {', '.join(self.changed_keys)}")
        lines.append(f"  samples  {counts.samples:,}{mark('samples')}")
        buckets = self._buckets()
        for number, ((frames, height, width), count) in enumerate(buckets[:_MOST_BUCKETS]):
            head = "" if number else "buckets"
            lines.append(f"  {head:9}{count:,} of {frames} frames at {height}x{width}")
        if rest := buckets[_MOST_BUCKETS:]:
            lines.append(f"  {'':9}{sum(n for _, n in rest):,} in {len(rest):,} other shapes")
        lines.append(f"  size     {size_text(self.bytes)}{mark('bytes')}")
        if self.requests is not None:
            lines.append(f"  requests {self.requests:,} to the captioner{mark('requests')}")
        if self.questions:
            lines.append(f"  answers  {self.questions:,} from other annotators{mark('requests')}")
        if self.seconds:
            took = (
                timedelta(seconds=round(self.seconds))
                if self.seconds > 90
                else f"{self.seconds:.1f} s"
            )
            lines.append(f"  time     {took} with workers={self.workers}, plus start-up (estimate)")
        if self.sources["to_open"]:
            lines.append(
                "  basis    of {to_open:,} sources to open, {probed:,} were probed and {tried:,} "
                "tried".format(**self.sources)
            )
        lines += counts.describe_reasons(most=12)
        lines += [f"  Note: {note}" for note in self.notes]
        if self.refusal:
            lines.append(f"The build would be refused: {self.refusal}")
        return printable(*lines)
