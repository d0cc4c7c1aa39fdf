"""Works out from the files on disk how a table's columns make up their names."""

import re
from collections.abc import Iterator
from itertools import islice

from clipkiln import files
from clipkiln.manifests.manifest import Manifest
from clipkiln.manifests.tabular.grid import Row, is_source

_NAMES_TRIED = 50


def templates(manifest: Manifest, row: Row, video_id: str) -> Iterator[str]:
    """Yields a template, such as `{id}_{start:06d}.mp4`, for each file with the id in its name."""
    cells = {
        str(cell): name
        for name, cell in reversed(row.items())
        if type(cell) in (str, int) and 0 < len(str(cell)) < 200 and re.fullmatch(r"[\w ]+", name)
    }
    if not cells or not video_id or files.is_url(manifest.root):
        return
    pieces = (
        f"(?<![0-9])0*{cell}(?![0-9])" if cell.isdecimal() else re.escape(cell)
        for cell in sorted(cells, key=len, reverse=True)
    )
    pattern = re.compile("|".join(pieces))

    def field(match: re.Match[str]) -> str:
        if match[0] in cells:
            return f"{{{cells[match[0]]}}}"
        name = next(name for cell, name in cells.items() if cell.zfill(len(match[0])) == match[0])
        return f"{{{name}:0{len(match[0])}d}}"

    for folder in ("", "videos/"):
        names = manifest.locator.names(files.join(manifest.root, folder))
        likely = (name for name in names if video_id in name and is_source(name))
        for name in sorted(islice(likely, _NAMES_TRIED)):
            stem, _, ending = name.rpartition(".")
            if not {"{", "}"} & set(name):
                yield f"{folder}{pattern.sub(field, stem)}.{ending}"
