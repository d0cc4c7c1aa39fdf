"""Stamps the files of rows that have not changed, to find those whose files have."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from clipkiln.engine.compare.unchanged import Unchanged
from clipkiln.engine.pipeline import Pipeline
from clipkiln.errors import BadInput
from clipkiln.fields.base import Field, SeeksOneFile
from clipkiln.files import Stamper
from clipkiln.manifests.columnar import to_record


class _Named(msgspec.Struct):
    files: dict[str, str] = {}


_decode_named = msgspec.json.Decoder(_Named).decode


def restamped_sources(unchanged: Unchanged, pipeline: Pipeline, stamper: Stamper) -> Iterator[str]:
    """Yields the sources whose records would now read other files, or changed ones."""
    naming = [field for field in pipeline.fields if type(field).files is not Field.files]
    seeking = [field for field in naming if isinstance(field, SeeksOneFile)]
    for rows in unchanged.stamped_rows(whole=bool(naming)):
        if not naming or (pipeline.reads_source and len(seeking) == len(naming)):
            rows = rows.filter(pc.not_equal(_stamps(rows, seeking, stamper), rows["stamp"]))
        if naming:
            yield from _by_record(rows, naming, pipeline.reads_source, stamper)
        else:
            yield from rows["source"].to_pylist()


def _stamps(rows: pa.Table, fields: Sequence[SeeksOneFile], stamper: Stamper) -> pa.Array:
    """Returns the stamps of each row's source and of its file for each field, without a record."""
    coded = rows["path"].combine_chunks().dictionary_encode()
    own = pa.array(stamper.tokens(coded.dictionary.to_pylist()), pa.string()).take(coded.indices)
    if not fields:
        return own
    paths = rows["path"].to_pylist()
    named = [_decode_named(content).files for content in rows["content"].to_pylist()]
    others = (_first_tokens(map(field.candidates, paths, named), stamper) for field in fields)
    return pc.binary_join_element_wise(own, *(pa.array(one, pa.string()) for one in others), " ")


def _first_tokens(candidates: Iterable[Iterator[str]], stamper: Stamper) -> list[str]:
    """Returns the token of each row's first candidate that has one; empty if none has."""
    left = list(candidates)
    tokens, rows = [""] * len(left), list(range(len(left)))
    while asked := {row: path for row in rows if (path := next(left[row], ""))}:
        for row, token in zip(asked, stamper.tokens(list(asked.values())), strict=True):
            tokens[row] = token
        rows = [row for row in asked if not tokens[row]]
    return tokens


def _by_record(
    rows: pa.Table, fields: Sequence[Field], reads_source: bool, stamper: Stamper
) -> Iterator[str]:
    """Asks the fields for each record's files, and yields the sources whose stamps differ."""
    *cells, stamps = rows.to_pydict().values()
    wanted: list[Iterable[str]] = []
    for record in map(to_record, *cells):
        try:
            others = [path for field in fields for path in field.files(record).values()]
        except (OSError, BadInput):
            others = []
            yield record.source
        wanted.append(dict.fromkeys([record.path, *others] if reads_source else others))
    paths = list(dict.fromkeys(itertools.chain.from_iterable(wanted)))
    token = dict(zip(paths, stamper.tokens(paths), strict=True)).__getitem__
    found = zip(cells[0], wanted, stamps, strict=True)
    yield from (source for source, own, old in found if " ".join(map(token, own)) != old)
