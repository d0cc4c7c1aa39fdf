"""Any Hugging Face tokenizer, with the ids that `AutoTokenizer` gives but without its slow import.

The first use exports `AutoTokenizer`'s backend to the cache, where `tokenizers` alone loads it.
Loading the model's own tokenizer.json would be wrong: `AutoTokenizer` adjusts some of them.
"""

import functools
import importlib.metadata
import json
import os
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clipkiln.errors import ClipkilnError
from clipkiln.util import telemetry
from clipkiln.util.caches import cache_folder
from clipkiln.util.hashing import content_digest, fingerprint

IdsAndMask = tuple[NDArray[np.int64], NDArray[np.int64]]
"""Token ids and their attention mask, each shaped (captions, max_length)."""

_TOKENIZER_FILES = (".json", ".model", ".txt", ".tiktoken", ".codes", ".spm")

telemetry.switch_off()


class TokenizerUnavailable(ClipkilnError):
    pass


def identity(name: str) -> str:
    """Returns a fingerprint of the tokenizer's behaviour. Only a first use needs the network."""
    return name if name == "bytes" else str(_exported(name)["identity"])


def is_available(name: str, seconds: float = 10) -> bool:
    """Whether a hub tokenizer loads. The hub's client would retry a dead network for minutes."""
    import urllib.request

    from huggingface_hub.constants import ENDPOINT, HF_HUB_OFFLINE

    try:
        if _cache_path(name) is None and not HF_HUB_OFFLINE:
            urllib.request.urlopen(
                f"{ENDPOINT}/{name}/resolve/main/config.json", timeout=seconds
            ).close()
        return bool(identity(name))
    except (OSError, TokenizerUnavailable):
        return False


def tokenize(name: str, captions: Sequence[str], max_length: int) -> IdsAndMask:
    return _load(name, max_length)(list(captions))


@functools.lru_cache(maxsize=4)
def backend(name: str) -> Any:
    """Returns the `tokenizers.Tokenizer`, for a model that has one."""
    from tokenizers import Tokenizer

    exported = _exported(name)
    loaded = Tokenizer.from_str(exported["backend"])
    loaded.encode_special_tokens = exported["split_special_tokens"]
    return loaded


@functools.lru_cache(maxsize=4)
def _load(name: str, max_length: int) -> Callable[[list[str]], IdsAndMask]:
    if name == "bytes":
        return functools.partial(_bytes, max_length=max_length)
    exported = _exported(name)
    if exported["backend"] is None:
        return functools.partial(_through_transformers, _auto(name), max_length=max_length)
    padded = backend.__wrapped__(name)
    padded.enable_truncation(max_length, direction=exported["truncation_side"])
    padded.enable_padding(
        length=max_length, pad_id=exported["pad_id"], direction=exported["padding_side"]
    )

    def encode(captions: list[str]) -> IdsAndMask:
        encoded = padded.encode_batch_fast(captions)
        ids = np.array([each.ids for each in encoded], np.int64)
        return ids, np.array([each.attention_mask for each in encoded], np.int64)

    return encode


def _bytes(captions: list[str], max_length: int) -> IdsAndMask:
    """ByT5's scheme: 0 pads, 1 ends the text, and each UTF-8 byte is its value plus 3."""
    ids = np.zeros((len(captions), max_length), np.int64)
    for row, caption in zip(ids, captions, strict=True):
        data = np.frombuffer(caption.encode()[: max_length - 1], np.uint8)
        row[: len(data)] = data.astype(np.int64) + 3
        row[len(data)] = 1
    return ids, (ids > 0).astype(np.int64)


def _through_transformers(tokenizer: Any, captions: list[str], max_length: int) -> IdsAndMask:
    encoded = tokenizer(captions, max_length=max_length, padding="max_length", truncation=True)
    return np.array(encoded["input_ids"], np.int64), np.array(encoded["attention_mask"], np.int64)


def _exported(name: str) -> dict[str, Any]:
    path = _cache_path(name)
    if path is not None and path.exists():
        return dict(json.loads(path.read_bytes()))
    tokenizer = _auto(name)
    fast = getattr(tokenizer, "backend_tokenizer", None)
    exported = {
        "backend": fast.to_str() if fast else None,
        "pad_id": tokenizer.pad_token_id,
        "padding_side": tokenizer.padding_side,
        "truncation_side": tokenizer.truncation_side,
        "split_special_tokens": bool(tokenizer.split_special_tokens),
    }
    exported["identity"] = fingerprint(exported, None if fast else tokenizer.get_vocab())
    if path := _cache_path(name):
        with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as file:
            json.dump(exported, file)
        os.replace(file.name, path)
    return exported


def _cache_path(name: str) -> Path | None:
    """Returns where a tokenizer's export is cached, or None if it is not yet on this machine."""
    if os.path.isdir(name):
        files = sorted(path for path in Path(name).iterdir() if path.suffix in _TOKENIZER_FILES)
        revision: Any = [(path.name, content_digest(str(path))) for path in files]
    else:
        from huggingface_hub.constants import HF_HUB_CACHE

        reference = Path(HF_HUB_CACHE, "--".join(["models", *name.split("/")]), "refs", "main")
        if not reference.is_file():
            return None
        revision = (name, reference.read_text())
    key = fingerprint(revision, importlib.metadata.version("transformers"))
    return cache_folder("tokenizers") / f"{key}.json"


def _auto(name: str) -> Any:
    from transformers import AutoTokenizer

    try:
        tokenizer: Any = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError, ImportError) as error:
        cause = str(error).strip().splitlines()[0]
        raise TokenizerUnavailable(
            f"The tokenizer {name} cannot be loaded: {cause} "
            "Check text.tokenizer and the connection to the model hub, or name a folder that "
            "holds the tokenizer, or set text.tokenizer=bytes."
        ) from None
    if tokenizer.pad_token is None:
        tokenizer.pad_token = tokenizer.eos_token or tokenizer.convert_ids_to_tokens(0)
    return tokenizer
