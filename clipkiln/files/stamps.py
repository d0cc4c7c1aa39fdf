"""Stamps for URLs, from listings where there are any.

Sources come in no order, and may be all of a bucket or a speck in it. So every few that had to be
asked about singly pay for one more page of their deepest common folder's listing: a whole corpus
costs about five requests a thousand files, and a few files never cause a huge bucket to be listed.
"""

import errno
import functools
import os
import sqlite3
import uuid
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Executor, Future
from dataclasses import dataclass

from clipkiln.files import objects, urls
from clipkiln.files.filesystems import forget_listings, is_hub, is_s3
from clipkiln.files.objects import Entry, Page
from clipkiln.util.hashing import fingerprint

_MISSES_PER_PAGE = 4
_LAST = "\U0010ffff"


@dataclass
class _ListingCursor:
    pages: Iterator[Page] | None
    reached: str = ""
    """The last URL listed so far. All that sort before it have been seen."""


class RemoteStamper:
    def __init__(self) -> None:
        forget_listings()
        self._run = uuid.uuid4().hex
        self._listings: dict[str, _ListingCursor] = {}
        self._asked: dict[str, Future[Page]] = {}
        self._misses: Counter[str] = Counter()
        self._seen = sqlite3.connect("", check_same_thread=False)  # on disk, once it is large
        self._seen.execute("CREATE TABLE seen (url TEXT PRIMARY KEY, size, tag) WITHOUT ROWID")
        # A source's records come together.
        self._recent = functools.lru_cache(maxsize=64)(self._stamp_or_error)

    def __del__(self) -> None:
        self._seen.close()

    def ask_ahead(self, url: str, threads: Executor) -> None:
        """Starts the request whose answer the next `stamp` of this URL uses."""
        if url not in self._asked:
            self._asked[url] = threads.submit(_ask, url)

    def stamp(self, url: str) -> tuple[str, int]:
        """Returns a token that changes when the file may have changed, and the file's size."""
        if isinstance(found := self._recent(url), OSError):
            raise found
        return found

    def _stamp_or_error(self, url: str) -> tuple[str, int] | OSError:
        try:
            listed = self._from_listings(url.rstrip("/")) if is_s3(url) or is_hub(url) else None
            asked = self._asked.pop(url, None)
            found = listed or (asked.result() if asked else _ask(url))
        except OSError as error:
            return error
        if not found:
            return OSError(errno.ENOENT, os.strerror(errno.ENOENT), urls.redact(url))
        # With no validator only the content can tell, so each run must see a new stamp.
        unsure = not all(entry.validator for entry in found.values())
        token = fingerprint(urls.redact(url), found, (self._run, url) if unsure else None)
        return (urls.UNSURE if unsure else "") + token[:16], sum(
            entry.size for entry in found.values()
        )

    def _from_listings(self, url: str) -> Page | None:
        """Returns what `_ask` would, from listings; None if none of them has reached `url` yet."""
        folders = objects.folders_above(url)
        if (found := self._recall(url, folders)) is not None:
            return found
        self._misses.update(folders)
        for number, folder in enumerate(folders):
            due = self._misses[folder] >= _MISSES_PER_PAGE or not self._listings
            if due and self._advance(folder):
                for paid in folders[number:]:
                    del self._misses[paid]
                return self._recall(url, folders)
        return None

    def _recall(self, url: str, folders: list[str]) -> Page | None:
        for row in self._seen.execute("SELECT size, tag FROM seen WHERE url = ? AND size", [url]):
            return {"": Entry(*row)}
        first, last = f"{url}/", f"{url}/{_LAST}"
        if not any(self._listings[one].reached >= last for one in folders if one in self._listings):
            return None
        rows = self._seen.execute("SELECT * FROM seen WHERE url BETWEEN ? AND ?", [first, last])
        inside = {name[len(first) :]: Entry(size, tag) for name, size, tag in rows}
        # What seems absent is asked about, since not every store lists in the order of S3.
        return {name: entry for name, entry in inside.items() if objects.is_visible(name)} or None

    def _advance(self, folder: str) -> bool:
        pages = objects.hub_pages(folder) if is_hub(folder) else objects.pages(folder, True)
        listing = self._listings.setdefault(folder, _ListingCursor(pages))
        if listing.pages is None:
            return False
        try:
            page = next(listing.pages, None)
        except OSError:  # the right to read need not include the right to list
            listing.pages = None
            return False
        if page is None:
            listing.pages, listing.reached = None, f"{folder}/{_LAST * 2}"
        elif page:
            rows = [(f"{folder}/{name}", one.size, one.validator) for name, one in page.items()]
            self._seen.executemany("INSERT OR IGNORE INTO seen VALUES (?, ?, ?)", rows)
            if is_s3(folder):  # the hub does not list in the order of names
                listing.reached = rows[-1][0]
        return True


def _ask(url: str) -> Page:
    """Asks the server about `url`: a file comes under the name "", a folder as its files."""
    entry = objects.stat(url)
    return objects.visible_files(url) if entry.is_folder else {"": entry}
