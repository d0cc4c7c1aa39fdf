"""What every entry goes through, whichever reader made it."""

from dataclasses import replace

import msgspec

from clipkiln import files
from clipkiln.errors import BadInput
from clipkiln.files import sharing
from clipkiln.manifests import locate, splits
from clipkiln.manifests.manifest import Entries, Manifest
from clipkiln.manifests.options import pasteable
from clipkiln.manifests.paired import paired_files
from clipkiln.records import Record, Rejection

FIRST_ENTRIES = 5
"""So many entries are looked for on disk, to tell whether the root is right."""

_GARBLED = BadInput(
    "bad_encoding", "The entry holds bytes that are not text. Save it as UTF-8, or set encoding=."
)
_encode = msgspec.json.Encoder().encode


class Checks:
    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest
        self._first: list[Record | Rejection] = []
        self._stamp = files.Stamper().stamp

    def of(self, entries: Entries) -> Entries:
        """Gives each entry its place, its split and its other files, and removes its secrets."""
        manifest = self.manifest
        for position, entry in enumerate(entries, 1):
            if not entry.manifest:
                entry = replace(entry, manifest=manifest.name, line=entry.line or position)
            try:
                data = _encode(entry)
                if isinstance(entry, Record):
                    entry = self._completed(entry)
                # Records have two absolute paths of their own.
                if (
                    b"://" in data
                    or b'"~/' in data
                    or data.count(b'"/') > 2
                    or entry.source[:1] == "/"
                ):
                    entry = sharing.fit_to_share(entry, manifest.top)
            except (UnicodeEncodeError, BadInput) as error:
                fault = error if isinstance(error, BadInput) else _GARBLED
                entry = manifest.reject(entry.line, entry.source, fault)
            if len(self._first) < FIRST_ENTRIES:
                self._first.append(entry)
            yield entry

    def _completed(self, record: Record) -> Record:
        manifest = self.manifest
        if (split := splits.spelled(record.split) or manifest.split) != record.split:
            record = replace(record, split=split)
        if (path := manifest.or_member(record.source, record.path)) != record.path:
            record = replace(record, path=path)
        if manifest.options.paired:
            record = replace(record, files=record.files | paired_files(manifest, record))
        # Listing a bucket for the sake of a few rows could cost far more than they do.
        is_listed = not (files.is_url(path) and manifest.is_file)
        if is_listed and (found := manifest.locator.subtitles.beside(path)) and files.exists(found):
            others = record.files | {"subtitles": found}
            record = replace(record, files=others, subtitles_stamp=self._stamp(found).token)
        return record

    def finish(self) -> None:
        """Notes that the manifest was empty, or that its files are elsewhere."""
        manifest = self.manifest
        records = [entry for entry in self._first if isinstance(entry, Record)]
        has_path = not any("columns.path=" in note for note in manifest.notes + manifest.questions)
        if not self._first:
            manifest.note("nothing was found in it.")
        elif manifest.is_file and has_path and (root := locate.find_root(manifest.path, records)):
            remedy = pasteable({"root": root})
            manifest.note(f"its files seem to lie in another folder. Set {remedy}")
