"""Lists the members of a tar, and what is cut off or damaged."""

import io
import itertools
import posixpath
import re
import tarfile
from collections.abc import Iterator
from typing import BinaryIO

from clipkiln.files.archives.member import STORED, Member

_FRAME = re.compile(r"(.*?[^./]+)\.([0-9]{3,}\.(?:jpg|png))")


def members(stream: BinaryIO) -> list[Member]:
    size = stream.seek(0, io.SEEK_END)
    stream.seek(0)
    if stream.read(2) == b"\x1f\x8b":
        return [
            Member("", STORED, fault="is compressed, though named .tar. Unpack it with tar -xf")
        ]
    stream.seek(0)
    found: dict[str, Member] = {}
    faults, end, last = [], 0, "its start"
    for entry, next_header in _entries(stream):
        if entry.offset > end and not _is_blank(stream, end):
            faults.append(f"is damaged after {last}, and a member is lost there. Fetch it again")
        end = next_header
        if not entry.isdir():
            last = _text(entry.name)
            found[posixpath.normpath(last)] = _member(stream, entry, found, size)
    listed = list(found.values())
    if not _is_blank(stream, end):
        faults.append(f"is cut short or damaged after {last}, and the rest is lost. Fetch it again")
        listed = _without_half_sample(listed)
    return [*_frames_in_folders(listed), *(Member("", STORED, fault=fault) for fault in faults)]


def _entries(stream: BinaryIO) -> Iterator[tuple[tarfile.TarInfo, int]]:
    """Yields each entry with the position after its data, and steps over damaged headers."""
    try:
        with tarfile.open(fileobj=stream, mode="r:", ignore_zeros=True, encoding="utf-8") as tar:
            while entry := tar.next():
                yield entry, tar.offset
    except tarfile.TarError:  # The caller finds that the end mark is missing.
        return


def _is_blank(stream: BinaryIO, position: int) -> bool:
    stream.seek(position)
    return stream.read(tarfile.BLOCKSIZE) == bytes(tarfile.BLOCKSIZE)


def _text(name: str) -> str:
    """Reads a name that is not UTF-8 as Latin-1, so that it stays distinct."""
    data = name.encode(errors="surrogateescape")
    return name if data == name.encode(errors="ignore") else data.decode("latin-1")


def _member(
    stream: BinaryIO, entry: tarfile.TarInfo, earlier: dict[str, Member], tar_size: int
) -> Member:
    member = Member(_text(entry.name), STORED, entry.size, entry.offset_data)
    if entry.islnk() or entry.issym():
        folder = posixpath.dirname(member.name) if entry.issym() else ""
        target = earlier.get(posixpath.normpath(posixpath.join(folder, _text(entry.linkname))))
        if target:
            return target._replace(name=member.name)
        return member._replace(fault="it is a link to something that is not before it in the tar")
    if not entry.isreg() or entry.issparse():
        return member._replace(fault="it is not stored as a plain file")
    if member.offset + member.size > tar_size:
        return member._replace(fault="the tar is cut short inside it")
    if member.is_short_text:
        stream.seek(member.offset)
        return member._replace(data=stream.read(member.size))
    return member


def _key(member: Member) -> tuple[str, str]:
    folder, name = posixpath.split(member.name)
    return folder, name.partition(".")[0]


def _without_half_sample(listed: list[Member]) -> list[Member]:
    """Fails the last sample of a cut tar if it has fewer members than the one before it."""
    samples = [list(group) for _, group in itertools.groupby(listed, _key)]
    if samples[1:] and len(samples[-1]) < len(samples[-2]):
        fault = "the tar is cut short inside its sample"
        samples[-1] = [member._replace(fault=member.fault or fault) for member in samples[-1]]
    return list(itertools.chain.from_iterable(samples))


def _frames_in_folders(listed: list[Member]) -> Iterator[Member]:
    """Shows a WebDataset sample's frames, `a.000.jpg` and so on, as the frame folder `a`."""
    names = {member.name for member in listed}
    for member in listed:
        frame = _FRAME.fullmatch(member.name)
        is_clip = frame and {f"{frame[1]}.json", f"{frame[1]}.txt", f"{frame[1]}.cls"} & names
        if frame and is_clip and _second_frame(frame) in names:
            member = member._replace(name=f"{frame[1]}/{frame[2]}")
        yield member


def _second_frame(frame: re.Match[str]) -> str:
    digits, _, ending = frame[2].partition(".")
    return f"{frame[1]}.{1:0{len(digits)}}.{ending}"
