"""Builds share one Prefect server and their workers, so that one costs a fraction of a second."""

import contextlib
import functools
import gc
import os
import pkgutil
import shutil
import sqlite3
import ssl
import tempfile

import numpy as np
import pytest
from PIL import Image

pytest_plugins = ["servers"]

_home = tempfile.TemporaryDirectory(prefix="clipkiln-tests-")
_empty_home = tempfile.TemporaryDirectory(prefix="clipkiln-tests-")
os.environ["PREFECT_HOME"] = os.environ["XDG_STATE_HOME"] = _home.name
os.environ["PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL"] = "CRITICAL"
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ.pop("PREFECT_API_URL", None)
if _running := os.environ.get("CLIPKILN_TEST_PREFECT_API"):  # spares each run a server's start
    os.environ["PREFECT_API_URL"] = _running
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or every worker would compile clipkiln anew
gc.set_threshold(100_000)  # torch and Prefect make millions of lasting objects

_REPORTERS = (
    "prefect.events.utilities.should_emit_events",
    "prefect.logging.handlers.APILogHandler.emit",
    "clipkiln.flows.history.create_markdown_artifact",
    "clipkiln.flows.history.create_progress_artifact",
    "clipkiln.flows.history.update_progress_artifact",
)
_originals = {}


@pytest.fixture(scope="session")
def prefect_url():
    """Task runs, logs and artifacts are not sent to the server, unless `reported` is used."""
    from warm import WarmWorker

    from clipkiln.flows.server.connection import prefect_api
    from clipkiln.tasks import in_prefect_run

    with prefect_api() as connect, connect() as server, pytest.MonkeyPatch.context() as patch:
        if server:
            shutil.copy(f"{_home.name}/clipkiln-migrated", _empty_home.name)
            with contextlib.closing(sqlite3.connect(f"{_home.name}/prefect.db")) as database:
                database.execute("VACUUM INTO ?", [f"{_empty_home.name}/prefect.db"])
            patch.setenv("PREFECT_API_URL", server.api_url)
        # Builds in this process take the path of a user who has no server, and find this one.
        patch.setattr("clipkiln.flows.launch.needs_server", lambda: not in_prefect_run())
        patch.setattr("clipkiln.engine.worker.pool._Worker", WarmWorker)
        patch.setattr(ssl, "create_default_context", functools.cache(ssl.create_default_context))
        for name in _REPORTERS:
            _originals[name] = pkgutil.resolve_name(name)
            patch.setattr(name, lambda *_: False)
        yield os.environ["PREFECT_API_URL"]


@pytest.fixture
def own_server_env(prefect_url, tmp_path):
    """An environment in which a command starts its own server, on a database that is ready."""
    home = tmp_path / "prefect"
    shutil.copytree(_empty_home.name, home)
    env = {name: value for name, value in os.environ.items() if name != "PREFECT_API_URL"}
    return env | {"PREFECT_HOME": str(home)}


@pytest.fixture
def reported(prefect_url, monkeypatch):
    """Lets task runs, logs and artifacts reach the server, as they do outside the tests."""
    for name, original in _originals.items():
        monkeypatch.setattr(name, original)


@pytest.fixture(scope="session")
def build(prefect_url):
    """`clipkiln.build` on small settings. Keys may be dotted as `transform__size`."""
    import clipkiln

    def build(recipe="t2v", **settings):
        settings = {key.replace("__", "."): value for key, value in settings.items()}
        if recipe is None:
            return clipkiln.build(**settings)
        small = {"text.tokenizer": "bytes", "text.max_length": 32, "workers": 1}
        return clipkiln.build(recipe=recipe, **small | settings)

    return build


@pytest.fixture
def cli(prefect_url, capsys):
    """Runs the command line in this process; gives the exit status, the output and the errors."""
    from clipkiln.cli import main

    def run(*words):
        capsys.readouterr()
        status = main([str(word) for word in words])
        return status, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def shot():
    """Frames of a camera that pans over a smooth picture; each seed gives another picture."""

    def shot(seed, frames=12, size=(48, 80), speed=1):
        cells = np.random.default_rng(seed).integers(40, 256, (5, 16, 3), np.uint8)
        height, width = size
        wide = np.asarray(Image.fromarray(cells).resize((2 * width, height), Image.BICUBIC))
        starts = [round(number * speed * width / 80) for number in range(frames)]
        return [np.ascontiguousarray(wide[:, start : start + width]) for start in starts]

    return shot


def pytest_collection_modifyitems(items):
    """Starts with the files that wait on other processes, so that no core idles at the end."""
    slowest = ("test_ray.py", "test_crashes.py", "test_awkward.py", "test_s3.py")
    items.sort(key=lambda item: item.path.name not in slowest)
