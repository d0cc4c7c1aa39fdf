"""The captioner's settings, and what a local captioner and a served one have in common."""

import re
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta

from clipkiln.annotations.base import Annotator, Clip, Values
from clipkiln.errors import BadInput
from clipkiln.text import replies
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
# Without captioner.max_tokens: the first limit, and what stands for it in every stored fingerprint.
_LIMIT, _LIMIT_IDENTITY = 1024, 128
_ROOM = 8192
Text = Annotated[str, Meta(min_length=1)]


@dataclass(frozen=True)
class CaptionerSettings:
    model: NameOrPath | None = None
    url: Annotated[str, Meta(pattern=r"^https?://[^/\s]")] | None = None
    prompt: Text = (
        "These are frames of one video, in order. Describe the video in one or two sentences: "
        "its subject, what happens, the setting and how the camera moves."
    )
    frames: Annotated[int, Meta(ge=1, le=256)] = 4
    size: Side = 512
    max_tokens: Count | None = None
    temperature: Annotated[float, Meta(ge=0, le=10)] | None = None
    extra: dict[str, Any] = field(default_factory=dict)
    """Merged into the body of each request to a server."""
    questions: dict[str, Text | None] = field(default_factory=dict)
    when: Literal["missing", "always"] = "missing"
    concurrency: Parallel = 8
    timeout: Seconds = 300


class Reply(NamedTuple):
    text: str
    cut: bool
    """Whether it ended at the token limit."""


class Captioner(Annotator):
    """Stores the model's reply as it came, so that better cleaning never has to ask again."""

    columns = ("caption",)

    def __init__(self, settings: CaptionerSettings, model: Any) -> None:
        """`model` tells this model from others, as JSON values."""
        self.settings, self.frames, self.side = settings, settings.frames, settings.size
        self._model_identity = model

    def identity(self) -> Any:
        limit = self.settings.max_tokens or _LIMIT_IDENTITY
        return self.identity_with(self.settings.prompt, limit)

    def identity_with(self, *asked: Any) -> Any:
        """Returns the identity of this model's answers to what is `asked`."""
        extra = {name: value for name, value in self.settings.extra.items() if value is not None}
        decoding = self.settings.temperature, extra
        return self._model_identity, *asked, *([] if decoding == (None, {}) else decoding)

    def skips(self, caption: str, edited: bool) -> bool:
        return edited or (self.settings.when == "missing" and bool(caption.strip()))

    def generate(self, clip: Clip, prompt: str, limit: int) -> Reply:
        """Shows the model the clip's frames and the prompt, once."""
        raise NotImplementedError

    def ask(self, clip: Clip, prompt: str, max_tokens: int | None = None) -> Reply:
        """Gets a reply, and asks once more with room if it was cut off and is no loop.

        A reply that the user's own `max_tokens` has cut off stands, if it has a whole sentence.
        """
        limit = max_tokens or _LIMIT
        reply = self.generate(clip, prompt, limit)
        is_enough = max_tokens and replies.caption_of(*reply)
        if reply.cut and limit < _ROOM and not (is_enough or replies.is_looping(reply.text)):
            return self.generate(clip, prompt, _ROOM)
        return reply

    def annotate(self, clip: Clip) -> Values:
        reply = self.ask(clip, self.settings.prompt, self.settings.max_tokens)
        values = {"caption": reply.text, "cut": reply.cut}
        self.interpret(values)  # a stored failure is what retry_failed asks again
        return values

    def interpret(self, values: Values) -> Values:
        reply = values["caption"]
        caption = replies.caption_of(reply, values.get("cut", False))
        if replies.is_refusal(caption):
            raise refusal(caption)
        if not caption:
            cause = f"the captioner's reply has no whole sentence about it: {reply!r:.200}"
            raise BadInput("empty_caption", f"{cause}. {ASK_AGAIN}")
        return {"caption": without_opening(caption)}


def refusal(words: str) -> BadInput:
    return BadInput("caption_refused", f"the captioner refused it: {words!r:.300}. {ASK_AGAIN}")


def without_opening(caption: str) -> str:
    """Turns "The video shows a dog." into "A dog.", which is how prompts are written."""
    opening = _OPENING.match(caption)
    rest = caption[opening.end() :] if opening else caption
    return rest[:1].upper() + rest[1:] if opening else caption
