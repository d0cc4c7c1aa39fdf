"""What a sample's `meta` is told on reading: the source's frame rate, and the drawn geometry."""

from collections.abc import Mapping
from typing import Any

from clipkiln.geometry import CropStep, FlipStep, Geometry


def source_fps(meta: Mapping[str, Any]) -> float:
    """Works out the source's frame rate from the stored frames' numbers and times."""
    indices, times = meta["frame_indices"], meta["pts_seconds"]
    frames, seconds = max(indices) - min(indices), max(times) - min(times)
    if not frames or not seconds:
        return float(meta["fps"])
    measured = frames / seconds
    # Matroska rounds times to milliseconds, so a round rate that fits them is the better answer.
    slack = 1e-3 if all(round(time, 3) == time for time in times) else 2e-6
    strided = meta["fps"] * round(frames / (len(indices) - 1))
    for rate in (strided, round(measured), round(measured * 1.001) / 1.001):
        if rate and abs(frames / rate - seconds) <= slack:
            return float(rate)
    return float(measured)


def drawn_geometry(geometry: Geometry) -> dict[str, Any]:
    """Folds the steps into the stored frame's box that is shown, and whether it is mirrored."""
    rows, columns = geometry.input_size
    top, left, height, width, flipped = 0.0, 0.0, float(rows), float(columns), False
    for step in geometry.steps:
        if isinstance(step, FlipStep):
            flipped = not flipped
            continue
        if isinstance(step, CropStep):
            down, across = height / rows, width / columns
            before = columns - step.left - step.width if flipped else step.left
            top, left = top + step.top * down, left + before * across
            height, width = step.height * down, step.width * across
        rows, columns = step.height, step.width
    return {"crop_box": [top, left, height, width], "flipped": flipped}
