"""Reads editors' cut lists: an EDL, subtitles, or a table of times that names no video."""

import re

from clipkiln import files
from clipkiln.errors import BadInput, UsageError
from clipkiln.manifests import media, subtitles
from clipkiln.manifests.manifest import Entries, Manifest
from clipkiln.manifests.roles import lookalikes
from clipkiln.manifests.roles.layout import Layout
from clipkiln.manifests.roles.rows import read_rows
from clipkiln.manifests.tabular import columns, grid
from clipkiln.manifests.tabular.opening import open_table

_EVENT = re.compile(r"[0-9]+\s+(\S+)\s+(\S+)\s.*?" + r"\s*([0-9:;]{8})([:;.,][0-9]{2})" * 4)
_CLIP_NAME = re.compile(r"\*\s*(FROM|TO) CLIP NAME:\s*(.+)", re.IGNORECASE)


class CutList:
    def detect(self, manifest: Manifest) -> bool:
        return manifest.once(_table) is not None

    def read(self, manifest: Manifest) -> Entries:
        if (table := manifest.once(_table)) is None:
            raise UsageError(f"{manifest.name} is no list of times. Leave format= out.")
        own = {} if all(row.get("path") for row in table.sample) else {"path": _video(manifest)}
        layout = Layout(fallback={"caption": "name"}, fixed={"path": "path"})
        return read_rows(manifest, table.mapped(lambda row: own | row), layout)


def _table(manifest: Manifest) -> grid.Table | None:
    if manifest.is_file and manifest.suffix in (".edl", *subtitles.SUFFIXES):
        read = _events if manifest.suffix == ".edl" else _cues
        return grid.ragged("csv", lambda: read(manifest))
    chosen = manifest.options.columns.get("path")
    if (chosen and not media.is_plain_video(chosen)) or not (table := manifest.once(open_table)):
        return None
    found = lookalikes.values(table.sample)
    if table.columns[:2] == ["1", "2"] and len(table.columns) <= 3:
        # Whole numbers may as well be ids and labels.
        is_timed = chosen or re.search("[.:]", str(found.get("1"))) or _namesakes(manifest)
        if not (is_timed and lookalikes.are_ordered(found.get("1", []), found.get("2", []))):
            return None
        names = ("start", "end", "name")
        return table.mapped(lambda row: dict(zip(names, row.values(), strict=False)))
    has_times = all(columns.usual(role, table.columns) for role in ("start", "end"))
    has_paths = columns.usual("path", table.columns) or lookalikes.path(manifest, found)
    return table if chosen or (has_times and not has_paths and _namesakes(manifest)) else None


def _namesakes(manifest: Manifest) -> list[str]:
    """Lists the videos after which the list is named, as `a-Scenes.csv` is after `a.mp4`."""
    videos = list(filter(media.is_plain_video, manifest.locator.names(manifest.root)))
    name = files.name(manifest.path)
    for end in reversed([mark.start() for mark in re.finditer(r"[-_. ]", name)]):
        if found := [video for video in videos if name[:end] in (video, media.stem(video))]:
            return found
    return []


def _video(manifest: Manifest) -> str:
    chosen = manifest.options.columns.get("path")
    found = [chosen] if chosen else _namesakes(manifest)
    if len(found) != 1:
        raise UsageError(f"{manifest.name} names no video. Name it, as in columns.path=a.mp4")
    manifest.note(f"its times are those of {found[0]}.")
    return found[0]


def _cues(manifest: Manifest) -> grid.Rows:
    try:
        for number, cue in enumerate(subtitles.read_cues(manifest.path), 1):
            yield number, dict(zip(("start", "end", "caption"), cue, strict=True))
    except BadInput as error:
        yield 1, error


def _events(manifest: Manifest) -> grid.Rows:
    """Yields the stretch of its source that each picture event of a CMX 3600 list uses."""
    rows: list[tuple[int, grid.Row]] = []
    row: grid.Row = {}
    mark, is_dissolve = ":", False
    for number, line in manifest.lines():
        if line.startswith("FCM:"):
            mark = ":" if "NON" in line.upper() else ";"
        elif event := _EVENT.fullmatch(line.strip()):
            start, end = (event[n] + event[n + 1].replace(":", mark) for n in (3, 5))
            is_dissolve = row.get("start", 0) == row.get("end")
            row = {"reel": event[1], "start": start, "end": end}
            if grid.names_a_file(manifest, event[1]):
                row["path"] = event[1]
            if re.search("V|B", event[2]) and event[1] not in ("BL", "BLACK") and start != end:
                rows.append((number, row))
        elif (name := _CLIP_NAME.fullmatch(line.strip())) and not (is_dissolve and name[1] != "TO"):
            row["path"] = name[2]
    return iter(rows)
