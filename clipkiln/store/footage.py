"""Where the footage went: each second of a record is either kept, or lost to one cause.

Times are whole milliseconds, so that a sum does not depend on the order of its records.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from clipkiln.store import upgrade
from clipkiln.store.outcomes import Outcome
from clipkiln.util.wording import amount

KEPT, TRANSITION, TOO_SHORT, UNSAMPLED, EDIT = (
    "kept",
    "transition",
    "too_short",
    "unsampled",
    "edit",
)
PLANNED_FATES = (KEPT, TRANSITION, TOO_SHORT, UNSAMPLED, EDIT)
"""What can become of a second in a record that keeps all of its clips."""

_WORDS = {
    TRANSITION: "transitions",
    TOO_SHORT: "short scenes or videos",
    UNSAMPLED: "outside any clip",
    EDIT: "edits",
}
# A filter's message names the setting to change. One that comes with its new value goes first.
_SETTING = re.compile(r"(?<![\w/.])(?:filter|sampling|transform)(?:\.\w+)+(?:=true|=keep)?")


def fates(outcome: Outcome) -> Iterator[tuple[str, str, int]]:
    """Yields causes, each with any setting that it names, and its part of the milliseconds.

    A second that several clips share is kept if any of them is.
    """
    if outcome.facts is None or outcome.facts.frames == 1:
        return
    left = round(1000 * outcome.facts.duration)
    for cause, setting, length in _claims(outcome):
        if taken := min(length, left):
            left -= taken
            yield cause, setting, taken
    if left:
        yield (UNSAMPLED, "", left) if outcome.clips else (*_rejection(outcome), left)


def _claims(outcome: Outcome) -> Iterator[tuple[str, str, int]]:
    own = (KEPT, "") if outcome.status == "built" else _rejection(outcome)
    groups: dict[tuple[str, str], list[tuple[float, float]]] = {own: []}
    for clip in outcome.clips:
        cause = clip.reason if clip.status == "filtered" else clip.status
        key = (cause, _setting_in(clip.message)) if clip.reason else own
        groups.setdefault(key, []).extend([clip.span] if clip.span else [])
    for clip in outcome.clips:
        if clip.shaping and clip.shaping.planned:
            groups.setdefault((EDIT, ""), []).append(clip.shaping.planned)
    spans, before = [], 0
    for key, more in groups.items():
        spans += more
        yield *key, (covered := round(1000 * covered_seconds(spans))) - before
        before = covered
    for cause, seconds in outcome.facts.gaps.items() if outcome.facts else ():
        yield cause, "", round(1000 * seconds)


def _rejection(outcome: Outcome) -> tuple[str, str]:
    if outcome.status != "filtered":
        return outcome.status, ""
    return outcome.reason, _setting_in(outcome.message.removeprefix(outcome.source))


def _setting_in(message: str) -> str:
    named = _SETTING.findall(message)
    return next((key for key in named if "=" in key), named[0] if named else "")


def covered_seconds(spans: list[tuple[float, float]]) -> float:
    total, reached = 0.0, float("-inf")
    for start, end in sorted(spans):
        total += max(0, end - max(start, reached))
        reached = max(reached, end)
    return total


@dataclass
class Footage:
    """The account of a dataset's footage."""

    milliseconds: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By cause, and by the setting that a rejection names; that is empty for the other causes."""
    unknown: int = 0
    """The records whose times are not known, such as those rejected before they were opened."""

    def add(self, outcome: Outcome) -> None:
        is_unread = outcome.facts is None and outcome.status != "built"
        if is_unread or (outcome.facts and upgrade.lacks_columns(outcome)):
            self.unknown += 1
            return
        for cause, setting, length in fates(outcome):
            self.milliseconds[cause, setting] += length

    def add_planned(self, sums: Mapping[str, int]) -> None:
        """Adds the milliseconds of records that keep all of their clips, by PLANNED_FATES."""
        self.milliseconds += Counter({(cause, ""): length for cause, length in sums.items()})

    @property
    def total_seconds(self) -> float:
        return self.milliseconds.total() / 1000

    def seconds(self) -> dict[str, float]:
        """Returns the kept seconds, and then those of each loss, the largest first."""
        sums = Counter({KEPT: 0})
        for (cause, _), length in self.milliseconds.items():
            sums[cause] += length
        order = sorted(sums, key=lambda cause: (cause != KEPT, -sums[cause], cause))
        return {cause: sums[cause] / 1000 for cause in order}

    def rows(self) -> list[tuple[str, str, str]]:
        """Returns `seconds` for people: each cause in words, its time and its share."""
        return [
            (_WORDS.get(cause, cause), duration_text(time), f"{time / self.total_seconds:.0%}")
            for cause, time in (self.seconds() if self.milliseconds else {}).items()
        ]

    def best_setting(self, config: Mapping[str, Any]) -> tuple[str, float] | None:
        """Returns the setting that would bring back the most, and the most seconds that it can."""
        gains = Counter[str]()
        for (cause, setting), length in self.milliseconds.items():
            if setting := setting or _setting_for(cause, config):
                gains[setting] += length
        best = min(gains, key=lambda setting: (-gains[setting], setting), default=None)
        return None if best is None else (best, gains[best] / 1000)

    def remarks(self, config: Mapping[str, Any]) -> Iterator[str]:
        """Yields the sentences that go below `rows`."""
        if best := self.best_setting(config):
            setting, seconds = best
            change = f"Setting {setting}" if "=" in setting else f"Changing {setting}"
            yield f"{change} would bring back the most: up to {duration_text(seconds)}."
        if self.unknown:
            yield f"Not counted: {amount(self.unknown, 'record')} of unknown length."


def _setting_for(cause: str, config: Mapping[str, Any]) -> str:
    """Returns the setting that decides about the seconds which are in no clip."""
    sampling = config["sampling"]
    if cause == TRANSITION:
        return "sampling=tile"
    if cause not in (TOO_SHORT, UNSAMPLED):
        return ""
    if cause == UNSAMPLED and sampling.get("name") not in ("tile", "scenes"):
        return "sampling=scenes"
    if cause == UNSAMPLED and sampling.get("max_clips"):
        return "sampling.max_clips"
    has_buckets = sampling.get("short") == "keep" and config["transform"].get("frames")
    return "transform.frames" if has_buckets else "sampling.num_frames"


def duration_text(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"
