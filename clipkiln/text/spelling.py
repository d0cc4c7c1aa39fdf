"""Spells the characters that T5's vocabulary lacks with its 100 sentinel tokens.

T5 reads any run of such characters as one `<unk>`, so that all Chinese captions would get the same
ids. A character's code point is written in base 50, lowest digit first. A digit d is
`<extra_id_d>` if it is the last, and else `<extra_id_(d+50)>`.
"""

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from clipkiln.text import tokenizer
from clipkiln.text.tokenizer import IdsAndMask

_BASE = 50


def is_needed(name: str, caption: str) -> bool:
    """Whether the tokenizer gives `<unk>` for a part of the caption."""
    suspect = any(_has_unknown(name, character) for character in set(caption))
    return suspect and _has_unknown(name, caption)


def tokenize(name: str, captions: Sequence[str], max_length: int) -> IdsAndMask:
    """As `tokenizer.tokenize`, which gives the ids of every caption that has no `<unk>`."""
    ids, mask = tokenizer.tokenize(name, captions, max_length)
    for row, caption in enumerate(captions):
        if is_needed(name, caption):
            *text, end = _spelled(name, caption)
            kept = [*text[: max_length - 1], end]
            ids[row] = np.pad(kept, (0, max_length - len(kept)))
            mask[row] = np.arange(max_length) < len(kept)
    return ids, mask


@functools.lru_cache(maxsize=1 << 15)
def _has_unknown(name: str, text: str) -> bool:
    backend = tokenizer.backend(name)
    return backend.token_to_id("<unk>") in backend.encode(text).ids


def _spelled(name: str, caption: str) -> Iterator[int]:
    backend = tokenizer.backend(name)
    encoded, unknown = backend.encode(caption), backend.token_to_id("<unk>")
    for token, (start, end) in zip(encoded.ids, encoded.offsets, strict=True):
        if token != unknown:
            yield token
            continue
        for code in map(ord, caption[start:end]):
            while code:
                code, digit = divmod(code, _BASE)
                yield backend.token_to_id(f"<extra_id_{digit + _BASE * bool(code)}>")
