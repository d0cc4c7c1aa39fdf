"""Where a member lies in its archive, and the limit on how far one may expand."""

from typing import NamedTuple

FOLDER, STORED, ZIP_STORED, DEFLATED, CELL = "folder", "stored", "zip", "deflated", "cell"
MAX_EXPANSION = 200
_ANY_EXPANSION_BYTES = 64 << 20
_SHORT_TEXT_BYTES = 1 << 18


class Member(NamedTuple):
    name: str
    kind: str
    size: int = 0
    offset: int = 0
    """The position of a tar member's data, of a zip member's header, or a Parquet row's number."""
    packed_size: int = 0
    crc: int = 0
    column: str = ""
    fault: str = ""
    """Why it cannot be read, if that is known. A member without a name is a fault of the whole."""
    data: bytes | None = None
    """The content of a short text, so that reading captions again does not touch the archive."""

    @property
    def is_short_text(self) -> bool:
        is_text = self.name.lower().endswith((".txt", ".caption", ".json", ".cls"))
        return is_text and self.size <= _SHORT_TEXT_BYTES and not self.fault


def expansion_fault(size: int, packed_size: int) -> str:
    if size <= max(_ANY_EXPANSION_BYTES, MAX_EXPANSION * packed_size):
        return ""
    return (
        f"it would unpack to {size:,} bytes, over {MAX_EXPANSION} times its packed size; "
        "if you trust it, unpack it yourself"
    )
