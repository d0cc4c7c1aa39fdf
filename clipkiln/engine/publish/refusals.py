"""Refuses to publish a result that has lost too much."""

from collections.abc import Sequence

from clipkiln.conf.schema import Settings
from clipkiln.engine.compare.ledger import Ledger
from clipkiln.engine.publish.counts import Counts
from clipkiln.errors import ClipkilnError
from clipkiln.store.outcomes import pair_by_key
from clipkiln.util.wording import command, printable


class Refusal(ClipkilnError):
    """The result must not be published. `plan` shows only the cause and the remedies."""

    def __init__(
        self, cause: str, remedies: Sequence[str], before: Sequence[str] = (), after: str = ""
    ) -> None:
        super().__init__(cause, remedies, before, after)
        self.cause, self.remedies = cause, remedies
        self._lines = [f"{cause} Nothing was published.", *before, *remedies, after]

    def lines(self) -> list[str]:
        return [line for line in self._lines if line]

    def __str__(self) -> str:
        return printable(*self.lines())


def check_removal(before: int, after: int, settings: Settings) -> None:
    """Refuses if under half of the dataset's records are still listed and have not failed."""
    if after < before / 2 and not settings.allow_removal:
        raise Refusal(
            f"The dataset has {before:,} records, and only {after:,} would be left of them: more "
            "than half are missing, failing or no longer listed.",
            [
                "If a disk is not mounted or the manifest is cut short, mend that. If this is "
                "meant, add allow_removal=true."
            ],
        )


def check_losses(before: int, ledger: Ledger, settings: Settings) -> None:
    """Refuses if over half of the dataset's records go, however many others take their place.

    A record does not go if its source is still there, or its content under another name.
    """
    if not before:
        return
    pairs = pair_by_key(ledger.published(), ledger.outcomes())
    lost = [
        (old.source, old.digest, old.source_bytes)
        for old, new in pairs
        if old and (new is None or new.status == "failed")
    ]
    if len(lost) <= before / 2:
        return
    # A file that has not been read, as in a plan, is taken at its size.
    left = (new for new in ledger.outcomes() if new.status != "failed")
    marks = {mark for new in left for mark in (new.source, new.digest or new.source_bytes) if mark}
    check_removal(before, before - sum(map(marks.isdisjoint, lost)), settings)


def check_result(before: int, counts: Counts, settings: Settings, output: str) -> None:
    """Refuses a result that removes too much, has no samples, or is over `max_failed`."""
    failed, total = counts.records["failed"], counts.total
    check_removal(before, total - failed, settings)
    noun, lost = "records", counts.clip_statuses["failed"]
    if lost * total > failed * (counts.samples + lost):  # the larger share decides
        noun, failed, total = "clips", lost, counts.samples + lost
    if counts.samples and failed <= settings.max_failed * total + 1e-9:
        return
    if counts.samples:
        enough = -(-100 * failed // total) / 100
        cause = f"{failed:,} of {total:,} {noun} failed, over max_failed={settings.max_failed:g}."
        remedy = f"Mend them, or add max_failed={enough:g} to go on without them; the rest is kept."
    else:
        cause = f"No samples came of the {total:,} records."
        remedy = "Mend the causes above and build again." if total else "Check input=."
    remedies = [remedy]
    if counts.reasons["failed", "missing"] > total / 2:
        remedies.insert(
            0,
            "Most paths are missing. Relative ones start at the manifest's folder: "
            "set root=FOLDER if they should start elsewhere.",
        )
    listing = f"List them all with: {command('clipkiln', 'info', output, '--rejected')}"
    raise Refusal(cause, remedies, counts.describe_reasons(), listing)
