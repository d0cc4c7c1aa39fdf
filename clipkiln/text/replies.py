"""Turns a chat model's reply into a caption: whole sentences about the clip, and nothing else."""

import json
import re
from collections import Counter
from collections.abc import Iterator

_THINK = r"(?:think(?:ing)?|thought|reason(?:ing)?|analysis)"
_BEFORE_ANSWER = re.compile(
    rf"[<◁\[]/(?:\w+:)?{_THINK}[>▷\]]|<\|channel\|>final<\|message\|>|<channel\|>"
    r"|<\|end_of_thought\|>|<answer>",
    re.IGNORECASE,
)
_AFTER_ANSWER = re.compile(
    r"^\W{0,4}thinking process:|"
    rf"[<◁\[](?:\w+:)?{_THINK}[>▷\]]|<\|channel\|?>|<\|begin_of_thought\|>|</answer>|</s>"
    r"|<\|(?:im_end|eot_id|endoftext|end|user)\|>|<end_of_(?:turn|utterance)>"
    r"|\n ?(?:user|human):",
    re.IGNORECASE,
)
_MARKER = re.compile(
    r"<\|im_start\|>\w*|<[|｜][^<>\s]*[|｜]>|</?(?:s|pad|image|caption|description|p|b|i|br ?/?)>"
    r"|```(?:json|text|markdown|plaintext)?"
)
# Where the chat template opens the thought, one that is cut off has no tag at all.
_THINKING_ALOUD = re.compile(
    r"(?:(?:okay|ok|alright|so|hmm|got it|first)[,.!]? +)*"
    r"(?:let me|let['’]s|(?:I|we) (?:need|should|have|must)\b|the user (?:wants|asks|is asking|has)"
    r"|think\n)",
    re.IGNORECASE,
)

_LABEL = r"(?:(?:final|video|scene) )?(?:caption|description|summary|answer|assistant)"
_BLOCK_IN_LINE = re.compile(r"(?<=[.!?:*]) (?=#{1,6} |[-*•] |\d{1,2}\. \*\*|\*\*[^*]{1,40}:)")
_HEADING = re.compile(r"#{1,6} [^.!?。]*|\*\*[^*.!?。]{1,40}\*\*:?|[-*_=|: ]{3,}|.*[:：]\**")
_LINE_START = re.compile(rf"^(?:#{{1,6}} (?:{_LABEL}:? )?|[-*•>] +|\d{{1,2}}[.)] +)+", re.I)
_BOLD_LABEL = re.compile(r"^\*\*[^*]{1,40}(?::\*\*|\*\*:) +(?=[A-Z]\S* \S+ \S)")
_EMPHASIS = re.compile(
    r"(?<![A-Za-z0-9*])(\*{1,3}|_{1,2}|`)(?=\S)(.{1,2000}?)(?<=\S)\1(?![A-Za-z0-9])"
)
_LINK = re.compile(r"!?\[([^\[\]]*)\]\(https?://[^)]*\)")
_PREAMBLE = re.compile(
    r"^(?:(?:sure(?: thing)?|certainly|of course|absolutely|okay|ok|alright)[,.!](?: +|$)"
    r"|(?:here|below)(?:['’]s| is| are) [^:.]{0,80}?\b(?:descri|caption|summar|answer|breakdown)"
    r"[^:.]{0,120}[:.] *"
    r"|based on (?:the|these|this) [^,.]{0,40}(?:frames?|images?|video)[^,.]{0,20}, +"
    rf"|{_LABEL}: +)+",
    re.IGNORECASE,
)
_CHAT = re.compile(
    r"\(?(?:(?:please )?let me\b|(?:I )?hope (?:this|that) helps|would you like"
    r"|note: (?:I|since I|as I)\b|word count:|do you (?:want|need)|feel free to|is there anything"
    r"|if you(?:['’]d| would)? (?:like|need|want|have)\b"
    r"|I(?:['’]d| would|['’]m| am)(?: be)? (?:happy|glad) to"
    r"|the user (?:wants|asks) (?:me|a desc))",
    re.IGNORECASE,
)
_SORRY = r"(?:(?:I['’]m|I am) )?(?:sorry|I apologi[sz]e|unfortunately)\b[,.]? (?:but )?"
_UNABLE = r"I(?: cannot| can['’]t| can not| won['’]t|(?:['’]m| am) (?:unable|not able) to)"
_REFUSAL = re.compile(rf"{_SORRY}I\b|{_UNABLE} |as an AI\b|I do(?:n['’]t| not) see any im", re.I)

_ABBREVIATION = r"(?<!\bMr)(?<!\bMs)(?<!\bDr)(?<!\bSt)(?<!\bMrs)(?<!\bvs)(?<!\b[A-Za-z]\.[A-Za-z])"
_STOP = rf"""(?:{_ABBREVIATION}[.!?…।؟۔]["'”’)\]]*(?= |$)|[。！？](?![。！？])[”」』）]*)"""
_QUOTATION = r"""(?:(?<![^\s(])"[^"]{0,300}"|“[^”]{0,300}”)"""
_BOUNDARY = re.compile(rf"{_QUOTATION}|{_STOP}")
_FINISHED = re.compile(rf"{_STOP}$")
_REPEATS = re.compile(r"(\b[^\W\d].{0,80}?[ ,;]+|[\u3040-\u9fff][^ ]{1,30}?)\1{3,}")


def caption_of(reply: str, cut: bool) -> str:
    """Returns the reply without reasoning, markers, Markdown, chat or loops; it may be empty.

    A reply that was `cut` off at the token limit also loses its unfinished sentence.
    """
    text = answer_of(reply, cut)
    if isinstance(document := as_json(text), dict):
        values = list(document.values())
        if len(values) != 1 or not isinstance(values[0], str):
            return " ".join(text.split())  # the prompt has asked for a structured caption
        text, cut = values[0], False
    elif cut and re.match(r'\{\s*"', text):
        return ""
    lines = [plain for line in _lines(text) if (plain := _without_chat(_without_markdown(line)))]
    if not (lines or cut or "\n" in text or text.endswith(":")):  # it is set as a heading
        lines = [_without_chat(without_emphasis(text).lstrip("# "))]
    if len(lines) > 1:  # the items of a list become sentences
        lines = [*map(_with_stop, lines[:-1]), lines[-1] if cut else _with_stop(lines[-1])]
    sentences = [each for each in _sentences(" ".join(lines)) if not _CHAT.match(each.strip())]
    if cut and sentences and not _FINISHED.search(sentences[-1]):
        sentences.pop()
    caption = "".join(_once_each([without_repeats(each) for each in sentences])).strip()
    return caption if any(map(str.isalnum, caption)) else ""


def answer_of(reply: str, cut: bool) -> str:
    """Returns what follows the model's reasoning, without the markers of its chat format."""
    *thought, answer = _BEFORE_ANSWER.split(reply)
    answer = _MARKER.sub("", _AFTER_ANSWER.split(answer)[0]).strip()
    if thought and not answer:  # the reasoning may follow the answer
        return _MARKER.sub("", [*_AFTER_ANSWER.split(thought[0])[:-1], ""][0]).strip()
    return "" if cut and not thought and _THINKING_ALOUD.match(answer) else answer


def as_json(text: str) -> object:
    """Returns the value of a JSON text, or None if it is not JSON."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def is_refusal(text: str) -> bool:
    return bool(_REFUSAL.match(text))


def is_looping(reply: str) -> bool:
    """Whether the reply has begun to repeat itself, so that more room would not end it."""
    ending = " ".join(reply[-2000:].split())
    counts = Counter(map(_gist, _sentences(ending)))
    return max(counts.values(), default=0) > 3 or bool(_REPEATS.search(ending))


def without_repeats(text: str) -> str:
    """Keeps one of a word or phrase that comes more than four times in a row."""
    return _REPEATS.sub(r"\1", text)


def without_emphasis(text: str) -> str:
    return _EMPHASIS.sub(r"\2", _LINK.sub(r"\1", text)).replace("**", "")


def _lines(text: str) -> list[str]:
    """Splits the text into Markdown's blocks, and joins the lines of a wrapped sentence."""
    text = re.sub(r"(?<=[\w,]) ?\n(?= ?[a-z])", " ", text)
    lines = (" ".join(line.split()) for line in text.splitlines())
    return [block for line in lines for block in _BLOCK_IN_LINE.split(line)]


def _without_markdown(line: str) -> str:
    """Returns a line's plain text, or nothing for a heading or the lead-in to a list."""
    item = _LINE_START.sub("", line)
    if _HEADING.fullmatch(line) or _HEADING.fullmatch(item):
        return "".join(list(_sentences(without_emphasis(item)))[:-1])
    return without_emphasis(_BOLD_LABEL.sub("", item)).strip()


def _without_chat(line: str) -> str:
    rest = _PREAMBLE.sub("", line)
    if quoted := re.fullmatch(r'["“]([^"“”]+ [^"“”]+[.!?])["”]', rest):
        rest = quoted[1]
    return rest if rest == line else rest[:1].upper() + rest[1:]


def _with_stop(line: str) -> str:
    return line if _FINISHED.search(line) or line.endswith(".") else line.rstrip(",;") + "."


def _sentences(text: str) -> Iterator[str]:
    """Yields pieces that add up to the text. No sentence ends inside a quotation."""
    start = 0
    for boundary in _BOUNDARY.finditer(text):
        goes_on = text[boundary.end() :][:2].lstrip()[:1].islower() and boundary[0][-1] in '"”'
        if _FINISHED.search(text, boundary.start(), boundary.end()) and not goes_on:
            yield text[start : boundary.end()]
            start = boundary.end()
    if text[start:].strip():
        yield text[start:]


def _gist(sentence: str) -> str:
    """Returns what the sentences of a loop have in common, even where they count up."""
    return re.sub(r"[\W\d]", "", sentence).lower()


def _once_each(sentences: list[str]) -> Iterator[str]:
    counts, seen = Counter(map(_gist, sentences)), set()
    for sentence in sentences:
        key = _gist(sentence) if counts[_gist(sentence)] > 3 else sentence.strip().lower()
        if key not in seen:
            seen.add(key)
            yield sentence
