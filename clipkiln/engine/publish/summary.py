"""The summary of a build, as text and as JSON."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from clipkiln.engine.costs import KINDS, Costs
from clipkiln.engine.publish.counts import RECORD_COUNTS, Counts
from clipkiln.exports.request import Exported
from clipkiln.store.footage import duration_text
from clipkiln.store.index import Version
from clipkiln.util.wording import amount, command, counted, printable, size_text


@dataclass(frozen=True)
class Summary:
    output: str
    version: Version
    published: bool
    mended: bool
    """Whether shards of the version before the run had to be made again."""
    counts: Counts
    costs: Costs
    shards_written: int
    seconds: float
    changed_keys: list[str]
    notes: list[str]
    """What the user should know about the input and the settings."""
    config: Mapping[str, Any]
    """This run's settings, which an unchanged version may not have."""
    exports: Sequence[Exported] = ()

    def as_json(self) -> dict[str, Any]:
        reused = len(self.version.shardlist) - self.shards_written
        footage = self.counts.footage.seconds()
        return {
            "version": self.version.version,
            "samples": self.version.samples,
            "records": {name: self.counts.records[name] for name in RECORD_COUNTS},
            "decoded_frames": self.costs.decoded_frames,
            **({"encoded_clips": dict(self.costs.uncut)} if self.costs.uncut else {}),
            "shards": {"written": self.shards_written, "reused": reused},
            **({"footage": footage} if any(footage.values()) else {}),
            **({"exports": [asdict(one) for one in self.exports]} if self.exports else {}),
        }

    def __str__(self) -> str:
        version, counts = self.version, self.as_json()
        size = sum(shard.filesize for shard in version.shardlist)
        head = f"Published version {version.version} of {self.output}"
        if self.mended and not self.published:
            head = f"Mended version {version.version} of {self.output}"
        elif not self.published:
            head = f"Nothing changed: {self.output} stays at version {version.version}"
        lines = [
            f"{head} ({self.seconds:.1f} s)",
            f"  samples  {version.samples:,} ({size_text(size)})",
            f"  records  {counted(counts['records'])}",
            f"  shards   {counted(counts['shards'])}",
            f"  decoded  {self.costs.decoded_frames:,} frames",
        ]
        if total := sum(self.costs.seconds.values()):
            seconds = dict.fromkeys(KINDS, 0.0) | self.costs.seconds
            shares = (f"{name} {spent / total:.0%}" for name, spent in seconds.items())
            lines.append(f"  time     {', '.join(shares)} of {total:.1f} s of work")
        lines += self._footage_lines()
        if self.counts.corrections:
            lines.append(f"  mended   {counted(self.counts.corrections)}")
        if self.changed_keys:
            lines.append(f"  changed  {', '.join(self.changed_keys)}")
        lines += self.counts.describe_reasons()
        if self.counts.reasons or self.counts.clip_reasons:
            listing = command("clipkiln", "info", self.output, "--rejected")
            lines.append(f"  List them all with: {listing}")
        lines += [f"  Note: {note}" for note in self._all_notes()]
        return printable(*lines, *(line for one in self.exports for line in one.lines()))

    def _footage_lines(self) -> Iterator[str]:
        footage = self.counts.footage
        if rows := footage.rows():
            (_, kept, share), *losses = rows
            total = duration_text(footage.total_seconds)
            yield f"  footage  {total}, of which {kept} kept ({share})"
            if losses:
                yield f"  lost     {', '.join(f'{time} {cause}' for cause, time, _ in losses)}"
            yield from (f"           {remark}" for remark in footage.remarks(self.config))

    def _empty_splits(self) -> Iterator[str]:
        split = self.config["split"]
        wanted = {name for name, share in split["shares"].items() if share}
        if wanted and sum(split["shares"].values()) < 1 - 1e-9:
            wanted.add(split["default"])
        for name in sorted((wanted | self.counts.rejected_splits) - self.version.splits.keys()):
            if name in self.counts.rejected_splits:
                yield f"The split {name} is empty: all of its records were filtered or failed."
            else:
                yield f"The split {name} is empty: no video fell to it. Change split.shares."

    def _all_notes(self) -> Iterator[str]:
        yield from self._empty_splits()
        yield from self.notes
        if uncut := self.costs.uncut:
            causes = ", ".join(f"{cause} ({count:,})" for cause, count in sorted(uncut.items()))
            yield f"Encoded {amount(uncut.total(), 'clip')} that could not be copied: {causes}."
        if self.costs.fallbacks:
            yield f"{amount(self.costs.fallbacks, 'file')} that decord would misread went to PyAV."
        if hdr := self.counts.samples - self.counts.colours["sdr"]:
            subject = "1 sample is" if hdr == 1 else f"{hdr:,} samples are"
            yield f'{subject} HDR, and not tone-mapped: see "colour" in the metadata.'
