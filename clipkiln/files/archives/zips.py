"""Lists the members of a zip, and opens one without reading the zip's directory again."""

import contextlib
import errno
import struct
import zipfile
import zlib
from collections.abc import Iterator
from typing import BinaryIO, cast

from clipkiln.files.archives.member import DEFLATED, ZIP_STORED, Member, expansion_fault

_KINDS = {zipfile.ZIP_STORED: ZIP_STORED, zipfile.ZIP_DEFLATED: DEFLATED}
_ENCRYPTED, _UTF8_NAME = 0x1, 0x800
_HEADER = struct.Struct("<4s22xHH")


def members(stream: BinaryIO) -> Iterator[Member]:
    try:
        entries = zipfile.ZipFile(stream).infolist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        yield Member("", DEFLATED, fault=f"is cut short or damaged ({error}). Fetch it again")
        return
    for entry in entries:
        name = _name(entry)
        if name.endswith("/"):
            continue
        fault = expansion_fault(entry.file_size, entry.compress_size)
        if entry.flag_bits & _ENCRYPTED or entry.compress_type not in _KINDS:
            fault = "it is encrypted, or packed by another method than deflate; unpack the zip"
        member = Member(
            name, _KINDS.get(entry.compress_type, DEFLATED), entry.file_size, entry.header_offset,
            entry.compress_size, entry.CRC, fault=fault,
        )  # fmt: skip
        if member.is_short_text:
            with contextlib.suppress(zipfile.BadZipFile, DamagedMember):  # It fails when read.
                member = member._replace(data=open_member(stream, member, owns=False).read())
        yield member


def _name(entry: zipfile.ZipInfo) -> str:
    name = entry.filename.replace("\\", "/")
    if not entry.flag_bits & _UTF8_NAME:  # macOS and Linux write UTF-8 without saying so.
        with contextlib.suppress(UnicodeError):
            return name.encode("cp437").decode()
    return name


class DamagedMember(OSError):
    def __init__(self, cause: object) -> None:
        super().__init__(errno.EIO, f"it is damaged in its zip: {cause}")


class _CheckedMember(zipfile.ZipExtFile):
    """A member whose damage is an OSError, like any other file's."""

    def read(self, n: int | None = -1) -> bytes:
        with _reporting_damage():
            return super().read(n)

    def read1(self, n: int | None) -> bytes:  # type: ignore[override]
        with _reporting_damage():
            return super().read1(n)


@contextlib.contextmanager
def _reporting_damage() -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise DamagedMember(error) from None


def data_offset(stream: BinaryIO, member: Member) -> int:
    """Returns the position of a member's data, which follows a header of varying length."""
    stream.seek(max(member.offset, 0))
    mark, name_size, extra_size = _HEADER.unpack(stream.read(_HEADER.size).ljust(_HEADER.size))
    if mark != b"PK\x03\x04":
        raise DamagedMember("its header is missing")
    return int(member.offset + _HEADER.size + name_size + extra_size)


def open_member(stream: BinaryIO, member: Member, owns: bool = True) -> BinaryIO:
    """Opens a member, whose checksum is tested when its end is read. It may close `stream`."""
    stream.seek(data_offset(stream, member))
    entry = zipfile.ZipInfo(member.name)
    entry.compress_type = zipfile.ZIP_DEFLATED if member.kind == DEFLATED else zipfile.ZIP_STORED
    entry.file_size, entry.compress_size, entry.CRC = member.size, member.packed_size, member.crc
    opened = _CheckedMember(stream, "r", entry, None, owns)  # type: ignore[call-overload]
    return cast(BinaryIO, opened)
