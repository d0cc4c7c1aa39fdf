"""The stored form of a clip's sound: 16-bit FLAC, which has no codec delay."""

import io
from typing import Self

import av
from av import AudioFrame
from av.audio.stream import AudioStream

from clipkiln.audio.cutting import Sound, layout, paste, samples_of
from clipkiln.util.heartbeat import beat

MEMBER = "audio.flac"
_SAMPLES_AT_ONCE = 1 << 18


def encode(sound: Sound, rate: int) -> bytes:
    buffer, speakers = io.BytesIO(), layout(sound.shape[1])
    options = {"fflags": "+bitexact", "metadata_header_padding": "0"}
    with av.open(buffer, "w", "flac", container_options=options) as container:
        stream = container.add_stream("flac", rate, {"compression_level": "2"})
        assert isinstance(stream, AudioStream)
        stream.layout, stream.format = speakers, "s16"
        for first in range(0, len(sound), _SAMPLES_AT_ONCE):
            beat()
            piece = sound[first : first + _SAMPLES_AT_ONCE].reshape(1, -1)
            frame = AudioFrame.from_ndarray(piece, "s16", speakers)
            frame.sample_rate, frame.pts = rate, first
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return buffer.getvalue()


class StoredSound:
    """Decodes only the stretches of a FLAC member that are asked for."""

    def __init__(self, data: bytes) -> None:
        self._container = av.open(io.BytesIO(data), "r", "flac")
        self._stream = stream = self._container.streams.audio[0]
        stream.codec_context.thread_count = 1
        self.rate, self.channels, self.length = stream.rate, stream.channels, stream.duration or 0
        self._packets = [packet for packet in self._container.demux(stream) if packet.size]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._container.close()

    def fill(self, sound: Sound, start_seconds: float) -> bool:
        heard = False
        for packet in self._packets:
            position = (packet.pts or 0) - round(start_seconds * self.rate)
            if -(packet.duration or 0) < position < len(sound):
                for frame in self._stream.decode(packet):
                    heard |= paste(sound, samples_of(frame), position)
        return heard
