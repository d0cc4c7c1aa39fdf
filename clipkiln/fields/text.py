"""The cleaned caption, its tokens and its embedding."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from clipkiln.errors import BadInput, UsageError
from clipkiln.fields.base import Field, RecordField
from clipkiln.fields.imported import ImportedEmbeddings, embedding_members
from clipkiln.fields.members import Blob, Members, npy_bytes
from clipkiln.fields.modelled import ModelField
from clipkiln.models.checkpoints import Checkpoint, find
from clipkiln.models.floats import Precision, narrowed
from clipkiln.models.prompting import PipelineName, Prompting, prompting_for
from clipkiln.models.text import PooledEncoder, TextEncoder
from clipkiln.reading.variants import variant_suffix
from clipkiln.records import Record
from clipkiln.text import spelling, tokenizer
from clipkiln.text.cleaning import cleaned, destroys
from clipkiln.text.tokenizer import IdsAndMask
from clipkiln.util.specs import Count, NameOrPath, Path

if TYPE_CHECKING:
    from clipkiln.models.device import Device

_CUDA_BATCH = 32
_CLIP_TOKENS = 77
_USUAL_TOKENIZER = "google-t5/t5-small"


@dataclass(frozen=True)
class TextSettings:
    store: bool = True
    template: str | None = None
    variants: list[str] = field(default_factory=list)
    clean: Literal["basic", "t5_clean", "none"] = "basic"
    tokenizer: NameOrPath | None = "auto"
    """The tokenizer's name. `auto` means the encoder's own, or else `default_tokenizer`."""
    default_tokenizer: NameOrPath = _USUAL_TOKENIZER
    max_length: Count = 300
    encoder: NameOrPath | None = None
    pipeline: PipelineName | None = None
    """The video model whose way of embedding a caption is followed."""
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
        prompting = prompting_for(self.pipeline, checkpoint)
        length = self.max_length + prompting.cropped
        model = TextEncoder(checkpoint, self.dtype, length, trust_remote_code, prompting.layer)
        embedding = Embedding(model, Tokens(self.clean, own, length), self.batch_size, prompting)
        pooled = [self._pooled(self.encoder, trust_remote_code)] if prompting.pooled else []
        return [*self._plain(own), embedding, *pooled]

    def _pooled(self, pipeline: str, trust_remote_code: bool) -> Field:
        checkpoint = find("text.encoder", pipeline, "text_encoder_2")
        own = checkpoint.tokenizer()
        if own is None or not checkpoint.config().get("model_type", "").startswith("clip"):
            raise UsageError(
                f"text.pipeline={self.pipeline} also needs CLIP, which {checkpoint} is not. Name "
                "the whole pipeline, which holds it as text_encoder_2 and tokenizer_2."
            )
        model = PooledEncoder(checkpoint, self.dtype, _CLIP_TOKENS, trust_remote_code)
        tokens = Tokens(self.clean, own, _CLIP_TOKENS)
        return PooledEmbedding(model, tokens, self.batch_size, Prompting(keeps_padding=True))

    def _plain(self, automatic: str | Checkpoint) -> list[Field]:
        if not self.store:
            return []
        name = automatic if self.tokenizer == "auto" else self.tokenizer
        # The ids of a tokenizer that the user, a recipe or an encoder names must be its own.
        spells = (self.tokenizer, self.encoder, name) == ("auto", None, _USUAL_TOKENIZER)
        tokens = [] if name is None else [Tokens(self.clean, name, self.max_length, spells)]
        return [Caption(self.clean), *tokens]


class _OfEachCaption(RecordField):
    """A field that makes its members once for the caption, and once for each of its variants."""

    def caption_inputs(self, record: Record) -> Any:
        return record.caption

    def encode_captions(
        self, records: Sequence[Record], device: "Device | None"
    ) -> Sequence[Members | BadInput]:
        return super().encode_batch(records, device)

    def inputs(self, record: Record) -> Any:
        each = [self.caption_inputs(single) for single in _singles(record)]
        return {"captions": each} if record.variants else each[0]

    def encode_batch(
        self, records: Sequence[Record], device: "Device | None"
    ) -> Sequence[Members | BadInput]:
        singles = [single for record in records for single in _singles(record)]
        made = iter(self.encode_captions(singles, device))
        return [_joined([next(made) for _ in range(1 + len(r.variants))]) for r in records]


def _singles(record: Record) -> list[Record]:
    return [record, *(replace(record, caption=caption) for caption in record.variants)]


def _joined(of_captions: list[Members | BadInput]) -> Members | BadInput:
    joined: dict[str, bytes | Blob] = {}
    for number, members in enumerate(of_captions):
        if isinstance(members, BadInput):
            return members
        joined |= {variant_suffix(number, suffix): data for suffix, data in members.items()}
    return joined


@dataclass(frozen=True)
class Caption(_OfEachCaption):
    clean: str

    def text(self, record: Record) -> str:
        return cleaned(self.clean, record.caption or "")

    def caption_inputs(self, record: Record) -> Any:
        is_spared = destroys(self.clean, record.caption or "")
        return (record.caption, "basic") if is_spared else record.caption

    def encode(self, record: Record) -> Members:
        return {"txt": self.text(record).encode()}


@dataclass(frozen=True)
class Tokens(Caption):
    tokenizer: str | Checkpoint
    max_length: int
    spells: bool = False
    """Whether characters that the tokenizer lacks are spelled, in place of `<unk>`."""

    @property
    def _name(self) -> str:
        return self.tokenizer if isinstance(self.tokenizer, str) else self.tokenizer.name()

    def identity(self) -> Any:
        return self.clean, tokenizer.identity(self._name), self.max_length

    def caption_inputs(self, record: Record) -> Any:
        inputs = super().caption_inputs(record)
        is_spelled = self.spells and spelling.is_needed(self._name, self.text(record))
        return (inputs, "spelled") if is_spelled else inputs

    def count_cut(self, captions: Iterable[str], prepare: Callable[[str], str] = str) -> int:
        """Counts the captions that have more tokens than `max_length`."""
        texts = (prepare(cleaned(self.clean, caption)) for caption in captions)
        # No tokenizer gives more than two tokens a byte, and a few for the ends.
        long, count = (text for text in texts if 2 * len(text.encode()) + 4 > self.max_length), 0
        while some := list(itertools.islice(long, 256)):
            count += int(self._ids(some, self.max_length + 1)[1].all(axis=1).sum())
        return count

    def _ids(self, texts: Sequence[str], length: int) -> IdsAndMask:
        tokenize = spelling.tokenize if self.spells else tokenizer.tokenize
        return tokenize(self._name, texts, length)

    def tokenize(
        self, records: Sequence[Record], prepare: Callable[[str], str] = str
    ) -> IdsAndMask:
        captions = [prepare(self.text(record)) for record in records]
        return self._ids(captions, self.max_length)

    def encode_captions(
        self, records: Sequence[Record], device: "Device | None"
    ) -> Sequence[Members]:
        return [
            {"input_ids.npy": npy_bytes(row), "attention_mask.npy": npy_bytes(mask)}
            for row, mask in zip(*self.tokenize(records), strict=True)
        ]


@dataclass(frozen=True)
class Embedding(ModelField, _OfEachCaption):
    model: TextEncoder
    tokens: Tokens
    batch_size: int | None
    prompting: Prompting

    def identity(self) -> Any:
        own_way = [self.prompting.classes] if self.prompting.keeps_padding else []
        return self.model.identity(), self.tokens.identity(), *own_way

    def caption_inputs(self, record: Record) -> Any:
        text = self.tokens.text(record)
        prompt = self.prompting.prepare(text)
        return self.tokens.caption_inputs(record) if prompt == text else (record.caption, prompt)

    def encode_captions(
        self, records: Sequence[Record], device: "Device | None"
    ) -> Sequence[Members | BadInput]:
        assert device is not None
        prompting = self.prompting
        ids, masks = self.tokens.tokenize(records, prompting.prepare)
        read = (masks > 0) | prompting.keeps_padding
        if (highest := ids[read].max(initial=0)) >= (self.model.vocabulary or np.inf):
            raise UsageError(
                f"{self.model.name} knows {self.model.vocabulary} tokens, but its tokenizer gives "
                f"the id {highest}. Use the tokenizer that it was trained with."
            )
        attended = masks if prompting.encoder_masks else np.ones_like(masks)
        inputs = [np.stack([ids[n], attended[n]])[:, read[n]] for n in range(len(records))]
        # Rounding depends on a batch's shape, so only a caption alone gives the same bytes always.
        size = self.batch_size or (_CUDA_BATCH if device.is_cuda else 1)
        by_length = sorted(range(len(records)), key=lambda number: inputs[number].shape[1])
        groups = [by_length[start : start + size] for start in range(0, len(records), size)]
        running = [self.model.submit(device, *_padded([inputs[n] for n in g])) for g in groups]
        results: dict[int, Members | BadInput] = {}
        for group, future in zip(groups, running, strict=True):
            for row, number in enumerate(group):
                try:
                    results[number] = self._members(future.result()[row].numpy(), masks[number])
                except BadInput as rejection:
                    results[number] = rejection
        return [results[number] for number in range(len(records))]

    def _members(self, states: NDArray[Any], mask: NDArray[np.int64]) -> Members:
        prompting = self.prompting
        rows = states[prompting.cropped :] if prompting.keeps_padding else states[: mask.sum()]
        mask = mask if prompting.denoiser_masks else np.ones_like(mask)
        return embedding_members(self._narrowed(rows), mask[None, prompting.cropped :])

    def _narrowed(self, values: NDArray[Any]) -> NDArray[Any]:
        return narrowed(values, self.model.dtype, self.model.name, "text.dtype")


class PooledEmbedding(Embedding):
    def _members(self, states: NDArray[Any], mask: NDArray[np.int64]) -> Members:
        return {"pooled_text_embedding.npy": npy_bytes(self._narrowed(states))}


def cut_captions(fields: Sequence[Field], captions: Iterable[str]) -> int:
    """Counts the captions that `text.max_length` cuts: for the encoder, or else in the tokens."""
    for each in fields:
        if isinstance(each, Embedding):
            return each.tokens.count_cut(captions, each.prompting.prepare)
    tokens = next((each for each in fields if isinstance(each, Tokens)), None)
    return tokens.count_cut(captions) if tokens else 0


def _padded(inputs: list[NDArray[np.int64]]) -> NDArray[np.int64]:
    """Stacks each caption's ids and mask, at least one token wide even if all are empty."""
    batch = np.zeros((2, len(inputs), max(1, *(each.shape[1] for each in inputs))), np.int64)
    for row, each in enumerate(inputs):
        batch[:, row, : each.shape[1]] = each
    return batch
