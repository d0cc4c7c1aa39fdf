"""Decodes a stretch of a video file's sound, placed by its timestamps."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import av
from av import AudioFrame, AudioResampler
from av.audio.stream import AudioStream
from av.container import InputContainer
from av.stream import Discard, Disposition

from clipkiln.audio import flac
from clipkiln.audio.cutting import Sound, paste
from clipkiln.errors import BadInput
from clipkiln.util.heartbeat import beat
from clipkiln.video.container import open_container
from clipkiln.video.packets import damaged

if TYPE_CHECKING:
    Packets = Iterator[av.Packet[AudioStream]]

# Decoders and the resampler need to hear this much on either side of a stretch.
_MARGIN_SECONDS = 0.3
_SEEK_LEADS_SECONDS = (0.5, 5, 60)
# Matroska rounds times to milliseconds, so a smaller jump is no gap.
_JUMP_SECONDS = 1.2e-3


def fill_from_file(path: str, rate: int, sound: Sound, start: float) -> bool:
    """Writes the sound from `start` on, in the file's own seconds, and says if there was any."""
    first, last = start - _MARGIN_SECONDS, start + len(sound) / rate + _MARGIN_SECONDS
    heard = False
    with _packets_from(path, first) as packets:
        for (seconds, *_), stretch in itertools.groupby(
            _with_stretches(_decoded(packets, first, last)), lambda pair: pair[0]
        ):
            resampler = AudioResampler("s16", flac.layout(sound.shape[1]), rate, 1 << 14)
            position = round((seconds - start) * rate)
            for frame in itertools.chain((frame for _, frame in stretch), [None]):
                for piece in _resampled(resampler, frame):
                    heard |= paste(sound, flac.samples_of(piece), position)
                    position += piece.samples
    return heard


def _resampled(resampler: AudioResampler, frame: AudioFrame | None) -> list[AudioFrame]:
    try:
        return resampler.resample(frame)
    except av.FFmpegError as error:
        raise _unsupported(f"mix its channels ({error.strerror})") from None


def _unsupported(action: str) -> BadInput:
    return BadInput(
        "unsupported_codec", f"FFmpeg cannot {action}. Convert its sound to stereo AAC."
    )


def _sound_stream(container: InputContainer) -> AudioStream | None:
    """Picks the default stream among those that can be decoded, or else the first."""
    streams = container.streams.audio
    decodable = [stream for stream in streams if stream.codec_context is not None]
    if streams and not decodable:
        raise _unsupported("decode the codec of its sound")
    return max(decodable, key=lambda one: Disposition.default in one.disposition, default=None)


@contextlib.contextmanager
def _packets_from(path: str, seconds: float) -> "Iterator[Packets]":
    """Gives the sound's packets from this moment or earlier. A seek may land late, or fail."""
    for lead in (*_SEEK_LEADS_SECONDS, None):
        with open_container(path) as container:
            if (stream := _sound_stream(container)) is None:
                yield iter(())
                return
            seeks = lead and seconds - lead > (container.start_time or 0) / av.time_base
            if lead and seeks:
                try:
                    container.seek(int((seconds - lead) * av.time_base))
                except av.FFmpegError:
                    continue
            packets = _demuxed(container, stream)
            landed = list(itertools.islice(packets, 1))
            if not seeks or (
                landed and (time := _seconds(landed[0])) is not None and time < seconds
            ):
                yield itertools.chain(landed, packets)
                return


def _demuxed(container: InputContainer, stream: AudioStream) -> "Packets":
    stream.codec_context.thread_count = 1
    for other in container.streams:
        if other.index != stream.index:
            other.discard = Discard.all
    try:
        for packet in container.demux(stream):
            beat()
            yield packet
    except (av.InvalidDataError, av.EOFError) as error:
        raise damaged(f"its sound cannot be read to the end ({error.strerror})") from None


def _decoded(packets: "Packets", first: float, last: float) -> Iterator[AudioFrame]:
    """Decodes the packets between two moments. Recordings may begin and end in a broken one."""
    begun, broken = False, None
    for packet in packets:
        if (seconds := _seconds(packet)) is not None:
            if seconds > last:
                return
            if seconds + float((packet.duration or 0) * packet.time_base) < first:
                continue
        try:
            frames = packet.decode()
        except av.FFmpegError as error:
            broken = error if begun else None
            continue
        if frames and broken:
            raise damaged(f"its sound before {seconds or 0:.2f} s is invalid ({broken.strerror})")
        begun = begun or bool(frames)
        yield from frames


def _with_stretches(frames: Iterator[AudioFrame]) -> Iterator[tuple[tuple[Any, ...], AudioFrame]]:
    """Labels each frame with the start and the format of the unbroken stretch that it is in."""
    label: tuple[Any, ...] = ()
    expected = 0.0
    for frame in frames:
        seconds = expected if (own := _seconds(frame)) is None else own
        kind = (frame.sample_rate, frame.format.name, frame.layout.name)
        if kind != label[1:] or abs(seconds - expected) > _JUMP_SECONDS:
            label, expected = (seconds, *kind), seconds
        expected += frame.samples / frame.sample_rate
        yield label, frame


def _seconds(item: "av.Packet[Any] | AudioFrame") -> float | None:
    return None if item.pts is None or not item.time_base else item.pts * float(item.time_base)
