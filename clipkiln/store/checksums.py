"""Checksums of a dataset's JSON documents and tables, and the error for a file that fails one."""

import hashlib
import io
import json
from typing import Any, BinaryIO, cast

import msgspec

from clipkiln.errors import ClipkilnError
from clipkiln.store.storage import Storage
from clipkiln.util.wording import command

CHECKSUM = "checksum"
BAD_JSON = (msgspec.DecodeError, UnicodeDecodeError)


class DamagedFile(ClipkilnError):
    """A file of a dataset is missing or not as it was written. `cause` continues its name."""

    def __init__(self, dataset: str, file: str, cause: str) -> None:
        super().__init__(dataset, file, cause)
        self.dataset, self.file, self.cause = dataset, file, cause

    @property
    def finding(self) -> str:
        return f"{self.dataset}/{self.file} {self.cause}."

    def lines(self) -> list[str]:
        remedy = command("clipkiln", "recover", self.dataset)
        return [f"{self.finding} Go back to what is whole with: {remedy}"]


def with_checksum(value: msgspec.Struct) -> bytes:
    """Encodes `value` as a JSON object that also holds the checksum of its other keys."""
    document = msgspec.json.decode(msgspec.json.encode(value))
    return msgspec.json.encode(document | {CHECKSUM: _document_checksum(document)})


def has_right_checksum(document: dict[str, Any]) -> bool:
    rest = {key: value for key, value in document.items() if key != CHECKSUM}
    return document.get(CHECKSUM) == _document_checksum(rest)


def _document_checksum(document: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()


def stream_checksum(file: BinaryIO) -> str:
    return hashlib.file_digest(cast(io.BufferedReader, file), "sha256").hexdigest()


def check_file(storage: Storage, path: str, checksum: str) -> None:
    """Raises DamagedFile unless the file exists and has this SHA-256."""
    try:
        with storage.open(path) as file:
            found = stream_checksum(file)
    except FileNotFoundError:
        raise DamagedFile(str(storage), path, "is missing") from None
    if found != checksum:
        raise DamagedFile(str(storage), path, "is damaged: it fails its checksum")
