"""One Prefect server for the whole session, so that a build costs about a second."""

import os
import tempfile

import pytest

_home = tempfile.TemporaryDirectory(prefix="clipkiln-tests-")
os.environ["PREFECT_HOME"] = os.environ["XDG_STATE_HOME"] = _home.name
os.environ["PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL"] = "CRITICAL"
os.environ.pop("PREFECT_API_URL", None)
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or every worker would compile clipkiln anew


@pytest.fixture(scope="session")
def prefect_url():
    from clipkiln.flows.server.connection import prefect_api

    with prefect_api() as connect, connect() as server:
        os.environ["PREFECT_API_URL"] = server.api_url
        yield server.api_url
        del os.environ["PREFECT_API_URL"]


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
