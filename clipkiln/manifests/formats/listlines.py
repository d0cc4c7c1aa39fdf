"""Splits lines of a path and numbers, and tells what the numbers mean."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from clipkiln import files
from clipkiln.errors import BadInput, UsageError
from clipkiln.manifests import media
from clipkiln.manifests.manifest import Manifest
from clipkiln.manifests.tabular import columns, jsons
from clipkiln.manifests.tabular.cells import unquoted
from clipkiln.manifests.tabular.delimited import content_lines
from clipkiln.manifests.tabular.grid import SAMPLE_ROWS, is_source, most

_SOURCE = re.compile(rf"{media.SOURCE_SUFFIX_PATTERN}\b")
_NUMBER = re.compile(r"(-1|[0-9]{1,18})(\.0+)?")
_WORDS_AFTER_PATH = re.compile(rf'(.*?{media.SOURCE_SUFFIX_PATTERN})"?\s+(\S.*)')
_TABLE_ROW = re.compile(
    rf'{media.SOURCE_SUFFIX_PATTERN}"? *(?:[,;|]|::|##)|(?:\t|\|\|).*{media.SOURCE_SUFFIX_PATTERN}'
)
_HEADINGS = frozenset(columns.USUAL["path"] + columns.USUAL["label"])
FORMS = {
    "video_list": "video, labels",
    "rawframes": "folder, frame count, labels",
    "rawframes_offset": "folder, offset, frame count, labels",
}


@dataclass(frozen=True, slots=True)
class Line:
    number: int
    source: str
    numbers: list[int]
    words: str = ""
    """What follows the path, where that is not just numbers."""


def parse_lines(manifest: Manifest) -> Iterator[Line]:
    for number, line in content_lines(manifest):
        source, numbers = line, []
        while len(parts := source.rsplit(None, 1)) == 2 and (match := _NUMBER.fullmatch(parts[1])):
            source = parts[0]
            numbers.append(int(match[1]))
        numbers.reverse()
        source = unquoted(source)
        if number == 1 and not numbers and _HEADINGS.issuperset(map(columns.key, line.split())):
            continue
        if not is_source(source) and (match := _WORDS_AFTER_PATH.fullmatch(line)):
            yield Line(number, match[1].removeprefix('"'), [], match[2])
        elif numbers and not is_source(source) and not files.is_url(line) and "\0" not in line:
            # A folder's own name may end in a number.
            longer = ((line.rsplit(None, n)[0], n) for n in range(min(len(numbers), 4)))
            found = (each for each in longer if manifest.locator.has(manifest.locate(each[0])))
            source, kept = next(found, (source, len(numbers)))
            yield Line(number, source, numbers[len(numbers) - kept :])
        else:
            yield Line(number, source, numbers)


def first_lines(manifest: Manifest) -> list[Line]:
    """Parses the first lines of a list of paths; returns none for any other kind of file."""
    options = manifest.options
    is_table = options.separator or options.line or options.rows or options.header is not None
    if is_table or not manifest.is_text or manifest.once(jsons.outline):
        return []
    lines = [line for _, line in islice(content_lines(manifest), SAMPLE_ROWS)]
    sample = list(islice(parse_lines(manifest), SAMPLE_ROWS))
    chosen = columns.named_in(str(manifest.options.columns.get("path") or ""))
    headings = {*columns.USUAL["path"], "youtubeid", *map(columns.key, chosen)}
    for line in lines:
        if _SOURCE.search(line):
            break
        if not headings.isdisjoint(map(columns.key, re.split(r"[,;|\t]", line))):
            return []
    pattern = re.compile("[,;|]") if manifest.suffix == ".csv" else _TABLE_ROW
    tabular = most(bool(pattern.search(line)) or line.count("\t") > 1 for line in lines)
    if tabular and any(line.words or not line.numbers for line in sample):
        return []
    return [] if most(not _is_entry(manifest, line) for line in sample) else sample


def _is_entry(manifest: Manifest, line: Line) -> bool:
    if is_source(line.source) or files.is_url(line.source):
        return True
    if re.search(r"[,;|\t\0]", line.source):
        return False
    return bool(line.numbers) or manifest.locator.has(manifest.locate(line.source))


def detect_form(manifest: Manifest) -> str | None:
    """Names the list format that fits the lines and the files on disk, or raises if several do."""
    sample = [line for line in manifest.once(first_lines) if "\0" not in line.source]
    if not sample:
        return None
    numbered = [line for line in sample if line.numbers]
    if not numbered:
        return "video_list"
    possible = ["video_list"]
    # Most lines, not all, so that a bad one fails alone.
    if most(len(line.numbers) > 1 and line.numbers[0] > 0 for line in numbered):
        possible.append("rawframes")
    if most(len(line.numbers) > 2 and line.numbers[1] > 0 for line in numbered):
        possible.append("rawframes_offset")
    if len(possible) == 1 and all(is_source(line.source) for line in numbered):
        return "video_list"
    if form := _form_on_disk(manifest, numbered, possible):
        return form
    if len(possible) == 1:
        return "video_list"
    line = max(numbered, key=lambda line: len(line.numbers))
    written = " ".join([files.redact(line.source), *map(str, line.numbers)])
    raise UsageError(
        f"{manifest.name}:{line.number}: {written!r} can be read in several ways, and the files "
        f"under {files.redact(manifest.root)} do not settle it. Check root=, or set "
        + " or ".join(f"format={name} ({FORMS[name]})" for name in possible)
        + "."
    )


def _form_on_disk(manifest: Manifest, sample: list[Line], possible: list[str]) -> str | None:
    counted, has_files = [], False
    for line in sample:
        try:
            path = source_path(manifest, line.source)
        except BadInput:
            continue
        if files.is_url(line.source) or not manifest.locator.has(path):
            continue
        if files.is_dir(path):
            counted.append((line.numbers, len(media.frame_files(path))))
        else:
            has_files = True
    if not counted or has_files:
        return "video_list" if has_files and not counted else None
    if most(numbers[0] == frames for numbers, frames in counted):
        return "rawframes"
    fits = {
        "rawframes": all(0 < n[0] <= frames for n, frames in counted),
        "rawframes_offset": all(len(n) > 2 and n[0] + n[1] <= frames for n, frames in counted),
    }
    fitting = [name for name in possible if fits.get(name)]
    return fitting[0] if len(fitting) == 1 else None


def source_path(manifest: Manifest, source: str) -> str:
    if is_source(source):
        return manifest.locate(source)
    return manifest.locator.search(manifest.root, [source])
