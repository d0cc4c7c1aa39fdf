"""Lists a stream's packets without decoding them. Headers miscount frames; packets rarely do."""

from dataclasses import dataclass, replace
from typing import Any

import av
import numpy as np
from av.container import Container, InputContainer
from av.packet import Packet
from av.stream import Discard
from av.video.stream import VideoStream
from numpy.typing import NDArray

from clipkiln.errors import BadInput
from clipkiln.util.heartbeat import beat
from clipkiln.video.headers import Headers

NO_TIME = np.iinfo(np.int64).min
_SHORTFALL_SECONDS = 0.25
_MOST_KEPT_BYTES, _MOST_KEPT_PACKETS = 32_000_000, 4000
_UNKNOWN_AVI_FRAMES = 2**30
"""What FFmpeg writes in the header of an AVI that it records through a pipe."""
_ARRAYS = ("pts", "dts", "duration", "key", "hidden")


@dataclass(frozen=True)
class Packets:
    """One entry per packet, in decoding order. Times are in the stream's time base."""

    pts: NDArray[np.int64]
    dts: NDArray[np.int64]
    duration: NDArray[np.int64]
    key: NDArray[np.bool_]
    hidden: NDArray[np.bool_]
    """Decoded but never shown, as before an edit list's start."""
    kept: "list[Packet[Any]] | None"
    """The packets themselves, if they are few, so that a short video is read only once."""
    reconfigured: bool
    """Whether the container changes the codec's parameters midway."""
    last_position: int
    """The byte of the file at which the last packet starts."""

    def __len__(self) -> int:
        return len(self.pts)

    def first(self, count: int) -> "Packets":
        arrays = {name: getattr(self, name)[:count] for name in _ARRAYS}
        return replace(self, kept=self.kept and self.kept[:count], **arrays)

    @property
    def clock_restarts(self) -> bool:
        """Whether time jumps back, as where recordings were joined end to end."""
        return bool(np.any(np.diff(self.dts[self.dts != NO_TIME]) < 0))


def damaged(cause: str) -> BadInput:
    return BadInput("damaged", f"it is damaged: {cause}. Download or copy it again.")


def is_format(container: Container, *names: str) -> bool:
    return container.format.name.split(",")[0] in names


def list_packets(container: InputContainer, stream: VideoStream, headers: Headers) -> Packets:
    """Lists the stream's whole packets, and shows `headers` those that are key frames."""
    # Matroska declares one duration for all streams, and audio may rightly outlast video.
    by_duration = is_format(container, "matroska", "flv") and container.duration is not None
    others = [other for other in container.streams if other.index != stream.index]
    if not by_duration:
        for other in others:
            other.discard = Discard.all
    rows: list[tuple[int, int, int, bool, bool]] = []
    end_seconds = 0.0
    corrupt: list[int] = []
    reconfigured, position = False, 0
    kept: list[Packet[Any]] | None = []
    room = _MOST_KEPT_BYTES
    try:
        for packet in container.demux() if by_duration else container.demux(stream):
            if not packet.size:
                continue
            beat()
            if by_duration:
                end_seconds = max(end_seconds, _end_seconds(packet))
                if packet.stream_index != stream.index:
                    continue
            if packet.is_corrupt:
                corrupt.append(len(rows))
            if packet.is_keyframe:
                headers.add(len(rows), packet)
            reconfigured = reconfigured or packet.has_sidedata("new_extradata")
            if kept is not None:
                kept.append(packet)
                room -= packet.size
                # Where the codec's parameters change midway, only a seek sends them again.
                if reconfigured or room < 0 or len(kept) > _MOST_KEPT_PACKETS:
                    kept = None
            pts, dts, position = packet.pts, packet.dts, packet.pos or position
            rows.append(
                (
                    NO_TIME if pts is None else pts,
                    NO_TIME if dts is None else dts,
                    packet.duration or 0,
                    packet.is_keyframe,
                    packet.is_discard,
                )
            )
    except (av.InvalidDataError, av.EOFError) as error:
        raise damaged(f"reading stops after packet {len(rows)} ({error.strerror})") from None
    if not rows:
        raise BadInput("truncated", "its video stream holds no frames. Download or copy it again.")
    table = np.array(rows, np.int64).T
    packets = Packets(
        table[0], table[1], table[2], table[3] > 0, table[4] > 0, kept, reconfigured, position
    )

    shortfall = _shortfall(container, stream, packets, end_seconds if by_duration else None)
    if shortfall is None and corrupt == [0] and len(packets) == 1:
        shortfall = "its only frame is incomplete"
    if shortfall is not None:
        raise BadInput("truncated", f"it is cut short: {shortfall}. Download or copy it again.")
    # A parser may flag the picture before the one that the file's end cuts off.
    while corrupt and corrupt[-1] >= max(1, len(rows) - 2):
        packets = packets.first(corrupt.pop())
    for number in corrupt:
        # Where MPEG-TS files were joined, the packets' counters jump just before a key frame.
        if not (is_format(container, "mpegts") and packets.key[number + 1 : number + 3].any()):
            raise damaged(f"packet {number} is incomplete")
    return packets


def _end_seconds(packet: "Packet[Any]") -> float:
    if packet.pts is None or packet.time_base is None:
        return 0.0
    return (packet.pts + (packet.duration or 0)) * float(packet.time_base)


def _shortfall(
    container: InputContainer, stream: VideoStream, packets: Packets, end_seconds: float | None
) -> str | None:
    """How the file falls short of what its header promises, if it does."""
    if is_format(container, "mov") and len(packets) < len(index := stream.index_entries):
        # A fragmented recording indexes each fragment as it goes, and promises no length.
        listed = index[len(index) - 1].timestamp - index[0].timestamp + packets.duration.max()
        unlisted_seconds = ((stream.duration or 0) - int(listed)) * (stream.time_base or 0)
        if len(packets) < stream.frames or unlisted_seconds > _SHORTFALL_SECONDS:
            return f"it holds {len(packets)} of the {len(index)} frames in its index"
    if is_format(container, "avi") and stream.time_base and stream.frames != _UNKNOWN_AVI_FRAMES:
        # The header also counts empty chunks, which repeat a frame and have no packet.
        held = int(packets.dts[-1]) + 1
        if (stream.frames - held) * stream.time_base > 2 * _SHORTFALL_SECONDS:
            return f"it holds {held} of the {stream.frames} frames in its header"
    if end_seconds is not None and container.duration is not None and stream.time_base:
        declared = container.duration / av.time_base
        times = np.sort(packets.pts[packets.pts != NO_TIME])
        longest_frame = float(np.diff(times).max(initial=0) * stream.time_base)
        if declared - end_seconds > _SHORTFALL_SECONDS + longest_frame:
            return f"it ends at {end_seconds:.2f} s of a declared {declared:.2f} s"
    return None
