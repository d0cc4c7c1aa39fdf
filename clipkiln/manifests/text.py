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
from clipkiln.errors import ClipkilnError
from clipkiln.manifests.media import suffix

MAX_CELL = 1_000_000
MAX_LINE = 16 * MAX_CELL

_UNPACKERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_ENCODINGS = [
    "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "gb18030", "cp932", "cp949",
    "big5hkscs", "cp874", *(f"cp125{number}" for number in range(9)),
]  # fmt: skip


def guess_encoding(*paths: str) -> str:
    """Names the encoding of files that were saved alike, from a megabyte of each."""
    data = b""
    for path in paths:
        with open_bytes(path) as stream:
            blocks = iter(lambda: stream.read(1 << 20), b"")
            data += next((b for b in blocks if b"\0" in b or not b.isascii()), b"")
    # For one stray byte, chardet would take all the rest of a UTF-8 file for another code page.
    beyond_ascii = re.sub("[\1-\x7f]+", "", data.decode(errors="replace")).replace("\0", "\ufffd")
    if 2 * beyond_ascii.count("\ufffd") < max(len(beyond_ascii), 1):
        return "utf-8"
    import chardet

    found = chardet.detect(
        data, max_bytes=len(data), include_encodings=_ENCODINGS, compat_names=False
    )
    return str(found["encoding"] or "utf-8")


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


def read_lines(path: str, encoding: str | None = None) -> Iterator[tuple[int, str]]:
    """Yields each line, with its ending, and its number from 1. The encoding may be guessed."""
    with open_text(path, encoding or guess_encoding(path)) as stream:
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
