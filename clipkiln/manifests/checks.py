"""What every entry goes through, whichever reader made it."""

from dataclasses import replace
from typing import Any

import msgspec

from clipkiln import files
from clipkiln.errors import BadInput
from clipkiln.files.urls import is_web
from clipkiln.manifests import locate
from clipkiln.manifests.manifest import Entries, Manifest
from clipkiln.manifests.options import pasteable
from clipkiln.manifests.paired import with_paired_files
from clipkiln.records import Record, Rejection

FIRST_ENTRIES = 5
"""So many entries are looked for on disk, to tell whether the root is right."""

_GARBLED = BadInput(
    "bad_encoding", "The entry holds bytes that are not text. Save it as UTF-8, or set encoding=."
)


class Checks:
    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest
        self._first: list[Record | Rejection] = []

    def of(self, entries: Entries) -> Entries:
        """Gives each entry its place and paired files, and removes its secrets."""
        manifest, encode = self.manifest, msgspec.json.Encoder().encode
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
            if len(self._first) < FIRST_ENTRIES:
                self._first.append(entry)
            yield entry

    def finish(self) -> None:
        """Notes that the manifest was empty, or that its files are elsewhere."""
        manifest = self.manifest
        records = [one for one in self._first if isinstance(one, Record)]
        if not self._first:
            manifest.note("nothing was found in it.")
        elif manifest.is_file and (root := locate.find_root(manifest.path, records)):
            remedy = pasteable({"root": root})
            manifest.note(f"its files seem to lie in another folder. Set {remedy}")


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
