"""Writes each clip's files under a name that follows their content, then the indexes."""

import contextlib
import importlib
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from clipkiln.errors import BadInput, ClipkilnError, UsageError
from clipkiln.exports.clips import paired
from clipkiln.exports.clips.format import ExportedClip, Format, TrainerIndex
from clipkiln.exports.clips.layout import UnpackedSample, caption_of, joined
from clipkiln.exports.clips.needs import Unsuitable
from clipkiln.exports.folder import Content, ExportFolder
from clipkiln.exports.names import source_name
from clipkiln.exports.request import REVISION, Exported, ExportRequest
from clipkiln.exports.selection import SelectedSample
from clipkiln.store import tars
from clipkiln.store.index import Version
from clipkiln.store.storage import Storage
from clipkiln.util.hashing import fingerprint
from clipkiln.util.wording import amount

_ENCODER = msgspec.json.Encoder()


def add_clips(
    storage: Storage,
    version: Version,
    request: ExportRequest,
    rows: Sequence[SelectedSample],
    folder: ExportFolder,
    result: Exported,
) -> None:
    """Adds each row's files, and an index for each split's folder."""
    module = importlib.import_module(f"clipkiln.exports.formats.{request.format.replace('-', '_')}")
    format: Format = module.FORMAT
    try:
        if format.needs:
            format.needs.check(rows, version.config)
        prefixes = format.split_folders(rows)
        clips = _add_media(storage, version, format, rows, prefixes, folder)
        for prefix in sorted(set(prefixes.values())):
            own = [clip for clip in clips if prefixes[clip.row.split] == prefix]
            inputs, notes = paired.assign(format, version.config.get("paired", []), own)
            index = TrainerIndex(joined(folder.root, prefix), own, version, inputs, notes=notes)
            format.template(index)
            for name, text in index.texts.items():
                folder.add(joined(prefix, name), text.encode())
            result.usage += [f"# For {prefix}:"] if prefix else []
            result.usage += index.usage
            result.notes += [note for note in index.notes if note not in result.notes]
    except Unsuitable as fault:
        raise UsageError(f"{storage} does not suit {format.trainer}, which {fault}") from None
    result.splits = dict(Counter(row.split for row in rows))
    if format.captioned:
        result.notes += _notes(version, clips)


def _add_media(
    storage: Storage,
    version: Version,
    format: Format,
    rows: Sequence[SelectedSample],
    prefixes: dict[str, str],
    folder: ExportFolder,
) -> list[ExportedClip]:
    """Returns the clips by name. It reads only the samples whose files are not there yet."""
    groups = format.size_folders({row.shape[1:] for row in rows})
    journal = folder.state / "clips.jsonl"
    heading = f"{format.trainer} {REVISION}\n".encode()
    known = {clip.row.place.checksum: clip for clip in _read_journal(journal, heading)}
    clips, pending = [], []
    for row in rows:
        clip, prefix = known.get(row.place.checksum), prefixes[row.split]
        if (
            clip
            and clip.group == groups.get(row.shape[1:], "")
            and folder.keep({joined(prefix, path): it for path, it in clip.files.items()})
        ):
            clips.append(clip)
        else:
            pending.append(row)
    stored = tars.read_samples(storage, [row.place for row in pending])
    with open(journal, "wb") as file:
        file.write(heading + _ENCODER.encode_lines(clips))
        for row, data in zip(pending, stored, strict=True):
            members = tars.unpack_sample(data)
            meta = msgspec.json.decode(members["json"])
            sample = UnpackedSample(members, meta, groups.get(row.shape[1:], ""), version.config)
            clips.append(_add_clip(format, row, sample, prefixes[row.split], folder))
            file.write(_ENCODER.encode_lines(clips[-1:]))
    return sorted(clips, key=lambda clip: clip.name)


def _read_journal(path: Path, heading: bytes) -> Iterator[ExportedClip]:
    """Yields the clips that earlier runs wrote in this format, up to a line that a kill cut."""
    unreadable = (FileNotFoundError, msgspec.DecodeError, UnicodeError)
    with contextlib.suppress(*unreadable), open(path, "rb") as file:
        if file.readline() == heading:
            yield from map(msgspec.json.Decoder(ExportedClip).decode, file)


def _add_clip(
    format: Format, row: SelectedSample, sample: UnpackedSample, prefix: str, folder: ExportFolder
) -> ExportedClip:
    try:
        files = format.files(sample)
    except BadInput as error:  # frames=copy stores pictures that it has not decoded
        raise ClipkilnError(f"The clip of {row.source} cannot be exported: {error}") from None
    contents = [Content.of(data) for data in files.values()]
    # Trainers cache by name alone, so whatever changes a file must change the clip's name.
    first_frame = min(sample.meta["frame_indices"], default=0)
    name = f"{source_name(row.source)}-{first_frame:05}-{fingerprint(row.key, contents)[:12]}"
    named = dict(zip((path.replace("*", name) for path in files), contents, strict=True))
    for (path, content), data in zip(named.items(), files.values(), strict=True):
        folder.add(joined(prefix, path), data, content)
    fps = sample.meta.get("fps", 0.0)
    return ExportedClip(
        name, row, sample.group, caption_of(sample), fps, named, format.details(sample)
    )


def _notes(version: Version, clips: Sequence[ExportedClip]) -> Iterator[str]:
    if empty := [clip for clip in clips if not clip.caption.strip()]:
        yield f"There is no caption for {amount(len(empty), 'clip')}, such as {empty[0].path}."
    rates = sorted({round(clip.fps, 2) for clip in clips if clip.shape[0] > 1})
    if len(rates) > 1:
        yield (
            f"The clips play at {rates[0]:g} to {rates[-1]:g} fps, and a model learns motion "
            "frame by frame. Build with sampling.fps to give them the model's rate."
        )
    if version.read.get("sampling") or version.read.get("transform"):
        yield "The clips are as stored, without the windows and crops that are drawn on reading."
