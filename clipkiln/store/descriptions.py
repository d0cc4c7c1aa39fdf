"""A small table for each shard, of what its samples' `.json` members say about them.

The builder stores it beside the shard. For a shard without one, it is read from the samples once,
and kept in this machine's cache.
"""

import contextlib
import os
import uuid
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from clipkiln.store import tars
from clipkiln.store.columns import DESCRIBED, EXTRA, SCORES, as_text
from clipkiln.store.index import Shard
from clipkiln.store.outcomes import Place
from clipkiln.store.storage import DESCRIPTIONS, Storage
from clipkiln.util.caches import cache_folder
from clipkiln.util.hashing import fingerprint

_TYPES = (pa.string(), pa.string(), pa.list_(pa.string()), pa.int64())
COLUMNS = dict(zip(DESCRIBED, _TYPES, strict=True))


class _Meta(msgspec.Struct):
    caption: str = ""
    labels: list[int] = []
    label_names: list[str] = []
    embedded_label: int = -1
    scores: dict[str, float | None] = {}
    extra: dict[str, Any] = {}


def path_of(shard: Shard) -> str:
    return f"{DESCRIPTIONS}/{shard.sha256[:32]}.parquet"


def describe(sample_json: bytes) -> dict[str, Any]:
    """Makes a sample's row. Its extra columns are text, since their types may vary."""
    meta = msgspec.json.decode(sample_json, type=_Meta)
    ids, names = meta.labels, meta.label_names
    if ids in ([], [-1]):
        ids = [meta.embedded_label] if meta.embedded_label >= 0 else []
        names = list(map(str, ids))
    row: dict[str, Any] = {"caption": meta.caption, "labels": names}
    row |= {"label": names[0], "class_id": ids[0]} if ids else {}
    row |= {SCORES + name: score for name, score in meta.scores.items()}
    return row | {EXTRA + name: as_text(value) for name, value in meta.extra.items()}


def as_table(rows: Sequence[dict[str, Any]]) -> pa.Table:
    names = sorted({name for row in rows for name in row} - COLUMNS.keys())
    types = {name: pa.float64() if name.startswith(SCORES) else pa.string() for name in names}
    return pa.Table.from_pylist(rows, pa.schema(COLUMNS | types))


def encode(rows: Sequence[dict[str, Any]]) -> bytes:
    stream = pa.BufferOutputStream()
    pq.write_table(as_table(rows), stream, compression="zstd", write_page_checksum=True)
    return bytes(stream.getvalue())


def write(storage: Storage, shard: Shard, sample_jsons: Iterable[bytes]) -> None:
    storage.write(path_of(shard), encode(list(map(describe, sample_jsons))))


def read(storage: Storage, shard: Shard, places: Callable[[], Iterable[Place]]) -> pq.ParquetFile:
    """Opens a shard's table. `places` lists its samples, and is called only if they are needed."""
    with contextlib.suppress(FileNotFoundError, pa.ArrowInvalid):
        return _opened(storage.read(path_of(shard)))
    name = f"{fingerprint(shard)}.parquet"
    with contextlib.suppress(OSError, pa.ArrowInvalid):
        return _opened((cache_folder(DESCRIPTIONS) / name).read_bytes())
    samples = tars.read_samples(storage, list(places()))
    data = encode([describe(tars.meta_of(sample)) for sample in samples])
    with contextlib.suppress(OSError):  # without a cache, the next opening is only slower
        aside = cache_folder(DESCRIPTIONS) / f"{uuid.uuid4().hex}.partial"
        aside.write_bytes(data)
        os.replace(aside, aside.with_name(name))
    return _opened(data)


def _opened(data: bytes) -> pq.ParquetFile:
    return pq.ParquetFile(pa.BufferReader(data), page_checksum_verification=True)
