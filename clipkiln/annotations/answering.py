"""`captioner.questions`: columns that the captioner fills in by answering questions."""

import json
import re
from collections.abc import Mapping
from typing import Any

from clipkiln.annotations.base import Annotator, Clip, Values
from clipkiln.annotations.captions import Captioner
from clipkiln.text import replies

_LEAD = "These are frames of one video, in order."
_STYLE = "Say only yes or no where that answers it, give numbers in digits, and else use few words."
_CLAUSE = r"(?:^|[.,:] )"
_CLOSED = re.compile(
    rf"{_CLAUSE}(?:is|are|was|were|do|does|did|has|have|can|could|will|would)\b|\bwhether\b"
    r"|\byes(?: or |/)no\b",
    re.IGNORECASE,
)
_OPEN = re.compile(rf"{_CLAUSE}(?:what|which|who|whose|where|when|why|how)\b", re.IGNORECASE)
_COUNTING = re.compile(r"\bhow many\b", re.IGNORECASE)
_UNSURE = re.compile(r"(?:unclear|unknown|unsure|uncertain|not sure|maybe|n/a|cannot)\b", re.I)
_TRUTHS = {"yes": True, "true": True, "no": False, "false": False}
_NUMBERS = "zero one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_COUNTS = {"no": 0, "none": 0} | {word: number for number, word in enumerate(_NUMBERS)}


class Questionnaire(Annotator):
    """Asks all questions about a clip in one request, and then singly any that the reply skips."""

    def __init__(self, captioner: Captioner, questions: Mapping[str, str]) -> None:
        self._captioner, self._questions = captioner, dict(sorted(questions.items()))
        self.frames, self.side = captioner.frames, captioner.side
        self.concurrency, self.columns = captioner.concurrency, tuple(self._questions)

    def identity(self) -> Any:
        return self._captioner.identity_with(self._questions)

    def annotate(self, clip: Clip) -> Values:
        answers = {}
        if len(self._questions) > 1:
            listed = "\n".join(f"{name}: {text}" for name, text in self._questions.items())
            request = "Reply with one JSON object that has each question's name and its answer."
            reply = self._ask(clip, f"{_LEAD} Answer each question. {_STYLE} {request}\n\n{listed}")
            answers = _by_name(reply, self._questions)
        return {
            name: answers.get(name) or self._ask(clip, _alone(question))
            for name, question in self._questions.items()
        }

    def _ask(self, clip: Clip, prompt: str) -> str:
        return replies.answer_of(*self._captioner.ask(clip, prompt))

    def interpret(self, values: Values) -> Values:
        return {name: _value(text, values[name]) for name, text in self._questions.items()}


def _alone(question: str) -> str:
    """Returns the prompt for one question. Any more words tip a small model towards no."""
    if _is_closed(question):
        return f"{question} Answer yes or no."
    form = "with a number" if _COUNTING.search(question) else "in a few words"
    return f"{_LEAD} {question} Answer {form}."


def _is_closed(question: str) -> bool:
    """Whether only a yes or a no can answer it."""
    offers_choice = " or " in re.sub(r"(?i) or not?\b", "", question)
    return bool(_CLOSED.search(question)) and not (offers_choice or _OPEN.search(question))


def _by_name(reply: str, questions: Mapping[str, str]) -> dict[str, str]:
    """Finds the answers in a JSON object, or in lines that begin with a question's name."""
    found = replies.as_json(reply[reply.find("{") : reply.rfind("}") + 1])
    if not isinstance(found, dict):
        plain = replies.without_emphasis(reply)
        found = dict(re.findall(r'^[-*\d. {"]*(\w+)"?: *"?(.+?)"?,?$', plain, re.MULTILINE))
    found = {name.lower(): value for name, value in found.items()}
    answers = {}
    for name, question in questions.items():
        value = found.get(name.lower())
        if isinstance(value, list):
            value = ", ".join(map(str, value))
        if value is not None and not isinstance(value, dict):
            text = value if isinstance(value, str) else json.dumps(value)
            answers[name] = text.removeprefix(question).strip()  # small models repeat it
    return answers


def _value(question: str, answer: str) -> bool | int | str | None:
    """Reads an answer as the type that its question asks for; None if it is not of that type."""
    text = replies.caption_of(answer, cut=False).removesuffix(".")
    if not text or replies.is_refusal(text) or _UNSURE.match(text):
        return None
    words = re.findall(r"\w+", text.lower())
    if _COUNTING.search(question):
        counts = (int(word[:9]) if word.isdecimal() else _COUNTS.get(word) for word in words)
        return next((count for count in counts if count is not None), None)
    if _OPEN.search(question):
        return text
    if _is_closed(question):
        return _TRUTHS.get(words[0])
    is_plain = re.match(r"\W*\w+(?:[,.!;:]|\W*$)", text)
    return _TRUTHS.get(words[0], text) if is_plain else text
