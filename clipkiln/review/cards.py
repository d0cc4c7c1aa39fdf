"""Describes clips for the page."""

import math
from typing import Any

from clipkiln.review.catalog import Clip
from clipkiln.review.requests import ClipEdits
from clipkiln.review.states import State, States, extent, remainder

_SHOWN_APART = {"key", "source", "start", "end", "kept", "reason", "explanation", "caption"}


def edits_of(clip: Clip, state: State) -> ClipEdits:
    left = remainder(clip, state.cuts)
    return ClipEdits.model_construct(
        drop=left is None, trim=left if state.cuts else None, caption=state.caption, crop=state.crop
    )


def card(states: States, clip: Clip) -> dict[str, Any]:
    (row,) = states.catalog.table.slice(clip.number, 1).to_pylist()
    state, view = states.of(clip), clip.outcome.view
    start, end = extent(clip) if clip.span else (0, 0)
    _, height, width = clip.outcome.shape
    return {
        "key": row["key"] or f"row-{clip.number}",
        "source": row["source"],
        "start": start,
        "end": end,
        "stored": clip.outcome.span if row["kept"] else None,
        "part": view.part if view and row["kept"] else (0, 0, 1, 1),
        "flipped": bool(view and view.flipped and row["kept"]),
        "aspect": width / height if height and row["kept"] else row["source_aspect"] or 16 / 9,
        "caption": states.caption(clip),
        "awaits_captioner": not state.caption and states.own_caption(clip) is None,
        "labels": [label for label in row["labels"] or () if label],
        "columns": {
            name: value
            for name, value in row.items()
            if name not in _SHOWN_APART and value is not None and value != ""
            if not isinstance(value, list)
            and (not isinstance(value, float) or math.isfinite(value))
        },
        "scores": list(clip.outcome.scores),
        "reason": row["reason"] or "",
        "message": row["explanation"] or "",
        "editable": bool(row["key"]),
        "dropped": bool(states.dropped[clip.number]),
        "edit": edits_of(clip, state).model_dump(),
    }
