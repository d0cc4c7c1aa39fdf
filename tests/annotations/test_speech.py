import contextlib
import shutil
import subprocess

import numpy as np
import pytest

from clipkiln.annotations import speech
from clipkiln.annotations.base import Clip
from clipkiln.annotations.template import Template
from clipkiln.audio import flac
from clipkiln.records import Record

RATE = 16_000


@pytest.mark.parametrize(
    ("heard", "columns"),
    [
        (" Hello. [Music] (laughs) Bye.", (0.5, "Hello. Bye.")),
        (" ♪ la la ♪ ...", (0, "")),
        (" Go " + "on and " * 20 + "stop.", (0.5, "Go on and stop.")),
    ],
)
def test_a_transcript_holds_only_words(heard, columns):
    found = speech.Transcriber.interpret(None, {"speech": 0.5, "transcript": heard})
    assert (found["speech"], found["transcript"]) == columns


def test_long_speech_is_heard_once_and_in_passages_that_fit_the_model():
    sound = np.arange(100 * RATE)
    voiced = [(int(a * RATE), int(b * RATE)) for a, b in ((0, 20), (20.1, 26), (40, 60), (99, 100))]
    passages = list(speech._passages(sound, voiced))
    heard = np.concatenate(passages)
    assert len(passages) == 2 and max(map(len, passages)) <= 30 * RATE
    assert (np.diff(heard) > 0).all() and 30 * RATE not in heard
    assert all(np.isin(sound[start:end], heard).all() for start, end in voiced)


@pytest.mark.parametrize(
    ("template", "spoken", "silent"),
    [
        ('{caption} She says "{transcript}"', 'A cook. She says "Hi."', "A cook."),
        (
            "ohwx, {who} says, “{transcript}”, {caption}",
            "ohwx, Ada says, “Hi.”, A cook.",
            "ohwx, A cook.",
        ),
        ("{caption} Speech: {transcript} HD", "A cook. Speech: Hi. HD", "A cook. HD"),
    ],
)
def test_a_template_leaves_out_the_clause_of_an_empty_transcript(template, spoken, silent):
    record = Record(source="a.mp4", path="/a.mp4", extra={"who": "Ada"})
    fills = [Template(template).fill(record, "A cook.", {"transcript": t}) for t in ("Hi.", "")]
    assert fills == [spoken, silent]


@pytest.mark.slow
@pytest.mark.skipif(not all(map(shutil.which, ("espeak-ng", "sox"))), reason="needs espeak-ng, sox")
def test_a_real_model_writes_down_a_voice_and_nothing_else():
    pytest.importorskip("silero_vad")
    from clipkiln.models.device import Device

    def transcribed(command):
        raw = subprocess.run(command, shell=True, capture_output=True, check=True).stdout
        sound = flac.encode(np.frombuffer(raw, np.int16)[:, None], RATE)
        clip = Clip({flac.MEMBER: sound}, None, b"", lambda: device)
        return transcriber.interpret(transcriber.annotate(clip))

    transcriber, raw = (
        speech.Transcriber("openai/whisper-tiny", None, False),
        "-t s16 -r 16000 -c 1 -",
    )
    with contextlib.closing(Device("cpu")) as device:
        said = transcribed(f"espeak-ng --stdout 'good morning to you' | sox -t wav - {raw} pad 1 1")
        assert "good morning" in said["transcript"].lower() and 0.2 < said["speech"] < 0.6
        for other in ("sine 9 vol 0", "pinknoise", "sine C3 sine E4 sine G4 remix - tremolo 5 40"):
            assert transcribed(f"sox -R -n {raw} synth 5 {other}") == {
                "speech": 0,
                "transcript": "",
            }
