"""Captions from an OpenAI-compatible server, through the official client."""

import base64
import functools
import os
import re
import threading
import time
from json import JSONDecodeError
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from clipkiln import files
from clipkiln.annotations import keys
from clipkiln.annotations.base import Clip
from clipkiln.annotations.captions import Captioner, CaptionerSettings, Reply, refusal
from clipkiln.errors import BadInput, ClipkilnError, UsageError

if TYPE_CHECKING:
    import openai

# The client tries again by itself, and waits as long as Retry-After says. Only a rate limit that
# outlasts those tries is waited for here.
_RETRIES, _PAUSE_SECONDS, _PATIENCE_SECONDS = 4, 5, 900
_BAD_REQUEST = (400, 413, 422)
_ABOUT_THE_CONTENT = re.compile(
    r"content.?(policy|filter|management)|safety (system|filter)|moderation|inappropriate"
    r"|data_inspection|prohibited|sensitive content",
    re.IGNORECASE,
)
_NO_ROOM = re.compile(r"max_\w*tokens|context.(length|size|window)|max_model_len", re.IGNORECASE)
# Faults of the set-up that every request would meet, with their remedies.
_SET_UP = {
    r"at most \d+ image|too many images|(only|maximum of) (\w+ ){1,2}images?\b": (
        "Let the server take more pictures in a request, or lower captioner.frames"
    ),
    r"not a multimodal|not (support|accept) (image|vision|multimodal)s?\b(?! (size|of|with|format))"
    r"|image_url is only supported|image input is not supported": (
        "Name a captioner.model that takes pictures"
    ),
    r"(unknown|unrecognized|unsupported) (request )?(param|argument|field|name|value)": (
        "Check captioner.extra and captioner.temperature"
    ),
}
_REMEDIES = {
    404: "Check captioner.model, and that captioner.url ends in /v1",
    429: "Check your quota, or lower captioner.concurrency",
}
_connecting = threading.Lock()


class ServedCaptioner(Captioner):
    """Its answers do not depend on the address, so moving the server asks nothing again."""

    def __init__(self, settings: CaptionerSettings, url: str) -> None:
        super().__init__(settings, settings.model)
        self.concurrency, self._url = settings.concurrency, url
        self._limit_name = "max_tokens"
        for name in sorted(settings.extra.keys() & {"messages", "stream"}):
            raise UsageError(f"captioner.extra.{name} cannot be set. Leave it out.")

    @functools.cached_property
    def _client(self) -> "openai.OpenAI":
        import openai

        key = os.environ.get(keys.key_variable(self._url), "").strip() or "none"
        withheld = (n for n in keys.withheld_headers(self._url) if n.lower() != "authorization")
        headers: dict[str, Any] = dict.fromkeys(withheld, openai.omit)
        # A proxy could not reach a server on this machine.
        is_here = urlsplit(self._url).hostname in ("localhost", "127.0.0.1", "::1")
        return openai.OpenAI(
            http_client=openai.DefaultHttpxClient(trust_env=not is_here),
            base_url=self._url,
            api_key=key,
            default_headers=headers | {"Authorization": f"Bearer {key}"},
            timeout=openai.Timeout(self.settings.timeout, connect=10),
            max_retries=_RETRIES,
        )

    def generate(self, clip: Clip, prompt: str, limit: int) -> Reply:
        import openai

        urls = (f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}" for jpeg in clip.jpegs)
        content: list[Any] = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
        content.append({"type": "text", "text": prompt})
        try:
            return _reply(self._complete(content, limit))
        except openai.APIStatusError as error:
            raise self._error(error) from None
        except openai.APITimeoutError:
            remedy = "Raise captioner.timeout, or lower captioner.concurrency"
            raise self._stop("does not answer in time", remedy) from None
        except openai.APIConnectionError as error:
            cause = f"cannot be reached ({error.__cause__ or error})"
            raise self._stop(cause, "Start the server, or correct captioner.url") from None
        except (AttributeError, LookupError, TypeError, JSONDecodeError):
            # The client checks no reply, and hands on even a web page.
            remedy = "Check that captioner.url is an OpenAI-compatible address, ending in /v1"
            raise self._stop("answered with no chat completion", remedy) from None

    def _complete(self, content: list[Any], limit: int | None) -> Any:
        import openai

        with _connecting:
            completions = self._client.chat.completions
        settings, deadline = self.settings, time.monotonic() + _PATIENCE_SECONDS
        while True:
            limit_name = self._limit_name
            body = {limit_name: limit, "temperature": settings.temperature} | settings.extra
            try:
                return completions.create(
                    model=settings.model or "",
                    messages=[{"role": "user", "content": content}],
                    extra_body={name: value for name, value in body.items() if value is not None},
                )
            except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
                # Local servers know only the old name, and some hosted models only the new one.
                if limit_name == "max_tokens" and _wants_new_name(error):
                    self._limit_name = "max_completion_tokens"
                elif limit not in (None, settings.max_tokens) and _NO_ROOM.search(_words(error)):
                    limit = None  # the server then allows what its context has room for
                else:
                    raise
            except openai.RateLimitError as error:
                asked = error.response.headers.get("retry-after", "")
                pause = float(asked) if asked.replace(".", "", 1).isdecimal() else _PAUSE_SECONDS
                if error.code == "insufficient_quota" or time.monotonic() + pause > deadline:
                    raise
                time.sleep(pause)

    def _error(self, error: "openai.APIStatusError") -> Exception:
        """Returns what a status means: a lasting refusal, a passing one, or the end of the run."""
        status, message = error.status_code, keys.without_keys(_words(error))
        cause = f"answered with {status}: {message:.300}"
        if status in (*_BAD_REQUEST, 403) and _ABOUT_THE_CONTENT.search(message):
            return refusal(message)
        if status in (401, 403):
            variable = keys.key_variable(self._url)
            return self._stop(cause, f"Set {variable} to a key that may use this model")
        if status not in _BAD_REQUEST:
            return self._stop(cause, _REMEDIES.get(status, "Look at the server's log"))
        for pattern, remedy in _SET_UP.items():
            if re.search(pattern, message, re.IGNORECASE):
                return self._stop(cause, remedy)
        return BadInput(
            "request_rejected",
            f"the captioner's server {cause}. Check the server's limits against captioner.frames "
            "and captioner.size. The next build asks again.",
        )

    def _stop(self, cause: str, remedy: str) -> ClipkilnError:
        return ClipkilnError(
            f"The captioner at {files.redact(self._url)} {keys.without_keys(cause)}.",
            f"{remedy}, and build again: the captions received so far are kept.",
        )


def _words(error: "openai.APIStatusError") -> str:
    """Returns what the server said. Not every server puts that under `message`."""
    body = error.body
    if isinstance(body, dict) and body.get("message"):
        return f"{body['message']} ({error.code})" if error.code else str(body["message"])
    return str(body or "no message")


def _wants_new_name(error: "openai.APIStatusError") -> bool:
    names_it = error.param == "max_tokens" or "instead" in error.message
    return names_it and "max_completion_tokens" in error.message


def _reply(completion: Any) -> Reply:
    choice = completion.choices[0]
    reason, message = str(choice.finish_reason).lower(), choice.message
    if reason.startswith(("content_filter", "safety", "prohibited", "refusal")):
        raise refusal(reason)
    if message is None and choice.finish_reason:  # all of its tokens went into reasoning
        return Reply("", reason == "length")
    if message.refusal:
        raise refusal(message.refusal)
    text = message.content or ""
    if isinstance(text, list):
        text = "".join(part["text"] for part in text if part["type"] == "text")
    return Reply(text.encode(errors="ignore").decode().strip(), reason in ("length", "max_tokens"))
