"""Accounts for every record, and says whether the result may be published."""

from collections import Counter
from dataclasses import dataclass, field

import xxhash

from clipkiln.conf.schema import Settings
from clipkiln.engine.compare.ledger import Workspace
from clipkiln.errors import ClipkilnError
from clipkiln.records import Rejection
from clipkiln.store.outcomes import pair_by_key, same_samples
from clipkiln.util.hashing import fingerprint


@dataclass
class Account:
    records: Counter[str] = field(default_factory=Counter)
    """Built, reused, filtered, failed and removed."""
    samples: int = 0
    hdr_samples: int = 0
    clip_reasons: Counter[str] = field(default_factory=Counter)
    """Clips that are filtered from records which keep others."""
    reasons: Counter[tuple[str, str]] = field(default_factory=Counter)
    examples: dict[tuple[str, str], Rejection] = field(default_factory=dict)
    """Both by status and reason."""
    digest: str = ""
    """Of who is in and who is out, whatever the row order."""

    @property
    def total(self) -> int:
        return self.records.total() - self.records["removed"]


def settle(workspace: Workspace) -> Account:
    """Call once, when every record has its outcome."""
    account = Account()
    digest = xxhash.xxh3_128()
    for old, new in pair_by_key(workspace.published(), workspace.outcomes()):
        if new is None:
            account.records["removed"] += 1
        elif new.status != "built":
            workspace.add_rejection(new.rejection())
        else:
            account.records["reused" if old and same_samples(old, new) else "built"] += 1
            samples = [sample.fingerprint for _, _, sample in new.samples()]
            digest.update("".join(samples).encode())
            account.samples += len(samples)
            if len(samples) < len(new.clips):
                account.clip_reasons.update(clip.reason for clip in new.clips if clip.reason)
            account.hdr_samples += len(samples) * bool(new.facts and new.facts.colour != "sdr")
    unordered = 0
    for rejection in workspace.rejections():
        kind = (rejection.status, rejection.reason)
        account.records[rejection.status] += 1
        account.reasons[kind] += 1
        account.examples.setdefault(kind, rejection)
        unordered += int(fingerprint(rejection.source, kind), 16)
    account.digest = fingerprint(digest.hexdigest(), str(unordered))
    return account


def describe_reasons(account: Account, most: int = 6) -> list[str]:
    lines = []
    failures_first = sorted(account.reasons.most_common(), key=lambda entry: entry[0][0])
    for (status, reason), count in failures_first[:most]:
        lines += [f"  {count:,} {status}: {reason}", f"    {account.examples[status, reason]}"]
    for reason, count in account.clip_reasons.most_common():
        lines.append(f"  {count:,} clips filtered from records that keep others: {reason}")
    return lines


def check_budget(account: Account, settings: Settings, output: str) -> None:
    failed, total = account.records["failed"], account.total
    if account.samples and failed <= settings.max_failed * total + 1e-9:
        return
    if account.samples:
        enough = -(-100 * failed // total) / 100
        head = f"{failed:,} of {total:,} records failed, over max_failed={settings.max_failed:g}."
        then = f"Mend them, or add max_failed={enough:g} to go on without them; the rest is kept."
    else:
        head = f"No samples came of the {total:,} records."
        then = "Mend the causes above and build again." if total else "Check input=."
    lines = [f"{head} Nothing was published.", *describe_reasons(account)]
    if account.reasons["failed", "missing"] > total / 2:
        lines.append(
            "Most paths are missing. Relative ones start at the manifest's folder: "
            "set root=FOLDER if they should start elsewhere."
        )
    lines += [then, f"List them all with: clipkiln info {output} --rejected"]
    raise ClipkilnError("\n".join(lines))


def check_removal(before: int, after: int, settings: Settings) -> None:
    """`before` records are in the dataset, and `after` are still listed and have not failed."""
    if after < before / 2 and not settings.allow_removal:
        raise ClipkilnError(
            f"The dataset has {before:,} records, and only {after:,} would be left: more than half "
            "are missing, failing or no longer listed. Nothing was published.\n"
            "If a disk is not mounted or the manifest is cut short, mend that. If this is meant, "
            "add allow_removal=true."
        )
