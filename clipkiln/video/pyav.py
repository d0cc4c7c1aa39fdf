"""A video file as a source, read with PyAV: probes it, and gives its frames by their index."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from av import VideoFrame
from numpy.typing import NDArray

from clipkiln.errors import BadInput
from clipkiln.video import display
from clipkiln.video.container import (
    refuse_dolby_vision_5,
    video_stream,
)
from clipkiln.video.decoder import DECODER_OPTIONS, Decoder
from clipkiln.video.deinterlacing import deinterlaced
from clipkiln.video.display import Layout
from clipkiln.video.ending import may_stop_in_mid_picture
from clipkiln.video.headers import Headers
from clipkiln.video.listing import Listing, times_name_frames
from clipkiln.video.packets import NO_TIME, damaged, is_format, list_packets
from clipkiln.video.source import Probe, Source, check_size

_MOST_COUNTED_BYTES = 128_000_000


class AvSource(Decoder, Source):
    def __init__(self, path: str, probe: Probe | None = None) -> None:
        """`probe` is from an earlier opening of the same file, and spares reading all of it."""
        super().__init__(path)
        self._counted: list[VideoFrame] = []
        """Every frame, where counting them has decoded them and they are few."""
        try:
            self._open(probe)
        except BaseException:
            self.close()
            raise

    def _open(self, probe: Probe | None) -> None:
        self.stream = stream = video_stream(self.container, self.path)
        check_size(stream.height, stream.width)
        self._use_decoder_of(stream)
        codec = self.codec
        self.codec_name = codec.codec.canonical_name
        self._untagged_hd = probe is not None and probe.untagged_hd
        headers = Headers(codec, DECODER_OPTIONS)
        self._use(probe.packets if probe else list_packets(self.container, stream, headers))
        if probe is None:
            probe = self._probe(headers)
        elif probe.timed:
            self.timed = True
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

    def _probe(self, headers: Headers) -> Probe:
        stream, changes = self.stream, headers.later_layouts()
        self.timed = times_name_frames(stream, self.packets, [layout for _, layout in changes])
        first = self._first_frame()  # orientation and true size show only on a decoded frame
        codec = self.codec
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
        has_plane = codec.name != stream.codec_context.name and display.has_alpha(first)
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
        """Returns the first frame for its properties. Only an alpha channel is sure to be whole."""
        pts, key = self.packets.pts[self._first_key :], self._first_key
        frames = self._decode_all()
        if self.timed and pts.argmin() == 0:
            packet = next(self._read_from(key))
            if described := self._described(packet):
                return described
            # Where frames are reordered, the decoder holds the first back until it has more.
            if np.any(np.diff(pts) < 0):
                self._reset()
                frames = itertools.chain(self._decode(packet) + self._decode(None), frames)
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
        yield from self._frames_of(self.probe.packet_numbers[np.asarray(indices)])

    def packets_needed(self, indices: NDArray[np.int64]) -> range:
        """Returns the numbers of the packets from which a timed stream decodes these frames."""
        runs = self._runs(self.probe.packet_numbers[indices])
        return range(runs[0][0], runs[-1][1] + 1)
