"""What a build did, for programs and for people."""

from dataclasses import dataclass
from typing import Any

from clipkiln.engine.costs import STAGES, Costs
from clipkiln.engine.publish.counts import Account, describe_reasons
from clipkiln.store.index import Version
from clipkiln.util.wording import counted, size_text

RECORD_COUNTS = ("built", "reused", "filtered", "failed", "removed")


@dataclass(frozen=True)
class Summary:
    output: str
    version: Version
    published: bool
    account: Account
    costs: Costs
    shards_written: int
    seconds: float
    changed_keys: list[str]
    notes: list[str]

    def as_json(self) -> dict[str, Any]:
        reused = len(self.version.shardlist) - self.shards_written
        return {
            "version": self.version.version,
            "samples": self.version.samples,
            "records": {name: self.account.records[name] for name in RECORD_COUNTS},
            "decoded_frames": self.costs.decoded_frames,
            "shards": {"written": self.shards_written, "reused": reused},
        }

    def __str__(self) -> str:
        version, counts = self.version, self.as_json()
        size = sum(shard.filesize for shard in version.shardlist)
        head = f"Published version {version.version} of {self.output}"
        if not self.published:
            head = f"Nothing changed: {self.output} stays at version {version.version}"
        lines = [
            f"{head} ({self.seconds:.1f} s)",
            f"  samples  {version.samples:,} ({size_text(size)})",
            f"  records  {counted(counts['records'])}",
            f"  shards   {counted(counts['shards'])}",
            f"  decoded  {self.costs.decoded_frames:,} frames",
        ]
        if total := sum(self.costs.seconds.values()):
            seconds = dict.fromkeys(STAGES, 0.0) | self.costs.seconds
            shares = (f"{name} {spent / total:.0%}" for name, spent in seconds.items())
            lines.append(f"  time     {', '.join(shares)} of {total:.1f} s of work")
        if self.changed_keys:
            lines.append(f"  changed  {', '.join(self.changed_keys)}")
        lines += describe_reasons(self.account)
        if self.account.reasons:
            lines.append(f"  List them all with: clipkiln info {self.output} --rejected")
        return "\n".join(lines + [f"  Note: {note}" for note in self.notes])
