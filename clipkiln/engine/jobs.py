"""The units of work, and what the stages hand to each other. None of it holds pixels."""

import functools

import msgspec

from clipkiln.engine.costs import Costs
from clipkiln.errors import BadInput
from clipkiln.fields.members import Members
from clipkiln.records import Record
from clipkiln.store.outcomes import Outcome, StoredSample


class Item(msgspec.Struct):
    """A record that has to be built or looked at again."""

    record: Record
    outcome: Outcome
    """Only who the record is and where it stands; not yet what became of it."""
    class_ids: list[int]
    """Of its labels; [-1] where others have labels and it has none."""
    segment_class_ids: list[int] | None
    files: list[dict[str, str]]
    """What each field of the pipeline reads."""
    stamps: dict[str, str]
    """By path, the source's first."""
    revived: bool = False
    """It was a duplicate, and is now the copy that stays."""


class Job(msgspec.Struct, dict=True):
    """The items that share a source, which is opened once for all of them."""

    items: list[Item]
    previous: list[Outcome]
    """What earlier runs made from this source. Their samples are all readable."""
    most_clips: int | None = None
    """For `plan`: make only so many clips. With 0, no pixel is looked at."""

    @functools.cached_property
    def known_digests(self) -> dict[str, str]:
        files = (old.files.items() for old in self.previous)
        return {stamp: digest for pairs in files for stamp, digest in pairs if digest}

    @functools.cached_property
    def known_scores(self) -> dict[str, dict[str, float]]:
        """By clip content."""
        return {c.content: c.scores for old in self.previous for c in old.clips if c.scores}

    @functools.cached_property
    def stored(self) -> dict[str, StoredSample]:
        """An earlier sample for each field fingerprint and each clip content that has one."""
        found: dict[str, StoredSample] = {}
        for old in self.previous:
            for _, clip, sample in old.samples():
                found |= dict.fromkeys([clip.content, *sample.fields], sample)
        return found


class Batch(msgspec.Struct):
    number: int
    jobs: list[Job]


class Draft(msgspec.Struct):
    """An item whose clips are decided."""

    outcome: Outcome
    fields: dict[int, list[str]] = {}
    """For each clip to be stored, by number, the fingerprint of each field."""
    metas: dict[int, bytes] = {}
    """Each clip's plan as JSON, unless an earlier sample has it."""


class Sampled(msgspec.Struct):
    batch: Batch
    drafts: list[list[Draft]]
    """By job, then by item."""


class Made(msgspec.Struct):
    """What a stage made for one job, by field fingerprint."""

    members: dict[str, Members | BadInput] = {}
    costs: Costs = msgspec.field(default_factory=Costs)

    def add(self, other: "Made") -> None:
        self.members |= other.members
        self.costs.add(other.costs)


class Part(msgspec.Struct):
    """A batch that is safely stored."""

    notes: str
    """The file that lists its outcomes."""
    costs: Costs
