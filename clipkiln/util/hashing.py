"""Fingerprints: short digests that say whether work can be reused."""

import os
from typing import Any, BinaryIO

import msgspec
import xxhash

from clipkiln.util.heartbeat import beat

_encoder = msgspec.json.Encoder(order="deterministic")


def fingerprint(*parts: Any) -> str:
    """Hashes JSON values and dataclasses to 24 hex digits."""
    return xxhash.xxh3_128_hexdigest(_encoder.encode(parts))[:24]


def content_digest(path: str) -> str:
    """Hashes a file's bytes, or the names and bytes of the frames or masks under a folder."""
    if os.path.isdir(path):
        names = sorted(name for name in os.listdir(path) if not _is_aside(name))
        return fingerprint([(name, content_digest(os.path.join(path, name))) for name in names])
    with open(path, "rb", buffering=0) as file:
        return stream_digest(file)


def stream_digest(stream: BinaryIO) -> str:
    digest = xxhash.xxh3_128()
    while block := stream.read(1 << 18):
        digest.update(block)
        beat()
    return digest.hexdigest()[:24]


def _is_aside(name: str) -> bool:
    """Whether a file in a frame folder is hidden or a caption, and so no part of its frames."""
    return name.startswith(".") or name.lower().endswith((".txt", ".caption"))
