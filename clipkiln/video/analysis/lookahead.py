"""Tells where scenes change while a source is being decoded, by holding back some of its frames.

Small frames are held for long enough to give the final answer. For large ones it is a forecast,
which the measuring of the whole source may overrule.
"""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from av import VideoFrame

from clipkiln.video.analysis import cuts
from clipkiln.video.analysis.analyst import Analyst
from clipkiln.video.timeline import FrameIndices

HELD_BYTES = 256_000_000
# A hard cut is told from a flash or a jolt within these frames at either side.
_LEAST_AHEAD, _LEAST_BEHIND = 32, 24


class Foreseen(NamedTuple):
    number: int
    frame: VideoFrame
    opens_scene: bool
    in_transition: bool


def foreseen_frames(analyst: Analyst, frames: FrameIndices, threshold: float) -> Iterator[Foreseen]:
    """Decodes these consecutive frames, and leaves the analyst with their thumbnails.

    It gives up at once if too few of them fit in memory, as happens above 8-bit 1080p.
    """
    first, last = int(frames[0]), int(frames[-1])
    held: deque[VideoFrame] = deque()
    given, was_in_transition = 0, False
    for index, frame in analyst.thumbnails.decode(frames):
        analyst.thumbnails.add(index, frame)
        bits = frame.height * frame.width * frame.format.padded_bits_per_pixel
        room = min(8 * HELD_BYTES // bits, cuts.BLOCK_FRAMES + cuts.CONTEXT_FRAMES)
        if room < 2 * _LEAST_AHEAD:
            return
        held.append(frame)
        if len(held) < room and index < last:
            continue
        ahead = min(max(_LEAST_AHEAD, room // 3), cuts.CONTEXT_FRAMES)
        # Where a transition ends depends on much of what came before it.
        for context in (_LEAST_BEHIND, cuts.CONTEXT_FRAMES)[ahead == cuts.CONTEXT_FRAMES :]:
            behind = min(given, context)
            strengths, transitions = analyst.examine(first + given - behind, index + 1)
            if not (was_in_transition or transitions.any()):
                break
        for place in range(behind, behind + len(held) - ahead * (index < last)):
            in_transition = bool(transitions[place])
            opens = not given or strengths[place] >= threshold or in_transition != was_in_transition
            yield Foreseen(first + given, held.popleft(), bool(opens), in_transition)
            given, was_in_transition = given + 1, in_transition
