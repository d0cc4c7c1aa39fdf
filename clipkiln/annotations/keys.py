"""Which of the user's keys may go to which captioning server."""

import os
from urllib.parse import urlsplit

CAPTIONER_KEY, OPENAI_KEY = "CLIPKILN_CAPTIONER_KEY", "OPENAI_API_KEY"
_PORTS = {"http": 80, "https": 443}


def is_openais(url: str) -> bool:
    """Whether the server is OpenAI's own, or the one that OPENAI_BASE_URL names."""
    origin = _origin(url)
    if origin is None:
        return False
    scheme, host, _ = origin
    is_own = scheme == "https" and f".{host}".endswith(".api.openai.com")
    return is_own or origin == _origin(os.environ.get("OPENAI_BASE_URL", ""))


def key_variable(url: str) -> str:
    """Names the environment variable whose key this server gets."""
    return OPENAI_KEY if is_openais(url) and not os.environ.get(CAPTIONER_KEY) else CAPTIONER_KEY


def withheld_headers(url: str) -> list[str]:
    """Names the headers that OpenAI's client takes from the environment, if they must not go."""
    lines = os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()
    custom = [line.partition(":")[0].strip() for line in lines if ":" in line]
    return [] if is_openais(url) else ["OpenAI-Organization", "OpenAI-Project", *custom]


def without_keys(text: str) -> str:
    for key in (os.environ.get(name, "").strip() for name in (CAPTIONER_KEY, OPENAI_KEY)):
        text = text.replace(key, "***") if len(key) > 4 else text
    return text


def _origin(url: str) -> tuple[str, str, int | None] | None:
    try:
        parts = urlsplit(url)
        port = parts.port or _PORTS.get(parts.scheme)
    except ValueError:
        return None
    return (parts.scheme, parts.hostname, port) if parts.hostname else None
