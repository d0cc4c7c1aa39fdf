"""Opens text files, compressed or not, in the encoding that they were saved in."""

import bz2
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, TextIO

from clipkiln import files
from clipkiln.errors import ClipkilnError, UsageError
from clipkiln.manifests.media import suffix

MAX_CELL = 1_000_000
MAX_LINE = 16 * MAX_CELL

_UNPACKERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_WIDE = ["utf_16", "utf_32", "utf_16_le", "utf_16_be"]
_OTHER_SCRIPTS = ["gb18030", "cp1251", "cp932"]
# Western text has its accents among plain letters. Other scripts, and Chinese stops, come in runs.
_NOT_WESTERN = re.compile(rb"[\x80-\xff]{3,}|[\xa1\xa3][\xa1-\xbf]")
_SAMPLE_BYTES = 1 << 16


def detect_encoding(path: str) -> str:
    """Names the file's encoding. One that is neither Unicode nor Western must be confirmed."""
    with open_bytes(path) as stream:
        sample = stream.read(4096)
        is_wide = sample.startswith((b"\xff\xfe", b"\xfe\xff")) or sample.count(0) > len(sample) / 8
        if not is_wide:
            stream.seek(0)
            sample = _lines_with_accents(stream)
    high = len(sample) - len(sample.decode("ascii", "ignore"))
    stray = len(sample) - len(sample.decode("utf-8", "ignore").encode())
    if not is_wide and stray <= high / 3:
        return "utf-8"
    if not is_wide and len(b"".join(_NOT_WESTERN.findall(sample))) <= high / 2:
        return "cp1252" if stray > high * 0.9 else "utf-8"
    from charset_normalizer import from_bytes

    best = from_bytes(sample, cp_isolation=_WIDE if is_wide else _OTHER_SCRIPTS, threshold=1).best()
    if is_wide:
        return best.encoding if best else "utf-16"
    raise UsageError(
        f"{files.redact(path)} is neither UTF-8 nor Western European text. Name its encoding, "
        f"which may be encoding={best.encoding if best else 'gb18030'}"
    )


def _lines_with_accents(stream: BinaryIO) -> bytes:
    found = b""
    while len(found) < _SAMPLE_BYTES and (
        chunk := stream.read(1 << 20) + stream.readline(MAX_CELL)
    ):
        if not chunk.isascii():
            found += b"\n".join(line for line in chunk.splitlines() if not line.isascii()) + b"\n"
    return found


def unpacked_name(path: str) -> str:
    name = files.name(path)
    return name.rpartition(".")[0] if suffix(name) in _UNPACKERS else name


@contextmanager
def open_bytes(path: str) -> Iterator[BinaryIO]:
    with files.open_binary(path) as stream:
        try:
            yield _UNPACKERS[suffix(path)](stream) if suffix(path) in _UNPACKERS else stream
        except (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile) as error:
            raise ClipkilnError(
                f"{files.redact(path)} is damaged or cut short ({error}). Fetch it again."
            ) from None


@contextmanager
def open_text(path: str, encoding: str) -> Iterator[TextIO]:
    """Opens a file with LF line endings. Undecodable bytes become surrogates, to fail one row."""
    with open_bytes(path) as raw, io.TextIOWrapper(raw, encoding, "surrogateescape") as stream:
        try:
            yield stream
        except UnicodeError as error:
            raise ClipkilnError(
                f"{files.redact(path)} is cut short or is not {encoding} text ({error}). "
                "Save it again as UTF-8, or set encoding=."
            ) from None


def read_lines(path: str, encoding: str) -> Iterator[tuple[int, str]]:
    """Yields each line, with its ending, and its number from 1."""
    with open_text(path, encoding) as stream:
        number = 0
        while line := stream.readline(MAX_LINE):
            number += 1
            yield number, checked_line(path, number, line)


def checked_line(path: str, number: int, line: str) -> str:
    if len(line) >= MAX_LINE:
        raise ClipkilnError(
            f"{files.redact(path)}:{number}: the line is longer than {MAX_LINE:,} "
            "characters. Check that the file is a manifest, with one entry a line."
        )
    # Files joined with `cat` keep their byte-order marks; DOS tools end on Ctrl-Z.
    return line.lstrip("\ufeff\x1a")
