from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

from clipkiln.manifests import Scan, ScanOptions
from clipkiln.records import Record, Rejection


class Scanned:
    def __init__(self, *inputs: Path | str, purpose: Any = None, **options: Any) -> None:
        scan = Scan([str(each) for each in inputs], ScanOptions(**options), purpose)
        entries = list(scan)
        self.records = [entry for entry in entries if isinstance(entry, Record)]
        self.rejections = [entry for entry in entries if isinstance(entry, Rejection)]
        self.format = ", ".join(scan.formats.values())
        self.classes = scan.classes
        self.questions = scan.questions
        self.notes = "\n".join([*scan.notes, *scan.questions])

    def get(self, *names: str) -> list[Any]:
        rows = [tuple(getattr(record, name) for name in names) for record in self.records]
        return [row[0] for row in rows] if len(names) == 1 else rows

    @property
    def failed(self) -> list[tuple[int, str]]:
        return [(each.line, each.reason) for each in self.rejections]


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture(scope="session")
def scan() -> type[Scanned]:
    return Scanned


@pytest.fixture
def put(tmp_path: Path) -> Callable[..., Path]:
    def write(name: str, content: str | bytes = b"") -> Path:
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
