"""The cleaned caption and its tokens."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from clipkiln.fields.base import RecordField
from clipkiln.fields.members import Members, npy_bytes
from clipkiln.records import Record
from clipkiln.text import tokenizer
from clipkiln.text.cleaning import CLEANERS

if TYPE_CHECKING:
    from clipkiln.engine.device import Device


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
    tokenizer: str
    max_length: int

    def identity(self) -> Any:
        return self.clean, tokenizer.identity(self.tokenizer), self.max_length

    def encode_batch(self, records: Sequence[Record], device: "Device | None") -> Sequence[Members]:
        captions = [self.text(record) for record in records]
        ids, masks = tokenizer.tokenize(self.tokenizer, captions, self.max_length)
        return [
            {"input_ids.npy": npy_bytes(row), "attention_mask.npy": npy_bytes(mask)}
            for row, mask in zip(ids, masks, strict=True)
        ]
