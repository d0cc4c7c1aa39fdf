"""Captions from an OpenAI-compatible server, through the official client."""

import base64
import functools
import os
import threading
import time
from json import JSONDecodeError
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from clipkiln import files
from clipkiln.annotations.base import Clip, Values
from clipkiln.annotations.captions import Captioner, CaptionerSettings, accepted, refusal
from clipkiln.errors import ClipkilnError

if TYPE_CHECKING:
    import openai

KEY_VARIABLE = "OPENAI_API_KEY"
# The client tries again by itself, and waits as long as Retry-After says. Only a rate limit that
# outlasts those tries is waited for here.
_RETRIES, _PAUSE_SECONDS, _PATIENCE_SECONDS = 4, 5, 900
_ABOUT_THE_CLIP = (400, 413, 422)
_KEY_REMEDY = f"Set {KEY_VARIABLE} to a key that may use this model"
_REMEDIES = {
    401: _KEY_REMEDY,
    403: _KEY_REMEDY,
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

    @functools.cached_property
    def _client(self) -> "openai.OpenAI":
        import openai

        # A proxy could not reach a server on this machine.
        is_here = urlsplit(self._url).hostname in ("localhost", "127.0.0.1", "::1")
        return openai.OpenAI(
            http_client=openai.DefaultHttpxClient(trust_env=not is_here),
            base_url=self._url,
            api_key=os.environ.get(KEY_VARIABLE) or "none",
            timeout=openai.Timeout(self.settings.timeout, connect=10),
            max_retries=_RETRIES,
        )

    def annotate(self, clip: Clip) -> Values:
        import openai

        urls = (f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}" for jpeg in clip.jpegs)
        content: list[Any] = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
        content.append({"type": "text", "text": self.settings.prompt})
        try:
            choice = self._complete(content).choices[0]
            message = choice.message
            if message.refusal or choice.finish_reason == "content_filter":
                raise refusal(message.refusal or "content_filter")
            text = message.content and message.content.strip()
        except openai.APIStatusError as error:
            if error.status_code in _ABOUT_THE_CLIP:
                raise refusal(_without_key(error.message)) from None
            remedy = _REMEDIES.get(error.status_code, "Look at the server's log")
            raise self._stop(f"answered with {error.message:.300}", remedy) from None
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
        return {"caption": accepted(text)}

    def _complete(self, content: list[Any]) -> "openai.types.chat.ChatCompletion":
        import openai

        with _connecting:
            completions = self._client.chat.completions
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while True:
            limit_name = self._limit_name
            try:
                return completions.create(
                    model=self.settings.model or "",
                    messages=[{"role": "user", "content": content}],
                    extra_body={limit_name: self.settings.max_tokens},
                )
            except openai.BadRequestError as error:
                # Local servers know only the old name, and some hosted models only the new one.
                if error.param != "max_tokens" or limit_name != "max_tokens":
                    raise
                self._limit_name = "max_completion_tokens"
            except openai.RateLimitError as error:
                asked = error.response.headers.get("retry-after", "")
                pause = float(asked) if asked.replace(".", "", 1).isdecimal() else _PAUSE_SECONDS
                if error.code == "insufficient_quota" or time.monotonic() + pause > deadline:
                    raise
                time.sleep(pause)

    def _stop(self, cause: str, remedy: str) -> ClipkilnError:
        return ClipkilnError(
            f"The captioner at {files.redact(self._url)} {_without_key(cause)}.",
            f"{remedy}, and build again: the captions received so far are kept.",
        )


def _without_key(text: str) -> str:
    key = os.environ.get(KEY_VARIABLE, "")
    return text.replace(key, "***") if len(key) > 4 else text
