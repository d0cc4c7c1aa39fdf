"""Decodes a stream's packets: exactly, and no more of them than it must."""

from __future__ import annotations

import contextlib
import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, cast

import av
import numpy as np
from av import VideoFrame
from av.video.stream import VideoStream
from numpy.typing import NDArray

from clipkiln.errors import BadInput
from clipkiln.util.heartbeat import beat
from clipkiln.video import display
from clipkiln.video.container import alpha_decoder, open_container, packet_of
from clipkiln.video.headers import picture_start
from clipkiln.video.packets import NO_TIME, Packets, damaged
from clipkiln.video.source import MAX_PIXELS

if TYPE_CHECKING:
    VideoPacket = av.Packet[Any]

# Other decoders lose wanted frames when told to skip those that nothing refers to.
SKIPPING_CODECS = ("h264", "hevc")
DECODER_OPTIONS = {"max_pixels": str(MAX_PIXELS)}


class Decoder:
    """An open file and its decoder. `AvSource` picks the stream, and finds out the rest."""

    stream: VideoStream
    codec_name: str
    timed: bool
    _untagged_hd: bool

    def __init__(self, path: str) -> None:
        self.path = path
        self.container = open_container(path)
        self._reader = self._lender = self.container
        """The openings of the file that packets are read from, and that the decoder is from."""

    def close(self) -> None:
        for container in (self._reader, self._lender, self.container):
            container.close()

    def _use_decoder_of(self, stream: VideoStream) -> None:
        self.codec = alpha_decoder(stream) or stream.codec_context
        self.codec.thread_count = 1  # frame threads hide damage, and workers fill the cores anyway
        self.codec.options = dict(DECODER_OPTIONS)
        self._is_spoiled, self._is_drained = False, True

    def _replace_decoder(self) -> None:
        """Opens the file again. What a broken picture leaves in a decoder shows in the next."""
        for old in {self._reader, self._lender} - {self.container}:
            old.close()
        self._reader = self._lender = open_container(self.path)
        self._use_decoder_of(cast(VideoStream, self._reader_stream()))
        if self.timed:
            self._read_headers()

    def _use(self, packets: Packets) -> None:
        self.packets = packets
        self._numbers = {pts: number for number, pts in enumerate(packets.pts.tolist())}
        self._first_key = int(packets.key.argmax())
        # Frames from before the first key frame lack what they lean on, and are not checked.
        hidden = packets.hidden & (packets.pts >= packets.pts[self._first_key])
        self._hidden = set(packets.pts[hidden].tolist())

    def _read_headers(self) -> None:
        """Shows the decoder the first key frame, whose headers may hold for the whole stream."""
        if self.codec_name in SKIPPING_CODECS:
            self.codec.skip_frame = "ALL"
        for packet in itertools.islice(self._demux(), self._first_key, self._first_key + 1):
            self._decode(packet)

    def _described(self, key_packet: VideoPacket) -> VideoFrame | None:
        """Returns the frame that a packet's headers alone give, if they are sure to be enough."""
        if start := picture_start(key_packet, self.codec):
            self.codec.options |= {"ec": "0"}  # the missing part need not be guessed
            self._is_spoiled = True
            with contextlib.suppress(av.FFmpegError):
                frames = self.codec.decode(start) + self.codec.decode(None)
                return next((frame for frame in frames if not frame.interlaced_frame), None)
        return None

    def _frames_of(self, numbers: NDArray[np.int64]) -> Iterator[VideoFrame]:
        """Yields the frames of these packets of a timed stream, which are in display order."""
        times = self.packets.pts[numbers].tolist()
        done = 0
        try:
            for frame in _pick(self._vouched(self._decode_sparsely(numbers)), times):
                done += 1
                yield frame
        except BadInput:
            # Not every packet marked as a key frame is a clean start. Only the plain way can
            # tell that from damage.
            yield from _pick(self._vouched(self._decode_all()), times[done:])

    def _vouched(self, frames: Iterable[VideoFrame]) -> Iterator[VideoFrame]:
        """Holds each frame back until the later ones that it may lean on have come out whole."""
        latest, held = np.maximum.accumulate(self.packets.pts), deque[VideoFrame]()
        for frame in frames:
            held.append(frame)
            while held and latest[self._numbers.get(held[0].pts, 0)] <= (frame.pts or 0):
                yield held.popleft()
        yield from held

    def read_packets(self, numbers: range) -> Iterator[VideoPacket]:
        return itertools.islice(self._read_from(numbers.start), len(numbers))

    def decode_alone(self, number: int) -> list[VideoFrame]:
        """Decodes one packet without those before it, even if an edit list hides it."""
        self._reset()
        return self._decode(packet_of(bytes(next(self._read_from(number))))) + self._decode(None)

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
        if not (self._is_drained or self._is_spoiled):
            with contextlib.suppress(BadInput):  # a frame that nobody waited for may be broken
                self._decode(None)
        if self._is_spoiled:
            self._replace_decoder()
        self.codec.flush_buffers()
        self.codec.skip_frame = "DEFAULT"

    def _decode(self, packet: VideoPacket | None) -> list[VideoFrame]:
        """Returns the frames that come out and are shown. Hidden ones are checked too."""
        beat()
        self._is_drained, hidden = packet is None, self._hidden if self.timed else ()
        try:
            frames = self.codec.decode(
                unhidden(packet) if packet and packet.pts in hidden else packet
            )
        except av.FFmpegError as error:
            self._is_spoiled = True
            raise damaged(f"the packet{self._at(packet)} is invalid ({error.strerror})") from None
        for frame in frames:
            if frame.is_corrupt:
                self._is_spoiled = True
                raise damaged(f"the picture{self._at(frame)} decodes with errors")
            if self._untagged_hd and frame.colorspace not in display.KNOWN_MATRICES:
                frame.colorspace = display.BT709
        return [frame for frame in frames if frame.pts not in hidden] if hidden else frames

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
        if self._reader not in (self.container, self._lender):
            self._reader.close()
        self._reader = open_container(self.path)
        yield from itertools.islice(self._demux(), number, len(self.packets))

    def _reader_stream(self) -> av.stream.Stream:
        return self._reader.streams[self.stream.index]

    def _demux(self) -> Iterator[VideoPacket]:
        return (packet for packet in self._reader.demux(self._reader_stream()) if packet.size)


def unhidden(packet: VideoPacket) -> VideoPacket:
    """Makes the decoder give a hidden frame too, since damage in it spreads to those shown."""
    if not packet.is_discard or packet.has_sidedata("new_extradata"):
        return packet
    copy = packet_of(bytes(packet))
    copy.pts, copy.dts = packet.pts, packet.dts
    return copy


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
