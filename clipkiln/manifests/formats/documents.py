"""JSON documents that are not plain tables: ActivityNet, MSR-VTT and maps by file name."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from clipkiln.errors import BadInput, UsageError
from clipkiln.manifests.manifest import Entries, Manifest
from clipkiln.manifests.tabular import cells, columns, jsons, times
from clipkiln.manifests.tabular.grid import SAMPLE_ROWS, BadRow, Row, Rows, Table, is_source
from clipkiln.manifests.tabular.rows import Layout, read_rows
from clipkiln.records import Record, Segment


def _members(manifest: Manifest) -> dict[str, Any]:
    shape = manifest.once(jsons.outline)
    return shape.members if shape else {}


def _read(manifest: Manifest, rows: Callable[[], Rows], layout: Layout) -> Entries:
    if not _members(manifest):
        raise UsageError(f"{manifest.name} is not a JSON object with entries. Leave format= out.")
    first = (row for _, row in islice(rows(), SAMPLE_ROWS) if isinstance(row, dict))
    names = list(dict.fromkeys(name for row in first for name in row))
    return read_rows(manifest, Table("json", names, rows, ragged=True), layout)


def _has_entries_with(manifest: Manifest, *names: str) -> bool:
    members = _members(manifest)
    entries = members.get("database", members)
    return isinstance(entries, dict) and any(
        isinstance(entry, dict) and any(name in entry for name in names)
        for entry in entries.values()
    )


def _videos(manifest: Manifest) -> Rows:
    """Yields ActivityNet's entries as rows, each with the name of its video."""
    under = "database" if "database" in _members(manifest) else None
    for line, key, value in jsons.entries(manifest, under):
        row, key = jsons.as_row(value), str(key).strip()
        if isinstance(row, BadInput):
            yield line, BadRow(row.message, key)
        elif is_source(key):
            yield line, {**row, "path": key}
        else:
            is_youtube_id = len(key) == 11 and (under or "url" in row)
            yield line, {**row, "video_id": f"v_{key}" if is_youtube_id else key}


_ACTIVITYNET = Layout(
    {"path": "{video_id}.mp4"},
    aliases=lambda name: (name, name[2:] if name.startswith("v_") else f"v_{name}"),
)


class ActivityNet:
    """Reads ActivityNet as one record per video, with its annotations as segments."""

    def detect(self, manifest: Manifest) -> bool:
        return _has_entries_with(manifest, "annotations", "duration_second")

    def read(self, manifest: Manifest) -> Entries:
        for entry in _read(manifest, lambda: _videos(manifest), _ACTIVITYNET):
            try:
                yield _with_segments(manifest, entry) if isinstance(entry, Record) else entry
            except BadInput as error:
                yield manifest.reject(entry.line, entry.source, error)


def _with_segments(manifest: Manifest, record: Record) -> Record:
    extra = dict(record.extra)
    annotations = extra.pop("annotations", None) or []
    segments = tuple(map(_segment, annotations if isinstance(annotations, list) else [annotations]))
    if any(segment.end <= segment.start for segment in segments):
        manifest.note("some segments do not end after they start. They are kept as written.")
    duration = extra.get("duration", extra.get("duration_second"))
    if duration is not None:
        extra["duration"] = times.seconds(duration, "duration")
    labels = record.labels or tuple(sorted({each.label for each in segments if each.label}))
    return replace(record, segments=segments, labels=labels, extra=extra)


def _segment(annotation: Any) -> Segment:
    pair = annotation.get("segment") if isinstance(annotation, dict) else None
    if isinstance(pair, list) and len(pair) == 2:
        start, end = (t if type(t) is float else times.seconds(t, "segment") for t in pair)
        if start is not None and end is not None:
            label = cells.text(annotation.get("label"), "label")
            return Segment(start, end, label and cells.class_name(label))
    raise BadInput("bad_span", f'{annotation!r:.60} needs "segment": [start, end]. Repair it.')


class ActivityNetCaptions:
    """Reads ActivityNet Captions as one record per sentence, with its span."""

    def detect(self, manifest: Manifest) -> bool:
        return _has_entries_with(manifest, "timestamps")

    def read(self, manifest: Manifest) -> Entries:
        layout = replace(_ACTIVITYNET, expand=_sentences)
        return _read(manifest, lambda: _videos(manifest), layout)


def _sentences(row: Row) -> Iterator[Row]:
    shared = dict(row)
    spans, sentences = shared.pop("timestamps", []), shared.pop("sentences", [])
    if not (isinstance(spans, list) and all(isinstance(s, list) and len(s) == 2 for s in spans)):
        raise BadInput("bad_span", "The timestamps are not [start, end] pairs. Repair them.")
    if not isinstance(sentences, list) or len(sentences) != len(spans):
        raise BadInput(
            "bad_row", f"There are {len(spans)} timestamps, but not as many sentences. Pair them."
        )
    for (start, end), sentence in zip(spans, sentences, strict=True):
        yield {**shared, "start": start, "end": end, "caption": sentence}
    if not spans:
        yield shared


class MsrVtt:
    """Joins `videos` to `sentences`. The files are already cut, so the times set no span."""

    def detect(self, manifest: Manifest) -> bool:
        members = _members(manifest)
        return all(isinstance(members.get(name), list) for name in ("videos", "sentences"))

    def read(self, manifest: Manifest) -> Entries:
        layout = Layout(
            {"path": "{video_id}.mp4", "start": "", "end": ""},
            folders=lambda row: ("", "videos", "videos/all", "TrainValVideo", "TestVideo"),
        )
        return _read(manifest, lambda: self._rows(manifest), layout)

    def _rows(self, manifest: Manifest) -> Rows:
        by_video: dict[str, list[tuple[int, Row]]] = {}
        for line, _, value in jsons.entries(manifest, "sentences"):
            if isinstance(sentence := jsons.as_row(value), BadInput):
                yield line, sentence
            else:
                by_video.setdefault(str(sentence.get("video_id")), []).append((line, sentence))
        listed = set()
        for line, _, value in jsons.entries(manifest, "videos"):
            if isinstance(video := jsons.as_row(value), BadInput):
                yield line, video
                continue
            listed.add(name := str(video.get("video_id")))
            sentences = by_video.get(name, [(line, {})])
            sentences.sort(key=lambda pair: str(pair[1].get("sen_id")).zfill(20))
            if manifest.options.captions == "first":
                yield line, {**video, "caption": [each.get("caption") for _, each in sentences]}
            else:
                yield from ((number, video | sentence) for number, sentence in sentences)
        for name in sorted(by_video.keys() - listed):
            for line, _ in by_video[name]:
                yield line, BadRow(f"The sentence's video {name} is not among the videos.", name)


class ByName:
    """Reads a JSON object that maps file names to captions, class ids or objects of columns."""

    def detect(self, manifest: Manifest) -> bool:
        members = _members(manifest)
        if any(map(is_source, members)):
            return True
        if not members or any(columns.key(key) in columns.USUAL["path"] for key in members):
            return False
        lists = [v for v in members.values() if isinstance(v, list)]
        return len(lists) == len(members) and all(isinstance(i, str) for v in lists for i in v)

    def read(self, manifest: Manifest) -> Entries:
        return _read(manifest, lambda: self._rows(manifest), Layout())

    def _rows(self, manifest: Manifest) -> Rows:
        for line, key, value in jsons.entries(manifest):
            if not isinstance(value, dict):
                first = value[0] if isinstance(value, list) and value else value
                value = {"label" if isinstance(first, int) else "caption": value}
            yield line, jsons.as_row({**value, "path": key})
