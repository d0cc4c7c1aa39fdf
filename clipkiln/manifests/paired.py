"""What the columns that `paired` names mean, and what their media are called in a sample."""

import functools
import re

from clipkiln.manifests.manifest import Manifest
from clipkiln.records import Record

PREFIX = "paired."


@functools.cache
def member_stem(column: str) -> str:
    """Names a column's member, less its extension. It is also the file's role in the record."""
    return PREFIX + re.sub(r"[^a-z0-9_-]", "_", column.lower())[:40]


def is_mask(column: str) -> bool:
    """Whether a column's pixels are labels, which must never be blended."""
    return re.search("mask|seg", column, re.IGNORECASE) is not None


def paired_files(manifest: Manifest, record: Record) -> dict[str, str]:
    """Finds the files in the record's paired columns, as its source was found."""
    cells = {column: record.extra.get(column) for column in manifest.options.paired}
    return {
        member_stem(column): manifest.or_member(cell.strip(), manifest.locate(cell.strip()))
        for column, cell in cells.items()
        if isinstance(cell, str) and cell.strip()
    }
