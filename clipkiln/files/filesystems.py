"""The fsspec file system for a URL: one for each store and process."""

import errno
import os
from typing import Any
from urllib.parse import quote

import fsspec
import fsspec.config

from clipkiln.errors import ClipkilnError, UsageError
from clipkiln.files import urls
from clipkiln.util.wording import install_extra

_CONNECT_SECONDS, _READ_SECONDS = 10, 30
# A forked child makes its own. It keeps its parent's too, since closing them would hit the parent.
_made: dict[tuple[int, str, str], Any] = {}


def is_s3(url: str) -> bool:
    return url[:6].lower().startswith(("s3://", "s3a://"))


def is_hub(url: str) -> bool:
    """Whether `url` is in a repository on the Hugging Face hub."""
    return url[:5].lower() == "hf://" and not url[5:].startswith("buckets/")


def bucket_and_key(url: str) -> tuple[str, str]:
    bucket, _, key = url.partition("://")[2].partition("/")
    return bucket, key


def locate(url: str) -> tuple[Any, str]:
    """Returns the fsspec file system for `url`, and the path to pass to it."""
    scheme, _, rest = url.partition("://")
    if is_s3(url) and ":" in rest.partition("/")[0]:
        raise UsageError(
            f"{urls.redact(url)} has a user, password or port in it. Give those in "
            "AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL."
        )
    if urls.is_web(url):
        # What is escaped already must stay as it is, or its signature would no longer fit.
        rest = quote(rest.partition("#")[0], safe="%/:?@!$&'()*+,;=[]")
    # In other schemes the authority may choose the account or server.
    authority = "" if is_s3(url) or urls.is_web(url) else rest.partition("/")[0]
    key = os.getpid(), scheme.lower(), authority
    if key not in _made:
        _made[key] = _make(key[1], url)
    return _made[key], f"{key[1]}://{rest}"


def forget_listings() -> None:
    """Makes later calls see the stores as they are now. The hub's client caches for ever."""
    for (process, _, _), system in list(_made.items()):
        if process == os.getpid():
            system.invalidate_cache()


def _make(scheme: str, url: str) -> Any:
    if scheme not in fsspec.available_protocols():
        raise OSError(errno.EINVAL, f"{scheme}:// is not a known kind of URL", urls.redact(url))
    given = fsspec.config.conf.get(scheme, {})
    try:
        if urls.is_web(url):
            return _web(scheme, given)
        if is_s3(url):
            return _s3(given)
        named = fsspec.get_filesystem_class(scheme)._get_kwargs_from_urls(url)
        return fsspec.filesystem(scheme, use_listings_cache=False, **named)
    except ImportError as error:
        ours = urls.is_web(url) or is_s3(url)
        remedy = install_extra("s3") if ours else str(error)
        raise ClipkilnError(
            f"{urls.redact(url)} needs a package that is not installed. {remedy}"
        ) from None
    except ValueError as error:
        raise ClipkilnError(
            f"{urls.host(url)} cannot be opened: {urls.redact(str(error))}"
        ) from None


def _web(scheme: str, given: dict[str, Any]) -> Any:
    import aiohttp

    timeout = aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS, sock_read=_READ_SECONDS)
    return fsspec.filesystem(
        scheme,
        encoded=True,
        headers={"Accept-Encoding": "identity"} | given.get("headers", {}),
        client_kwargs={"timeout": timeout, "trust_env": True} | given.get("client_kwargs", {}),
    )


def _s3(given: dict[str, Any]) -> Any:
    from s3fs import S3FileSystem  # type: ignore[import-untyped, unused-ignore]

    # `faults.retrying` is the one layer that retries: three of them would multiply.
    config = {
        "retries": {"total_max_attempts": 1},
        "connect_timeout": _CONNECT_SECONDS,
        "read_timeout": _READ_SECONDS,
    }
    system = S3FileSystem(
        use_listings_cache=False,
        skip_instance_cache=True,
        max_concurrency=1,  # parts fetched apart could come from two versions of an object
        config_kwargs=config | given.get("config_kwargs", {}),
    )
    system.retries = 1
    return system
