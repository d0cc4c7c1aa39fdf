"""Isolated worker processes: a crash or a hang costs the one call that caused it.

They are fresh interpreters running this package. `multiprocessing`'s spawn would import the
user's script again, and torch with it, and its queues do not survive a killed writer.
"""

import mmap
import os
import pickle
import queue
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, TypeVar

import numpy as np

from clipkiln.engine.worker.channel import SLOT_BYTES, SLOTS
from clipkiln.errors import BadInput, ClipkilnError

T = TypeVar("T")

_START_SECONDS = 300
_BEATS_IN_A_TIMEOUT = 20
_LONGEST_POLL_MS = 2**31 - 1
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# Or glibc would return each codec's pictures to the system, and the next would fault them in again.
_KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(256 << 20)}


class Stopped(ClipkilnError):
    """The pool was closed during the call."""


class WorkerPool:
    """Gives each calling thread a process. The caller's threads bound how many there are."""

    def __init__(self, context: Any, timeout_seconds: float) -> None:
        self._context = pickle.dumps(context)
        self._timeout = timeout_seconds
        self._idle: queue.SimpleQueue[_Worker] = queue.SimpleQueue()
        self._workers: set[_Worker] = set()
        self._lock = threading.Lock()
        self._closed = False

    def call(
        self, function: Callable[..., T], *arguments: Any, listen: Callable[[Any], Any] = print
    ) -> T:
        """Runs `function(channel, *arguments)` in a worker. A crash or hang raises BadInput."""
        worker = self._take()
        try:
            result: T = worker.call(function, arguments, listen, self._timeout)
        except BaseException:
            worker.stop()
            with self._lock:
                self._workers.discard(worker)
            if self._closed:
                raise Stopped("The build was stopped.") from None
            raise
        self._idle.put(worker)
        return result

    def _take(self) -> "_Worker":
        with self._lock:
            if self._closed:
                raise Stopped("The build was stopped.")
            if not self._idle.empty():
                return self._idle.get()
            worker = _Worker(self._context)
            self._workers.add(worker)
            return worker

    def close(self) -> None:
        with self._lock:
            self._closed = True
            workers = list(self._workers)
        for worker in workers:
            worker.stop()


class _Worker:
    def __init__(self, context: bytes) -> None:
        self._context: bytes | None = context
        ours, theirs = socket.socketpair()
        with theirs, _shared_file() as shared:
            shared.truncate(SLOTS * SLOT_BYTES)
            self._ring = mmap.mmap(shared.fileno(), 0)
            descriptors = (theirs.fileno(), shared.fileno())
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __package__, *map(str, (os.getpid(), *descriptors))],
                stdin=subprocess.DEVNULL,
                stdout=2,  # standard output is for results
                pass_fds=descriptors,
                env=_KEEP_MEMORY | os.environ | _ONE_THREAD | {"PYTHONPATH": _search_path()},
                process_group=0,  # Ctrl-C is for the parent, which then stops the workers
            )
        self._connection = Connection(ours.detach())
        self._incoming = select.poll()  # Connection.poll costs as much as the rest of a call
        self._incoming.register(self._connection, select.POLLIN)

    def call(
        self, function: Any, arguments: Any, listen: Callable[[Any], Any], timeout: float
    ) -> Any:
        if self._context is not None:
            try:
                self._send(self._context)
                self._receive(_START_SECONDS)
            except BadInput:
                raise ClipkilnError("A worker process could not start; see above.") from None
            self._context = None
        self._send((function, arguments, timeout / _BEATS_IN_A_TIMEOUT))
        while True:
            kind, value = self._receive(timeout)
            if kind == "result":
                return value
            if kind == "raised":
                raise value
            if kind == "message":
                listen(value)
            elif kind == "pixels":
                message, shape, offset = value
                listen((message, np.ndarray(shape, np.uint8, self._ring, offset)))
                self._send(None)

    def _send(self, value: Any) -> None:
        try:
            self._connection.send_bytes(pickle.dumps(value, pickle.HIGHEST_PROTOCOL))
        except ConnectionError:
            raise self._death() from None

    def _receive(self, timeout: float) -> Any:
        try:
            if self._incoming.poll(min(1000 * timeout, _LONGEST_POLL_MS)):
                return self._connection.recv()
        except (EOFError, OSError):
            raise self._death() from None
        raise BadInput(
            "timeout",
            f"reading it made no progress for {timeout:g} s. Check its disk, or raise timeout=.",
        )

    def _death(self) -> BadInput:
        status = self._process.wait()
        if status in (-signal.SIGKILL, -signal.SIGTERM):
            return BadInput(
                "killed",
                "its worker was killed, perhaps for memory. Build again, or lower workers=.",
            )
        how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        return BadInput("crashed", f"it crashed the decoder ({how}). Re-encode or remove it.")

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()


def _search_path() -> str:
    return os.pathsep.join(os.path.abspath(folder) for folder in sys.path)


def _shared_file() -> Any:
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("clipkiln-pixels"), "r+b")
    return tempfile.TemporaryFile()
