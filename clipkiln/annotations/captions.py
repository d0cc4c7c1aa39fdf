"""The captioner's settings, and what a local captioner and a served one have in common."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from msgspec import Meta

from clipkiln.annotations.base import Annotator, Values
from clipkiln.errors import BadInput
from clipkiln.util.specs import Count, NameOrPath, Parallel, Seconds, Side

ASK_AGAIN = "Write its caption in the edits file, or ask again with retry_failed=true."

_MEDIUM = r"(?:video(?: clip)?|clip|footage|images?|pictures?|photo(?:graph)?s?|frames?|scene)"
_SUBJECT = rf"(?:the|this|these) (?:(?:sequence|series) of )?{_MEDIUM}"
_VERB = r"(?:show|showcase|depict|capture|feature|display|present|portray|illustrate)s?"
_OPENING = re.compile(
    rf"(?:{_SUBJECT} (?:{_VERB}(?: that)?|(?:begins|opens|starts) with|is of)"
    rf"|in {_SUBJECT}(?:,? (?:we|you|I) (?:can )?see|,? there (?:is|are)|,)):?\s+(?=\S)",
    re.IGNORECASE,
)
_SORRY = r"(?:(?:I['’]m|I am) )?(?:sorry|I apologi[sz]e|unfortunately)\b[,.]? (?:but )?"
_UNABLE = r"I(?: cannot| can['’]t| can not| won['’]t|(?:['’]m| am) (?:unable|not able) to)"
_REFUSAL = re.compile(rf"{_SORRY}I\b|{_UNABLE} ", re.IGNORECASE)


@dataclass(frozen=True)
class CaptionerSettings:
    model: NameOrPath | None = None
    url: Annotated[str, Meta(pattern=r"^https?://[^/\s]")] | None = None
    prompt: Annotated[str, Meta(min_length=1)] = (
        "These are frames of one video, in order. Describe the video in one or two sentences: "
        "its subject, what happens, the setting and how the camera moves."
    )
    frames: Annotated[int, Meta(ge=1, le=256)] = 4
    size: Side = 512
    max_tokens: Count = 128
    when: Literal["missing", "always"] = "missing"
    concurrency: Parallel = 8
    timeout: Seconds = 300


class Captioner(Annotator):
    columns = ("caption",)

    def __init__(self, settings: CaptionerSettings, model: Any) -> None:
        """`model` tells this model from others, as JSON values."""
        self.settings, self.frames, self.side = settings, settings.frames, settings.size
        self._model_identity = model

    def identity(self) -> Any:
        return self._model_identity, self.settings.prompt, self.settings.max_tokens

    def skips(self, caption: str, edited: bool) -> bool:
        return edited or (self.settings.when == "missing" and bool(caption.strip()))

    def interpret(self, values: Values) -> Values:
        return {"caption": without_opening(values["caption"])}


def accepted(answer: str | None) -> str:
    """Returns a model's answer on one line. An empty one or a refusal raises BadInput."""
    text = " ".join((answer or "").split())
    if not text:
        raise BadInput(
            "empty_caption", f"the captioner said nothing. Raise captioner.max_tokens. {ASK_AGAIN}"
        )
    if _REFUSAL.match(text):
        raise refusal(text)
    return text


def refusal(words: str) -> BadInput:
    return BadInput("caption_refused", f"the captioner refused it: {words!r:.300}. {ASK_AGAIN}")


def without_opening(caption: str) -> str:
    """Turns "The video shows a dog." into "A dog.", which is how prompts are written."""
    opening = _OPENING.match(caption)
    rest = caption[opening.end() :] if opening else caption
    return rest[:1].upper() + rest[1:] if opening else caption
