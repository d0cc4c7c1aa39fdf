"""A manifest is one input file or folder, with the options and state that its reader needs."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol, TypeVar

from clipkiln import files
from clipkiln.errors import BadInput, ClipkilnError
from clipkiln.files import listing
from clipkiln.files.companions import MemberFinder
from clipkiln.manifests import splits, text
from clipkiln.manifests.locate import Locator
from clipkiln.manifests.media import MEDIA_SUFFIXES, is_hidden, suffix
from clipkiln.manifests.options import Purpose, ScanOptions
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
    """Doubts that stop a build, since the records would be wrong."""
    purpose: Purpose = field(default_factory=Purpose)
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
    def top(self) -> str:
        """The folder that sources are named from."""
        if listing.is_glob(self.path):
            return listing.glob_base(self.path)
        if self.is_file and self.suffix not in MEDIA_SUFFIXES:
            return self.root
        is_folder = not (self.is_file or files.is_archive_name(self.path))
        return self.path.rstrip("/") if is_folder else files.parent(self.path)

    @cached_property
    def split(self) -> str | None:
        """The split of the records that name none."""
        is_listing = self.is_file and self.suffix not in MEDIA_SUFFIXES
        is_listing |= files.is_archive_name(self.path) and not listing.is_glob(self.path)
        path = self.path if is_listing else self.top
        split = splits.of_input(path, is_listing) if self.purpose.names_give_splits else None
        self.explain({"split": f"its name, which says {split}"} if split else {})
        return split

    @cached_property
    def members(self) -> MemberFinder | None:
        """Finds files in the archives at a table's root, if there are any."""
        finder = MemberFinder(self.root, MEDIA_SUFFIXES) if self.is_file else None
        return finder if finder and finder.archives else None

    def or_member(self, source: str, path: str) -> str:
        """Returns `path`, or if it does not exist, the member of an archive that `source` names."""
        return (self.members and not self.locator.has(path) and self.members.find(source)) or path

    @cached_property
    def is_file(self) -> bool:
        path = self.path
        return not listing.is_glob(path) and files.exists(path) and not files.is_dir(path)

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
        encoding = self.options.encoding or text.guess_encoding(self.path)
        if not (self.options.encoding or encoding.startswith("utf")):
            self.note(f"not UTF-8, so read as {encoding}. If accents look wrong, set encoding=.")
        return encoding

    @cached_property
    def siblings(self) -> list[str]:
        """The names in the manifest's folder."""
        return sorted(n for n in self.locator.names(files.parent(self.path)) if not is_hidden(n))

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

    def ask(self, question: str) -> None:
        self.questions.append(f"{self.name}: {question}")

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
