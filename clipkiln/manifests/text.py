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
_UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_OTHER_SCRIPTS = ["gb18030", "cp932", "cp949", "big5hkscs", "cp1251"]
_BEYOND_ASCII = re.compile(rb"[\x00\x80-\xff].*")
_WORD_BEYOND_ASCII = re.compile(rb"[\x80-\xff]{2}")


def guess_encoding(*paths: str) -> str:
    """Names the likeliest encoding of files that were saved alike."""
    if not (sample := b"".join(map(_excerpt, paths))):
        return "utf-8"
    import chardet

    # A few lone accents are too little for chardet, which would often take them for Cyrillic.
    choices = [*_UNICODE, "cp1252", *(_OTHER_SCRIPTS if _WORD_BEYOND_ASCII.search(sample) else ())]
    found = chardet.detect(sample, include_encodings=choices, compat_names=False)["encoding"]
    return "utf-8" if found in (None, "ascii", "utf-8-sig") else str(found)


def _excerpt(path: str) -> bytes:
    """Cuts out the first line that is more than ASCII, so that a stray byte later fails one row."""
    with open_bytes(path) as stream:
        while block := stream.read(1 << 20):
            if (b"\0" in block or not block.isascii()) and (line := _BEYOND_ASCII.search(block)):
                # UTF-16 and UTF-32 may only be cut at every fourth byte.
                return block[max(line.start() - 48, 0) & ~3 : (line.end() + 4) & ~3]
    return b""


def confirmed(path: str, guess: str) -> str:
    """Returns a guess of Unicode or Windows-1252. Any other is too unsure to use unasked."""
    if guess in _OTHER_SCRIPTS:
        lines = _excerpt(path).decode(guess, "replace").split("\n")
        line = files.redact(next((one.strip() for one in lines if not one.isascii()), ""))
        raise UsageError(
            f"{files.redact(path)} is not UTF-8, so name its encoding (Western text is cp1252). "
            f"If it says {line[-60:]!r}, set encoding={guess}"
        )
    return guess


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
