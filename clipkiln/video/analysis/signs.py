"""Tells text that was laid over a picture from a sign in the scene."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from clipkiln.video.analysis.boxes import cells_of, grown
from clipkiln.video.analysis.logos import Edges, Look, likeness
from clipkiln.video.analysis.thumbnails import Box

# Correlations of edges, above or below which a part of the picture counts as such.
_UNTOUCHED, _STAYED, _CHANGED = 0.8, 0.6, 0.35
_LEAST_CHANGE, _AT_THE_SIDE = 0.5, 0.002


@dataclass
class Sample:
    """A frame in which text was detected."""

    frame: int
    look: Look
    texts: list[Box]
    partners: list[Edges]
    """The edges of frames a moment before and after this one."""
    is_footage: bool
    """False for a title card or a slide, whose text is its content."""


def is_overlay(box: Box, sample: Sample, samples: Sequence[Sample], only_one_view: bool) -> bool:
    """Text is an overlay if it stays while the picture changes, or goes while the picture stays.

    Otherwise only its place can tell: that of a subtitle, or a corner if the view never changes.
    """
    own = sample.look.edges
    inside, near = (cells_of(part, own.shape) for part in (box, grown(box, 0.1, 0.15)))
    is_scenery = np.ones((*own.shape[:2], 1), np.int8)
    for text in sample.texts:
        is_scenery[cells_of(grown(text, 0.015, 0.025), own.shape)] = 0

    def text_likeness(other: Edges) -> float:
        """Leaves out the lines that run right through the box, such as the edge of a bar."""
        both = np.array([own[inside], other[inside]])
        for axis in (1, 2):
            both -= np.median(both, axis, keepdims=True).astype(np.int8)
        return likeness(*both)

    def scenery_likeness(other: Edges) -> list[float]:
        """Compares the text's surroundings, and then the whole picture."""
        parts = (near, np.s_[::3, ::3])
        return [likeness(own[p] * is_scenery[p], other[p] * is_scenery[p]) for p in parts]

    def has_changed(other: Edges) -> bool:
        """Two plain grounds are not alike either, but nothing has changed between them."""
        change = np.abs((own - other) * is_scenery).mean()
        return bool(change > _LEAST_CHANGE and max(scenery_likeness(other)) < _CHANGED)

    left, top, right, bottom = box
    height, width = own[inside].shape[:2]
    is_steady = any(text_likeness(other) > _STAYED for other in sample.partners)
    in_corner = (right < 0.3 or left > 0.7) and (bottom < 0.2 or top > 0.8) and width > 1.5 * height
    if is_steady and (is_subtitle(box) or (in_corner and only_one_view)):
        return True
    if min(left, 1 - right) < _AT_THE_SIDE and right - left < 0.5:
        return False  # the frame cuts it off, and it is no ticker
    for other in (*sample.partners, *(other.look.edges for other in samples)):
        same = text_likeness(other)
        if same > _STAYED and has_changed(other):
            return True
        can_go = sample.is_footage and is_steady and width > 2.5 * height
        if can_go and same < _CHANGED and min(scenery_likeness(other)) > _UNTOUCHED:
            return True
    return False


def is_subtitle(box: Box) -> bool:
    """Tells whether a line of text is centred and low, and no taller than a subtitle."""
    left, top, right, bottom = box
    return abs(left + right - 1) < 0.08 and bottom > 0.72 and bottom - top < 0.16
