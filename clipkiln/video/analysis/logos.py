"""Compares the edges of pictures, and finds logos: the edges that unrelated pictures share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from clipkiln.video.analysis.boxes import cells_of
from clipkiln.video.analysis.thumbnails import LUMA, Box, Pictures

Edges = NDArray[np.int8]
"""The luma's slope down and across at each pixel, capped, shaped (H, W, 2)."""

_EDGE_CAP, _LEAST_EDGE = 24, 6
_LEAST_PICTURES, _MOST_LIKENESS = 3, 0.15
# Two pictures show one view if this share of their cells, black ones aside, have one colour.
_SAME_SHARE, _SAME_LEVELS, _BLACK_LEVELS = 0.4, 16, 20
# A logo is a patch in which this share of the pixels have an edge that stays.
_PATCH, _LEAST_DENSITY, _LEAST_PIXELS, _MOST_AREA = 9, 0.2, 40, 0.15


def edges_of(picture: Pictures) -> Edges:
    slopes = np.stack(np.gradient(picture @ LUMA), axis=-1)
    return np.asarray(slopes.clip(-_EDGE_CAP, _EDGE_CAP), np.int8)


def likeness(first: Edges, second: Edges) -> float:
    """Returns the correlation of two sets of edges: 1 if they are the same, and 0 if unrelated."""
    a, b = first.ravel().astype(np.float32), second.ravel().astype(np.float32)
    return float(np.vecdot(a, b) / np.sqrt((np.vecdot(a, a) + 1) * (np.vecdot(b, b) + 1)))


@dataclass(frozen=True)
class Look:
    """What is kept of a picture to compare it with others."""

    edges: Edges
    colours: NDArray[np.int16]
    """The mean colour of each cell in a coarse grid."""

    @classmethod
    def of(cls, picture: Pictures) -> "Look":
        cells = Image.fromarray(picture).resize((16, 9), Image.Resampling.BOX)
        return cls(edges_of(picture), np.asarray(cells, np.int16))

    def has_edges_of(self, other: "Look") -> bool:
        """Judges by the pictures' middles, where no logo is."""
        rows, columns = cells_of((0.2, 0.2, 0.8, 0.7), self.edges.shape)
        middle = np.s_[rows.start : rows.stop : 2, columns.start : columns.stop : 2]
        return likeness(self.edges[middle], other.edges[middle]) >= _MOST_LIKENESS

    def has_view_of(self, other: "Look") -> bool:
        """Also holds where a subject moves in the middle, before the same background."""
        lit = np.maximum(self.colours, other.colours).max(axis=2) > _BLACK_LEVELS
        same = np.abs(self.colours - other.colours).max(axis=2) < _SAME_LEVELS
        return bool((same & lit).sum() > _SAME_SHARE * lit.sum()) or self.has_edges_of(other)


def unlike(looks: Sequence[Look], are_alike: Callable[[Look, Look], bool]) -> list[Look]:
    """Picks pictures of which no two are alike."""
    kept: list[Look] = []
    for look in looks:
        if not any(are_alike(look, other) for other in kept):
            kept.append(look)
    return kept


def find_logos(views: Sequence[Look], moments: Sequence[Look]) -> list[Box]:
    """Finds logos in pictures of different `views`, or else in different `moments` of few views.

    In few views the background may stay too. So there, all that stays must lie in corners.
    """
    if len(views) >= _LEAST_PICTURES:
        return _staying([view.edges for view in views])
    boxes = _staying([moment.edges for moment in moments])
    return boxes if all(map(_is_in_corner, boxes)) else []


def _is_in_corner(box: Box) -> bool:
    left, top, right, bottom = box
    return (right < 0.35 or left > 0.65) and (bottom < 0.3 or top > 0.7)


def _staying(unrelated: Sequence[Edges]) -> list[Box]:
    """Finds what is drawn at one place on most of these pictures, even if it is translucent."""
    if len(unrelated) < _LEAST_PICTURES:
        return []
    import cv2  # comes with RapidOCR

    directions = np.zeros(unrelated[0].shape, np.float32)
    for edges in unrelated:
        slopes = edges.astype(np.float32)
        sizes = np.hypot(slopes[..., :1], slopes[..., 1:])
        directions += slopes / sizes.clip(_LEAST_EDGE)
    # Few pictures can agree by chance, so they must agree more closely.
    least = min(0.92, 0.3 + 1.1 / np.sqrt(len(unrelated)))
    stays = np.hypot(*directions.transpose(2, 0, 1)) > least * len(unrelated)
    stays &= (stays.mean(axis=1) < 0.4)[:, None] & (stays.mean(axis=0) < 0.4)  # the edges of bars
    dense = cv2.blur(stays.astype(np.float32), (_PATCH, _PATCH)) > _LEAST_DENSITY
    joined = cv2.dilate(dense.astype(np.uint8), np.ones((_PATCH, _PATCH), np.uint8))
    _, labels, stats, _ = cv2.connectedComponentsWithStats(joined)
    height, width = stays.shape
    counts = np.bincount(labels[stays & dense], minlength=len(stats))
    return [
        (left / width, top / height, (left + across) / width, (top + down) / height)
        for (left, top, across, down, _), count in zip(stats[1:].tolist(), counts[1:], strict=True)
        if count >= _LEAST_PIXELS and across * down < _MOST_AREA * stays.size
    ]
