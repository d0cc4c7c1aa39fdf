"""The record of what exports wrote into a folder."""

import contextlib
import json
from pathlib import Path
from typing import Annotated

import msgspec
import xxhash
from msgspec.structs import replace

from clipkiln.exports.request import Exported

_InnerPath = Annotated[str, msgspec.Meta(pattern=r"^(?!/)(?!(.*/)?\.\./)")]


class Content(msgspec.Struct, frozen=True, array_like=True):
    """Identifies a file's bytes."""

    size: int
    digest: str

    @classmethod
    def of(cls, data: bytes) -> "Content":
        return cls(len(data), xxhash.xxh3_64_hexdigest(data))


class Inventory(msgspec.Struct):
    files: dict[_InnerPath, Content] = {}
    request: str = ""
    """The fingerprint of the last request. It is set once that export has finished."""
    report: str = ""
    """That export's result as JSON, with markers in place of the folder's path."""

    @classmethod
    def read(cls, path: Path) -> "Inventory":
        """Returns an empty inventory if the file is lost. Then no file counts as an export's."""
        with contextlib.suppress(FileNotFoundError, msgspec.DecodeError, UnicodeError):
            return msgspec.json.decode(path.read_bytes(), type=cls)
        return cls()

    def finished(self, request: str, result: Exported) -> "Inventory":
        """Adds the result. The folder gets passed on, so its own path is taken out."""
        report = msgspec.json.encode(result).decode()
        for marker, spelling in _spellings(result.folder).items():
            report = report.replace(spelling, marker)
        return replace(self, request=request, report=report)

    def result(self, root: str) -> Exported | None:
        report = self.report
        for marker, spelling in _spellings(root).items():
            report = report.replace(marker, spelling)
        with contextlib.suppress(msgspec.DecodeError):
            return msgspec.json.decode(report, type=Exported)
        return None


def _spellings(root: str) -> dict[str, str]:
    """The path as it appears in a report: plain, quoted for a shell, and quoted for a config."""

    def escaped(text: str) -> str:
        return json.dumps(text, ensure_ascii=False)[1:-1]

    # JSON holds no raw control character, so the markers cannot be mistaken.
    forms = {"\1": root.replace("'", "'\"'\"'"), "\2": escaped(root), "\3": root}
    return {marker: escaped(form) for marker, form in forms.items()}
