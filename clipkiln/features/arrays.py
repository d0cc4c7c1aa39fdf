"""Reads one video's features from a file."""

import io
import os
import tokenize
import zipfile
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clipkiln import files
from clipkiln.errors import BadInput
from clipkiln.features.pooling import check_shape
from clipkiln.util import unpickle

# What NumPy and zipfile raise on damaged data.
_DAMAGE = (
    *(ValueError, TypeError, EOFError, OSError, MemoryError, OverflowError, RuntimeError),
    *(SyntaxError, tokenize.TokenError, zipfile.BadZipFile, zlib.error),
)


def read_features(path: str | os.PathLike[str]) -> NDArray[Any]:
    """Reads the finite (steps, dimensions) array in a .pkl, .npy, .npz or .csv file.

    An .npz or a pickled dict holds one array, or one named `features`. Raises BadInput:
    `missing`, `unreadable_features`, `unsafe_pickle`, `corrupt_pickle`, `empty_features`,
    `feature_shape` or `non_finite_features`.
    """
    path = os.fspath(path)
    shown = files.redact(path)
    array = _load(path, shown)
    if array.dtype.kind not in "biuf":
        raise BadInput(
            "unreadable_features", f"{shown} holds {array.dtype} values. Save an array of numbers."
        )
    check_shape(array, shown)
    if not np.isfinite(array).all():
        row, column = np.argwhere(~np.isfinite(array))[0]
        raise BadInput(
            "non_finite_features",
            f"{shown} has {array[row, column]} at row {row}, column {column}. Extract it again.",
        )
    return array


def _load(path: str, shown: str) -> NDArray[Any]:
    suffix = os.path.splitext(files.name(path))[1].lower()
    if suffix not in _PARSERS:
        raise BadInput(
            "unreadable_features", f"{shown} is not a feature file. Use {', '.join(SUFFIXES)}."
        )
    try:
        with files.open_binary(path) as stream:
            return np.asarray(_only_array(_PARSERS[suffix](stream.read())))
    except FileNotFoundError:
        raise BadInput("missing", f"{shown} does not exist. Check its path.") from None
    except BadInput as error:
        raise BadInput(error.reason, f"{shown}: {error}") from None
    except _DAMAGE as error:
        raise BadInput(
            "unreadable_features",
            f"{shown} cannot be read ({str(error)[:160]}). Save it again as one array of numbers.",
        ) from None


def _only_array(content: Any) -> Any:
    if not isinstance(content, dict | np.lib.npyio.NpzFile):
        return content
    names = ["features"] if "features" in content else list(content)
    if len(names) != 1:
        raise BadInput(
            "unreadable_features", f"it holds {names[:8]}. Keep one array, or name one 'features'."
        )
    return content[names[0]]


def _numpy(data: bytes) -> Any:
    if not data.startswith((b"\x93NUMPY", b"PK")):
        raise ValueError("it is not in NumPy's format")
    return np.load(io.BytesIO(data), allow_pickle=False)


def _csv(data: bytes) -> NDArray[np.float64]:
    lines = [line for line in data.decode("utf-8-sig").splitlines() if line.strip()]
    if lines and _is_header(lines[0].split(",")):
        del lines[0]
    if not lines:
        return np.empty((0, 0))
    return np.loadtxt(lines, delimiter=",", quotechar='"', comments=None, ndmin=2)


def _is_header(cells: list[str]) -> bool:
    """Whether no cell is a number, or the cells count the columns as pandas names them."""
    return not any(map(_is_number, cells)) or (
        len(cells) > 3 and cells == [str(column) for column in range(len(cells))]
    )


def _is_number(cell: str) -> bool:
    try:
        float(cell.strip('" '))
    except ValueError:
        return False
    return True


_PARSERS: dict[str, Callable[[bytes], Any]] = {
    ".pkl": unpickle.loads,
    ".npy": _numpy,
    ".npz": _numpy,
    ".csv": _csv,
}
SUFFIXES = tuple(_PARSERS)
