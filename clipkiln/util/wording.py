"""Numbers, stock phrases and lines of output, as people read them."""

import json
import os
import re
import shlex
from collections.abc import Mapping
from typing import TextIO

# Control characters, line separators, the marks that reverse the direction of text, and the
# stand-ins for a file name's bytes that are not UTF-8.
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\udc80-\udcff]")


def printable(*lines: object) -> str:
    """Joins the lines, spelling out the control characters in each as JSON does.

    A file's name then cannot drive the terminal or forge a line, and JSON stays valid.
    """
    return "\n".join(_CONTROLS.sub(lambda c: json.dumps(c[0])[1:-1], str(line)) for line in lines)


def say(*lines: object, file: TextIO | None = None) -> None:
    """Prints each argument as exactly one line. Commands use it in place of `print`."""
    print(printable(*lines), file=file)


def command(*words: object) -> str:
    """Joins words into one line that a shell reads back as the same words, whatever they hold."""
    return " ".join(_quoted(str(word)) for word in words)


def _quoted(word: str) -> str:
    if not _CONTROLS.search(word):
        return shlex.quote(word)
    plain = word.replace("\\", "\\\\").replace("'", "\\'")
    escaped = _CONTROLS.sub(lambda c: "".join(f"\\{b:03o}" for b in os.fsencode(c[0])), plain)
    return f"$'{escaped}'"


def size_text(size: float) -> str:
    for unit in ("kB", "MB", "GB"):
        size /= 1000
        if size < 1000:
            return f"{size:.1f} {unit}"
    return f"{size / 1000:.1f} TB"


def counted(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())


def amount(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def install_extra(name: str) -> str:
    """By folder, since a package index may hold another project of this name."""
    return f'In clipkiln\'s source folder, run: pip install ".[{name}]"'
