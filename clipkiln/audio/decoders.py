"""New decoders for a stream of a file that stays open.

A decoder that is only flushed goes on with its noise generator, so a clip's samples would depend on
the clips that were decoded before it.
"""

import io
from fractions import Fraction

import av
from av import AudioFrame
from av.audio.stream import AudioStream

# PyAV's copy of a stream loses its codec tag, which some rare decoders need. These do not.
_COPIED = ("aac", "ac3", "alac", "dts", "eac3", "flac", "mp2", "mp3", "opus", "pcm_", "vorbis")
_OPUS_RATE = 48_000


def can_copy(stream: AudioStream) -> bool:
    return stream.codec_context.codec.canonical_name.startswith(_COPIED)


class CopiedDecoder:
    """Decodes a stream's packets as the stream of a newly opened file would."""

    def __init__(self, stream: AudioStream) -> None:
        with av.open(io.BytesIO(), "w", "null") as holder:
            self._codec = holder.add_stream_from_template(stream, opaque=True).codec_context
        self._codec.thread_count = 1
        is_opus = self._codec.codec.canonical_name == "opus"
        header = (self._codec.extradata or b"") if is_opus else b""
        self._skipped_seconds = Fraction(int.from_bytes(header[10:12], "little"), _OPUS_RATE)

    def decode(self, packet: "av.Packet[AudioStream]") -> list[AudioFrame]:
        """Also times the frames, which FFmpeg cannot do without the stream's time base."""
        frames = self._codec.decode(packet)
        for frame in frames:
            frame.time_base = packet.time_base
            if self._skipped_seconds and frame.pts is not None and packet.duration:
                # A new Opus decoder drops its first samples, so the first frame starts later.
                frame.pts += round(self._skipped_seconds / packet.time_base % packet.duration)
            self._skipped_seconds = Fraction(0)
        return frames
