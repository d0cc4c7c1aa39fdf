"""A manifest is one input file or folder, with the options and state that its reader needs."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol, TypeVar

from clipkiln import files
from clipkiln.errors import BadInput, ClipkilnError
from clipkiln.manifests import text
from clipkiln.manifests.locate import Locator
from clipkiln.manifests.media import is_hidden, suffix
from clipkiln.manifests.options import ScanOptions
from clipkiln.records import Record, Rejection

T = TypeVar("T")
Entries = Iterator[Record | Rejection]

_NOT_TEXT = (b"PK\x03\x04", b"PAR1", b"\x1f\x8b", b"\xd0\xcf\x11\xe0", b"%PDF", b"\x89PNG")


@dataclass
class Manifest:
    path: str
    """The absolute path or URL of a file, a folder or a glob."""
    options: ScanOptions
    notes: list[str] = field(default_factory=list)
    classes: dict[str, int] = field(default_factory=dict)
    locator: Locator = field(default_factory=Locator)
    questions: list[str] = field(default_factory=list)
    """Doubts that stop a first build, since the records would be wrong."""
    expected: tuple[str, ...] = ()
    """Column names, besides the usual ones, by which a header is recognised."""
    _known: dict[Callable[..., Any], Any] = field(default_factory=dict, init=False)

    @cached_property
    def name(self) -> str:
        """The path without secrets, for records and messages."""
        return files.redact(self.path)

    @cached_property
    def suffix(self) -> str:
        return suffix(text.unpacked_name(self.path))

    @cached_property
    def root(self) -> str:
        return files.absolute(self.options.root) if self.options.root else files.parent(self.path)

    @cached_property
    def is_file(self) -> bool:
        return files.exists(self.path) and not files.is_dir(self.path)

    @cached_property
    def head(self) -> bytes:
        """The file's first bytes; none for a folder or a glob."""
        if not self.is_file:
            return b""
        with text.open_bytes(self.path) as stream:
            return stream.read(4096)

    @cached_property
    def is_text(self) -> bool:
        return self.is_file and self.suffix != ".pkl" and not self.head.startswith(_NOT_TEXT)

    @cached_property
    def encoding(self) -> str:
        if self.options.encoding:
            return self.options.encoding
        encoding = text.confirmed(self.path, text.guess_encoding(self.path))
        if encoding != "utf-8":
            name = "Windows-1252" if encoding == "cp1252" else encoding
            self.note(f"not UTF-8, so read as {name}. If accents look wrong, set encoding=.")
        return encoding

    @cached_property
    def siblings(self) -> list[str]:
        """The names of the files in the manifest's folder."""
        try:
            for _, _, names in files.walk(files.parent(self.path)):
                return sorted(name for name in names if not is_hidden(name))
        except OSError:  # A web server need not list its folders.
            pass
        return []

    def lines(self) -> Iterator[tuple[int, str]]:
        return text.read_lines(self.path, self.encoding)

    def locate(self, source: str) -> str:
        """Turns a source, as the manifest writes it, into an absolute path or a URL."""
        return self.locator.path(self.root, source)

    def other(self, path: str, **options: Any) -> "Manifest":
        """Opens a related file, which shares the notes and classes of this one."""
        return replace(self, path=path, options=replace(self.options, **options))

    def once(self, compute: Callable[["Manifest"], T]) -> T:
        """Calls `compute(self)` the first time, and returns the same result afterwards."""
        if compute not in self._known:
            self._known[compute] = compute(self)
        result: T = self._known[compute]
        return result

    def note(self, message: str) -> None:
        note = f"{self.name}: {message}"
        if note not in self.notes:
            self.notes.append(note)

    def explain(self, origins: Mapping[str, str]) -> None:
        """Notes where each role came from, unless an earlier manifest was read the same way."""
        roles = sorted(origins, key=lambda role: role != "path")
        message = "; ".join(f"{role} from {origins[role]}" for role in roles) + "."
        if origins and not any(note.endswith(f": {message}") for note in self.notes):
            self.note(message)

    def declare(self, name: str, class_id: int) -> None:
        """Records the id, counted from 0, that the data gives to a class."""
        if name not in self.classes and class_id in self.classes.values():
            other = next(other for other in self.classes if self.classes[other] == class_id)
            raise self._clash(f"both {other!r} and {name!r} have the id {class_id}")
        if self.classes.setdefault(name, class_id) != class_id:
            raise self._clash(f"{name!r} has both the ids {self.classes[name]} and {class_id}")

    def _clash(self, cause: str) -> ClipkilnError:
        return ClipkilnError(f"{self.name}: {cause}. Give one class list with classes=.")

    def reject(self, line: int, source: str, error: BadInput) -> Rejection:
        return Rejection(
            source=_printable(source[:4096]),
            manifest=self.name,
            line=line,
            reason=error.reason,
            message=_printable(error.message),
            status=error.status,
        )


def _printable(value: str) -> str:
    return files.redact(value).encode("utf-8", "replace").decode()


class Reader(Protocol):
    """A reader recognises and reads one format. One named by `_target_` needs only `read`."""

    def detect(self, manifest: Manifest) -> bool: ...

    def read(self, manifest: Manifest) -> Entries: ...
