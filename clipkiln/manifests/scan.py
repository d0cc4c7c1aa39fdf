"""Reads several inputs as one stream of records."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import msgspec

from clipkiln import files
from clipkiln.errors import BadInput, ClipkilnError, UsageError, did_you_mean
from clipkiln.files.urls import is_web
from clipkiln.manifests import locate, media, passes
from clipkiln.manifests.formats import FORMATS, folders
from clipkiln.manifests.manifest import Entries, Manifest, Reader
from clipkiln.manifests.options import ScanOptions, pasteable
from clipkiln.manifests.paired import with_paired_files
from clipkiln.manifests.roles import classes
from clipkiln.records import Record, Rejection
from clipkiln.util.targets import instantiate

if TYPE_CHECKING:
    import pyarrow as pa

_GARBLED = BadInput(
    "bad_encoding", "The entry holds bytes that are not text. Save it as UTF-8, or set encoding=."
)


class Scan:
    """A scan yields the records of its inputs, and fills `formats`, `classes` and `notes`."""

    def __init__(self, inputs: Sequence[str], options: ScanOptions) -> None:
        self.formats: dict[str, str] = {}
        """The name of the format that each input was read as."""
        self.classes: dict[str, int] = {}
        """The id, from 0, of each class name that the data gives an id to."""
        self.notes: list[str] = []
        self.questions: list[str] = []
        """Doubts that stop a first build, since the records would be wrong."""
        self.splits: set[str | None] = set()
        self.labels: set[str | int] = set()
        self.segment_labels: set[str] = set()
        self.segmented = False
        self.extra_columns: set[str] = set()
        self.uncaptioned = 0
        self._options = options
        self._reader = _chosen_reader(options.format)
        self._inputs = {given: _expand(given) for given in inputs}

    def __iter__(self) -> Iterator[Record | Rejection]:
        options, entries = self._options, self._read()
        self.uncaptioned = 0
        if options.limit:
            entries = passes.limited(self._read, options.limit, self.notes)
        if options.merge_spellings:
            entries = passes.merged(entries, self._read(), self.classes)
        for entry in entries:
            if isinstance(entry, Record):
                self.labels.update(entry.labels)
                self.splits.add(entry.split)
                self.extra_columns.update(entry.extra)
                if entry.segments:
                    self.segmented = True
                    self.segment_labels.update(one.label for one in entry.segments if one.label)
                if not entry.caption:
                    self.uncaptioned += 1
            yield entry
        self.notes += passes.spelling_notes(self.labels, self.splits)

    def tables(self) -> Iterator["pa.Table | Rejection"]:
        """Yields the records as the rows of tables, in order, which `columnar.to_record` reads."""
        from clipkiln.manifests import columnar

        return columnar.batched(self)

    def _read(self) -> Entries:
        locator = locate.Locator()
        self.questions.clear()
        for given, paths in self._inputs.items():
            names: dict[str, None] = {}
            for path in paths:
                manifest = Manifest(
                    path, self._options, self.notes, self.classes, locator, self.questions
                )
                try:
                    name, reader = self._reader or _detect(manifest)
                    names[name] = None
                    self.formats[given] = ", ".join(names)
                    if self._options.classes:
                        manifest.once(classes.class_list)
                    yield from _checked(manifest, reader.read(manifest))
                except OSError as error:
                    raise ClipkilnError(
                        f"{manifest.name} cannot be read: {files.redact(str(error))}"
                    ) from None


def _expand(given: str) -> list[str]:
    """Expands a glob that matches manifests into their paths; any other input stays whole."""
    path = files.absolute(given)
    if not folders.is_glob(path):
        if not files.exists(path):
            raise UsageError(f"The input {files.redact(path)} does not exist. Check the path.")
        return [path]
    found = folders.matches(path)
    if not found:
        raise UsageError(f"No file matches the input {files.redact(path)}. Check the path.")
    has_media = any(media.suffix(p) in media.SOURCE_SUFFIXES or files.is_dir(p) for p in found)
    return [path] if has_media else found


def _detect(manifest: Manifest) -> tuple[str, Reader]:
    is_blank = manifest.is_file and not manifest.head.strip(b" \t\r\n\0\xef\xbb\xbf\xfe\xff")
    if is_blank and len(manifest.head) < 4096 and manifest.suffix not in media.MEDIA_SUFFIXES:
        raise UsageError(f"{manifest.name} is empty. List your videos in it.")
    for name, reader in FORMATS.items():
        if reader.detect(manifest):
            return name, reader
    raise UsageError(
        f"{manifest.name} is in no known format. Unpack it or save it as CSV, or set format= to "
        f"one of: {', '.join(FORMATS)}."
    )


def _chosen_reader(choice: str | dict[str, Any] | None) -> tuple[str, Reader] | None:
    if choice is None:
        return None
    if isinstance(choice, str):
        if choice not in FORMATS:
            raise UsageError(f"Unknown format {choice!r}. {did_you_mean(choice, FORMATS)}")
        return choice, FORMATS[choice]
    return str(choice.get("_target_")), instantiate(choice, "format", "read")


def _checked(manifest: Manifest, entries: Entries) -> Entries:
    encode = msgspec.json.Encoder().encode
    position = 0
    first: list[Record] = []
    for position, entry in enumerate(entries, 1):
        if not entry.manifest:
            entry = replace(entry, manifest=manifest.name, line=entry.line or position)
        if manifest.options.paired and isinstance(entry, Record):
            entry = with_paired_files(manifest, entry)
        try:
            if b"://" in encode(entry):
                entry = _without_secrets(entry)
        except UnicodeEncodeError:
            entry = manifest.reject(entry.line, entry.source, _GARBLED)
        if position <= 5 and isinstance(entry, Record):
            first.append(entry)
        yield entry
    if not position:
        manifest.note("nothing was found in it.")
    elif manifest.is_file and (root := locate.find_root(manifest.path, first)):
        manifest.note(f"its files seem to lie in another folder. Set {pasteable({'root': root})}")


def _without_secrets(entry: Record | Rejection) -> Record | Rejection:
    """Removes URL credentials from everything but `path` and `files`, which are never stored."""
    if isinstance(entry, Rejection):
        return replace(entry, source=_redacted(entry.source), message=_redacted(entry.message))
    source = files.redact(entry.source)
    if "?" in source and is_web(entry.path) and not files.is_url(source):
        source = files.redact(f"https://root/{source}").removeprefix("https://root/")
    caption, extra = _redacted(entry.caption), _redacted(entry.extra)
    if (source, caption, extra) == (entry.source, entry.caption, entry.extra):
        return entry
    return replace(entry, source=source, caption=caption, extra=extra)


def _redacted(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _redacted(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_redacted(inner) for inner in value]
    return files.redact(value) if isinstance(value, str) else value
