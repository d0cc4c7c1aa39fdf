"""Retries the faults that may pass, and turns all others into OSErrors that hold no secrets."""

import contextlib
import errno
import os
import random
import sys
import time
from collections import Counter
from collections.abc import Callable
from http import HTTPStatus
from typing import Any, TypeVar

from clipkiln.errors import CANNOT_WRITE, ClipkilnError
from clipkiln.files import urls

T = TypeVar("T")

_WAITS_SECONDS = (0.2, 0.6, 1.8, 5.4)
_LONGEST_WAIT_SECONDS = 30
_PASSING_STATUSES = (408, 409, 425, 429, 500, 502, 503, 504)
_STATUS_ERRNOS = {
    401: errno.EACCES,
    403: errno.EACCES,
    404: errno.ENOENT,
    410: errno.ENOENT,
    412: errno.EEXIST,
    416: errno.ERANGE,
}
# A host that has outlasted this many calls' retries in a row gets one try a call until it answers.
_DOWN_AFTER = 3
_given_up: Counter[str] = Counter()


def retrying(url: str, call: Callable[[], T]) -> T:
    """Calls with retries. A failed precondition raises FileExistsError, a bad range ERANGE."""
    host = urls.host(url)
    waits = list(_WAITS_SECONDS if _given_up[host] < _DOWN_AFTER else ())
    while True:
        try:
            result = call()
        except Exception as error:
            if not _comes_from_the_store(error):
                raise
            cause = _underlying(error)
            status, asked_seconds = _reply(cause)
            passing = status in _PASSING_STATUSES if status else _may_pass(cause)
            if not (passing and waits):
                _given_up[host] = _given_up[host] + 1 if passing else 0
                raise _failure(urls.redact(url), cause, status) from None
            time.sleep(max(waits.pop(0) * random.uniform(0.75, 1.25), asked_seconds))
        else:
            _given_up.pop(host, None)
            return result


def _loaded(*names: str) -> tuple[type[Exception], ...]:
    """Returns the named exception classes, leaving out those of libraries not yet imported."""
    parts = (name.rpartition(".") for name in names)
    found = (getattr(sys.modules.get(module), name, None) for module, _, name in parts)
    return tuple(one for one in found if one is not None)


def _comes_from_the_store(error: Exception) -> bool:
    """Each back end has error classes of its own. Python's others are bugs, or our own disk's."""
    if isinstance(error, OSError):
        return error.errno not in CANNOT_WRITE
    library = type(error).__module__.partition(".")[0]
    return isinstance(error, ValueError) or library not in ("builtins", "clipkiln")


def _underlying(error: BaseException) -> BaseException:
    """Unwraps a back end's error, since fsspec calls a web server's every fault a missing file."""
    inner = error.__cause__ or error
    return inner if isinstance(error, FileNotFoundError) or _reply(inner)[0] else error


def _reply(error: Any) -> tuple[int | None, float]:
    """Returns the HTTP status behind an error, if any, and the seconds in its Retry-After."""
    response = getattr(error, "response", None)
    if isinstance(response, dict):  # botocore
        about = response.get("ResponseMetadata", {})
        if _s3_code(error) == "RequestTimeout":
            return 408, 0  # which S3 sends as 400
        status, headers = about.get("HTTPStatusCode"), about.get("HTTPHeaders")
    elif isinstance(error, _loaded("gcsfs.retry.HttpError")):
        return vars(error)["code"], 0
    elif type(error) is OSError and str(error).startswith("Forbidden: "):  # gcsfs
        return 403, 0
    else:  # aiohttp, httpx, requests and Azure's SDK
        holder = error if response is None else response
        status = getattr(holder, "status", None) or getattr(holder, "status_code", None)
        headers = getattr(holder, "headers", None)
    asked = (headers or {}).get("retry-after", "")
    return status, min(int(asked), _LONGEST_WAIT_SECONDS) if asked.isdecimal() else 0


def _s3_code(error: Any) -> str:
    response = getattr(error, "response", None)
    return str(response.get("Error", {}).get("Code", "")) if isinstance(response, dict) else ""


def _may_pass(error: BaseException) -> bool:
    lasting = _loaded(
        "aiohttp.ClientSSLError",
        "azure.core.exceptions.ClientAuthenticationError",
        "google.auth.exceptions.DefaultCredentialsError",
        "botocore.exceptions.SSLError",
        "botocore.exceptions.ParamValidationError",
    )
    return not isinstance(
        error, (FileNotFoundError, PermissionError, IsADirectoryError, ValueError, *lasting)
    ) and not _lacks_keys(error)


def _lacks_keys(error: BaseException) -> bool:
    names = ("NoCredentialsError", "PartialCredentialsError", "ProfileNotFound")
    return isinstance(error, _loaded(*(f"botocore.exceptions.{name}" for name in names)))


def _failure(shown: str, error: Any, status: int | None) -> Exception:
    if _lacks_keys(error):
        return ClipkilnError(
            f"{shown} needs credentials ({error}). Set AWS_ACCESS_KEY_ID and "
            "AWS_SECRET_ACCESS_KEY, or AWS_PROFILE. For a public bucket, set "
            "FSSPEC_S3='{\"anon\": true}'."
        )
    if isinstance(error, FileNotFoundError):
        return OSError(errno.ENOENT, os.strerror(errno.ENOENT), shown)
    if not status:
        if isinstance(error, _loaded("aiohttp.ClientPayloadError")):
            return OSError(errno.EIO, "the download was cut short", shown)
        return OSError(errno.EIO, urls.redact(str(error)) or type(error).__name__, shown)
    cause = f"the server answers {status}"
    # S3's own message is left out: it may quote the access key.
    code = _s3_code(error)
    with contextlib.suppress(ValueError):
        cause += f" {code if code and not code.isdecimal() else HTTPStatus(status).phrase}"
    if status in (401, 403):
        cause += "; the credentials or the signature may be wrong or out of date"
    return OSError(_STATUS_ERRNOS.get(status, errno.EIO), cause, shown)
