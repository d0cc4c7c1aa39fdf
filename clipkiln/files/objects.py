"""Asking about what is at a URL, and listing what is under it."""

import contextlib
import itertools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from clipkiln.files import urls
from clipkiln.files.faults import retrying
from clipkiln.files.filesystems import bucket_and_key, is_hub, is_s3, locate

_PAGE_SIZE = 1000
_VALIDATORS = (
    *("ETag", "etag", "Digest", "Content-MD5", "Last-Modified", "mtime", "updated"),
    *("blob_id", "xet_hash"),  # the Hugging Face hub's
)


class Entry(NamedTuple):
    size: int
    validator: str
    """An ETag, hash or date that changes with the content; empty if the server gives none."""
    is_folder: bool = False


Page = dict[str, Entry]
"""Part of a listing: entries by their path relative to the listed folder."""


def stat(url: str) -> Entry:
    system, path = locate(url)
    entry = _entry(retrying(url, lambda: system.info(path)), is_s3(url))
    # Some stores and tools stand an empty object in a folder's place.
    if not entry.size and not entry.is_folder and any(pages(url, recursive=False)):
        return Entry(0, "", is_folder=True)
    return entry


def find(url: str) -> Entry | None:
    try:
        return stat(url)
    except FileNotFoundError:
        return None


def _entry(info: dict[str, Any], s3: bool) -> Entry:
    # Some web servers make an ETag of the size alone, so all that is on offer counts.
    names = _VALIDATORS[:1] if s3 else _VALIDATORS
    validator = " ".join(str(info[name]).strip('"') for name in names if info.get(name))
    return Entry(info.get("size") or 0, validator, info["type"] == "directory")


def pages(folder: str, recursive: bool) -> Iterator[Page]:
    """Lists a folder, a request a page. Recursive pages hold only files; S3's are in key order."""
    if urls.is_web(folder):
        return
    with contextlib.suppress(FileNotFoundError):
        listing = _s3_pages if is_s3(folder) else _other_pages
        yield from listing(folder.rstrip("/"), recursive)


def _s3_pages(folder: str, recursive: bool) -> Iterator[Page]:
    """Lists page by page, since s3fs would hold it all in memory and start over after a fault."""
    system, _ = locate(folder)
    bucket, prefix = bucket_and_key(f"{folder}/")
    asked = {"Bucket": bucket, "Prefix": prefix, "MaxKeys": _PAGE_SIZE, **system.req_kw}
    asked |= {} if recursive else {"Delimiter": "/"}
    while True:
        reply = retrying(folder, lambda: system.call_s3("list_objects_v2", **asked))
        page = {
            one["Key"][len(prefix) :]: Entry(one["Size"], one.get("ETag", "").strip('"'))
            for one in reply.get("Contents", ())
            if not one["Key"].endswith("/")  # what some tools leave for a folder
        }
        for one in reply.get("CommonPrefixes", ()):
            name = one["Prefix"][len(prefix) : -1]
            if name and not (name in page and page[name].size):
                page[name] = Entry(0, "", is_folder=True)
        yield page
        if not reply.get("IsTruncated"):
            return
        asked["ContinuationToken"] = reply["NextContinuationToken"]


def hub_pages(folder: str) -> Iterator[Page]:
    """Lists the files under a hub folder page by page, where fsspec would fetch every page."""
    from huggingface_hub import HfApi

    system, path = locate(folder)
    place = retrying(folder, lambda: system.resolve_path(path))
    tree = HfApi(system.endpoint, system.token).list_repo_tree(
        place.repo_id,
        place.path,
        recursive=True,
        revision=place.revision,
        repo_type=place.repo_type,
    )
    while items := _next_items(folder, iter(tree)):
        yield {
            item.path[len(place.path) :].lstrip("/"): _entry(
                vars(item) | {"type": "file"}, s3=False
            )
            for item in items
            if hasattr(item, "blob_id")
        }


def _next_items(folder: str, tree: Iterator[Any]) -> list[Any]:
    """Reads a page. A fault ends the hub's iterator, so it is raised as one not to try again."""
    try:
        return list(itertools.islice(tree, _PAGE_SIZE))
    except Exception as error:
        raise OSError(f"{urls.redact(folder)} cannot be listed") from error


def folders_above(url: str) -> list[str]:
    """Returns the folders that hold `url`, from the deepest up to its bucket or repository."""
    parts = url.split("/")
    folders = ["/".join(parts[:depth]) for depth in range(len(parts) - 1, 2, -1)]
    if not is_hub(url):
        return folders
    system, path = locate(url)
    inside = retrying(url, lambda: system.resolve_path(path)).path
    return folders[: inside.count("/") + 1] if inside else []


def _other_pages(folder: str, recursive: bool) -> Iterator[Page]:
    system, path = locate(folder)
    prefix = system._strip_protocol(path).rstrip("/") + "/"
    listing = system.find if recursive else system.ls
    found = retrying(folder, lambda: listing(path, detail=True))
    # adlfs's `find` answers for a file with a list of its bare name.
    infos = found.values() if isinstance(found, dict) else () if recursive else found
    yield {
        info["name"][len(prefix) :].rstrip("/"): _entry(info, s3=False)
        for info in infos
        if info["name"].startswith(prefix) and info["name"] != prefix
    }


def visible_files(folder: str) -> Page:
    """Lists the files under `folder` at any depth, leaving out hidden ones."""
    found = (item for page in pages(folder, recursive=True) for item in page.items())
    return {name: entry for name, entry in found if is_visible(name)}


def is_visible(path: str) -> bool:
    return all(part and not part.startswith(".") for part in path.split("/"))


def walk(folder: str) -> Iterator[tuple[str, list[str], list[str]]]:
    folders: list[str] = []
    names: list[str] = []
    for page in pages(folder, recursive=False):
        for name, entry in page.items():
            (folders if entry.is_folder else names).append(name)
    if folders or names:
        yield folder, folders, names
        for name in folders:
            yield from walk(f"{folder.rstrip('/')}/{name}")


def glob(pattern: str) -> list[str]:
    if urls.is_web(pattern):
        return []
    system, path = locate(pattern)
    # Matches come without the scheme, and on Azure without the account.
    folder = re.split(r"[*?\[]", pattern)[0].rpartition("/")[0] + "/"
    known = len(system._strip_protocol(folder).rstrip("/"))
    found = retrying(pattern, lambda: system.glob(path))
    return [folder + name[known:].lstrip("/") for name in found]
