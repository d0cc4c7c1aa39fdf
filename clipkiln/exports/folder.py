"""An export's folder, in which only the files that an export wrote are ever replaced or removed.

New files wait in a hidden folder until all are ready. A failed export therefore changes nothing,
and a killed one leaves its finished files for the next.
"""

import contextlib
import fcntl
import filecmp
import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated

import msgspec
import xxhash

from clipkiln import files
from clipkiln.errors import ClipkilnError
from clipkiln.exports.request import Exported

STATE = ".clipkiln-export"
# People edit captions and configs by hand, so a change to one of these is not taken for damage.
_EDITABLE = (".txt", ".toml", ".json", ".jsonl", ".yaml", ".md")
_InnerPath = Annotated[str, msgspec.Meta(pattern=r"^(?!/)(?!(.*/)?\.\./)")]


class Content(msgspec.Struct, frozen=True, array_like=True):
    """Identifies a file's bytes."""

    size: int
    digest: str

    @classmethod
    def of(cls, data: bytes) -> "Content":
        return cls(len(data), xxhash.xxh3_64_hexdigest(data))


class _Inventory(msgspec.Struct):
    """The files that exports wrote. `request` and `result` are set once an export has finished."""

    files: dict[_InnerPath, Content] = {}
    request: str = ""
    result: Exported | None = None


class ExportFolder:
    """Within `updating`, `keep` or `add` every file that the export consists of, then `commit`."""

    def __init__(self, location: str) -> None:
        self.root = os.path.realpath(files.absolute(location))
        if os.path.isfile(self.root):
            raise ClipkilnError(f"{self.root} exists and is not an empty folder. Name a new one.")
        self.state = Path(self.root, STATE)
        self._inventory = self._read_inventory()
        self._wanted: dict[str, Content] = {}
        self._waiting: dict[str, str] = {}
        """Where each new file waits, by its final path."""
        self._left_over: dict[str, int] = {}
        """The sizes of the files that a killed export left waiting."""
        self.edited: list[str] = []
        """The edited files that `commit` moved out of the way."""

    def require_unused(self) -> None:
        """Refuses a folder that holds anything but what a killed export left."""
        names = os.listdir(self.root) if os.path.isdir(self.root) else []
        ours = {STATE, *(path.partition("/")[0] for path in self._inventory.files)}
        # Releases up to 0.1 worked in a hidden folder whose name ends in .partial.
        others = [n for n in names if n not in ours and not Path(n).match(".*.partial")]
        if others or self._inventory.result:
            raise ClipkilnError(
                f"{self.root} exists and is not an empty folder. Name a new one, or pass --format "
                "to bring an earlier export up to date."
            )

    def result_of(self, request: str) -> Exported | None:
        """Returns the last export's result, if it answered this request and is still whole."""
        done = self._inventory
        if done.request != request or not all(map(self._is_whole, done.files)):
            return None
        assert done.result is not None
        done.result.files = {"written": 0, "kept": len(done.files), "removed": 0}
        done.result.shards = dict.fromkeys(done.result.shards, 0)
        return done.result

    def paths(self) -> list[str]:
        return list(self._inventory.files)

    @contextlib.contextmanager
    def updating(self) -> Iterator[None]:
        is_new = not os.path.exists(self.root)
        (self.state / "new").mkdir(parents=True, exist_ok=True)
        with open(self.state / "lock", "w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise ClipkilnError(
                    f"Another export is writing to {self.root}. Wait for it to end, and try again."
                ) from None
            self._inventory = self._read_inventory()
            self._left_over = {one.path: _size(one.path) for one in os.scandir(self.state / "new")}
            try:
                yield
            except Exception:
                shutil.rmtree(self.state / "new" if self._inventory.files else self.state)
                if is_new and not os.listdir(self.root):
                    os.rmdir(self.root)
                raise
            shutil.rmtree(self.state / "new")

    def keep(self, contents: Mapping[str, Content]) -> bool:
        """Makes these paths part of the export, if an earlier run has written all of them."""
        absent = {
            path: content
            for path, content in contents.items()
            if self._inventory.files.get(path) != content or not self._is_whole(path)
        }
        places = {path: self._waiting_place(path, content) for path, content in absent.items()}
        if any(self._left_over.get(places[path]) != absent[path].size for path in absent):
            return False
        self._wanted |= contents
        self._waiting |= places
        return True

    def reserve(self, path: str, content: Content) -> str:
        """Makes `path` part of the export, and returns where to write it."""
        self._wanted[path] = content
        self._waiting[path] = self._waiting_place(path, content)
        return self._waiting[path]

    def add(self, path: str, data: bytes, content: Content | None = None) -> None:
        content = content or Content.of(data)
        if not self.keep({path: content}):
            with open(self.reserve(path, content), "wb") as file:
                file.write(data)

    def commit(self, request: str, result: Exported) -> None:
        """Removes what is outdated, moves the new files in, and counts them in `result`."""
        self._refuse_overwriting()
        gone = self._inventory.files.keys() - self._wanted.keys()
        for path in gone | (self._inventory.files.keys() & self._waiting.keys()):
            self._remove(path)
        # Files are listed before they appear, so that a kill leaves none that is not known as ours.
        self._write_inventory(_Inventory(self._wanted))
        for parent in {os.path.dirname(path) for path in self._waiting}:
            os.makedirs(f"{self.root}/{parent}", exist_ok=True)
        for path, waiting in self._waiting.items():
            shutil.move(waiting, f"{self.root}/{path}")
        for parent in {os.path.dirname(path) for path in gone}:
            with contextlib.suppress(OSError):
                os.removedirs(f"{self.root}/{parent}")
        kept = len(self._wanted) - len(self._waiting)
        result.files = {"written": len(self._waiting), "kept": kept, "removed": len(gone)}
        self._write_inventory(_Inventory(self._wanted, request, result))

    def _refuse_overwriting(self) -> None:
        for path in self._waiting.keys() - self._inventory.files.keys():
            target = f"{self.root}/{path}"
            if os.path.exists(target) and not filecmp.cmp(target, self._waiting[path], False):
                raise ClipkilnError(
                    f"{target} is in the export's way, and no export wrote it. Move it, or name "
                    "another folder."
                )

    def _remove(self, path: str) -> None:
        file, content = Path(self.root, path), self._inventory.files[path]
        if path.endswith(_EDITABLE) and _size(file) > 0:
            found = Content.of(file.read_bytes())
            if found != content:
                saved = self.state / "edited" / found.digest / file.name
                saved.parent.mkdir(parents=True, exist_ok=True)
                self.edited.append(str(shutil.move(file, saved)))
        file.unlink(missing_ok=True)

    def _is_whole(self, path: str) -> bool:
        size = _size(f"{self.root}/{path}")
        return size == self._inventory.files[path].size or (size > 0 and path.endswith(_EDITABLE))

    def _waiting_place(self, path: str, content: Content) -> str:
        return f"{self.state}/new/{content.digest}{xxhash.xxh3_64_hexdigest(path.encode())}"

    def _read_inventory(self) -> _Inventory:
        try:
            return msgspec.json.decode((self.state / "files.json").read_bytes(), type=_Inventory)
        except (FileNotFoundError, msgspec.DecodeError, UnicodeError):
            return _Inventory()  # then no file counts as ours, unless it has the bytes wanted

    def _write_inventory(self, inventory: _Inventory) -> None:
        temporary = self.state / "new/files.json"
        temporary.write_bytes(msgspec.json.encode(inventory))
        temporary.replace(self.state / "files.json")
        self._inventory = inventory


def _size(path: str | Path) -> int:
    """Returns -1 for a file that does not exist."""
    try:
        return os.stat(path).st_size
    except FileNotFoundError:
        return -1
