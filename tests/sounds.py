"""Makes videos whose sound says what time it is."""

from fractions import Fraction
from itertools import pairwise

import av
import framecode
import numpy as np

_PITCHES = np.random.default_rng(0).uniform((150, 0), (1500, 7), (24, 2))


def signal(seconds):
    """A chord that never repeats, as heard at these times after the first frame."""
    return sum(np.sin(2 * np.pi * pitch * seconds + phase) for pitch, phase in _PITCHES) / 24


def offset_ms(sound, rate, start_seconds):
    """How far one channel is from the signal that begins at `start_seconds`."""
    reach = rate // 20
    expected = signal(start_seconds + np.arange(-reach, len(sound) + reach) / rate)
    match = np.correlate(expected, np.asarray(sound, float))
    best = int(match.argmax())
    assert np.corrcoef(expected[best : best + len(sound)], sound)[0, 1] > 0.9
    return abs(best - reach) / rate * 1000


def write_with_sound(
    path,
    codec="aac",
    rate=48000,
    layout="stereo",
    times=None,
    heard=((0, 3),),
    origin=0,
    wobble=0,
):
    """Frames appear at `times`, and the spans in `heard` have sound. All is moved by `origin`.

    The sound's packets are stamped up to `wobble` seconds early or late.
    """
    times = np.arange(72) / 24 if times is None else times
    with av.open(str(path), "w") as container:
        video = container.add_stream("libx264", 24, {"preset": "veryfast", "g": "12"})
        video.height, video.width, video.time_base = 48, 80, Fraction(1, 24000)
        video.codec_context.time_base, video.codec_context.thread_count = Fraction(1, 24000), 1
        audio = container.add_stream(codec, rate, layout=layout)
        packets, draws = [], np.random.default_rng(0)
        for number, seconds in enumerate(times):
            frame = av.VideoFrame.from_ndarray(framecode.draw(number, 80, 48), "rgb24")
            frame.pts = round((origin + seconds) * 24000)
            packets += video.encode(frame)
        start = heard[0][0]
        wave = signal(np.arange(round(start * rate), round(heard[-1][1] * rate)) / rate)
        channels = np.tile(wave.astype(np.float32), (audio.channels, 1))
        frame = av.AudioFrame.from_ndarray(channels, "fltp", layout)
        frame.sample_rate, frame.time_base = rate, Fraction(1, rate)
        frame.pts = round((origin + start) * rate)
        for packet in [*audio.encode(frame), *audio.encode(None)]:
            seconds = packet.pts * packet.time_base - origin
            if not any(a[1] <= seconds < b[0] for a, b in pairwise(heard)):
                shift = round(draws.uniform(-wobble, wobble) / packet.time_base)
                packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                packets.append(packet)
        packets += video.encode(None)
        container.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return path
