"""What decides about a source apart from its rows: the lists, the edits, and its copies."""

import dataclasses

from msgspec.structs import replace

from clipkiln import files
from clipkiln.annotations.dataset_edits import (
    dataset_edits,
    read_memory,
    with_placements,
    write_memory,
)
from clipkiln.engine.compare import splitting
from clipkiln.engine.compare.contents import Contents
from clipkiln.engine.compare.following import follow
from clipkiln.engine.compare.ledger import Ledger
from clipkiln.engine.compare.previous import PreviousRun
from clipkiln.engine.compare.restamping import restamped_sources
from clipkiln.engine.compare.scanning import Scanned
from clipkiln.engine.compare.screening import Screening
from clipkiln.engine.compare.unchanged import Unchanged
from clipkiln.engine.pipeline import Pipeline
from clipkiln.filters import SourceLists
from clipkiln.manifests.source_names import source_spelling
from clipkiln.splits import Splits
from clipkiln.store.index import Version
from clipkiln.store.placings import Placings
from clipkiln.store.storage import Storage
from clipkiln.util.hashing import fingerprint


class Outside:
    """Making one settles which sources are unchanged, and only reads."""

    def __init__(
        self,
        storage: Storage,
        pipeline: Pipeline,
        scanned: Scanned,
        previous: PreviousRun,
        unchanged: Unchanged,
    ) -> None:
        self._storage, settings = storage, pipeline.settings
        self.stamper, self.lists = files.Stamper(), SourceLists(settings.filter, unchanged.paths)
        context = _context(pipeline, scanned, self.lists)
        unchanged.match(context, previous.readable)
        unchanged.mark_changed(restamped_sources(unchanged, pipeline, self.stamper))

        contents = Contents(unchanged, self.stamper, self.lists) if pipeline.reads_source else None
        edits, memory = dataset_edits(storage, settings.edits), read_memory(storage)
        self._memory = replace(memory, videos=follow(edits, memory.videos, unchanged, contents))
        edits = with_placements(edits, self._memory.videos)
        self._placings, self._stored_placings = self._read_placings(settings.split, previous)
        splits: dict[str, str] = {}
        if contents and scanned.names_some_splits:
            placed = settings.split, self._placings
            splits = splitting.splits_of_copies(unchanged, contents, *placed)
        said = dict(splits)
        edited = edits.identities()
        for source in {source for source, _ in unchanged.paths()} if edited else ():
            if identity := edited.get(source_spelling(source)):
                said[source] = identity + splits.get(source, "")
        unchanged.check_outside(said)
        unchanged.settle()

        curation = dataclasses.replace(pipeline.curation, edits=edits)
        self.pipeline = dataclasses.replace(pipeline, curation=curation, placings=self._placings)
        """The pipeline with the edits in their places."""
        digests = contents.digests if contents else {}
        self.screening = Screening(self.pipeline, scanned, self.lists, splits, said, digests)

    def _read_placings(self, splits: Splits, previous: PreviousRun) -> tuple[Placings, int | None]:
        """Returns the known positions, and how many are stored; None if they have yet to be."""
        if not (splits.shares or previous.stored_config.get("split", {}).get("shares")):
            return Placings(), 0
        if (stored := Placings.read(self._storage)) is not None:
            return stored, len(stored)
        positions = splitting.stored_positions(previous.stored_outcomes(), previous.stored_config)
        return Placings().adding(positions), None

    def remember_videos(self, ledger: Ledger) -> None:
        """Stores what ties edits and splits to videos. It must come before a result is noted."""
        write_memory(self._storage, self._memory)
        placings = self._placings
        if self.pipeline.settings.split.shares:
            placings = placings.adding(splitting.stored_positions(ledger.outcomes(), {}))
        if len(placings) != self._stored_placings:
            placings.write(self._storage)

    def note_applied(self, version: Version) -> None:
        """Stores that this version, which is now current, follows the edits."""
        applied = self.pipeline.curation.edits.identity
        noted = replace(self._memory, applied=applied, version=version.digest if applied else "")
        write_memory(self._storage, noted)


def _context(pipeline: Pipeline, scanned: Scanned, lists: SourceLists) -> str:
    """Fingerprints all that an outcome depends on, but its row, stamps, edits and copies."""
    settings, listed = pipeline.settings, (lists.included, lists.excluded)
    ids = (scanned.classes, scanned.labelled, scanned.segmented, scanned.joins.identity)
    judging = [settings.filter.duplicate_similarity] if settings.filter.drops_duplicates else []
    return fingerprint(pipeline.identity, settings.split, listed, ids, *judging)[:16]
