"""The default decoder: frame-exact, and decodes no more than it must."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import av
import numpy as np
from av import VideoFrame
from numpy.typing import NDArray

from clipkiln.errors import BadInput
from clipkiln.util.heartbeat import beat
from clipkiln.video import display
from clipkiln.video.container import (
    alpha_decoder,
    open_container,
    refuse_dolby_vision_5,
    video_stream,
)
from clipkiln.video.deinterlacing import deinterlaced
from clipkiln.video.display import Layout
from clipkiln.video.ending import may_stop_in_mid_picture
from clipkiln.video.headers import Headers
from clipkiln.video.listing import Listing, times_name_frames
from clipkiln.video.packets import NO_TIME, Packets, damaged, is_format, list_packets
from clipkiln.video.source import MAX_PIXELS, Probe, Source, check_size

if TYPE_CHECKING:
    VideoPacket = av.Packet[Any]

# Other decoders lose wanted frames when told to skip those that nothing refers to.
SKIPPING_CODECS = ("h264", "hevc")
_DECODER_OPTIONS = {"max_pixels": str(MAX_PIXELS)}
_MOST_COUNTED_BYTES = 128_000_000


class AvSource(Source):
    def __init__(self, path: str, probe: Probe | None = None) -> None:
        """`probe` is from an earlier opening of the same file, and spares reading all of it."""
        self.path = path
        self.container = open_container(path)
        self._reader = self.container
        self._counted: list[VideoFrame] = []
        """Every frame, where counting them has decoded them and they are few."""
        try:
            self._open(probe)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._reader.close()
        self.container.close()

    def _open(self, probe: Probe | None) -> None:
        self.stream = stream = video_stream(self.container, self.path)
        check_size(stream.height, stream.width)
        self.codec = codec = alpha_decoder(stream) or stream.codec_context
        codec.thread_count = 1  # frame threads hide damage, and workers fill the cores anyway
        codec.options = dict(_DECODER_OPTIONS)
        self.codec_name = codec.codec.canonical_name
        self._untagged_hd = probe is not None and probe.untagged_hd
        headers = Headers(codec, _DECODER_OPTIONS)
        self._use(probe.packets if probe else list_packets(self.container, stream, headers))
        if probe is None:
            probe = self._probe(headers)
        elif probe.timed:
            self._read_headers()
        self.probe: Probe = probe
        self.timed, self.timeline = probe.timed, probe.timeline
        self.orientation, self.colour = probe.orientation, probe.colour
        self.interlaced, self.alpha, self.deep = (
            bool(probe.interlaced.any()),
            probe.alpha,
            probe.deep,
        )
        self.holds_frames = bool(self._counted)

    def _use(self, packets: Packets) -> None:
        self.packets = packets
        self._numbers = {pts: number for number, pts in enumerate(packets.pts.tolist())}
        self._first_key = int(packets.key.argmax())

    def _read_headers(self) -> None:
        """Shows the decoder the first key frame, whose headers may hold for the whole stream."""
        if self.codec_name in SKIPPING_CODECS:
            self.codec.skip_frame = "ALL"
        for packet in itertools.islice(self._demux(), self._first_key, self._first_key + 1):
            self._decode(packet)

    def _probe(self, headers: Headers) -> Probe:
        stream, codec = self.stream, self.codec
        changes = headers.later_layouts()
        self.timed = times_name_frames(stream, self.packets, [layout for _, layout in changes])
        first = self._first_frame()  # orientation and true size show only on a decoded frame
        refuse_dolby_vision_5(self.container, first)
        self._untagged_hd = display.is_untagged_hd(first)
        if codec.reorder_depth and len(self.packets) > 2 and np.all(np.diff(self.packets.pts) > 0):
            self.timed = False  # the codec reorders frames, yet the container's times do not
        if self.timed:
            changes.insert(0, (0, Layout.of(first, codec.sample_aspect_ratio)))
            if self._stops_in_mid_picture():
                self._use(self.packets.first(len(self.packets) - 1))
            listing = Listing.of_packets(self.packets, first.pts or 0, changes)
        else:
            listing = self._count_whole_frames()
        orientation = display.orientation(first)
        start = int(listing.ticks[0]) if self.timed or first.pts is None else first.pts
        # A WebM has an alpha plane only if it is meant to be transparent at some time.
        has_plane = codec is not stream.codec_context and display.has_alpha(first)
        return Probe(
            timeline=listing.timeline(stream, self.packets, orientation),
            packets=replace(self.packets, kept=None),
            timed=self.timed,
            packet_numbers=listing.packet_numbers,
            stored_size=(first.height, first.width),
            orientation=orientation,
            colour=display.HDR_TRANSFERS.get(first.color_trc, "sdr"),
            interlaced=listing.interlaced,
            untagged_hd=self._untagged_hd,
            alpha="transparent" if has_plane else display.alpha(first),
            deep=display.is_deep(first),
            start_seconds=float(start * (stream.time_base or 1)),
        )

    def _stops_in_mid_picture(self) -> bool:
        """Checks the end of an MPEG-TS file, which does not say how long its pictures are."""
        last, position = len(self.packets) - 1, self.packets.last_position
        if not is_format(self.container, "mpegts") or last == self._first_key:
            return False
        if not may_stop_in_mid_picture(self.path, self.stream.id, position):
            return False
        if self.codec_name == "hevc":  # its decoder does not notice a missing end
            return True
        try:
            deque(self._decode_sparsely(np.array([last])), maxlen=0)
        except BadInput:
            return True
        return False

    def _count_whole_frames(self) -> Listing:
        """Counts the frames, less the last picture if only that one is broken."""
        try:
            return self._count_frames()
        except BadInput:
            if len(self.packets) - 1 == self._first_key:
                raise
        self._use(self.packets.first(len(self.packets) - 1))
        return self._count_frames()

    def _first_frame(self) -> VideoFrame:
        pts, key = self.packets.pts[self._first_key :], self._first_key
        frames = self._decode_all()
        # Where frames are reordered, the decoder holds the first back until it has decoded more.
        if self.timed and pts.argmin() == 0 and np.any(np.diff(pts) < 0):
            alone = self._decode(next(self._read_from(key))) + self._decode(None)
            frames = itertools.chain(alone, frames)
        if (first := next(frames, None)) is None:
            raise damaged("no frame can be decoded")
        return first

    def _count_frames(self) -> Listing:
        """Lists the frames by decoding all of them."""
        seen, room = [], _MOST_COUNTED_BYTES
        layouts: dict[Layout, int] = {}
        aspects = {}  # the decoder's is that of the latest packet, and frames come out later
        self._counted.clear()
        self._reset()
        for packet in itertools.chain(self._read_from(self._first_key), [None]):
            frames, aspect = self._decode(packet), self.codec.sample_aspect_ratio
            if packet is not None and packet.pts is not None:
                aspects[packet.pts] = aspect
            for frame in frames:
                pts = NO_TIME if frame.pts is None else frame.pts
                layout = Layout.of(frame, aspects.pop(pts, aspect))
                seen.append((pts, frame.key_frame, layouts.setdefault(layout, len(layouts))))
                room -= sum(plane.buffer_size for plane in frame.planes)
                self._counted.append(frame)
                if room < 0:
                    self._counted.clear()
        return Listing.of_frames(self.stream, self.packets, seen, list(layouts))

    def frames(self, indices: Sequence[int]) -> Iterator[VideoFrame]:
        if self.deinterlaces:
            return deinterlaced(self._stored_frames, indices, self.probe.interlaced)
        return self._stored_frames(indices)

    def _stored_frames(self, indices: Sequence[int]) -> Iterator[VideoFrame]:
        if not self.timed:
            wanted = set(indices)
            every = self._counted or self._decode_all()
            counted = zip(range(indices[-1] + 1), every, strict=False)
            yield from (frame for index, frame in counted if index in wanted)
            return
        numbers = self.probe.packet_numbers[np.asarray(indices)]
        times = self.packets.pts[numbers].tolist()
        done = 0
        try:
            for frame in _pick(self._decode_sparsely(numbers), times):
                done += 1
                yield frame
        except BadInput:
            # Not every packet marked as a key frame is a clean start. Only the plain way can
            # tell that from damage.
            yield from _pick(self._decode_all(), times[done:])

    def packets_needed(self, indices: NDArray[np.int64]) -> range:
        """Returns the numbers of the packets from which a timed stream decodes these frames."""
        runs = self._runs(self.probe.packet_numbers[indices])
        return range(runs[0][0], runs[-1][1] + 1)

    def read_packets(self, numbers: range) -> Iterator[VideoPacket]:
        return itertools.islice(self._read_from(numbers.start), len(numbers))

    def decode_alone(self, number: int) -> list[VideoFrame]:
        """Decodes one packet without those before it, even if an edit list hides it."""
        self._reset()
        return self._decode(av.Packet(bytes(next(self._read_from(number))))) + self._decode(None)

    def _runs(self, numbers: NDArray[np.int64]) -> list[tuple[int, int]]:
        """Returns the first and last packet of each run that must be decoded for these."""
        keys = np.union1d(np.flatnonzero(self.packets.key), [self._first_key])
        nearest = np.searchsorted(keys, numbers, side="right") - 1
        # In an open GOP, a frame shown before its key frame leans on the previous group.
        nearest -= self.packets.pts[keys[nearest]] > self.packets.pts[numbers]
        starts = keys[np.maximum(nearest, 0)]
        runs: list[tuple[int, int]] = []
        for start, end in zip(starts.tolist(), numbers.tolist(), strict=True):
            if runs and start <= runs[-1][1] + 1:
                runs[-1] = (runs[-1][0], max(end, runs[-1][1]))
            else:
                runs.append((start, end))
        return runs

    def _decode_sparsely(self, numbers: NDArray[np.int64]) -> Iterator[VideoFrame]:
        wanted = set(numbers.tolist())
        skipping = self.codec_name in SKIPPING_CODECS
        for start, end in self._runs(numbers):
            self._reset()
            packets = self._read_from(start)
            for number, packet in zip(range(start, end + 1), packets, strict=False):
                if skipping:
                    self.codec.skip_frame = "DEFAULT" if number in wanted else "NONREF"
                yield from self._decode(packet)
            yield from self._decode(None)

    def _decode_all(self) -> Iterator[VideoFrame]:
        self._reset()
        for packet in itertools.chain(self._read_from(self._first_key), [None]):
            yield from self._decode(packet)

    def _reset(self) -> None:
        self.codec.flush_buffers()
        self.codec.skip_frame = "DEFAULT"

    def _decode(self, packet: VideoPacket | None) -> list[VideoFrame]:
        beat()
        try:
            frames = self.codec.decode(packet)
        except av.FFmpegError as error:
            raise damaged(f"the packet{self._at(packet)} is invalid ({error.strerror})") from None
        for frame in frames:
            if frame.is_corrupt:
                raise damaged(f"the picture{self._at(frame)} decodes with errors")
            if self._untagged_hd and frame.colorspace not in display.KNOWN_MATRICES:
                frame.colorspace = display.BT709
        return frames

    def _at(self, item: VideoPacket | VideoFrame | None) -> str:
        if item is None or item.pts is None:
            return ""
        return f" at {float(item.pts * (self.stream.time_base or 1)):.2f} s"

    def _read_from(self, number: int) -> Iterator[VideoPacket]:
        """The packets from this one on. A seek may land anywhere, so each is checked."""
        if self.packets.kept is not None:
            yield from self.packets.kept[number:]
            return
        if self.timed:
            earlier = np.flatnonzero(self.packets.key[: number + 1])[::-1][:3]
            for key in earlier.tolist():
                try:
                    self._reader.seek(int(self.packets.pts[key]), stream=self._reader_stream())
                except av.FFmpegError:
                    break
                packets = self._demux()
                for packet in packets:
                    landed = self._numbers.get(NO_TIME if packet.pts is None else packet.pts)
                    if landed is None or landed > number:
                        break
                    if landed == number:
                        yield packet
                        yield from itertools.islice(packets, len(self.packets) - number - 1)
                        return
        if self._reader is not self.container:
            self._reader.close()
        self._reader = open_container(self.path)
        yield from itertools.islice(self._demux(), number, len(self.packets))

    def _reader_stream(self) -> av.stream.Stream:
        return self._reader.streams[self.stream.index]

    def _demux(self) -> Iterator[VideoPacket]:
        return (packet for packet in self._reader.demux(self._reader_stream()) if packet.size)


def _pick(frames: Iterable[VideoFrame], times: list[int]) -> Iterator[VideoFrame]:
    """The frames with these times, all of which must turn up, in this order."""
    found = 0
    for frame in frames:
        if frame.pts == times[found]:
            yield frame
            found += 1
            if found == len(times):
                return
    raise damaged("a frame that its index lists cannot be decoded")
