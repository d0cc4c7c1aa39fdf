"""Gives roles to the columns whose values leave no doubt: videos, splits and one-hot labels."""

import re
from dataclasses import replace

from clipkiln.manifests.manifest import Manifest
from clipkiln.manifests.media import is_plain_video
from clipkiln.manifests.roles.layout import Layout
from clipkiln.manifests.splits import SPLITS
from clipkiln.manifests.tabular import cells, columns
from clipkiln.manifests.tabular.grid import Table

_NO_CLASS = re.compile(r"(?i)((is|has)[_ ]|unnamed|column_).*|(.*[_ ])?(id|index)|keep|drop|[0-9]+")


def completed(manifest: Manifest, table: Table, layout: Layout) -> Layout:
    if table.media and "path" not in manifest.options.columns:
        # Beside a column that names videos, one that holds images has their thumbnails.
        videos = [
            name for row in table.sample[:1] for name in row if is_plain_video(str(row[name]))
        ]
        if table.media[0] in videos or not videos:
            layout = replace(layout, fixed={"path": table.media[0]})
    roles = layout.roles(manifest.options.columns, table.columns)
    used = {name for choice in roles.values() for name in columns.named_in(choice)}
    found = {name: [row.get(name) for row in table.sample] for name in table.columns}
    found = {
        name: [cell for cell in some if cell not in (None, "")] for name, some in found.items()
    }
    free = {name: some for name, some in found.items() if some and name not in used}
    for name in () if "split" in roles else free:
        if SPLITS.issuperset(str(cell).strip().lower() for cell in free[name]):
            layout = replace(layout, fallback={"split": name} | layout.fallback)
    if label := columns.find(roles.get("label", ""), table.columns):
        # A single list such as [0, 2] shows that the others hold ids too.
        vectors = [cells.flags(cell) or [] for cell in found[label]]
        widths = {len(vector) for vector in vectors}
        is_hot = len(widths) == 1 and min(widths) > 1 and any(v != [0, 1] for v in vectors)
        return replace(layout, one_hot=[label]) if is_hot else layout
    # One odd cell, or one in twenty, fails its own row.
    odd = {name: [cell for cell in some if not cells.flags([cell])] for name, some in free.items()}
    names = [
        name
        for name, some in free.items()
        if len(odd[name]) <= min(1 + len(some) // 20, len(some) // 3)
        and not _NO_CLASS.fullmatch(name)
    ]
    is_wanted = "label" not in roles and not (manifest.purpose.captions and roles.get("caption"))
    if is_wanted and names[1:] and 2 * len(names) > len(free):
        manifest.note(f"the labels are the columns that hold a 1, of {', '.join(names):.200}.")
        return replace(layout, fallback=layout.fallback | {"label": ""}, one_hot=names)
    return layout
