"""The process behind `connection.Server`: Prefect's own API, on a socket that its parent opened."""

import asyncio
import gc
import importlib.metadata
import os
import signal
import socket
import sqlite3
import sys
import threading
import traceback
from contextlib import closing
from pathlib import Path
from typing import Any, NoReturn

from filelock import FileLock

# For a server that lives as long as one command. The user's own values come first.
_BRIEF = {
    "PREFECT_API_BLOCKS_REGISTER_ON_START": "false",
    # Or the blocks would be noted as registered, and a later full server would skip them.
    "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": "false",
    "PREFECT_SERVER_SERVICES_TRIGGERS_ENABLED": "false",
    # By default each change of a task's state is a transaction, at some 30 ms of CPU time.
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "200",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_BATCH_SIZE": "200",
    "PY_KEY_VALUE_DISABLE_BEARTYPE": "true",  # type checks in a library that the server imports
}


def main(descriptor: int, lasting: int) -> None:
    threading.Thread(target=_stop_when_abandoned, daemon=True).start()
    gc.disable()  # importing makes a million objects and no garbage
    home = Path(os.environ.get("PREFECT_HOME", "~/.prefect")).expanduser()
    home.mkdir(parents=True, exist_ok=True)
    os.environ["PREFECT_UI_ENABLED"] = str(bool(lasting))
    if not lasting:
        os.environ.update(_BRIEF | os.environ)
    # Two servers that migrate one database at once corrupt it.
    lock = FileLock(home / "clipkiln-start.lock")
    lock.acquire()
    migrated = home / "clipkiln-migrated"
    if (state := _state(home)) and migrated.exists() and migrated.read_text() == state:
        os.environ["PREFECT_API_DATABASE_MIGRATE_ON_START"] = "false"
        lock.release()

    import uvicorn

    class Server(uvicorn.Server):
        async def startup(self, sockets: Any = None) -> None:
            await super().startup(sockets)
            if self.started:
                if lock.is_locked:
                    migrated.write_text(_state(home))
                    lock.release()
                gc.freeze()
                gc.enable()
                print("ready", flush=True)
                os.dup2(2, 1)

    if lasting:
        from prefect.server.api.server import create_app

        app = create_app()
    else:
        _import_client()
        from clipkiln.flows.server.routes import create_lazy_app

        app = create_lazy_app()
    config = uvicorn.Config(app, log_level="error", lifespan="on", timeout_graceful_shutdown=1)
    asyncio.run(Server(config).serve([socket.socket(fileno=descriptor)]))


def serve_in_fork(descriptor: int) -> NoReturn:
    """Serves in a copy of the command's process, which first lets go of the command's files."""
    try:
        nothing = os.open(os.devnull, os.O_RDWR)
        for inherited in map(int, os.listdir("/proc/self/fd")):
            if inherited > 2 and inherited not in (descriptor, nothing):
                os.dup2(nothing, inherited)  # a closed one's number would go to another file
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL)
        gc.freeze()
        main(descriptor, lasting=False)
    except BaseException:  # noqa: BLE001 - the command shows it
        traceback.print_exc()
    finally:
        os._exit(0)


def _import_client() -> None:
    """Imports what the server needs only because Prefect's client is in the same package."""
    from pydantic import BaseModel

    BaseModel.model_config["defer_build"] = True  # a model's validator is built on first use
    import fastapi  # noqa: F401
    import prefect.context
    import prefect.logging.configuration

    del BaseModel.model_config["defer_build"]
    prefect.context.refresh_global_settings_context()  # a fork has the command's settings
    # This slow hash only keys a cache of apps, and there is one app.
    prefect.settings.Settings.hash_key = lambda self: ""  # type: ignore[method-assign]
    # So is setting up the log, which is read only if the start fails. Errors still reach it.
    prefect.logging.configuration.setup_logging = lambda incremental=None: {}


def _stop_when_abandoned() -> None:
    """Standard input closes when the command has ended, and any watchdog of a killed run too."""
    os.read(0, 1)
    os._exit(0)


def _state(home: Path) -> str:
    """Prefect's version and its default database's revision; empty if that is not in use."""
    database = home / "prefect.db"
    if not database.exists() or any(name.endswith("_CONNECTION_URL") for name in os.environ):
        return ""
    try:
        with closing(sqlite3.connect(database)) as connection:
            revision = connection.execute("SELECT * FROM alembic_version").fetchall()
    except sqlite3.Error:
        return ""
    return f"{importlib.metadata.version('prefect')} {revision}"


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
