"""Opens a file as a table, whatever its kind."""

from collections.abc import Iterator

from clipkiln import files
from clipkiln.errors import BadInput, UsageError
from clipkiln.manifests.manifest import Manifest
from clipkiln.manifests.media import MEDIA_SUFFIXES
from clipkiln.manifests.options import ScanOptions
from clipkiln.manifests.tabular import cells, delimited, jsons, nesting, sheets
from clipkiln.manifests.tabular.grid import Row, Table


def open_table(
    manifest: Manifest, rows: str | None = None, line: str | None = None
) -> Table | None:
    """Returns None if the file is no table. `rows` and `line` are defaults for those settings."""
    rows, line = manifest.options.rows or rows, manifest.options.line or line
    if not manifest.is_file or manifest.suffix in MEDIA_SUFFIXES:
        return None
    table: Table | None
    if manifest.head.startswith(b"PAR1") or manifest.suffix == ".parquet":
        table = sheets.open_parquet(manifest)
    elif manifest.head.startswith(b"PK\x03\x04") and manifest.suffix not in (".ods", ".pkl"):
        table = sheets.open_xlsx(manifest)
    elif manifest.suffix == ".pkl":
        table = sheets.open_pickle(manifest)
    elif line:
        table = delimited.open_lines(manifest, line)
    elif shape := manifest.once(jsons.outline):
        return nesting.open_json(manifest, shape, rows)
    else:
        table = delimited.open_delimited(manifest) if manifest.is_text else None
    return table and nesting.unnest(manifest, table, rows)


def table_rows(path: str, *names: str) -> Iterator[tuple[int, Row | BadInput]]:
    """Yields each row of a table file with its line, or the fault of a row that cannot be read.

    `names` are columns to expect, which help to find the header below any title rows.
    """
    manifest = Manifest(files.absolute(path), ScanOptions(), expected=names)
    if not manifest.is_file:
        raise UsageError(f"{manifest.name} is not a file. Check the path.")
    table = open_table(manifest)
    if table is None and manifest.head.strip():
        raise UsageError(f"{manifest.name} holds no table. Save it as CSV.")
    rows = table.rows() if table else ()
    return (
        (line, row)
        for line, row in rows
        if isinstance(row, BadInput) or str(next(iter(row.values()), "")) not in cells.TOTALS
    )
