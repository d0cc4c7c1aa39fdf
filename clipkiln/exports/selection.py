"""Chooses the samples of an export, and reads them as they are to be passed on."""

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from clipkiln.errors import BadInput, ClipkilnError, UsageError, did_you_mean
from clipkiln.exports import places
from clipkiln.exports.models import known_models
from clipkiln.exports.privacy import Redactor, local_inputs
from clipkiln.exports.request import ExportRequest
from clipkiln.geometry import Geometry
from clipkiln.store import tars
from clipkiln.store.index import Version
from clipkiln.store.outcomes import Place
from clipkiln.store.storage import Storage
from clipkiln.store.tables import read_rows
from clipkiln.util.hashing import fingerprint

_COLUMNS = ["key", "source", "shard", "offset", "size", "checksum", "frames", "height", "width"]
Shape = tuple[int, int, int]
"""Frames, height and width."""


class SelectedSample(NamedTuple):
    """What the sample table says about one sample, with its source and shape as exported."""

    key: str
    source: str
    split: str
    shape: Shape
    place: Place


class Selection:
    """The rows of the requested split that meet the condition, in the shards' order."""

    def __init__(self, storage: Storage, version: Version, request: ExportRequest) -> None:
        self.storage, self.version, self.request = storage, version, request
        self.redactor = Redactor(version.config)
        self.rows = list(self._select())
        if not self.rows:
            raise UsageError(
                f"No sample of {storage} meets {request.where!r}. Widen the condition."
            )
        steps = self._steps_to_apply()
        self.geometries: dict[str, Geometry] = {}
        """The crops and resizes that the export applies, by sample key."""
        if steps:
            self._plan(steps)
        self.treatment = fingerprint(steps, self.redactor.bases, version.config["recipe"])
        """Identifies what is done to a stored sample on its way out."""

    def read(self, rows: Sequence[SelectedSample]) -> Iterator[bytes]:
        return tars.read_samples(self.storage, [row.place for row in rows])

    def as_exported(self, row: SelectedSample, members: dict[str, bytes]) -> dict[str, bytes]:
        """Crops a stored sample's members, and removes what is private."""
        if geometry := self.geometries.get(row.key):
            from clipkiln.exports import cropping

            try:
                members = cropping.apply(members, geometry)
            except BadInput as error:
                raise unexportable(row, error) from None
        return self.redactor.sample(members)

    def _select(self) -> Iterator[SelectedSample]:
        storage, version, request = self.storage, self.version, self.request
        if request.split is not None and request.split not in version.splits:
            raise UsageError(
                f"{storage} has no split {request.split!r}. "
                f"{did_you_mean(request.split, version.splits)}"
            )
        matching = _matching(storage, version, request.where) if request.where else None
        folders = set()
        for number, found in enumerate(read_rows(storage, version.folder, "samples", _COLUMNS)):
            shard = version.shardlist[found["shard"]]
            folders.add(os.path.dirname(found["source"]))
            if request.split in (None, shard.split) and (matching is None or number in matching):
                shape = found["frames"], found["height"], found["width"]
                place = Place(shard.url, found["offset"], found["size"], found["checksum"])
                source = self.redactor.source(found["source"])
                yield SelectedSample(found["key"], source, shard.split, shape, place)
        footage = {os.path.join(base, name) for base in self.redactor.bases for name in folders}
        places.require_apart(request.to, [*local_inputs(version.config), *sorted(footage)])

    def _steps_to_apply(self) -> list[dict[str, object]]:
        """Returns the steps that run on reading, unless they are just a recipe's usual ones."""
        version, given = self.version, self.version.request
        is_chosen = "transform" in given or "transform" in given.get("read", {})
        is_wanted = is_chosen or version.config["recipe"] in known_models()
        return version.read["transform"] if is_wanted and version.config["frames"] else []

    def _plan(self, steps: list[dict[str, object]]) -> None:
        from clipkiln.exports import cropping  # it imports the codecs, which copying does not need

        for number, row in enumerate(self.rows):
            try:
                geometry = cropping.plan(steps, row.key, row.shape[1:])
            except BadInput as error:
                raise unexportable(row, error) from None
            if not geometry.is_identity:
                self.geometries[row.key] = geometry
                self.rows[number] = row._replace(shape=(row.shape[0], *geometry.size))


def unexportable(row: SelectedSample, error: BadInput) -> ClipkilnError:
    """Words a fault that shows only now, since `frames=copy` stores what it has not decoded."""
    return ClipkilnError(f"The clip of {row.source} cannot be exported: {error}")


def _matching(storage: Storage, version: Version, condition: str) -> set[int]:
    from clipkiln.reading.conditions import matching_samples  # DuckDB is slow to import

    return set(matching_samples(storage, version, condition).tolist())
