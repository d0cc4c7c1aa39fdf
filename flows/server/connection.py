"""Finds a Prefect API for a flow: the user's, or else a server of our own on loopback.

Prefect's temporary server starts only once a flow is called, after a second import of its slow
server package. This one starts at once, in a process that is ready by the time it is needed. The
command line forks it, so that Prefect's client, which both need, is imported once.
"""

import contextlib
import functools
import os
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import ClassVar

from clipkiln.errors import ClipkilnError, UsageError
from clipkiln.files import redact
from clipkiln.flows import server as own_server
from clipkiln.tasks import in_prefect_run

_STOP_SECONDS = 3


class Server:
    """A Prefect server in a process of its own. With `lasting`, it also schedules and has a UI."""

    lifelines: ClassVar[set[int]] = set()
    """A pipe to each running server, which stops by itself once no process holds its pipe."""

    def __init__(self, lasting: bool = False, ports: Sequence[int] = (0,)) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - closed by stop
        with _listen(ports) as listener:
            self.address = f"http://127.0.0.1:{listener.getsockname()[1]}"
            self.api_url = f"{self.address}/api"
            arguments = (listener.fileno(), int(lasting))
            forks = own_server.may_fork and not lasting and sys.platform == "linux"
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "clipkiln.flows.server.process", *map(str, arguments)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                pass_fds=[listener.fileno()],
                env=os.environ | {"PREFECT_UI_API_URL": self.api_url},
                process_group=0,
                preexec_fn=_in_fork(listener.fileno()) if forks else None,
            )
        assert self._process.stdin is not None
        self._ready, self._lifeline = False, self._process.stdin.fileno()
        self.lifelines.add(self._lifeline)

    def wait(self) -> None:
        assert self._process.stdout is not None
        self._ready = any(line == b"ready\n" for line in self._process.stdout)
        if not self._ready:
            self._log.seek(0)
            raise ClipkilnError(
                "The Prefect server could not start:",
                *self._log.read()[-2000:].decode().splitlines(),
                "Set PREFECT_HOME to a new folder, or PREFECT_API_URL to a running server.",
            )

    def stop(self) -> None:
        self.lifelines.discard(self._lifeline)
        with self._process, self._log:
            if self._ready:  # it may still hold task states that it has not saved
                self._process.terminate()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self._process.wait(_STOP_SECONDS)
            self._process.kill()


def _in_fork(listener: int) -> Callable[[], None] | None:
    """Returns what serves in place of the new program; None if other threads make that unsafe."""
    import prefect.context  # noqa: F401

    from clipkiln.flows.server.process import serve_in_fork

    return functools.partial(serve_in_fork, listener) if threading.active_count() == 1 else None


def _listen(ports: Sequence[int]) -> socket.socket:
    """Listens on the first of these ports that is free; 0 is any."""
    for port in ports:
        with contextlib.suppress(OSError, OverflowError):
            return socket.create_server(("127.0.0.1", port))
    raise UsageError(f"Port {ports[0]} is not free. Choose another with --port.")


Connect = Callable[[], AbstractContextManager[Server | None]]


@contextlib.contextmanager
def prefect_api(lasting: bool = False, ports: Sequence[int] = (0,)) -> Iterator[Connect]:
    """Starts what is needed, and yields the function that waits for it and connects."""
    # The log still reaches the API; the terminal has our progress bar.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    server = Server(lasting, ports) if needs_server() else None
    try:
        yield lambda: _connected(server)
    finally:
        if server is not None:
            server.stop()


def loopback_bypass() -> dict[str, str]:
    """The environment variable that keeps a user's proxy away from our own server."""
    hosts = os.environ.get("no_proxy", os.environ.get("NO_PROXY", ""))
    listed = hosts == "*" or "127.0.0.1" in map(str.strip, hosts.split(","))
    return {"no_proxy": hosts if listed else f"{hosts},127.0.0.1".lstrip(",")}


def needs_server() -> bool:
    """Whether there is neither a configured Prefect API nor a flow run that has its own."""
    if os.environ.get("PREFECT_API_URL"):
        return False
    if "prefect.context" not in sys.modules:  # importing Prefect only to ask would take seconds
        return True
    from prefect.context import get_settings_context

    return not (get_settings_context().settings.api.url or in_prefect_run())


@contextlib.contextmanager
def _connected(server: Server | None) -> Iterator[Server | None]:
    import httpx
    from prefect import get_client
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker
    from prefect.settings import PREFECT_API_URL, temporary_settings

    if in_prefect_run():
        yield None
        return
    # Prefect reads the environment once, on import; its profiles may also name a server.
    if url := os.environ.get("PREFECT_API_URL") or PREFECT_API_URL.value():
        known = url == PREFECT_API_URL.value()  # changing Prefect's settings takes a while
        with contextlib.nullcontext() if known else temporary_settings({PREFECT_API_URL: url}):
            try:
                with get_client(sync_client=True) as client:
                    client.hello()
            except httpx.HTTPError as error:
                raise ClipkilnError(
                    f"The Prefect server at {redact(url)} does not answer ({error}). Start it, or "
                    "unset PREFECT_API_URL to let clipkiln run its own."
                ) from None
            yield None
        return
    assert server is not None
    os.environ.update(loopback_bypass())
    server.wait()
    with temporary_settings({PREFECT_API_URL: server.api_url}):
        try:
            yield server
        finally:
            EventsWorker.drain_all(timeout=_STOP_SECONDS)
            APILogWorker.drain_all(timeout=_STOP_SECONDS)
