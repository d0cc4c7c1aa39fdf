"""A build with no Prefect server to hand, as a new user runs it."""

import contextlib
import sqlite3
import subprocess

import httpx
import psutil
from helpers import CLIPKILN, corpus, samples


def test_the_history_is_saved_before_the_command_ends(own_server_env, tmp_path):
    settings = [f"input={corpus(tmp_path, 2)}", f"output={tmp_path / 'ds'}", "text.tokenizer=bytes"]
    subprocess.run([*CLIPKILN, "build", *settings], env=own_server_env, check=True, timeout=300)

    assert len(samples(tmp_path / "ds")) == 2
    with contextlib.closing(sqlite3.connect(tmp_path / "prefect" / "prefect.db")) as history:
        tasks = history.execute("SELECT name, state_type FROM task_run").fetchall()
    stages = ["build_batch-1", "compare", "pack-shard0", "publish", "sample-batch1", "scan"]
    stages += ["tokenize-batch1", "transform-batch1", "write-batch1"]
    assert sorted(tasks) == [(stage, "COMPLETED") for stage in stages]


def test_a_refreshs_server_keeps_none_of_its_files(own_server_env, build, tmp_path):
    """It is forked while the dataset is locked, and outlives a killed build for some seconds."""
    ds = tmp_path / "ds"
    build(input=corpus(tmp_path, 1), output=ds)
    with subprocess.Popen(
        [*CLIPKILN, "build", f"input={corpus(tmp_path, 2)}", f"output={ds}"],
        env=own_server_env, stderr=subprocess.PIPE, text=True,
    ) as command:  # fmt: skip
        assert any("records" in line for line in command.stderr)
        own = psutil.Process(command.pid)
        own.suspend()
        servers = [child for child in own.children() if child.cmdline() == own.cmdline()]
        held = [[file.path for file in one.open_files()] for one in (own, *servers)]
        own.resume()
    assert [any(path.startswith(str(ds)) for path in paths) for paths in held] == [True, False]
    assert command.returncode == 0 and len(samples(ds)) == 2


def test_routes_that_no_build_calls_still_answer(prefect_url):
    """The session's server is one of ours. A user's step may call any route of it."""
    with httpx.Client(base_url=prefect_url, trust_env=False) as api:
        made = api.post("/variables/", json={"name": "count", "value": 3}).json()
        assert api.get("/variables/name/count").json()["value"] == 3
        assert api.get(f"/variables/{made['id']}").json()["name"] == "count"
        assert api.post("/variables/count", json={}).json() == 1
        assert api.post("/variables/", json={"value": 3}).status_code == 422
        assert api.put("/variables/name/count").status_code == 405
        assert api.delete("/variables/name/count").status_code == 204
        assert api.get("/variables/name/count").status_code == 404
        # This path also fits /work_pools/{name}, which has other methods.
        assert api.post("/work_pools/filter", json={}).json() == []
