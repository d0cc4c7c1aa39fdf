"""Reads the JSON that no layout can describe: ActivityNet's, MSR-VTT's, Label Studio's."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

from clipkiln.errors import BadInput, UsageError
from clipkiln.manifests.manifest import Entries, Manifest
from clipkiln.manifests.roles import classes
from clipkiln.manifests.roles.layout import Layout
from clipkiln.manifests.roles.rows import read_rows
from clipkiln.manifests.tabular import cells, grid, jsons, times
from clipkiln.manifests.tabular.grid import BadRow, Row, Rows, is_source
from clipkiln.manifests.tabular.opening import open_table
from clipkiln.records import Record, Segment

_ACTIVITYNET = Layout(
    {"path": "{video_id}.mp4", "start": "", "end": "", "span": ""},
    fallback={"label": ""},
    prefix="v_",
)
_CAPTIONS = Layout(
    {"path": "{video_id}.mp4", "span": "timestamps", "caption": "sentences"}, prefix="v_"
)
_MSRVTT = Layout(
    {"path": "{video_id}.mp4", "start": "", "end": ""},
    folders=("", "videos", "videos/all", "TrainValVideo", "TestVideo"),
)
_SERVED = re.compile(r"/data/(?:upload/[0-9]+/|local-files/\?d=)(.+)")
_HISTORY = ("created_at", "updated_at", "lead_time")


def _members(manifest: Manifest) -> dict[str, Any]:
    shape = manifest.once(jsons.outline)
    return shape.members if shape else {}


def _read(manifest: Manifest, rows: Callable[[], Rows], layout: Layout) -> Entries:
    if not _members(manifest):
        raise UsageError(f"{manifest.name} is not a JSON object with entries. Leave format= out.")
    return read_rows(manifest, grid.ragged("json", rows), layout)


def _first_entries(manifest: Manifest) -> list[Row]:
    """Returns the first videos of an ActivityNet file, for detection; none if `rows=` is set."""
    members = {} if manifest.options.rows else _members(manifest)
    entries = members.get("database", members)
    found = entries.values() if isinstance(entries, dict) else ()
    return [entry for entry in found if isinstance(entry, dict)]


def _videos(manifest: Manifest) -> Rows:
    """Yields ActivityNet's entries as rows, each with the name of its video."""
    under = ["database"] if "database" in _members(manifest) else []
    for line, key, value in jsons.entries(manifest, *under):
        row, key = jsons.as_row(value), str(key).strip()
        if isinstance(row, BadInput):
            yield line, BadRow(row.message, key)
        elif is_source(key):
            yield line, {**row, "path": key}
        else:
            is_youtube_id = len(key) == 11 and (under or "url" in row)
            yield line, {**row, "video_id": f"v_{key}" if is_youtube_id else key}


class ActivityNet:
    """Reads ActivityNet as one record per video, with its annotations as segments."""

    def detect(self, manifest: Manifest) -> bool:
        entries = _first_entries(manifest)
        lists = [one["annotations"] for one in entries if isinstance(one.get("annotations"), list)]
        items = [item for some in lists for item in some if isinstance(item, dict)]
        if items and not any("segment" in item for item in items):
            return False
        match entries:
            case [{"annotation": [{"segment": _, "label": _}, *_]}, *_]:  # COIN
                return True
        return any("annotations" in one or "duration_second" in one for one in entries)

    def read(self, manifest: Manifest) -> Entries:
        for entry in _read(manifest, lambda: _videos(manifest), _ACTIVITYNET):
            try:
                yield _with_segments(manifest, entry) if isinstance(entry, Record) else entry
            except BadInput as error:
                yield manifest.reject(entry.line, entry.source, error)


def _with_segments(manifest: Manifest, record: Record) -> Record:
    extra = dict(record.extra)
    annotations = extra.pop("annotations", None) or extra.pop("annotation", None) or []
    annotations = annotations if isinstance(annotations, list) else [annotations]
    segments = tuple(map(_segment, annotations))
    for segment, annotation in zip(segments, annotations, strict=True):
        classes.keep_id(manifest, segment.label, annotation.get("label_id"))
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
    raise BadInput("bad_span", f'{annotation!r:.60} has no "segment": [start, end]. Add one.')


class ActivityNetCaptions:
    """Reads ActivityNet Captions as one record per sentence, with its span."""

    def detect(self, manifest: Manifest) -> bool:
        return any("timestamps" in entry for entry in _first_entries(manifest))

    def read(self, manifest: Manifest) -> Entries:
        return _read(manifest, lambda: _videos(manifest), _CAPTIONS)


def _sentences_key(manifest: Manifest) -> str:
    """Finds the list beside `videos` that captions them; COCO's style has other names for it."""
    match _members(manifest):
        case {"videos": list(), "sentences": list()}:
            return "sentences"
        case {"videos": list(), "annotations": [{"video_id": _, "caption": _}, *_]}:
            return "annotations"
    return ""


class MsrVtt:
    """Joins `videos` to `sentences`. The files are already cut, so the times set no span."""

    def detect(self, manifest: Manifest) -> bool:
        return not manifest.options.rows and bool(_sentences_key(manifest))

    def read(self, manifest: Manifest) -> Entries:
        return _read(manifest, lambda: self._rows(manifest), _MSRVTT)

    def _rows(self, manifest: Manifest) -> Rows:
        by_video: dict[str, list[tuple[int, Row]]] = {}
        for line, _, value in jsons.entries(manifest, _sentences_key(manifest)):
            if isinstance(sentence := jsons.as_row(value), BadInput):
                yield line, sentence
            else:
                by_video.setdefault(str(sentence.get("video_id")), []).append((line, sentence))
        listed = set()
        for line, _, value in jsons.entries(manifest, "videos"):
            if isinstance(video := jsons.as_row(value), BadInput):
                yield line, video
                continue
            listed.add(name := str(video.get("video_id", video.get("id"))))
            sentences = by_video.get(name, [(line, {})])
            sentences.sort(key=lambda pair: str(pair[1].get("sen_id")).zfill(20))
            if manifest.options.captions != "each":
                yield line, {**video, "caption": [each.get("caption") for _, each in sentences]}
            else:
                yield from ((number, video | sentence) for number, sentence in sentences)
        for name in sorted(by_video.keys() - listed):
            for line, _ in by_video[name]:
                yield line, BadRow(f"The sentence's video {name} is not among the videos.", name)


class LabelStudio:
    """Reads Label Studio's exports as one record per labelled range, or else per video."""

    def detect(self, manifest: Manifest) -> bool:
        shape = manifest.once(jsons.outline)
        table = manifest.once(open_table) if shape or manifest.suffix == ".csv" else None
        names = set(table.columns if table and not manifest.options.rows else ())
        return {"annotation_id", "annotator"} <= names or {"data", "annotations", "id"} <= names

    def read(self, manifest: Manifest) -> Entries:
        tasks = manifest.once(open_table)

        def rows() -> Rows:
            for line, task in tasks.rows() if tasks else ():
                found = _task_rows(manifest, task) if isinstance(task, dict) else [task]
                yield from ((line, row) for row in found)

        layout = Layout({"frame_range": "frame_range"})
        return read_rows(manifest, grid.ragged("json", rows), layout)


def _frame_range(span: Any) -> str:
    match span:
        case {"start": int(first), "end": int(last)}:  # Counted from 1, and both included.
            return f"{max(first - 1, 0)}:{last}"
    return str(span)


def _task_rows(manifest: Manifest, task: Row) -> Iterator[Row]:
    task = {name: cells.nested(cell) for name, cell in task.items()}
    match task:
        case {"data": dict(row), "annotations": list(done)}:
            kept = (one for one in done if isinstance(one, dict) and not one.get("was_cancelled"))
            values = [result.get("value") for one in kept for result in one.get("result") or ()]
        case _:
            values = [item for cell in task.values() if type(cell) is list for item in cell]
            row = {n: v for n, v in task.items() if "{" not in str(v)[:2] and n not in _HISTORY}
    name = next((name for name in row if is_source(row[name])), "video")
    path = (
        unquote(uploaded[1]) if (uploaded := _SERVED.match(str(row.get(name)))) else row.get(name)
    )
    if uploaded and not manifest.locator.has(manifest.locate(str(path))):
        path = re.sub("^[0-9a-f]{8}-", "", str(path))  # which an upload gets before its name
    row = {key: cell for key, cell in row.items() if key != name} | {"path": path}
    spans: list[Row] = []
    for value in values:
        match value:
            case {"ranges": list(ranges), "timelinelabels": labels}:
                spans += [{"frame_range": _frame_range(span), "label": labels} for span in ranges]
            case {"start": start, "end": end, "labels": labels}:
                spans.append({"start": start, "end": end, "label": labels})
            case {"choices": labels}:
                row["label"] = labels
            case {"text": captions}:
                row["caption"] = captions
    row |= {"label": row.pop("choice")} if "choice" in row and "label" not in row else {}
    yield from (row | span for span in spans or [{}])
