"""Chooses a version's samples by a condition on the table of clips."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from clipkiln.reading.clips import clip_table
from clipkiln.reading.table import sample_table
from clipkiln.store.index import Version
from clipkiln.store.storage import Storage
from clipkiln.util.conditions import matching_rows, named_columns


def matching_samples(storage: Storage, version: Version, condition: str) -> NDArray[np.int64]:
    """Returns the numbers of the samples that match, reading only the columns that it names."""
    named = named_columns(condition)
    table = sample_table(storage, version, named)
    if not named <= set(map(str.lower, table.column_names)):  # it may name `start`, for one
        clips = clip_table(storage, version)
        table = clips.take(pc.index_in(table["key"].cast(pa.string()), clips["key"]))
    return matching_rows(table, condition)
