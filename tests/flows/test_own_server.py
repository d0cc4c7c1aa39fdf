"""A build with no Prefect server to hand, as a new user runs it."""

import contextlib
import sqlite3
import subprocess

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
