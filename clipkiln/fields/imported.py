"""Text embeddings and latents that were computed elsewhere, from `.npy` files."""

import posixpath
import tokenize
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clipkiln import files
from clipkiln.errors import BadInput, Filtered, UsageError
from clipkiln.fields.base import Field, FileField, Files
from clipkiln.fields.members import Members, npy_bytes
from clipkiln.manifests.media import IMAGE_SUFFIXES, stem, suffix
from clipkiln.models.floats import BFLOAT16, widened
from clipkiln.reading.spec import ReadSpec, latent_timeline
from clipkiln.records import Record

_NAME = "{name}"


def embedding_members(rows: NDArray[Any], masks: NDArray[Any]) -> Members:
    """Packs embeddings: a mask per caption, and one of `rows` for each 1 in the masks, in order."""
    return {
        "text_embedding.npy": npy_bytes(rows),
        "text_embedding_mask.npy": npy_bytes(masks.astype(np.uint8)),
    }


class Finder:
    """Finds each video's file, and refuses to give one file to two videos of the same name."""

    def __init__(self) -> None:
        self._owners: dict[str, tuple[str, str]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Finder, ()  # Workers look for no files.

    def first(self, paths: Sequence[str], record: Record) -> str | None:
        """Returns the first of these paths that exists. The one in its own subfolder leads."""
        if (path := next(filter(files.exists, paths), None)) is None:
            return None
        source, video = self._owners.setdefault(path, (record.source, record.path))
        if video != record.path and not (files.is_url(video) and source == record.source):
            raise UsageError(
                f"{source} and {record.source} would both get {files.redact(path)}. Give each a "
                f"file under its own path, such as {files.redact(paths[paths[0] != path])}."
            )
        return path

    def find(self, place: str, record: Record) -> str | None:
        return self.first(_paths(place, record), record)

    def require(self, place: str, record: Record, what: str) -> str:
        if path := self.find(place, record):
            return path
        wanted = _paths(place, record)[1]
        raise BadInput("missing", f"it has no {what}: {wanted} does not exist. Add the file.")


def _paths(place: str, record: Record) -> list[str]:
    """Lists where a record's file may be: first in the source's own subfolder, then at the top."""
    folder = "" if files.is_url(record.source) else posixpath.dirname(record.source)
    own = [posixpath.join(folder, name(record.source)) for name in (files.name, stem)]
    pattern = place if _NAME in place else files.join(place, f"{_NAME}.npy")
    return [pattern.replace(_NAME, name) for name in (*own, stem(record.source))]


@dataclass(frozen=True)
class ImportedEmbeddings(FileField):
    """Text embeddings read from files, with a place for each caption variant. One must exist."""

    places: list[str]
    mask_places: list[str]
    _finder: Finder = field(default_factory=Finder, repr=False, compare=False)

    @classmethod
    def of(cls, embeddings: str | list[str], masks: str | list[str]) -> list[Field]:
        places, mask_places = ([p] if isinstance(p, str) else p for p in (embeddings, masks))
        if mask_places and len(mask_places) != len(places):
            raise UsageError(
                f"text.embeddings names {len(places)} places, but text.embedding_masks names "
                f"{len(mask_places)}. Give a place of masks for each, in the same order."
            )
        return [cls(places, mask_places)] if places else []

    def identity(self) -> Any:
        return None

    def files(self, record: Record) -> Files:
        found = {}
        for number, place in enumerate(self.places):
            if path := self._finder.find(place, record):
                found[f"embedding {number}"] = path
                if self.mask_places:
                    found[f"mask {number}"] = self._finder.require(
                        self.mask_places[number], record, "mask"
                    )
        return found or {
            "embedding 0": self._finder.require(self.places[0], record, "text embedding")
        }

    def encode(self, record: Record, files: Files) -> Members:
        paths = {role: path for role, path in files.items() if role.startswith("embedding")}
        rows, masks = [], []
        for role, path in paths.items():
            array = _read(path, "tokens", "width")
            mask = np.ones(len(array), bool)
            if mask_path := files.get(role.replace("embedding", "mask")):
                mask = _read_mask(mask_path, len(array))
            rows.append(_finite(array[mask], path))
            masks.append(mask)
        if len({(array.dtype, array.shape[1]) for array in rows}) > 1:
            raise BadInput(
                "array_shape",
                f"{' and '.join(paths.values())} differ in width or dtype. Use one encoder.",
            )
        length = max(map(len, masks))
        padded = np.stack([np.pad(mask, (0, length - len(mask))) for mask in masks])
        return embedding_members(np.concatenate(rows), padded)


@dataclass(frozen=True)
class ImportedLatents(FileField):
    place: str
    read: ReadSpec
    _finder: Finder = field(default_factory=Finder, repr=False, compare=False)

    def identity(self) -> Any:
        return self.read.sampling

    def inputs(self, record: Record) -> Any:
        return suffix(record.path) in IMAGE_SUFFIXES

    def files(self, record: Record) -> Files:
        return {"latents": self._finder.require(self.place, record, "latents")}

    def encode(self, record: Record, files: Files) -> Members:
        path = files["latents"]
        array = _finite(_read(path, "channels", "frames", "height", "width"), path)
        if not self.inputs(record) and not self._holds_a_window(array.shape[1]):
            raise BadInput(
                "short_latents",
                f"{path} has {array.shape[1]} latent frames, too few for a window. Lower "
                "sampling.num_frames, which counts latent frames here.",
            )
        return {"latents.npy": npy_bytes(array[None])}

    def _holds_a_window(self, frames: int) -> bool:
        sampler = self.read.sampler()
        if sampler is None:
            return True
        try:
            windows = list(sampler.sample(latent_timeline(frames), np.random.default_rng(0)))
        except Filtered:
            return False
        return bool(windows) and frames >= len(windows[0])


def _read(path: str, *axes: str) -> NDArray[Any]:
    """Loads an array with these axes, dropping a leading batch axis of length 1."""
    try:
        with open(path, "rb") as file:
            array: NDArray[Any] = np.lib.format.read_array(file, allow_pickle=False)
    except (ValueError, TypeError, EOFError, SyntaxError, tokenize.TokenError) as error:
        raise BadInput(
            "unreadable_array", f"{path} cannot be read ({error}). Save it with numpy.save."
        ) from None
    if array.dtype == np.dtype("V2"):  # how NumPy saves the bfloat16 of ml_dtypes
        array = array.view(BFLOAT16)
    if array.ndim == len(axes) + 1 and len(array) == 1:
        array = array[0]
    if array.ndim != len(axes) or not array.size:
        raise BadInput(
            "array_shape", f"{path} has the shape {array.shape}. Save it as ({', '.join(axes)})."
        )
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder())


def _read_mask(path: str, tokens: int) -> NDArray[np.bool_]:
    mask = widened(_read(path, "tokens"))
    if len(mask) != tokens or mask.dtype.kind not in "biuf" or not np.isin(mask, (0, 1)).all():
        raise BadInput(
            "array_shape", f"{path} is no mask for {tokens} tokens. Save a 0 or a 1 for each."
        )
    return mask.astype(bool)


def _finite(array: NDArray[Any], path: str) -> NDArray[Any]:
    values = widened(array)
    if values.dtype.kind != "f" or values.itemsize > 8:
        raise BadInput("unreadable_array", f"{path} holds {array.dtype} values. Save floats.")
    if not np.isfinite(values).all():
        raise BadInput("non_finite_array", f"{path} holds NaN or infinity. Compute it again.")
    return array
