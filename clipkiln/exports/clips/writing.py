"""Writes each clip's files under a name that follows their content, then the indexes."""

import contextlib
import importlib
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import msgspec

from clipkiln.errors import BadInput, UsageError
from clipkiln.exports.card import trainer_card
from clipkiln.exports.clips import paired
from clipkiln.exports.clips.fit import Fit
from clipkiln.exports.clips.format import ExportedClip, Format, TrainerIndex
from clipkiln.exports.clips.layout import Files, UnpackedSample, caption_of, joined
from clipkiln.exports.clips.needs import Unsuitable
from clipkiln.exports.colour import is_recoloured
from clipkiln.exports.folder import ExportFolder
from clipkiln.exports.inventory import Content
from clipkiln.exports.names import source_name, training_split, video_ids
from clipkiln.exports.request import REVISION, Exported
from clipkiln.exports.selection import SelectedSample, Selection, unexportable
from clipkiln.store import tars
from clipkiln.store.index import Version
from clipkiln.store.storage import CARD
from clipkiln.util.hashing import fingerprint
from clipkiln.util.processes import usable_cores
from clipkiln.util.wording import amount

_ENCODER = msgspec.json.Encoder()
_THREADS = min(usable_cores(), 16)
_Made = tuple[SelectedSample, UnpackedSample, Files]


def add_clips(selection: Selection, folder: ExportFolder, result: Exported) -> None:
    """Adds each row's files, and an index for each split's folder."""
    name, rows, version = selection.request.format, selection.rows, selection.version
    module = importlib.import_module(f"clipkiln.exports.formats.{name.replace('-', '_')}")
    format: Format = module.FORMAT
    fit = Fit(name, format, rows, version.config)
    trained = selection.request.split or training_split(version.splits)
    try:
        fit.check_shapes()
        prefixes = format.split_folders(rows, trained)
        clips = _add_media(selection, format, prefixes, folder)
        model_lines, notes = fit.report(sorted({c.rate for c in clips if c.shape[0] > 1}))
        held_out = []
        for prefix in sorted(set(prefixes.values())):
            own = [clip for clip in clips if prefixes[clip.row.split] == prefix]
            inputs, unplaced = paired.assign(format, version.config.get("paired", []), own)
            index = TrainerIndex(
                folder.root, prefix, own, version, inputs, trained, fit.model, fit.needs(fit.model)
            )
            format.template(index)
            for path, text in index.texts.items():
                folder.add(joined(prefix, path), text.encode())
            notes += unplaced + index.notes
            if prefix.startswith("splits/"):  # as comments, so that pasting trains on none of it
                lines = (f"#   {line}" for line in index.usage if not line.startswith("#"))
                held_out += [f"# {prefix} is held out, and has files of its own.", *lines]
            else:
                result.usage += index.usage
    except Unsuitable as fault:
        message = f"{selection.storage} does not suit {format.trainer}, which {fault}"
        raise UsageError(message) from None
    folder.add(CARD, trainer_card(selection).encode())
    result.usage += model_lines + held_out
    result.splits = dict(Counter(row.split for row in rows))
    result.notes += [*dict.fromkeys(notes), *(_notes(version, clips) if format.captioned else ())]


def _add_media(
    selection: Selection, format: Format, prefixes: dict[str, str], folder: ExportFolder
) -> list[ExportedClip]:
    """Returns the clips by name. It reads only the samples whose files are not there yet."""
    rows = selection.rows
    sizes = format.size_folders({row.shape[1:] for row in rows})
    groups = {row.key: sizes.get(row.shape[1:], "") for row in rows}
    has_ids = format.keeps_ids(selection.version.config)
    ids = video_ids({row.key: row.source for row in rows}) if has_ids else {}
    journal = folder.state / "clips.jsonl"
    heading = f"{format.trainer} {REVISION} {selection.treatment} {fingerprint(ids)}\n".encode()
    known = {clip.row.place.checksum: clip for clip in _read_journal(journal, heading)}
    clips, pending = [], []
    for row in rows:
        clip, prefix = known.get(row.place.checksum), prefixes[row.split]
        if (
            clip
            and clip.group == groups[row.key]
            and folder.keep({joined(prefix, path): it for path, it in clip.files.items()})
        ):
            clips.append(clip)
        else:
            pending.append(row)
    with open(journal, "wb") as file:
        file.write(heading + _ENCODER.encode_lines(clips))
        for row, sample, files in _make_files(selection, format, pending, groups):
            contents = [Content.of(data) for data in files.values()]
            name = ids.get(row.key) or _name(row, sample, contents)
            named = dict(zip((path.replace("*", name) for path in files), contents, strict=True))
            for (path, content), data in zip(named.items(), files.values(), strict=True):
                folder.add(joined(prefixes[row.split], path), data, content)
            fps, details = sample.meta.get("fps", 0.0), format.details(sample)
            clips.append(
                ExportedClip(name, row, sample.group, caption_of(sample), fps, named, details)
            )
            file.write(_ENCODER.encode_lines(clips[-1:]))
    return sorted(clips, key=lambda clip: clip.name)


def _make_files(
    selection: Selection, format: Format, rows: Sequence[SelectedSample], groups: dict[str, str]
) -> Iterator[_Made]:
    """Yields each row's files. Clips that must be encoded are made in threads."""

    def make(row: SelectedSample, stored: dict[str, bytes]) -> _Made:
        members = selection.as_exported(row, stored)
        meta = msgspec.json.decode(members["json"])
        sample = UnpackedSample(members, meta, groups[row.key], selection.version.config)
        try:
            return row, sample, format.files(sample)
        except BadInput as error:
            raise unexportable(row, error) from None

    running: deque[Future[_Made]] = deque()
    has_cuts = selection.version.config["frames"] == "copy"
    with ThreadPoolExecutor(_THREADS) as threads:
        for row, stored in zip(rows, map(tars.unpack_sample, selection.read(rows)), strict=True):
            is_plain = "mp4" in stored and not has_cuts and row.key not in selection.geometries
            if is_plain and not is_recoloured(stored["mp4"]):
                yield make(row, stored)  # handing a copy to a thread would cost more than the copy
                continue
            running.append(threads.submit(make, row, stored))
            if len(running) > _THREADS:
                yield running.popleft().result()
        yield from (future.result() for future in running)


def _name(row: SelectedSample, sample: UnpackedSample, contents: list[Content]) -> str:
    """Trainers cache by name alone, so whatever changes a file must change the clip's name."""
    first_frame = min(sample.meta["frame_indices"], default=0)
    digest = fingerprint(row.key, contents, *sample.meta.get("captions", ())[1:])
    return f"{source_name(row.source)}-{first_frame:05}-{digest[:12]}"


def _read_journal(path: Path, heading: bytes) -> Iterator[ExportedClip]:
    """Yields the clips that earlier runs wrote in this format, up to a line that a kill cut."""
    unreadable = (FileNotFoundError, msgspec.DecodeError, UnicodeError)
    with contextlib.suppress(*unreadable), open(path, "rb") as file:
        if file.readline() == heading:
            yield from map(msgspec.json.Decoder(ExportedClip).decode, file)


def _notes(version: Version, clips: Sequence[ExportedClip]) -> Iterator[str]:
    if empty := [clip for clip in clips if not clip.caption.strip()]:
        yield f"There is no caption for {amount(len(empty), 'clip')}, such as {empty[0].path}."
    if version.read.get("sampling"):
        yield "The clips are whole, without the windows that are drawn on reading."
