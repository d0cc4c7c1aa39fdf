"""`transcriber.model`: how much of a clip has a voice, and what the voice says."""

import copy
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from clipkiln.annotations.base import Annotator, Clip, Values
from clipkiln.models.checkpoints import find
from clipkiln.models.speech import LONGEST_SECONDS, RATE, Recognizer, Sound, VoiceDetector
from clipkiln.text.replies import without_repeats
from clipkiln.util.specs import NameOrPath

SPEECH = "speech"
_MARGIN = RATE // 4
_NOT_WORDS = re.compile(r"\[[^\]]*\]|\([^)]*\)|\*[^*]*\*|♪[^♪]*♪|[♪♫]|<[^<>]*>")


@dataclass(frozen=True)
class TranscriberSettings:
    model: NameOrPath | None = None
    language: str | None = None
    """Such as `en`. By default Whisper tells it from each clip."""


class Transcriber(Annotator):
    """Gives the model only the stretches with a voice, since it invents words for all others."""

    reads, sample_rate, columns = ("audio",), RATE, (SPEECH, "transcript")

    def __init__(self, name: str, language: str | None, trust_remote_code: bool) -> None:
        self._detector = VoiceDetector()
        self._model = Recognizer(find("transcriber.model", name), trust_remote_code, language)

    def __deepcopy__(self, memo: object) -> Self:
        own = copy.copy(self)  # the model keeps a copy on each processor by itself
        own._detector = VoiceDetector()
        return own

    def identity(self) -> Any:
        return self._model.identity(), self._detector.version

    def annotate(self, clip: Clip) -> Values:
        sound = clip.audio.mean(axis=0)
        voiced = self._detector.voiced(sound) if sound.any() else []
        texts = [self._model.transcribe(clip.device(), part) for part in _passages(sound, voiced)]
        share = sum(end - start for start, end in voiced) / max(len(sound), 1)
        return {SPEECH: round(share, 3), "transcript": " ".join(texts)}

    def interpret(self, values: Values) -> Values:
        """Leaves out notes such as "[Music]", and loops. Without words, there is no speech."""
        text = without_repeats(" ".join(_NOT_WORDS.sub(" ", values["transcript"]).split()))
        if not re.search(r"\w", text):  # the detector takes some instruments for a voice
            return {SPEECH: 0.0, "transcript": ""}
        return {SPEECH: values[SPEECH], "transcript": text}


def _passages(sound: Sound, voiced: Sequence[tuple[int, int]]) -> Iterator[Sound]:
    """Joins the voiced stretches, each with a margin, into as few as the model can hear at once."""
    pieces: list[Sound] = []
    taken = 0
    for start, end in voiced:
        piece, taken = sound[max(taken, start - _MARGIN) : end + _MARGIN], end + _MARGIN
        if pieces and sum(map(len, pieces)) + len(piece) > LONGEST_SECONDS * RATE:
            yield np.concatenate(pieces)
            pieces = []
        pieces.append(piece)
    if pieces:
        yield np.concatenate(pieces)
