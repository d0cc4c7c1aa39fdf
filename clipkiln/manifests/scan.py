"""Reads several inputs as one stream of records."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from clipkiln import files
from clipkiln.errors import ClipkilnError, UsageError, did_you_mean
from clipkiln.manifests import locate, media, passes
from clipkiln.manifests.checks import FIRST_ENTRIES, Checks
from clipkiln.manifests.formats import FORMATS, folders
from clipkiln.manifests.formats.tables import AnyTable, PublicDataset
from clipkiln.manifests.manifest import Entries, Manifest, Reader
from clipkiln.manifests.options import ScanOptions
from clipkiln.manifests.roles import classes
from clipkiln.records import Record, Rejection
from clipkiln.util.targets import instantiate

if TYPE_CHECKING:
    import pyarrow as pa

T = TypeVar("T")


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
        if options.limit:
            entries = passes.limited(self._read, options.limit, self.notes)
        if options.merge_spellings:
            entries = passes.merged(entries, self._read(), self.classes)
        yield from self._counted(entries)
        self.notes += passes.spelling_notes(self.labels, self.splits)

    def tables(self) -> Iterator["pa.Table | Rejection"]:
        """Yields the records as the rows of tables, in order, which `columnar.to_record` reads."""
        from clipkiln.manifests import columnar

        if self._options.limit or self._options.merge_spellings or self._options.paired:
            yield from columnar.batched(self)
            return
        yield from self._each(self._tables)
        self.notes += passes.spelling_notes(self.labels, self.splits)

    def _tables(self, checks: Checks, reader: Reader) -> Iterator["pa.Table | Rejection"]:
        from clipkiln.manifests import columnar
        from clipkiln.manifests.roles.clean import read_clean

        manifest = checks.manifest
        if not isinstance(reader, AnyTable | PublicDataset) or reader not in FORMATS.values():
            yield from columnar.batched(self._counted(checks.of(reader.read(manifest))))
            return
        for clean, entries in read_clean(manifest, *reader.open(manifest), by_row=FIRST_ENTRIES):
            others = self._counted(checks.of(entries))
            yield from columnar.merged(clean.rows, others) if clean else columnar.batched(others)
            if clean:
                self.labels |= clean.labels
                self.splits |= clean.splits
                self.extra_columns |= clean.extra_columns
                self.uncaptioned += clean.uncaptioned

    def _counted(self, entries: Entries) -> Entries:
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

    def _read(self) -> Entries:
        return self._each(lambda checks, reader: checks.of(reader.read(checks.manifest)))

    def _each(self, read: Callable[[Checks, Reader], Iterator[T]]) -> Iterator[T]:
        """Opens each manifest in turn, and yields what `read` makes of it."""
        locator = locate.Locator()
        self.questions.clear()
        self.uncaptioned = 0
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
                    checks = Checks(manifest)
                    yield from read(checks, reader)
                    checks.finish()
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
