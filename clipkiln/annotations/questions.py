"""The fingerprints under which answers are kept. Changing one makes users pay for them again."""

from typing import Any

from msgspec.structs import replace

from clipkiln.annotations.base import Annotator, Score
from clipkiln.fields.audio import AudioSettings
from clipkiln.store.answers import Question
from clipkiln.store.outcomes import ClipOutcome
from clipkiln.store.views import View
from clipkiln.util.hashing import fingerprint


def annotator_identity(annotator: Annotator, own: Any, audio: AudioSettings | None = None) -> str:
    """Fingerprints all that an annotator's answers depend on, given its `own` settings."""
    name = "OwnScore" if isinstance(annotator, Score) else type(annotator).__name__
    frames = annotator.frames if "frames" in annotator.reads else 0
    sound = []
    if audio and "audio" in annotator.reads:
        sound = [annotator.sample_rate or audio.rate, audio.channels]
    return fingerprint(name, frames, annotator.side, own, *sound)


def question(annotator: Annotator, identity: str, clip: ClipOutcome, caption: str = "") -> Question:
    """Returns what an annotator is asked about a clip. Equal questions share one answer."""
    key = fingerprint(identity, clip.frames, *([caption] if "caption" in annotator.reads else []))
    if {"frames", "embedding"}.isdisjoint(annotator.reads):
        return Question(key)
    view = clip.view or View()
    return Question(key, replace(view, part=annotator.part_seen(view.part)))
