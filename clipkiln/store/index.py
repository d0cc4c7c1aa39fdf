"""index.json: one version of a dataset, and a valid wids index."""

from typing import Any

import msgspec

from clipkiln.errors import ClipkilnError
from clipkiln.store.storage import INDEX, Storage

FORMAT = 1


class NoDataset(ClipkilnError):
    pass


class Shard(msgspec.Struct, frozen=True):
    url: str
    nsamples: int
    filesize: int
    sha256: str
    split: str


class Version(msgspec.Struct, frozen=True, kw_only=True):
    kind: str = msgspec.field(name="__kind__", default="wids-shard-index-v1")
    wids_version: int = 1
    clipkiln_format: int = FORMAT
    name: str
    version: int
    digest: str
    """A fingerprint that two versions share only if their samples and reading are the same."""
    folder: str
    """The folder that holds this version's tables."""
    records: dict[str, int]
    """The numbers of built, filtered and failed records."""
    classes: dict[str, int]
    read: dict[str, Any]
    config: dict[str, Any]
    """The value of every setting, including the defaults."""
    request: dict[str, Any]
    """The settings that the user gave."""
    shardlist: list[Shard]
    history: dict[int, str] = {}
    """The folder of each kept version, by number. Only the top index.json lists them."""

    @property
    def samples(self) -> int:
        return sum(shard.nsamples for shard in self.shardlist)

    @property
    def splits(self) -> dict[str, int]:
        counts: dict[str, int] = {}
        for shard in self.shardlist:
            counts[shard.split] = counts.get(shard.split, 0) + shard.nsamples
        return counts

    def encode(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self), indent=1) + b"\n"


def current_version(storage: Storage) -> Version | None:
    try:
        return _decode(storage, INDEX)
    except (FileNotFoundError, NotADirectoryError):
        return None


def open_version(storage: Storage, number: int | None = None) -> Version:
    """Returns the kept version with this number, or by default the current one."""
    current = current_version(storage)
    if current is None:
        raise NoDataset(
            f"{storage} is not a clipkiln dataset: it has no {INDEX}. "
            "Check the path, or run clipkiln build first."
        )
    if number is None or number == current.version:
        return current
    if number not in current.history:
        kept = ", ".join(map(str, current.history))
        raise ClipkilnError(f"{storage} has no version {number}. It keeps: {kept}.")
    return _decode(storage, f"{current.history[number]}/{INDEX}")


def _decode(storage: Storage, path: str) -> Version:
    data = storage.read(path)
    try:
        found = msgspec.json.decode(data, type=dict[str, Any]).get("clipkiln_format")
        if found is None:
            raise NoDataset(f"{storage} is not a clipkiln dataset: its {INDEX} is not ours.")
        if found != FORMAT:
            raise ClipkilnError(
                f"{storage} is in format {found}, newer than this clipkiln knows (format "
                f"{FORMAT}). Upgrade clipkiln."
            )
        version = msgspec.json.decode(data, type=Version)
    except msgspec.DecodeError as error:
        raise ClipkilnError(
            f"{storage}/{path} is damaged ({error}). Each folder under versions/ holds a copy "
            "of its version's index: restore it from the newest."
        ) from None
    for inner in (version.folder, *version.history.values(), *(s.url for s in version.shardlist)):
        if not inner.startswith(("shards/", "versions/")) or ".." in inner.split("/"):
            raise ClipkilnError(f"{storage}/{path} names {inner}, which is outside the dataset.")
    return version
