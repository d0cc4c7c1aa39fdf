"""Hits and false alarms of `transcriber.model`, on sound that espeak-ng and sox make.

    python benchmarks/speech.py [--model openai/whisper-tiny] [--seed 2]

The peer is Silero's voice detector alone.
"""

import argparse
import contextlib
import random
import re
import subprocess
from collections.abc import Iterator

import numpy as np

from clipkiln.annotations.base import Clip
from clipkiln.annotations.speech import Transcriber
from clipkiln.audio import flac
from clipkiln.models.device import Device
from clipkiln.models.speech import RATE, Sound

SECONDS = 5
SENTENCES = {
    "en-us+m3": "she opened the door and looked outside",
    "en-gb-x-rp": "there is a small boat on the river",
    "en-us+f4": "we can have dinner at seven tonight",
}
OTHER_SOUNDS = {
    "silence": "sine 100 vol 0",
    "white noise": "whitenoise vol 0.3",
    "wind": "brownnoise tremolo 0.7 80",
    "hum": "square 50 vol 0.2",
    "siren": "sine 500-1400 vol 0.5",
    "guitar": "pluck G2 pluck B2 pluck D3 pluck G3 delay 0 .4 .8 1.2 remix - trim 0 1.7 repeat 2",
    "drums": "pinknoise tremolo 4 100 lowpass 900",
}


def _read(*command: str, stdin: bytes = b"") -> Sound:
    raw = subprocess.run(command, input=stdin, capture_output=True, check=True).stdout
    sound = np.frombuffer(raw, np.float32)[: SECONDS * RATE]
    return np.pad(sound, (0, SECONDS * RATE - len(sound)))


def sounds(seed: int) -> Iterator[tuple[str, Sound, str]]:
    """Yields each sound's name, its samples, and the words in it."""
    raw = ("-t", "f32", "-r", str(RATE), "-c", "1", "-")
    rng, effects = random.Random(seed), dict(OTHER_SOUNDS)
    for wave in ("sine", "sine", "triangle", "sawtooth") * 5:
        notes = " ".join(f"{wave} %{rng.randint(-24, 5)}" for _ in range(rng.randint(1, 3)))
        tremolo = f"tremolo {rng.randint(2, 7)} {rng.randint(30, 100)}"
        effects[f"chord {len(effects)}"] = f"{notes} remix - {tremolo} vol 0.5"
    others = {
        name: _read("sox", "-R", "-n", *raw, "synth", str(SECONDS), *effect.split())
        for name, effect in effects.items()
    }
    yield from ((name, sound, "") for name, sound in others.items())
    for voice, words in SENTENCES.items():
        speak = ["espeak-ng", "-v", voice, "-s", "150", "--stdout", words]
        spoken = subprocess.run(speak, capture_output=True, check=True).stdout
        speech = _read("sox", "-R", "-t", "wav", "-", *raw, "pad", "1", stdin=spoken)
        yield voice, speech, words
        yield f"{voice}, over a guitar", speech * 0.8 + others["guitar"] * 0.2, words
        yield f"{voice}, 30 dB down", speech * 0.03, words


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=2, help="of the chords")
    parser.add_argument("--model", default="openai/whisper-tiny")
    args = parser.parse_args()
    transcriber, rows = Transcriber(args.model, "en", False), []
    with contextlib.closing(Device("cpu")) as device:
        for name, sound, words in sounds(args.seed):
            samples = (sound[:, None].clip(-1, 1) * 32767).astype(np.int16)
            clip = Clip({flac.MEMBER: flac.encode(samples, RATE)}, None, b"", lambda: device)
            stored = transcriber.annotate(clip)
            ours, peer = transcriber.interpret(stored), stored["speech"] > 0
            print(f"{name:28} {ours['speech']:5.2f} {ours['transcript']!r}")
            rows.append((words.split(), re.findall(r"\w+", ours["transcript"].lower()), peer))
    spoken, others = [row for row in rows if row[0]], [row for row in rows if not row[0]]
    right = [word in heard for words, heard, _ in spoken for word in words]
    print(f"speech found in {sum(bool(row[1]) for row in spoken)} of {len(spoken)}")
    print(f"{sum(right)} of its {len(right)} words are in the transcripts")
    print(f"words for {sum(bool(row[1]) for row in others)} of {len(others)} other sounds")
    print(f"the detector alone hears a voice in {sum(row[2] for row in others)} of them")


if __name__ == "__main__":
    main()
