"""Takes out of an export what must not be passed on: the builder's folders, secrets and EXIF."""

import glob
import os
import re
from collections.abc import Mapping
from typing import Any

import msgspec

from clipkiln.files import urls
from clipkiln.util.hashing import fingerprint
from clipkiln.util.walking import map_texts

_ABSOLUTE = re.compile(r"(file://)?/|~/|[A-Za-z]:[\\/]|\\\\")
_DIGEST = re.compile(r"#[0-9a-f]{8}$")
_FILE_PATH = re.compile(r"[^\n]*\.[A-Za-z][A-Za-z0-9]{1,10}")
# Of a JPEG's application segments, only JFIF, the ICC profile and Adobe's bear on its pixels.
_NEEDED_SEGMENTS = {0xE0: b"JFIF\0", 0xE2: b"ICC_PROFILE\0", 0xEE: b"Adobe"}
_SEGMENT = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")
_END_OF_IMAGE, _COMMENT = 0xD9, 0xFE


def local_inputs(config: Mapping[str, Any]) -> list[str]:
    """Returns the dataset's `root` and inputs on this machine. A pattern stands for its folder."""
    given = config["input"] if isinstance(config["input"], list) else [config["input"]]
    paths = []
    for path in filter(None, [config.get("root"), *given]):
        while not os.path.lexists(path) and glob.has_magic(path):
            path = os.path.dirname(path)
        paths += [path] if os.path.isabs(path) else []
    return paths


class Redactor:
    """Rewrites one dataset's sources and samples so that they can be passed on."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        self.bases = [
            path if os.path.isdir(path) or not os.path.splitext(path)[1] else os.path.dirname(path)
            for path in local_inputs(config)
        ]
        """The folders at which relative sources start."""

    def source(self, source: str) -> str:
        """Shortens a path to its part below the input, or else to its name and a hash."""
        if urls.is_url(source) and not source.startswith("file://"):
            url, digest = urls.public(_DIGEST.sub("", source))
            return f"{url}#{digest}" if digest else urls.redact(source)
        if not _ABSOLUTE.match(source):
            return source
        for number, base in enumerate(self.bases):
            if source.startswith(f"{base}/"):
                # Two inputs may hold files of one name.
                start = f"{os.path.basename(base)}-{number}/" if base != self.bases[0] else ""
                return start + source.removeprefix(f"{base}/")
        folder, _, name = source.replace("\\", "/").rstrip("/").rpartition("/")
        return f"{fingerprint(folder)[:8]}/{name}"

    def value(self, value: Any) -> Any:
        """Rewrites the URLs and absolute paths in a JSON value."""
        return map_texts(self._public_text, value)

    def _public_text(self, value: str) -> str:
        # A label such as /m/0dgw9r only looks like a path.
        if _ABSOLUTE.match(value) and (_FILE_PATH.fullmatch(value) or self._is_nearby(value)):
            return self.source(value)
        return urls.public_text(value)

    def sample(self, members: Mapping[str, bytes]) -> dict[str, bytes]:
        """Returns the members. Those that hold nothing private keep their bytes."""
        result = {
            name: without_metadata(data) if name.endswith("jpg") else data
            for name, data in members.items()
        }
        meta = msgspec.json.decode(members["json"])
        public = meta | {"source": self.source(meta["source"]), "extra": self.value(meta["extra"])}
        return result if public == meta else result | {"json": msgspec.json.encode(public)}

    def _is_nearby(self, path: str) -> bool:
        """Whether the path starts with the same two folders as an input does."""
        return any(path.split("/")[:3] == base.split("/")[:3] for base in self.bases)


def without_metadata(jpeg: bytes) -> bytes:
    """Removes EXIF, XMP, comments and any pictures that trail the first. No pixel changes."""
    kept: list[bytes] = []
    position = 0
    while found := _SEGMENT.search(jpeg, position):
        start, kind = found.start(), found[0][1]
        if kind == _END_OF_IMAGE:
            return b"".join([*kept, jpeg[position : found.end()]])
        end = found.end() + int.from_bytes(jpeg[found.end() : found.end() + 2])
        is_needed = kind in _NEEDED_SEGMENTS and jpeg.startswith(_NEEDED_SEGMENTS[kind], start + 4)
        is_metadata = (0xE0 <= kind <= 0xEF or kind == _COMMENT) and not is_needed
        kept.append(jpeg[position : start if is_metadata else end])
        position = end
    return b"".join([*kept, jpeg[position:]])
