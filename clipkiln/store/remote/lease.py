"""The right to write to a dataset in a bucket: an object that its holder keeps rewriting."""

import contextlib
import sys
import threading
import time
import uuid

import msgspec

from clipkiln.errors import ClipkilnError
from clipkiln.store.remote import conditional, scratch
from clipkiln.store.storage import MARKER, Storage, busy, writer_name

_RENEW_SECONDS = 5.0
_EXPIRY_SECONDS = 60.0


class _Claim(msgspec.Struct):
    holder: str = ""
    """The process that holds the lease; empty once it is released."""
    scratch: str = ""
    nonce: str = msgspec.field(default_factory=lambda: uuid.uuid4().hex)
    """A random value that gives each write an ETag of its own."""


class Lease:
    def __init__(self, storage: Storage, scratch_name: str) -> None:
        self._storage, self._url, self._scratch = storage, storage.url(MARKER), scratch_name
        self._etag: str | None = None
        self._renewed = 0.0
        self._lock = threading.Lock()
        self._released = threading.Event()

    def __enter__(self) -> None:
        seen = conditional.get(self._url)
        if seen is not None:
            self._outwait(seen)
        self._etag = seen.etag if seen else None
        if not self._write(writer_name()):
            raise busy(self._storage, _claim(conditional.get(self._url)).holder)
        if conditional.swap(self._url, None, msgspec.json.encode(_Claim())) is not None:
            raise ClipkilnError(
                f"The server of {self._storage} ignores conditional writes, so two builds could "
                "overwrite each other. Upgrade it, or build into a folder and copy that."
            )
        threading.Thread(target=self._keep, name="clipkiln-lease", daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self._released.set()
        with self._lock, contextlib.suppress(OSError):  # it then expires
            self._write("")

    def confirm(self, afresh: bool = False) -> None:
        """Raises unless the lease is still ours, and will be for a good while."""
        with self._lock:
            due = afresh or abs(time.time() - self._renewed) > 2 * _RENEW_SECONDS
            if due and not self._released.is_set() and not self._write(writer_name()):
                self._renewed = 0
                raise ClipkilnError(
                    f"Another command took over {self._storage} while this one was cut off from "
                    "it. Nothing was published. Run this one again when that one has ended."
                )

    def _write(self, holder: str) -> bool:
        began = time.time()  # unlike the monotonic clock, it runs while the machine sleeps
        data = msgspec.json.encode(_Claim(holder, self._scratch))
        etag = conditional.swap(self._url, self._etag, data)
        if etag is None and (seen := conditional.get(self._url)) is not None:
            # A renewal that seemed to fail may have gone through.
            ours = _claim(seen).scratch == self._scratch
            etag = conditional.swap(self._url, seen.etag, data) if ours else None
        if etag is not None:
            self._etag, self._renewed = etag, began
        return etag is not None

    def _keep(self) -> None:
        with contextlib.suppress(ClipkilnError):  # the next write raises it again
            while not self._released.wait(_RENEW_SECONDS):
                with contextlib.suppress(OSError):
                    self.confirm(afresh=True)

    def _outwait(self, seen: conditional.Seen) -> None:
        """Returns once the last holder is known to be gone, and raises if it shows life."""
        claim = _claim(seen)
        abandoned = scratch.is_abandoned(claim.scratch) if claim.scratch else None
        if not claim.holder or abandoned or seen.age_seconds > _EXPIRY_SECONDS:
            return
        if abandoned is False:
            raise busy(self._storage, claim.holder)
        left = _EXPIRY_SECONDS - max(seen.age_seconds, 0)
        print(
            f"{self._storage} was locked by {claim.holder}. Waiting up to {left:.0f} s to see "
            "whether that still runs.",
            file=sys.stderr,
        )
        expiry = time.monotonic() + left
        while time.monotonic() < expiry:
            time.sleep(_RENEW_SECONDS / 5)
            now = conditional.get(self._url)
            if now is None or now.etag != seen.etag:
                raise busy(self._storage, _claim(now).holder or claim.holder)


def _claim(seen: conditional.Seen | None) -> _Claim:
    """Parses the marker. One that was copied from a disk holds no claim, and counts as free."""
    try:
        return msgspec.json.decode(seen.data if seen else b"", type=_Claim)
    except msgspec.DecodeError:
        return _Claim()
