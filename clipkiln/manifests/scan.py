"""Reads several inputs as one stream of records."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from clipkiln import files
from clipkiln.errors import ClipkilnError, UsageError, did_you_mean
from clipkiln.files import listing
from clipkiln.files.sharing import URL_HASH
from clipkiln.manifests import locate, media, passes
from clipkiln.manifests.checks import FIRST_ENTRIES, Checks
from clipkiln.manifests.formats import FORMATS
from clipkiln.manifests.formats.tables import AnyTable, PublicDataset
from clipkiln.manifests.manifest import Entries, Manifest, Reader
from clipkiln.manifests.options import Purpose, ScanOptions
from clipkiln.manifests.roles import classes
from clipkiln.manifests.splits import SPLITS
from clipkiln.manifests.tabular import sheets
from clipkiln.records import Record, Rejection
from clipkiln.util.targets import instantiate

if TYPE_CHECKING:
    import pyarrow as pa

T = TypeVar("T")
_USUAL = SPLITS | {None}


class Scan:
    """A scan yields the records of its inputs, and fills `formats`, `classes` and `notes`."""

    def __init__(
        self, inputs: Sequence[str], options: ScanOptions, purpose: Purpose | None = None
    ) -> None:
        self.formats: dict[str, str] = {}
        """The name of the format that each input was read as."""
        self.classes: dict[str, int] = {}
        """The id, from 0, of each class name that the data gives an id to."""
        self.notes: list[str] = []
        self.questions: list[str] = []
        """Doubts that stop a build, since the records would be wrong."""
        self.splits: set[str | None] = set()
        self.labels: set[str | int] = set()
        self.segment_labels: set[str] = set()
        self.segmented = self.subtitled = False
        self.extra_columns: set[str] = set()
        self.uncaptioned = 0
        self._options, self._purpose = options, purpose or Purpose()
        self._hashed_urls: dict[str, set[str]] = {}
        self._renamed: dict[str, dict[Any, Any]] = {}
        self._reader = _chosen_reader(options.format)
        files.forget_archives(new_scan=True)
        self._inputs = {given: _expand(given) for given in inputs}

    def __iter__(self) -> Entries:
        encode, decode = msgspec.json.encode, msgspec.json.Decoder(Record).decode
        items = (encode(e) if isinstance(e, Record) else e for e in self._entries())
        for item in self._held_back(items):  # Bytes are held much faster than records.
            yield self._respelled(decode(item)) if isinstance(item, bytes) else item

    def tables(self) -> Iterator["pa.Table | Rejection"]:
        """Yields the records as the rows of tables, in order, which `columnar.to_record` reads."""
        from clipkiln.manifests import columnar

        by_row = self._options.limit
        items = columnar.batched(self._entries()) if by_row else self._each(self._tables)
        for item in self._held_back(items):
            if isinstance(item, Rejection) or not any(self._renamed.values()):
                yield item
            else:
                records = (columnar.to_record(**row) for row in item.to_pylist())
                yield from columnar.batched(map(self._respelled, records))

    def _entries(self) -> Entries:
        def read() -> Entries:
            return self._each(lambda checks, reader: checks.of(reader.read(checks.manifest)))

        limit = self._options.limit
        return self._counted(passes.limited(read, limit, self.notes) if limit else read())

    def _tables(self, checks: Checks, reader: Reader) -> Iterator["pa.Table | Rejection"]:
        from clipkiln.manifests import columnar
        from clipkiln.manifests.roles.clean import read_clean

        manifest = checks.manifest
        if not isinstance(reader, AnyTable | PublicDataset) or reader not in FORMATS.values():
            yield from columnar.batched(self._counted(checks.of(reader.read(manifest))))
            return
        for clean, entries in read_clean(manifest, *reader.open(manifest), by_row=FIRST_ENTRIES):
            if clean:
                self.labels |= clean.labels
                self.splits |= clean.splits
                self.extra_columns |= clean.extra_columns
                self.uncaptioned += clean.uncaptioned
            others = self._counted(checks.of(entries))
            yield from columnar.merged(clean.rows, others) if clean else columnar.batched(others)

    def _counted(self, entries: Entries) -> Entries:
        for entry in entries:
            if isinstance(entry, Record):
                self.labels.update(entry.labels)
                self.splits.add(entry.split)
                self.extra_columns.update(entry.extra)
                self.segmented |= bool(entry.segments)
                self.segment_labels.update(s.label for s in entry.segments if s.label)
                self.subtitled |= "subtitles" in entry.files
                self.uncaptioned += not entry.caption
                if "#" in entry.source and files.is_url(entry.path):
                    plain = URL_HASH.sub("", entry.source)
                    self._hashed_urls.setdefault(plain, set()).add(entry.source)
            yield entry

    def _held_back(self, items: Iterable[T]) -> Iterator[T]:
        """Holds records back from the first name that a later record may change the spelling of."""
        self._renamed = {}
        return passes.held_back(
            items,
            lambda: self.labels or self.segmented or self._hashed_urls or {*self.splits} - _USUAL,
            self._choose_spellings,
        )

    def _choose_spellings(self) -> None:
        labels = passes.respellings(self.labels | self.segment_labels, self.classes)
        splits = passes.respellings(self.splits)
        labels, splits = (labels, splits) if self._options.merge_spellings else ({}, {})
        # A URL keeps its hash only to stay apart from another, since each signing changes it.
        sources = {min(same): plain for plain, same in self._hashed_urls.items() if len(same) == 1}
        self._renamed = {"labels": labels, "splits": splits, "sources": sources}
        self.labels = {labels.get(str(label), label) for label in self.labels}
        self.segment_labels = {labels.get(label, label) for label in self.segment_labels}
        self.splits = {split and splits.get(split, split) for split in self.splits}
        for other, name in sorted((labels | splits).items())[:5]:
            self.notes.append(f"{other!r} is read as {name!r}; merge_spellings=false keeps both.")

    def _respelled(self, record: Record) -> Record:
        if not any(self._renamed.values()):
            return record
        labels, splits, sources = self._renamed.values()
        return replace(
            record,
            source=sources.get(record.source, record.source),
            labels=tuple(dict.fromkeys(labels.get(label, label) for label in record.labels)),
            split=splits.get(record.split, record.split),
            segments=tuple(replace(s, label=labels.get(s.label, s.label)) for s in record.segments),
        )

    def _each(self, read: Callable[[Checks, Reader], Iterator[T]]) -> Iterator[T]:
        """Opens each manifest in turn, and yields what `read` makes of it."""
        shared = (self.notes, self.classes, locate.Locator(), self.questions, self._purpose)
        self.questions.clear()
        self.uncaptioned = 0
        for given, paths in self._inputs.items():
            names: dict[str, None] = {}
            for path in paths:
                manifest = Manifest(path, self._options, *shared)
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
    is_glob = listing.is_glob(path)
    found = listing.matches(path) if is_glob else [path]
    if not (found and files.exists(found[0])):
        cause = "No file matches the input {}" if is_glob else "The input {} does not exist"
        raise UsageError(f"{cause.format(files.redact(path))}. Check the path.")
    if all(map(media.is_packed_tar, found)):
        raise UsageError(media.unpacking_advice(found[0]))
    has_media = any(media.suffix(p) in media.SOURCE_SUFFIXES or files.is_dir(p) for p in found)
    return [path] if has_media or (found[1:] and all(map(sheets.is_archive, found))) else found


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
