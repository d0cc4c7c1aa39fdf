"""What a run reads from the last one, and leaves for the next when it publishes no version."""

import itertools
from collections.abc import Iterable
from typing import Any

import msgspec

from clipkiln import files
from clipkiln.conf.composition import Config
from clipkiln.conf.schema import RUN_ONLY
from clipkiln.engine.compare.ledger import Workspace
from clipkiln.store import notes, tables
from clipkiln.store.index import Version
from clipkiln.store.outcomes import Outcome
from clipkiln.store.storage import STATE, Storage
from clipkiln.util.specs import Spec, changed_keys


class Memory:
    def __init__(self, storage: Storage, current: Version | None, config: Config) -> None:
        self._storage = storage
        self._latest = notes.latest(storage, current) or notes.Latest("", {}, {}, "", "")
        self.request, self.config = _storable(config.request), _storable(config.resolved)
        self.changed_keys = changed_keys(self._latest.config, self.config) if current else []

    def outcomes(self) -> Iterable[Outcome]:
        """The current version's, in key order."""
        folder = self._latest.records
        return tables.read_outcomes(self._storage, folder) if folder else ()

    def note_start(self) -> None:
        """So that `build output=DS` can resume a first build."""
        self._note(request=self.request, config=self.config)

    def note_failure(self, workspace: Workspace) -> None:
        tables.write_rejections(self._storage, STATE, workspace.rejections())
        self._note(rejected=STATE)

    def note_no_change(self, workspace: Workspace, outcomes: Iterable[Outcome] | None) -> None:
        """`outcomes` are given if the run learned something about its records."""
        folders = {}
        if outcomes is not None:
            tables.write_outcomes(self._storage, STATE, outcomes)
            folders["records"] = STATE
        noted = tables.read_rejections(self._storage, self._latest.rejected)
        if any(old != new for old, new in itertools.zip_longest(noted, workspace.rejections())):
            tables.write_rejections(self._storage, STATE, workspace.rejections())
            folders["rejected"] = STATE
        self._note(request=self.request, config=self.config, **folders)

    def _note(self, **changes: Any) -> None:
        latest = msgspec.structs.replace(self._latest, **changes)
        if latest != self._latest:
            notes.note_latest(self._storage, latest)
            self._latest = latest


def _storable(config: Spec) -> Spec:
    """As kept with the dataset: JSON values, with no secrets."""

    def redacted(value: Any) -> Any:
        if isinstance(value, dict):
            return {str(key): redacted(inner) for key, inner in value.items()}
        if isinstance(value, list | tuple):
            return [redacted(inner) for inner in value]
        return files.redact(value) if isinstance(value, str) else value

    return {key: redacted(value) for key, value in config.items() if key not in RUN_ONLY}
