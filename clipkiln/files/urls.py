"""URLs as text: their parts, and which of those are secret."""

import re
from urllib.parse import unquote

from clipkiln.util.hashing import fingerprint

UNSURE = "?"
"""Begins the stamp of a URL whose server gives no way to tell that it has changed."""
_SCHEME = re.compile(r"[a-zA-Z][a-zA-Z0-9+]+://")
# A password may hold a slash, so a colon that begins no port number begins a password.
_USERINFO = re.compile(r"(?<=://)(?:[^/\s?#]*@|[^/\s:@\[?#]+:(?!\d*(?:[/?#\s]|$))[^\s@]*@)")
# In these schemes, `name@` is a container or a repository, not a user.
_NAMED_STORE = re.compile(r"\b(?:abfss?|az|wasbs?|oci|hf)://[\w$.-]+@\Z", re.IGNORECASE)
# Punctuation at a query's end, and a space with no parameter after it, belong to the sentence.
_QUERY = re.compile(r"""(://[^\s?][^?\n]*)\?((?:[^\s"<>#]| (?=[^\s&]+&))*[^\s'"<>#.,:;)])""")
_SECRET = re.compile(
    r"(x-amz|x-goog|x-oss|x-tos|x-obs)-.*|q-(sign-.*|ak|key-time|header-list|url-param-list)"
    r"|.*(signature|token|secret|password|credentials?|accesskeyid|accessid)_*"
    r"|.*(api|access|auth|secret|account|subscription)[-_]?key"
    r"|l?sig|sign|hmac|jwt|auth|authorization|pass|passwd|pwd|hdnts|hdnea|key-pair-id|rlkey"
    r"|tempauth"
)
# These change with each signing. Without a secret beside them, they may well name a video.
_SIGNING = re.compile(
    r"exp|expires?|expiry|policy|keyname|urlprefix|nonce|temp_url_.*|response-.*|x-id"
    r"|s[veptrsi]|spr|sip|srt|sdd|ses|sk[tesv]|sk[ot]id|s[au]oid|scid|rsc[cdelt]"
)
_OPAQUE = re.compile(r"[\w=%-]{20,}")
_WEB_URL = re.compile(
    r"""https?://[^\s?#"<>][^?#"<>\n]*[?#][^\s"<>]*[^\s'"<>.,:;)]""", re.IGNORECASE
)
_NAMING = re.compile(
    r"v|t|id|vid|(video|clip|file|asset|media)?[-_]?(id|name|path)?|key|list|index|start|end"
    r"|format|quality|version|download|raw|dl"
)
_FILE_NAME = re.compile(r"[^?&=]+\.[a-zA-Z][a-zA-Z0-9]{1,3}")


def is_url(path: str) -> bool:
    return "://" in path and _SCHEME.match(path) is not None


def is_web(path: str) -> bool:
    return path[:8].lower().startswith(("http://", "https://"))


def split_query(path: str) -> tuple[str, str]:
    """Splits a web URL at its `?` or `#`. In other paths those are ordinary characters."""
    if is_web(path) and (mark := re.search(r"[?#]", path)):
        return path[: mark.start()], path[mark.start() :]
    return path, ""


def host(url: str) -> str:
    """Returns a URL's scheme and server or bucket, without secrets."""
    return "/".join(split_query(redact(url))[0].split("/", 3)[:3])


def redact(text: str) -> str:
    """Removes the user, password and signing parameters from each URL in `text`."""
    if "://" not in text:
        return text
    if "@" in text:
        text = _USERINFO.sub(_store_name, text)
    return _QUERY.sub(lambda url: url[1] + _public(url[2]), text) if "?" in text else text


def public(url: str) -> tuple[str, str]:
    """Returns a URL as it may be passed on, and a hash of any doubtful parameters that it lost.

    No list has every name for a secret, so only parameters that plainly name a video stay.
    """
    bare, query = split_query(redact(url))
    kept, doubtful = "", []
    for mark, pair in re.findall(r"([?&#])([^&#]*)", query):
        name, value = _parameter(pair)
        is_short = len(value) < 20 or _FILE_NAME.fullmatch(unquote(value))
        if (_NAMING.fullmatch(name) and is_short) or re.fullmatch("[0-9]{1,3}", value):
            kept += (mark if mark == "#" else "&" if kept else "?") + pair
        else:
            doubtful.append(pair)
    return bare + kept, fingerprint(ascii(doubtful))[:8] if doubtful else ""


def public_text(text: str) -> str:
    """Makes each URL in `text` fit to be passed on."""
    return _WEB_URL.sub(lambda url: public(url[0])[0], redact(text)) if "://" in text else text


def _store_name(user: re.Match[str]) -> str:
    start = max(0, user.start() - len("abfss://"))
    return user[0] if _NAMED_STORE.search(user.string, start, user.end()) else ""


def _public(query: str) -> str:
    pairs = [(pair, *_parameter(pair)) for pair in query.split("&")]
    signed = any(_is_secret(name, value) for _, name, value in pairs)
    kept = [
        pair
        for pair, name, value in pairs
        if not (_is_secret(name, value) or (signed and _SIGNING.fullmatch(name)))
    ]
    return f"?{'&'.join(kept)}" if kept else ""


def _parameter(pair: str) -> tuple[str, str]:
    name, _, value = pair.partition("=")
    return unquote(name).lower().removeprefix("amp;"), value


def _is_secret(name: str, value: str) -> bool:
    if not value:
        return False
    if name in ("key", "md5"):  # `key=clips/a.mp4` names a video
        return _OPAQUE.fullmatch(value) is not None
    if "%" in value and "://" in (inner := unquote(value)) and redact(inner) != inner:
        return True  # a signed URL, passed to a proxy
    return name == "temp_url_sig" or _SECRET.fullmatch(name) is not None
