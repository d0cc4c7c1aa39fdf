"""The command that lists every clip."""

import csv
import json
import re
import sys
from pathlib import Path
from typing import Annotated, Any, TextIO

from cyclopts import Parameter

from clipkiln.cli.arguments import Location, VersionNumber
from clipkiln.errors import UsageError
from clipkiln.util.wording import amount, printable, say

_SUFFIXES = (".csv", ".jsonl", ".parquet")
# A spreadsheet would run such a cell as a formula, unless an apostrophe comes first.
_FORMULA = re.compile(r"^(?='*[-=+@\t\r])")


def clips(
    dataset: Location,
    /,
    *,
    where: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    to: Path | None = None,
    version: VersionNumber = None,
) -> None:
    """List every clip, kept or rejected, with all that is known of it.

    Args:
        where: List only the clips that meet a condition, such as "NOT kept AND start > 60".
        to: A .csv, .jsonl or .parquet file to write. By default CSV goes to standard output.
    """
    import pyarrow.parquet

    from clipkiln.reading.clips import clips

    if to and to.suffix.lower() not in _SUFFIXES:
        raise UsageError(f"--to is {to}. Name a file that ends in {', '.join(_SUFFIXES)}.")
    table = clips(dataset, where, version=version)
    if to is None:
        return _write_csv(table, sys.stdout)
    if to.suffix.lower() == ".parquet":
        pyarrow.parquet.write_table(table, to)
    else:
        with to.open("w", encoding="utf-8", newline="") as file:
            (_write_csv if to.suffix.lower() == ".csv" else _write_jsonl)(table, file)
    say(f"Wrote {amount(len(table), 'row')} to {to}.", file=sys.stderr)


def _write_jsonl(table: Any, file: TextIO) -> None:
    import msgspec

    for batch in table.to_batches(10_000):
        file.write(msgspec.json.Encoder().encode_lines(batch.to_pylist()).decode())


def _write_csv(table: Any, file: TextIO) -> None:
    def cell(value: Any) -> Any:
        if isinstance(value, list | bool):
            value = json.dumps(value, ensure_ascii=False)
        if not isinstance(value, str):
            return value
        return _FORMULA.sub("'", printable(value) if file.isatty() else value)

    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(cell, table.column_names))
    for batch in table.to_batches(10_000):
        writer.writerows(map(cell, row.values()) for row in batch.to_pylist())
