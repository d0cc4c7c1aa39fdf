"""Pools and joins RGB and flow features into the files that MMAction2's localizers read."""

import io
import os
import pickle
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clipkiln.errors import ClipkilnError, UsageError, did_you_mean
from clipkiln.features.arrays import SUFFIXES, read_features
from clipkiln.features.pooling import pool
from clipkiln.records import Rejection

PathLike = str | os.PathLike[str]
Pair = tuple[Path, Path | None]
"""A video's file in the first stream, and in the second if there is one."""


def list_pairs(rgb_dir: PathLike, flow_dir: PathLike | None) -> tuple[list[Pair], list[Rejection]]:
    """Returns the sorted (rgb, flow) files that share a name, and a rejection for each other.

    A folder's `.pkl` files are its features. Where it has none, its `.npy`, `.npz` or `.csv`
    files are, whichever comes first.
    """
    rgb = _listing("rgb", Path(rgb_dir))
    if flow_dir is None:
        return [(rgb[name], None) for name in sorted(rgb)], []
    flow = _listing("flow", Path(flow_dir))
    rejections = []
    for name in sorted(rgb.keys() ^ flow.keys()):
        found, stream, folder = (
            (rgb[name], "flow", flow_dir) if name in rgb else (flow[name], "rgb", rgb_dir)
        )
        rejections.append(
            Rejection(
                source=found.name,
                manifest=str(found.parent),
                line=0,
                reason="missing_stream",
                message=f"{found.name} has no {stream} features in {folder}. Extract them, or "
                "remove the file.",
            )
        )
    return [(rgb[name], flow[name]) for name in sorted(rgb.keys() & flow.keys())], rejections


def merge_one(
    rgb_path: PathLike, flow_path: PathLike | None, dest_dir: PathLike, output_format: str = "csv"
) -> Path:
    """Pools the files to 100 rows, and writes them side by side under the RGB file's name.

    Returns the new file, which appears whole or not at all. Bad features raise BadInput. An
    unknown format, or an output that would replace an input, raises UsageError.
    """
    if output_format not in _ENCODERS:
        raise UsageError(
            f"Unknown output format {output_format!r}. {did_you_mean(output_format, _ENCODERS)}"
        )
    target = Path(dest_dir, f"{Path(rgb_path).stem}.{output_format}")
    sources = [rgb_path] if flow_path is None else [rgb_path, flow_path]
    for source in sources:
        if os.path.exists(target) and os.path.exists(source) and target.samefile(source):
            raise UsageError(f"Writing {target} would replace an input. Choose another --dest.")
    merged = np.concatenate([pool(read_features(path)) for path in sources], axis=1)
    _write(target, _ENCODERS[output_format](merged))
    return target


def _listing(stream: str, folder: Path) -> dict[str, Path]:
    try:
        # Names such as ._v_1.pkl are the resource forks that macOS leaves beside a file.
        paths = [path for path in folder.iterdir() if not path.name.startswith("._")]
    except OSError as error:
        raise UsageError(
            f"Cannot list {str(folder)!r}: {error.strerror}. Give --{stream} a folder of features."
        ) from None
    for suffix in SUFFIXES:
        if found := {path.stem: path for path in paths if path.suffix == suffix}:
            return found
    return {}


def _write(target: Path, data: bytes) -> None:
    aside = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            aside.write_bytes(data)
            aside.replace(target)
        finally:
            aside.unlink(missing_ok=True)
    except OSError as error:
        raise ClipkilnError(
            f"Cannot write {target}: {error.strerror}. Give --dest a writable folder with room."
        ) from None


def _csv(array: NDArray[Any]) -> bytes:
    header = ",".join(f"f{column}" for column in range(array.shape[1]))
    row = ",".join(["%.4f"] * array.shape[1])
    return "\n".join([header, *(row % tuple(values) for values in array.tolist())]).encode()


def _npy(array: NDArray[Any]) -> bytes:
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


_ENCODERS: dict[str, Callable[[NDArray[Any]], bytes]] = {
    "csv": _csv,
    "pkl": lambda array: pickle.dumps(array, protocol=4),
    "npy": _npy,
}
