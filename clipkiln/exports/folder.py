"""An export's folder, in which only the files that an export wrote are ever replaced or removed.

New files wait in a hidden folder until all are ready. While they are moved in, the configs and
indexes are withdrawn, so that no trainer can start on half an export.
"""

import contextlib
import fcntl
import filecmp
import os
import shutil
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import msgspec
import xxhash

from clipkiln import files
from clipkiln.errors import ClipkilnError
from clipkiln.exports.caches import stale_caches
from clipkiln.exports.inventory import Content, Inventory
from clipkiln.exports.names import clip_name
from clipkiln.exports.request import Exported

STATE = ".clipkiln-export"
LINKS = ".wids/"
"""The only folder in which an export makes symbolic links."""
# People edit captions and configs by hand, so a change to one of these is not taken for damage.
_EDITABLE = (".txt", ".toml", ".json", ".jsonl", ".yaml", ".md")


class ExportFolder:
    """Within `updating`, `keep` or `add` every file that the export consists of, then `commit`."""

    def __init__(self, location: str) -> None:
        self.root = os.path.realpath(files.absolute(location))
        if os.path.isfile(self.root):
            raise ClipkilnError(f"{self.root} exists and is not an empty folder. Name a new one.")
        self.state = Path(self.root, STATE)
        self._inventory = Inventory.read(self.state / "files.json")
        self._wanted: dict[str, Content] = {}
        self._waiting: dict[str, str] = {}
        """Where each new file waits, by its final path."""
        self._left_over: dict[str, int] = {}
        """The sizes of the files that a killed export left waiting."""
        self.edited = self.stale = 0
        """How many edited files and how many caches were moved aside."""

    def require_unused(self) -> None:
        """Refuses a folder that holds anything but what a killed export left."""
        names = set(os.listdir(self.root) if os.path.isdir(self.root) else [])
        ours = {STATE, *(path.partition("/")[0] for path in self._inventory.files)}
        if names - ours or self._inventory.request:
            raise ClipkilnError(
                f"{self.root} exists and is not an empty folder. Name a new one, or pass --format "
                "to bring an earlier export up to date."
            )

    def result_of(self, request: str) -> Exported | None:
        """Returns the last export's result, if it answered this request and is still whole."""
        done = self._inventory
        if done.request != request or not all(map(self._is_whole, done.files)):
            return None
        if any(stale_caches(Path(self.root), done.files, ())):
            return None
        if result := done.result(self.root):
            result.files = {"written": 0, "kept": len(done.files), "removed": 0}
            result.shards = dict.fromkeys(result.shards, 0)
        return result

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
            self._inventory = Inventory.read(self.state / "files.json")
            self._left_over = {f.path: _size(f.path) for f in os.scandir(self.state / "new")}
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
        place = self._waiting[path] = self._waiting_place(path, content)
        if place in self._left_over:
            os.remove(place)  # it may be a link, which must not be written through
        return place

    def add(self, path: str, data: bytes, content: Content | None = None) -> None:
        content = content or Content.of(data)
        if not self.keep({path: content}):
            with open(self.reserve(path, content), "wb") as file:
                file.write(data)

    def commit(self, request: str, result: Exported) -> None:
        """Removes what is outdated, moves the new files in, and counts them in `result`."""
        old = self._inventory.files
        gone = old.keys() - self._wanted.keys()
        self._refuse_obstacles(gone)
        self._write_inventory(Inventory(old))
        for path in filter(_is_index, old):
            if os.path.lexists(f"{self.root}/{path}"):
                _move(f"{self.root}/{path}", self._withdrawn_place(path))
        for cache in list(stale_caches(Path(self.root), self._wanted, gone)):
            self._move_aside(cache, self.state / "stale" / cache.relative_to(self.root))
            self.stale += 1
        # In this order, no clip is ever without its caption.
        for path in sorted(gone | (old.keys() & self._waiting.keys()), key=_is_text):
            self._remove(path)
        for parent in {os.path.dirname(path) for path in gone}:
            with contextlib.suppress(OSError):
                os.removedirs(f"{self.root}/{parent}")
        # Files are listed before they appear, so that a kill leaves none that is not known as ours.
        self._write_inventory(Inventory(self._wanted))
        for parent in {os.path.dirname(path) for path in self._wanted}:
            os.makedirs(f"{self.root}/{parent}", exist_ok=True)
        indexes = [path for path in self._wanted if _is_index(path)]
        for path in [*sorted(self._waiting.keys() - indexes, key=_is_text, reverse=True), *indexes]:
            place = self._waiting.get(path) or self._withdrawn_place(path)
            shutil.move(place, f"{self.root}/{path}")
        kept = len(self._wanted) - len(self._waiting)
        result.files = {"written": len(self._waiting), "kept": kept, "removed": len(gone)}
        self._write_inventory(self._inventory.finished(request, result))

    def _refuse_obstacles(self, gone: Collection[str]) -> None:
        """Raises if a file, folder or link of the user's is where a new file or folder must go."""
        parents = {os.path.dirname(path) for path in self._waiting}
        folders = {str(folder) for path in parents for folder in (Path(path), *Path(path).parents)}
        blocked = [
            path
            for path in folders.difference(gone)
            if os.path.lexists(f"{self.root}/{path}") and not os.path.isdir(f"{self.root}/{path}")
        ]
        for path in (*blocked, *filter(self._is_taken, self._waiting)):
            raise ClipkilnError(
                f"{self.root}/{path} is in the export's way, and no export wrote it. Move it, or "
                "name another folder."
            )

    def _is_taken(self, path: str) -> bool:
        target = f"{self.root}/{path}"
        if path.startswith(LINKS) or not os.path.lexists(target):
            return False
        if os.path.islink(target) or os.path.isdir(target):
            return True
        is_ours = path in self._inventory.files
        return not is_ours and not filecmp.cmp(target, self._waiting[path], shallow=False)

    def _remove(self, path: str) -> None:
        file = Path(self._place(path))
        is_users = file.is_dir() or (file.is_symlink() and not path.startswith(LINKS))
        if not is_users and _is_text(path) and _size(file) > 0:
            is_users = Content.of(file.read_bytes()) != self._inventory.files[path]
        if is_users:
            digest = self._inventory.files[path].digest
            self._move_aside(file, self.state / "edited" / digest / os.path.basename(path))
            self.edited += 1
        file.unlink(missing_ok=True)

    def _move_aside(self, file: Path, place: Path) -> None:
        """Moves a file or folder to `place`, or beside it if that is taken."""
        while os.path.lexists(place):
            place = place.with_name(f"{place.name}~")
        _move(str(file), str(place))

    def _is_whole(self, path: str) -> bool:
        size = _size(self._place(path))
        return size == self._inventory.files[path].size or (size > 0 and _is_text(path))

    def _place(self, path: str) -> str:
        """Returns where one of the inventory's files is. An unfinished export withdrew indexes."""
        place = f"{self.root}/{path}"
        if not self._inventory.request and _is_index(path) and not os.path.lexists(place):
            return self._withdrawn_place(path)
        return place

    def _waiting_place(self, path: str, content: Content) -> str:
        return f"{self.state}/new/{content.digest}{xxhash.xxh3_64_hexdigest(path.encode())}"

    def _withdrawn_place(self, path: str) -> str:
        return f"{self.state}/withdrawn/{xxhash.xxh3_64_hexdigest(path.encode())}"

    def _write_inventory(self, inventory: Inventory) -> None:
        temporary = self.state / "new/files.json"
        temporary.write_bytes(msgspec.json.encode(inventory))
        temporary.replace(self.state / "files.json")
        self._inventory = inventory


def _is_text(path: str) -> bool:
    return path.endswith(_EDITABLE)


def _is_index(path: str) -> bool:
    """Whether the file is a config or a list of clips, from which a reader would start."""
    return _is_text(path) and not clip_name(path)


def _move(source: str, target: str) -> None:
    os.makedirs(os.path.dirname(target), exist_ok=True)
    shutil.move(source, target)


def _size(path: str | Path) -> int:
    """Returns -1 for a file that does not exist."""
    try:
        return os.stat(path).st_size
    except OSError:
        return -1
