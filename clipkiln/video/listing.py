"""Works out a stream's frames, and when and how each is shown, from its packets or its decoder."""

from dataclasses import dataclass, replace

import numpy as np
from av.video.stream import VideoStream
from numpy.typing import NDArray

from clipkiln.video.display import Layout, displayed_sizes
from clipkiln.video.ending import last_frame_seconds, stated_last_seconds
from clipkiln.video.packets import NO_TIME, Packets, damaged, is_format
from clipkiln.video.source import check_size
from clipkiln.video.timeline import Timeline

# Here one packet is one frame, and its time names it. Other streams are decoded from the start
# and counted, since only the decoder's output order can be trusted.
_TIMED_FORMATS = ("mov", "matroska", "mpegts", "flv", "gif")
_TIMED_CODECS = ("h264", "hevc", "vp9", "av1", "mpeg4", "mjpeg", "prores", "ffv1", "png", "gif")
_INTERLACED_FIELD_ORDERS = (2, 3, 4, 5)


def times_name_frames(stream: VideoStream, packets: Packets, later: list[Layout]) -> bool:
    """Whether each packet is one frame with a time of its own. `later` are later layouts."""
    codec, container = stream.codec_context, stream.container
    in_fields = codec.field_order in _INTERLACED_FIELD_ORDERS or any(x.interlaced for x in later)
    return (
        is_format(container, *_TIMED_FORMATS)
        and codec.codec.canonical_name in _TIMED_CODECS
        and not (in_fields and is_format(container, "mpegts"))
        and NO_TIME not in packets.pts
        and bool(np.all(np.diff(np.sort(packets.pts))))
        and not packets.clock_restarts
    )


@dataclass(frozen=True)
class Listing:
    """A stream's frames, in the order in which they are shown."""

    ticks: NDArray[np.int64]
    keyframes: NDArray[np.bool_]
    layouts: list[Layout]
    layout_numbers: NDArray[np.int64]
    """Each frame's position in `layouts`."""
    packet_numbers: NDArray[np.int64]
    """Each frame's packet, if the stream is timed."""

    @classmethod
    def of_packets(
        cls, packets: Packets, first_pts: int, changes: list[tuple[int, Layout]]
    ) -> "Listing":
        """Lists a timed stream. `changes` has the packet at which each layout begins."""
        is_shown = ~packets.hidden & (packets.pts >= first_pts)
        is_shown[: packets.key.argmax()] = False
        if not len(shown := np.flatnonzero(is_shown)):
            raise damaged("no frame can be decoded")
        shown = shown[np.argsort(packets.pts[shown])]
        layouts = list(dict.fromkeys(layout for _, layout in changes))
        latest = np.searchsorted([number for number, _ in changes], shown, side="right") - 1
        numbers = np.array([layouts.index(layout) for _, layout in changes])[latest]
        return cls(packets.pts[shown], packets.key[shown], layouts, numbers, shown)

    @classmethod
    def of_frames(
        cls,
        stream: VideoStream,
        packets: Packets,
        rows: list[tuple[int, bool, int]],
        layouts: list[Layout],
    ) -> "Listing":
        """Lists decoded frames, each given as its time, its key flag and its layout's number."""
        if not rows:
            raise damaged("no frame can be decoded")
        pts, keyframes, numbers = np.array(rows, np.int64).T
        for ticks in (packets.dts[~packets.hidden], pts, np.sort(pts)):
            if len(ticks) == len(pts) and NO_TIME not in ticks and np.all(np.diff(ticks) > 0):
                break
        else:
            step = 1 / (_frame_rate(stream) * float(stream.time_base or 1))
            ticks = np.round(np.arange(len(pts)) * step).astype(np.int64)
        return cls(ticks, keyframes > 0, layouts, numbers, np.empty(0, np.int64))

    @property
    def interlaced(self) -> NDArray[np.bool_]:
        return np.array([layout.interlaced for layout in self.layouts])[self.layout_numbers]

    def timeline(
        self, stream: VideoStream, packets: Packets, orientation: tuple[str, ...]
    ) -> Timeline:
        known = displayed_sizes(self.layouts, stream.sample_aspect_ratio, orientation)
        for height, width in known.tolist():
            check_size(height, width)
        sizes, rate = known[self.layout_numbers], _frame_rate(stream)
        seconds = (self.ticks - self.ticks[0]) * float(stream.time_base or 1)
        last = last_frame_seconds(seconds, stated_last_seconds(stream, packets), rate)
        first_size = tuple(sizes[0].tolist())
        timeline = Timeline(seconds, float(seconds[-1]) + last, self.keyframes, first_size, rate)
        return replace(timeline, sizes=sizes) if np.any(sizes != sizes[0]) else timeline


def _frame_rate(stream: VideoStream) -> float:
    return float(stream.average_rate or stream.guessed_rate or 25)
