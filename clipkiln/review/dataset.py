"""Keeps a dataset's current version and its edits file in view, and saves changes to the file."""

import gc
import secrets
import shlex
from collections.abc import Callable
from dataclasses import dataclass

from clipkiln import files
from clipkiln.annotations.dataset_edits import (
    EditsMemory,
    edits_location,
    read_memory,
    with_placements,
)
from clipkiln.annotations.edits import Edits, Placement, source_spelling
from clipkiln.errors import UsageError
from clipkiln.review import changes
from clipkiln.review.catalog import Catalog, Clip
from clipkiln.review.drafting import Change, Field, row_changes
from clipkiln.review.edits_file import EditsFile
from clipkiln.review.selection import Selector
from clipkiln.review.sources import Sources
from clipkiln.review.states import States, extent
from clipkiln.store import notes
from clipkiln.store.index import open_version
from clipkiln.store.storage import Storage
from clipkiln.util.hashing import fingerprint

_TRIES = 10


@dataclass(slots=True)
class _Saved:
    """One field of a clip's state, before and after it was saved."""

    clip: Clip
    field: Field
    before: object
    after: object = None


class ReviewedDataset:
    """It is not safe for threads."""

    def __init__(self, storage: Storage, edits: str | None) -> None:
        self.storage, self._named = storage, edits and files.absolute(edits)
        self._history: dict[str, list[_Saved]] = {}
        self.catalog: Catalog = self._read_catalog(None)
        self._memory: EditsMemory = read_memory(storage)
        self.states, self.file = States(self.catalog), EditsFile(self._location())
        self._use(self.catalog)
        if self.names_other_file:
            self._require_nothing_lost()
        self.catch_up()

    @property
    def names_other_file(self) -> bool:
        """Whether `--edits` names a file that the dataset does not follow yet."""
        return self.file.location != EditsFile(self._own_location()).location

    def _own_location(self) -> str:
        return edits_location(self.storage, self.catalog.config.get("edits"))

    def _location(self) -> str:
        own = self._own_location()
        if not (self._named or self.catalog.may_open(own)):
            raise UsageError(
                f"The dataset's edits are on another server. To reach that, add --edits "
                f"{shlex.quote(files.redact(own))}"
            )
        return self._named or own

    def _require_nothing_lost(self) -> None:
        own = EditsFile(self._own_location())
        own.reload()
        self.file.reload()
        if not set(Edits(own.rows).row_keys) <= set(Edits(self.file.rows).row_keys):
            raise UsageError(
                f"The dataset's edits are in {own.name}, and would be lost if it followed "
                f"{self.file.name} instead. Leave out --edits."
            )

    def catch_up(self) -> None:
        """Follows a build that has finished, and anyone who has saved the file."""
        catalog, memory = self._read_catalog(self.catalog), read_memory(self.storage)
        is_new = catalog is not self.catalog or memory != self._memory
        if catalog is not self.catalog:
            self._use(catalog)
        self._memory = memory
        if self.file.reload() or is_new or self.file.rows is not self._followed:
            self._follow_file()
        if is_new:
            gc.collect()  # the last catalog is large, and refers to itself

    def _read_catalog(self, known: Catalog | None) -> Catalog:
        version = open_version(self.storage)
        latest = notes.latest(self.storage, version)
        assert latest is not None
        return known if known and known.latest == latest else Catalog(self.storage, version, latest)

    def _use(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self.selector, self.sources = Selector(catalog, self.states), Sources(catalog)
        self._followed: object = None
        if (file := EditsFile(self._location())).location != self.file.location:
            self.file = file

    def _follow_file(self) -> None:
        edits = with_placements(Edits(self.file.rows, self.file.name), self._memory.videos)
        if copies := self.catalog.copies:  # the next build will give them each new row's drop
            new = {
                key: Placement(
                    (source_spelling(row.source),),
                    tuple(source_spelling(name) for name in copies[row.source] - {row.source}),
                )
                for key, row in zip(edits.row_keys, edits.rows, strict=True)
                if row.source in copies
            }
            edits = Edits(edits.rows, edits.name, new | dict(edits.placements))
        self.states.follow(self.catalog, edits)
        self._followed, identity = self.file.rows, edits.identity
        version, memory = self.catalog.version, self._memory
        self.is_pending = identity != memory.applied or bool(
            identity and memory.version != version.digest
        )
        self.revision = fingerprint(identity, version.digest, self.catalog.latest.tables)

    def save(self, plan: Callable[[], list[Change]]) -> tuple[int, str]:
        """Saves the changes that `plan` makes of the newest edits.

        Returns the number of clips that changed, and a name by which to `undo` that.
        """
        with self.file.locked():
            for _ in range(_TRIES):
                self.catch_up()
                if not (planned := plan()):
                    return 0, ""
                saved = [
                    _Saved(c.clip, c.field, getattr(self.states.of(c.clip), c.field))
                    for c in planned
                ]
                if self.file.save(row_changes(self.states, planned, self.file.sheet.has_notes)):
                    break
            else:
                raise UsageError(f"{self.file.name} keeps changing. Try again.")
        self._follow_file()
        for entry in saved:  # it may differ from what was asked, as where a row had to stay
            entry.after = getattr(self.states.of(entry.clip), entry.field)
        self._history[name := secrets.token_hex(8)] = saved
        return len({change.clip.number for change in planned}), name

    def undo(self, name: str) -> tuple[int, str]:
        """Gives the clips back what they had. Undoing that in turn makes the changes again."""
        if (saved := self._history.get(name)) is None:
            raise UsageError("That was done before this server started, and cannot be undone.")

        def plan() -> list[Change]:
            clips, planned = self.catalog.find([entry.clip.key for entry in saved]), []
            for clip, entry in zip(clips, saved, strict=True):
                if clip is None or (entry.clip.span and extent(clip) != extent(entry.clip)):
                    raise changes.Conflict(changes.OTHER_CLIPS)
                planned.append(Change(clip, entry.field, entry.before))
                if getattr(self.states.of(clip), entry.field) not in (entry.before, entry.after):
                    raise changes.changed_elsewhere(planned[-1])
            return changes.effective(self.states, planned)

        return self.save(plan)
