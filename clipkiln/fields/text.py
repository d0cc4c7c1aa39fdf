"""The cleaned caption, its tokens and its embedding."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from clipkiln.errors import BadInput, UsageError
from clipkiln.fields.base import Field, RecordField
from clipkiln.fields.imported import ImportedEmbeddings, embedding_members
from clipkiln.fields.members import Members, npy_bytes
from clipkiln.fields.modelled import ModelField
from clipkiln.models.checkpoints import Checkpoint, find
from clipkiln.models.floats import Precision, narrowed
from clipkiln.models.text import TextEncoder
from clipkiln.records import Record
from clipkiln.text import tokenizer
from clipkiln.text.cleaning import CLEANERS
from clipkiln.util.specs import Count, NameOrPath, Path

if TYPE_CHECKING:
    from clipkiln.models.device import Device

_CUDA_BATCH = 32


@dataclass(frozen=True)
class TextSettings:
    store: bool = True
    template: str | None = None
    clean: Literal["basic", "t5_clean", "none"] = "basic"
    tokenizer: NameOrPath | None = "auto"
    """The tokenizer's name. `auto` means the encoder's own, or else `default_tokenizer`."""
    default_tokenizer: NameOrPath = "google-t5/t5-small"
    max_length: Count = 300
    encoder: NameOrPath | None = None
    dtype: Precision = "float32"
    batch_size: Count | None = None
    embeddings: Path | list[Path] = field(default_factory=list)
    embedding_masks: Path | list[Path] = field(default_factory=list)

    def fields(self, trust_remote_code: bool) -> list[Field]:
        imports = ImportedEmbeddings.of(self.embeddings, self.embedding_masks)
        if self.encoder is None:
            return [*self._plain(self.default_tokenizer), *imports]
        if imports:
            raise UsageError("text.encoder and text.embeddings are both set. Keep one.")
        checkpoint = find("text.encoder", self.encoder, "text_encoder")
        # Another tokenizer's ids would give an embedding that looks sound and means nothing.
        own = checkpoint.tokenizer() or self.tokenizer
        if own is None or own == "auto":
            raise UsageError(
                f"{checkpoint} has no tokenizer. Name the one that it was trained with, with "
                "text.tokenizer=."
            )
        model = TextEncoder(checkpoint, self.dtype, self.max_length, trust_remote_code)
        tokens = Tokens(self.clean, own, self.max_length)
        return [*self._plain(own), Embedding(model, tokens, self.batch_size)]

    def _plain(self, automatic: str | Checkpoint) -> list[Field]:
        if not self.store:
            return []
        name = automatic if self.tokenizer == "auto" else self.tokenizer
        tokens = [] if name is None else [Tokens(self.clean, name, self.max_length)]
        return [Caption(self.clean), *tokens]


@dataclass(frozen=True)
class Caption(RecordField):
    clean: str

    def inputs(self, record: Record) -> Any:
        return record.caption

    def text(self, record: Record) -> str:
        return CLEANERS[self.clean](record.caption or "")

    def encode(self, record: Record) -> Members:
        return {"txt": self.text(record).encode()}


@dataclass(frozen=True)
class Tokens(Caption):
    tokenizer: str | Checkpoint
    max_length: int

    @property
    def _name(self) -> str:
        return self.tokenizer if isinstance(self.tokenizer, str) else self.tokenizer.name()

    def identity(self) -> Any:
        return self.clean, tokenizer.identity(self._name), self.max_length

    def tokenize(self, records: Sequence[Record]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        captions = [self.text(record) for record in records]
        return tokenizer.tokenize(self._name, captions, self.max_length)

    def encode_batch(self, records: Sequence[Record], device: "Device | None") -> Sequence[Members]:
        return [
            {"input_ids.npy": npy_bytes(row), "attention_mask.npy": npy_bytes(mask)}
            for row, mask in zip(*self.tokenize(records), strict=True)
        ]


@dataclass(frozen=True)
class Embedding(ModelField, RecordField):
    model: TextEncoder
    tokens: Tokens
    batch_size: int | None

    def identity(self) -> Any:
        return self.model.identity(), self.tokens.identity()

    def inputs(self, record: Record) -> Any:
        return record.caption

    def encode_batch(
        self, records: Sequence[Record], device: "Device | None"
    ) -> Sequence[Members | BadInput]:
        assert device is not None
        ids, masks = self.tokens.tokenize(records)
        captions = [row[mask > 0] for row, mask in zip(ids, masks, strict=True)]
        if (highest := ids[masks > 0].max(initial=0)) >= (self.model.vocabulary or np.inf):
            raise UsageError(
                f"{self.model.name} knows {self.model.vocabulary} tokens, but its tokenizer gives "
                f"the id {highest}. Use the tokenizer that it was trained with."
            )
        # Rounding depends on a batch's shape, so only a caption alone gives the same bytes always.
        size = self.batch_size or (_CUDA_BATCH if device.is_cuda else 1)
        by_length = sorted(range(len(records)), key=lambda number: len(captions[number]))
        groups = [by_length[start : start + size] for start in range(0, len(records), size)]
        running = [self.model.submit(device, *_padded([captions[n] for n in g])) for g in groups]
        results: dict[int, Members | BadInput] = {}
        for group, future in zip(groups, running, strict=True):
            for row, number in enumerate(group):
                try:
                    states = future.result()[row, : len(captions[number])].numpy()
                    stored = narrowed(states, self.model.dtype, self.model.name, "text.dtype")
                    results[number] = embedding_members(stored, masks[number][None])
                except BadInput as rejection:
                    results[number] = rejection
        return [results[number] for number in range(len(records))]


def _padded(captions: list[NDArray[np.int64]]) -> NDArray[np.int64]:
    """Stacks padded ids and their mask, at least one token wide even if all captions are empty."""
    batch = np.zeros((2, len(captions), max(1, *map(len, captions))), np.int64)
    for row, caption in enumerate(captions):
        batch[0, row, : len(caption)], batch[1, row, : len(caption)] = caption, 1
    return batch
