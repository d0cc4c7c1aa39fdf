"""Caption cleaners, by their names in `text.clean`."""

import functools
import html
import re
import unicodedata
import warnings
from collections.abc import Callable
from urllib.parse import unquote_plus

_Rewrite = Callable[[str], str]

# Control characters that are not whitespace, byte order marks, and surrogates without a partner.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\ud800-\udfff\ufeff]")
_EXTENSION = "(?:apk|bmp|eps|jpe?g|mp4|pdf|png|webp)"
_IDEOGRAPH = r"[\u31c0-\u9fff]"
_LETTERS_AN_IDEOGRAPH = 3
"""About how many letters say as much as one ideograph."""
_LETTER = "[A-Za-z]"
_NUMBER = r"\d+(?:\.\d*)?"
_DASH = (
    r"[\-\u058a\u05be\u1400\u1806\u2010-\u2015\u2e17\u2e1a\u2e3a\u2e3b\u2e40\u301c\u3030\u30a0"
    r"\ufe31\ufe32\ufe58\ufe63\uff0d]"
)


def basic(caption: str) -> str:
    """Normalizes to NFC, drops control characters and collapses whitespace. Case is kept."""
    return " ".join(unicodedata.normalize("NFC", _UNPRINTABLE.sub("", caption)).split())


def t5_clean(caption: str) -> str:
    """The lossy cleaning that DeepFloyd IF's and Open-Sora-Plan's text encoders were fed."""
    for step in _T5_PASS * 2:
        caption = step(caption)
    return caption


def cleaned(cleaner: str, caption: str) -> str:
    """Applies the named cleaner, or `basic` where that one would destroy the caption."""
    return basic(caption) if destroys(cleaner, caption) else _applied(cleaner, caption)


def destroys(cleaner: str, caption: str) -> bool:
    """Whether `t5_clean` would leave nothing, or drop the ideographs that are most of it."""
    if cleaner != "t5_clean" or not basic(caption):
        return False
    rest, ideographs = re.subn(_IDEOGRAPH, "", caption)
    is_ideographic = _LETTERS_AN_IDEOGRAPH * ideographs > sum(map(str.isalpha, rest))
    return is_ideographic or not _applied(cleaner, caption)


@functools.lru_cache(maxsize=4096)
def _applied(cleaner: str, caption: str) -> str:
    return CLEANERS[cleaner](caption)


def _replace(pattern: str, replacement: str) -> _Rewrite:
    # `re` compiles on first use, which keeps the import cheap.
    return lambda text: re.sub(pattern, replacement, text)


def _delete(*patterns: str) -> list[_Rewrite]:
    return [_replace(pattern, "") for pattern in patterns]


def _delete_addresses(scheme: str) -> _Rewrite:
    host = "[A-Za-z0-9.-]"
    opening = scheme + ":(?:/{1,3}|[A-Za-z0-9%])"
    site = rf"{host}+\.(?:com|co|ru|net|org|edu|gov|it)[\w/-]*\b/?(?!@)"
    # A run that holds no site is stepped over whole: retrying at each of its words is quadratic.
    plain = rf"(?:(?!\b{opening}){host})+"
    return _replace(rf"\b(?:{opening}|{site}|(?P<keep>{plain}))", r"\g<keep>")


def _html_text(text: str) -> str:
    if "<" not in text and "&" not in text:
        return text
    from bs4 import BeautifulSoup, ParserRejectedMarkup

    # The parser reads to the end of the text for each tag that never closes.
    closed, bracket, rest = text.rpartition(">")
    markup = closed + bracket + rest.replace("<", "&lt;") if rest.count("<") > 50 else text
    with warnings.catch_warnings(action="ignore"):
        try:
            return BeautifulSoup(markup, "html.parser").get_text()
        except (ParserRejectedMarkup, ValueError):
            return text


def _split_slug(text: str) -> str:
    return re.sub("[-_]", " ", text) if text.count("-") + text.count("_") > 3 else text


def _repair(text: str) -> str:
    import ftfy

    return html.unescape(html.unescape(ftfy.fix_text(text))).strip()


_T5_PASS: list[_Rewrite] = [
    # Addresses and markup.
    lambda text: unquote_plus(text).strip().lower().replace("<person>", "person"),
    _delete_addresses("https?"),
    _delete_addresses("www"),
    _html_text,
    *_delete(r"@\w+", _IDEOGRAPH),
    # One kind of dash, two kinds of quote.
    _replace(_DASH + "+", "-"),
    _replace("[`´«»“”¨]", '"'),
    _replace("[‘’]", "'"),
    # Leftovers of scraping: entities, IP addresses, durations, ids and file names.
    *_delete("&quot;?", "&amp"),
    _replace(r"\d{1,3}(?:\.\d{1,3}){3}", " "),
    *_delete(r"\d:\d{2}\s+\Z"),
    lambda text: text.replace("\\n", " "),
    *_delete(r"#\d{1,3}\b", r"#\d{5,}\b", r"\b\d{6,}\b", rf"(?<!\S)\S+\.{_EXTENSION}"),
    # Punctuation.
    _replace("['\"]{2,}", '"'),
    _replace(r"\.\.+", " "),
    _replace("[" + re.escape("#®•©™&@·º½¾¿¡§~()[]{}|\\/*") + "]+", " "),
    _replace(r"(?<!\s)\s+\.\s+", " "),
    _split_slug,
    _repair,
    # Product codes and shop talk.
    *_delete(
        rf"\b{_LETTER}{{1,3}}\d{{3,15}}\b",
        rf"\b{_LETTER}+\d+{_LETTER}+\b",
        rf"\b\d+{_LETTER}+\d+\b",
        r"(?:worldwide\s+)?(?:free\s+)?shipping",
        r"(?:free\s)?download(?:\sfree)?",
        r"\bclick\s(?:for|on)\s\w+",
        rf"\b{_EXTENSION}(?:\simages?)?",
        r"\bpage\s+\d+\b",
    ),
    _replace(rf"\b\d*{_LETTER}+\d+{_LETTER}+\d[A-Za-z\d]*\b", " "),
    *_delete(rf"\b{_NUMBER}[xх×]{_NUMBER}\b"),
    # Spacing, then the two ends.
    _replace(r"\b\s+:\s+", ": "),
    _replace(r"\D[,./]\b", r"\g<0> "),
    _replace(r"\s+", " "),
    _replace("\\A['\"](.+)['\"]\\Z", r"\1"),
    *_delete(r"\A['_,:;-]", r"['_,:+-]\Z", r"\A\.\S+\Z"),
    str.strip,
]

CLEANERS: dict[str, Callable[[str], str]] = {"none": str, "basic": basic, "t5_clean": t5_clean}
