"""index.json: one version of a dataset, and a valid wids index."""

import re
from typing import Any

import msgspec
from msgspec.structs import replace

from clipkiln.errors import ClipkilnError
from clipkiln.store import checksums, numbering
from clipkiln.store.checksums import BAD_JSON, DamagedFile
from clipkiln.store.storage import INDEX, LATEST, MARKER, VERSIONS, Storage

FORMAT = 1


class NoDataset(ClipkilnError):
    """A folder or URL holds no clipkiln dataset."""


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
    revision: int = 0
    """The `upgrade.REVISION` that built it."""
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
    highest_number: int = 0
    """The highest number that a version has had, kept or not. Only the top index.json has it."""
    tables: dict[str, str] = {}
    """The SHA-256 of each table, by file name. Only the copy in the version's folder has them,
    since the top index.json must not depend on row order. The first release wrote none."""

    @property
    def samples(self) -> int:
        return sum(shard.nsamples for shard in self.shardlist)

    @property
    def splits(self) -> dict[str, int]:
        counts: dict[str, int] = {}
        for shard in self.shardlist:
            counts[shard.split] = counts.get(shard.split, 0) + shard.nsamples
        return counts

    def alone(self) -> "Version":
        """Returns this index as its own folder holds it, with nothing about other versions."""
        return replace(self, history={}, highest_number=0)

    def on_top(self, history: dict[int, str], highest_number: int) -> "Version":
        """Returns this index as the top index.json holds it."""
        return replace(self, history=history, highest_number=highest_number, tables={})

    def encode(self) -> bytes:
        return msgspec.json.format(checksums.with_checksum(self), indent=1) + b"\n"


_FIRST_RELEASE_KEYS = set(Version.__struct_encode_fields__) - {
    "highest_number",
    "revision",
    "tables",
}


def current_version(storage: Storage) -> Version | None:
    """Returns None if no version has been published. A lost index.json raises DamagedFile."""
    try:
        version = _decode(storage, INDEX)
    except (FileNotFoundError, NotADirectoryError):
        if numbering.indexed_folders(storage) and not _first_build_is_unfinished(storage):
            raise DamagedFile(str(storage), INDEX, "is missing") from None
        return None
    return version if version.history else with_full_history(storage, version)


def with_full_history(storage: Storage, version: Version) -> Version:
    """Adds the versions that index.json has forgotten because an older copy replaced it."""
    published = numbering.highest_published(storage)
    found = {numbering.number_of(one): one for one in numbering.indexed_folders(storage)}
    if version.history:
        known = max(version.highest_number, *version.history)
        found = {number: one for number, one in found.items() if known < number <= published}
    history = dict(sorted((found | version.history | {version.version: version.folder}).items()))
    highest = max(version.highest_number, published, *history)
    return replace(version, history=history, highest_number=highest)


def open_version(storage: Storage, number: int | None = None) -> Version:
    """Returns the kept version with this number, or by default the current one."""
    current = current_version(storage)
    if current is None:
        raise NoDataset(
            f"{storage} is not a clipkiln dataset: it has no {INDEX}. "
            "Check the path, or run clipkiln build first."
        )
    return kept_version(storage, current, current.version if number is None else number)


def kept_version(storage: Storage, current: Version, number: int) -> Version:
    if number == current.version:
        return current
    if number not in current.history:
        kept = ", ".join(map(str, current.history))
        raise ClipkilnError(f"{storage} has no version {number}. It keeps: {kept}.")
    return read_index(storage, f"{current.history[number]}/{INDEX}")


def require_dataset(storage: Storage) -> None:
    """Raises NoDataset unless a build has at least begun here. The dataset may be damaged."""
    try:
        storage.read(MARKER)
    except (FileNotFoundError, NotADirectoryError):
        if not storage.own_files(VERSIONS):
            open_version(storage)


def read_index(storage: Storage, path: str) -> Version:
    try:
        return _decode(storage, path)
    except FileNotFoundError:
        raise DamagedFile(str(storage), path, "is missing") from None


def _first_build_is_unfinished(storage: Storage) -> bool:
    try:
        return bool(msgspec.json.decode(storage.read(LATEST), type=dict).get("base") == "")
    except (FileNotFoundError, *BAD_JSON):
        return False


def _decode(storage: Storage, path: str) -> Version:
    data = storage.read(path)
    try:
        document = msgspec.json.decode(data, type=dict[str, Any])
        _check_format(storage, path, document)
        version = msgspec.json.decode(data, type=Version)
    except BAD_JSON as error:
        raise DamagedFile(str(storage), path, f"is damaged ({error})") from None
    if cause := _inconsistency(path, version, document):
        raise DamagedFile(str(storage), path, cause)
    return version


def _check_format(storage: Storage, path: str, document: dict[str, Any]) -> None:
    found = document.get("clipkiln_format")
    if found is None and not storage.own_files(VERSIONS):
        raise NoDataset(f"{storage} is not a clipkiln dataset: its {INDEX} is not ours.")
    if not isinstance(found, int) or found < FORMAT:
        raise DamagedFile(str(storage), path, "is damaged: it names no format")
    if found > FORMAT:
        newer = f"is in format {found}, newer than this clipkiln knows (format {FORMAT})"
        if checksums.has_right_checksum(document | {"clipkiln_format": FORMAT}):
            raise DamagedFile(str(storage), path, f"was changed to say that it {newer}")
        raise ClipkilnError(f"{storage}/{path} {newer}. Upgrade clipkiln.")


def _inconsistency(path: str, version: Version, document: dict[str, Any]) -> str | None:
    """Says what is wrong with an index that parses, if anything."""
    for inner in (version.folder, *version.history.values(), *(s.url for s in version.shardlist)):
        if not inner.startswith(("shards/", "versions/")) or ".." in inner.split("/"):
            return f"names {inner}, which is outside the dataset"
    if document.keys() - _FIRST_RELEASE_KEYS and not checksums.has_right_checksum(document):
        return "is damaged: it fails its checksum"
    for number, folder in (*version.history.items(), (version.version, version.folder)):
        if not re.fullmatch(rf"{VERSIONS}/{number:06}-[0-9a-f]{{8}}", folder):
            return f"is damaged: it puts version {number} in {folder}"
    if path not in (INDEX, f"{version.folder}/{INDEX}"):
        return f"is damaged: it describes {version.folder}"
    return None
