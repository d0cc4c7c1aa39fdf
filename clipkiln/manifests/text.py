"""Opens text in the encoding that it was saved in."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, TextIO

from clipkiln import files
from clipkiln.errors import ClipkilnError, UsageError

MAX_CELL = 1_000_000
MAX_LINE = 16 * MAX_CELL

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
_UNDECODED = re.compile("[\udc80-\udcff]")
# Western text has its accents among plain letters; other scripts come in runs.
_RUN = re.compile(rb"[\x80-\xff]{3,}")


def detect_encoding(path: str) -> str:
    with files.open_binary(path) as stream:
        head = stream.read(4096)
        for mark, encoding in _MARKS:
            if head.startswith(mark):
                return encoding
        even, odd = head[::2].count(0), head[1::2].count(0)
        if max(even, odd) > len(head) / 8 and min(even, odd) < max(even, odd) / 4:
            return "utf-16-be" if even > odd else "utf-16-le"
        stream.seek(0)
        return _byte_encoding(stream, path)


def _byte_encoding(stream: BinaryIO, path: str) -> str:
    """Chooses UTF-8 or Windows-1252 from the whole file, so that row order cannot matter."""
    decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
    good = bad = high = in_runs = 0
    while chunk := stream.read(1 << 20):
        if chunk.isascii() and not decoder.getstate()[0]:
            continue
        text = decoder.decode(chunk)
        undecoded = len(_UNDECODED.findall(text))
        bad += undecoded
        good += len(text) - len(text.encode("ascii", "ignore")) - undecoded
        if undecoded:
            high += len(chunk) - len(chunk.decode("ascii", "ignore"))
            in_runs += sum(map(len, _RUN.findall(chunk)))
    bad += len(decoder.decode(b"", final=True))
    if good >= bad:
        return "utf-8"
    if in_runs > high / 2:
        raise UsageError(
            f"{files.redact(path)} is neither UTF-8 nor Western European text. Save it as UTF-8, "
            "or name its encoding, such as encoding=gbk, encoding=cp1251 or encoding=shift_jis."
        )
    return "cp1252" if good * 20 < bad else "utf-8"


@contextmanager
def open_text(path: str, encoding: str) -> Iterator[TextIO]:
    """Opens a file with LF line endings. Undecodable bytes become surrogates, to fail one row."""
    with io.TextIOWrapper(files.open_binary(path), encoding, "surrogateescape") as stream:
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
            if len(line) == MAX_LINE:
                raise ClipkilnError(
                    f"{files.redact(path)}:{number}: the line is longer than {MAX_LINE:,} "
                    "characters. Check that the file is a manifest, with one entry a line."
                )
            # Files joined with `cat` keep their byte-order marks; DOS tools end on Ctrl-Z.
            yield number, line.lstrip("\ufeff\x1a")
