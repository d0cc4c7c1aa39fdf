"""Decodes a stretch of a video file's sound, placed by its timestamps."""

import contextlib
import itertools
import weakref
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, cast

import av
import numpy as np
from av import AudioFrame, AudioResampler
from av.audio.stream import AudioStream
from av.container import InputContainer
from av.stream import Discard, Disposition

from clipkiln.audio.cutting import Sound, layout, paste, samples_of
from clipkiln.audio.decoders import CopiedDecoder, can_copy
from clipkiln.audio.stretches import with_starts
from clipkiln.errors import BadInput
from clipkiln.util.heartbeat import beat
from clipkiln.video.container import open_container
from clipkiln.video.packets import damaged
from clipkiln.video.source import Source

if TYPE_CHECKING:
    Packets = Iterator[av.Packet[AudioStream]]
    Decode = Callable[[av.Packet[AudioStream]], list[AudioFrame]]

# Decoders and the resampler need to hear this much on either side of a stretch.
_MARGIN_SECONDS = 0.3
_SEEK_LEADS_SECONDS = (0.5, 5, 60)
# Opening a file reads its whole index, so it stays open for all of a source's clips.
_containers: weakref.WeakKeyDictionary[Source, InputContainer] = weakref.WeakKeyDictionary()


def fill_from_source(source: Source, rate: int, sound: Sound, start: float) -> bool:
    """Writes the sound from `start` on, in the file's own seconds, and says if there was any."""
    container, path = _container(source), source.path
    tracks = _tracks(container)
    if len(tracks) < 2:
        return any(_fill(container, path, index, rate, sound, start) for index in tracks)
    sides, heard = np.zeros((2, len(sound), 1), np.int16), False
    for side, index in zip(sides, tracks, strict=True):
        heard |= _fill(container, path, index, rate, side, start)
    if sound.shape[1] == 1:
        sound[:] = sides.mean(axis=0).round()
    else:
        sound[:, :2] = np.hstack(list(sides))
    return heard


def _container(source: Source) -> InputContainer:
    if source not in _containers:
        if source.probe is not None and source.probe.packets.clock_restarts:
            raise BadInput(
                "damaged",
                "its clock starts over midway, so its sound cannot be placed. Join its parts "
                "again with FFmpeg's concat demuxer.",
            )
        _containers[source] = open_container(source.path)
        weakref.finalize(source, _containers[source].close)
    return _containers[source]


def _fill(
    container: InputContainer, path: str, index: int, rate: int, sound: Sound, start: float
) -> bool:
    first, last = start - _MARGIN_SECONDS, start + len(sound) / rate + _MARGIN_SECONDS
    heard = False
    with _packets_from(container, path, index, first) as (packets, decode):
        labelled = with_starts(_decoded(decode, packets, first, last))
        for seconds, stretch in itertools.groupby(labelled, lambda pair: pair[0]):
            resampler = AudioResampler("s16", layout(sound.shape[1]), rate, 1 << 14)
            position = round((seconds - start) * rate)
            for frame in itertools.chain((frame for _, frame in stretch), [None]):
                for piece in _resampled(resampler, frame):
                    heard |= paste(sound, samples_of(piece), position)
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


def _tracks(container: InputContainer) -> list[int]:
    """Returns the index of the default stream, or of a camera's left and right mono streams."""
    streams = container.streams.audio
    decodable = [stream for stream in streams if stream.codec_context is not None]
    if streams and not decodable:
        raise _unsupported("decode the codec of its sound")
    if not decodable:
        return []
    main = max(decodable, key=lambda stream: Disposition.default in stream.disposition)
    later = decodable[decodable.index(main) + 1 :]
    return [main.index, *(other.index for other in later[:1] if _are_channels(main, other))]


def _are_channels(left: AudioStream, right: AudioStream) -> bool:
    """Whether two streams are sides of one recording, and not other languages or commentary."""
    kinds = {(s.channels, s.rate, s.codec_context.name, s.language) for s in (left, right)}
    together = (
        left.codec_context.name.startswith("pcm_") or Disposition.default in right.disposition
    )
    return left.channels == 1 and len(kinds) == 1 and together


@contextlib.contextmanager
def _packets_from(
    opened: InputContainer, path: str, index: int, seconds: float
) -> "Iterator[tuple[Packets, Decode]]":
    """Gives a stream's packets from this moment or earlier, and a new decoder for them.

    A seek may land late, or fail.
    """
    for attempt, lead in enumerate((*_SEEK_LEADS_SECONDS, None)):
        seeks = lead and seconds - lead > (opened.start_time or 0) / av.time_base
        # Only a newly opened file is sure to be at its very start, or unharmed by a failed seek.
        reused = seeks and not attempt and can_copy(cast(AudioStream, opened.streams[index]))
        with contextlib.nullcontext(opened) if reused else open_container(path) as container:
            stream = cast(AudioStream, container.streams[index])
            if lead and seeks:
                for other in container.streams:  # FFmpeg seeks by a stream that is not discarded
                    other.discard = Discard.default
                try:
                    container.seek(int((seconds - lead) * av.time_base))
                except av.FFmpegError:
                    continue
            packets = _demuxed(container, stream)
            landed = list(itertools.islice(packets, 1))
            if not seeks or (
                landed and (time := _seconds(landed[0])) is not None and time < seconds
            ):
                decoder = CopiedDecoder(stream) if reused else stream
                yield itertools.chain(landed, packets), decoder.decode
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


def _decoded(
    decode: "Decode", packets: "Packets", first: float, last: float
) -> Iterator[AudioFrame]:
    """Decodes the packets between two moments. Recordings may begin and end in a broken one."""
    begun, broken = False, None
    for packet in packets:
        if (seconds := _seconds(packet)) is not None:
            if seconds > last:
                return
            if seconds + float((packet.duration or 0) * packet.time_base) < first:
                continue
        try:
            frames = decode(packet)
        except av.FFmpegError as error:
            broken = error if begun else None
            continue
        if frames and broken:
            raise damaged(f"its sound before {seconds or 0:.2f} s is invalid ({broken.strerror})")
        begun = begun or bool(frames)
        yield from frames


def _seconds(item: "av.Packet[Any]") -> float | None:
    return None if item.pts is None or not item.time_base else item.pts * float(item.time_base)
