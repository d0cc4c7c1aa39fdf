"""Names the camera's own motion, from the flow of a picture's blocks.

A motion is three numbers: how far the background moves down, right, and outwards near its edge.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from clipkiln.video.analysis.flow import Flow

Motions = NDArray[np.float64]

# For each of a motion's numbers, its name where it is negative and where positive. The picture
# moves against the camera.
_NAMES = (("tilt_down", "tilt_up"), ("pan_right", "pan_left"), ("zoom_out", "zoom_in"))
# Speeds are in percent of the picture's side a second.
_LEAST_SPEED, _MOST_SHAKE = 1.2, 4.0
# The camera is fixed if this share of the edges that its motion would have moved has stayed.
_LEAST_STILL, _VISIBLE_LEVELS = 0.3, 2
_ZOOM_RADIUS, _FAST_PIXELS = 20, 2.5


def name_motion(steps: Sequence[Sequence[tuple[Flow, float]]]) -> str:
    """Names a clip's motion. Each step is a flow and its seconds, and perhaps a shorter one."""
    speeds = np.array([_speed(step) for step in steps])
    steady = np.median(speeds, axis=0)
    second, first = np.sort(np.abs(steady))[-2:]
    restless = np.median(np.linalg.norm(speeds, axis=1))
    if first < _LEAST_SPEED:
        return "static" if restless < _MOST_SHAKE else "mixed"
    axis = int(np.abs(steady).argmax())
    turns_back = np.mean(speeds[:, axis] / steady[axis] < -0.5) > 0.25
    if second > first / 2 or first < restless / 2 or turns_back:
        return "mixed"
    return _NAMES[axis][int(steady[axis] > 0)]


def _speed(step: Sequence[tuple[Flow, float]]) -> Motions:
    (flow, seconds), (quick_flow, quick_seconds) = step[0], step[-1]
    motion, support = _fit(flow)
    if quick_flow is not flow:
        quick, quick_support = _fit(quick_flow)
        quick *= seconds / quick_seconds
        if np.linalg.norm(quick) > _FAST_PIXELS and quick_support > 2 * support:
            motion = quick
    if _still_share(flow, motion) > _LEAST_STILL:
        return np.zeros(3)
    return motion / seconds * 100 / len(flow.before)


def _fit(flow: Flow) -> tuple[Motions, float]:
    """Returns the motion that most blocks follow, and how much detail those blocks hold.

    Outer blocks count for more, because subjects are mostly in the middle.
    """
    outwards = flow.places / _ZOOM_RADIUS
    terms = np.dstack([np.broadcast_to(np.eye(2), (len(outwards), 2, 2)), outwards])
    certainty = flow.certainty * (outwards**2).sum(axis=1)[:, None, None]
    weighted = terms.mT @ certainty
    normal, target = weighted @ terms, (weighted @ flow.shifts[..., None])[..., 0]
    # Each block's own shift is a first guess, and so are zooms of several speeds.
    zooms = np.outer([-3, -1.5, -0.5, 0, 0.5, 1.5, 3], [0, 0, 1])
    motions = np.vstack([np.pad(flow.shifts, [(0, 0), (0, 1)]), zooms])
    for pixels in (0.4, 0.2, 0.08):
        errors = flow.shifts - np.einsum("bij,mj->mbi", terms, motions)
        squares = np.einsum("mbi,bij,mbj->mb", errors, flow.certainty, errors)
        tolerance = pixels + 0.15 * np.linalg.norm(motions, axis=1, keepdims=True)
        weights = 1 / (1 + squares / tolerance**2) ** 2
        matrices = np.einsum("mb,bij->mij", weights, normal) + 0.02 * np.eye(3)
        motions = np.linalg.solve(matrices, (weights @ target)[..., None])[..., 0]
    support = weights @ np.trace(certainty, axis1=1, axis2=2)
    return motions[support.argmax()], float(support.max())


def _still_share(flow: Flow, motion: Motions) -> float:
    """Returns the share of the pixels that did not change, of those that `motion` would change."""
    side = len(flow.before)
    outwards = (np.indices((side, side)) - (side - 1) / 2) / _ZOOM_RADIUS
    shifts = motion[:2, None, None] + motion[2] * outwards
    shifts /= np.linalg.norm(shifts, axis=0).clip(1)
    expected = np.abs((np.gradient(flow.before) * shifts).sum(axis=0))
    weights = (expected > _VISIBLE_LEVELS) * (outwards**2).sum(axis=0)
    stayed = np.abs(flow.after - flow.before) < expected / 4
    return float((weights * stayed).sum() / (weights.sum() + 20))
