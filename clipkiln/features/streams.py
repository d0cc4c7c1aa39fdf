"""Finds a video's file in a feature stream: a folder, or a path with `{name}` in it."""

import math
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clipkiln import files
from clipkiln.errors import BadInput, UsageError
from clipkiln.features.arrays import SUFFIXES
from clipkiln.manifests.manifest import Entries, Manifest
from clipkiln.manifests.media import is_hidden, stem
from clipkiln.records import Record

_NAME = "{name}"


def stream_folder(stream: str) -> str:
    return files.parent(stream) if _NAME in stream else stream


def candidates(stream: str, source: str) -> list[str]:
    """Lists where a source's features may be: in its own subfolder, and then at the top.

    Each name is tried with and without the `v_` that ActivityNet's names may have.
    """
    own = stem(source)
    folder = "" if files.is_url(source) else posixpath.dirname(source).lstrip("/")
    names = [posixpath.join(folder, own), own, own.removeprefix("v_"), f"v_{own}"]
    if _NAME in stream:
        return [stream.replace(_NAME, name) for name in names]
    return [
        files.join(stream, name + suffix) for name in dict.fromkeys(names) for suffix in SUFFIXES
    ]


def joined(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Puts streams side by side. One may have a last row more, as RGB has beside optical flow."""
    lengths = [len(array) for array in arrays]
    if max(lengths) - min(lengths) > 1:
        raise BadInput(
            "feature_shape",
            f"its streams have {lengths} rows, which cannot stand side by side. Extract them at "
            "one stride, or pool them with features.length.",
        )
    return np.concatenate([array[: min(lengths)] for array in arrays], axis=1)


def row_times(count: int, record: Record, window: int | None, stride: int | None) -> NDArray[Any]:
    """Returns the middle of each row in seconds, or NaN where the manifest gives no way to tell."""
    fps, duration = (_positive(record.extra.get(name)) for name in ("fps", "duration"))
    if window and not math.isnan(fps):
        return (np.arange(count) * (stride or window) + window / 2) / fps
    return (np.arange(count) + 0.5) * duration / count


def _positive(cell: Any) -> float:
    try:
        return float(cell) if float(cell) > 0 else math.nan
    except (TypeError, ValueError):
        return math.nan


@dataclass(frozen=True)
class Names:
    """A reader for builds without annotations: a record for each name in any stream."""

    streams: list[str]

    def read(self, manifest: Manifest) -> Entries:
        names: set[str] = set()
        for stream in self.streams:
            if not files.is_dir(folder := stream_folder(stream)):
                raise UsageError(f"{folder} is not a folder. Check features.streams.")
            shapes = [files.name(stream)] if _NAME in stream else [_NAME + s for s in SUFFIXES]
            patterns = [re.escape(shape).replace(re.escape(_NAME), "(.+)") for shape in shapes]
            for file in next(files.walk(folder))[2]:
                matches = (re.fullmatch(pattern, file) for pattern in patterns)
                names.update(match[1] for match in matches if match and not is_hidden(file))
        return (Record(source=name, path=files.join(manifest.path, name)) for name in sorted(names))
