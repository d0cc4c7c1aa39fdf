"""Real kills, signals and write failures, in real processes."""

import os
import resource
import signal
import subprocess
import sys
import time

import psutil
import pytest
from helpers import CLIPKILN, PYTHONPATH, corpus, index, samples, write_csv

import clipkiln

SETTINGS = ["recipe=t2v", "text.tokenizer=null", "transform.size=32", "shard.max_samples=8"]
ENV = {"PYTHONPATH": PYTHONPATH}
KILL_BEFORE = """
import gc, os, sys
gc.disable()
from clipkiln.cli import main
from clipkiln.store.storage import LocalStorage

put = LocalStorage.put
def fatal(self, temporary, path):
    if sys.argv[1] in "^" + path:
        os.kill(os.getpid(), 9)
    put(self, temporary, path)
LocalStorage.put = fatal
main(sys.argv[2:])
"""


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    return corpus(tmp_path_factory.mktemp("videos"), 20)


@pytest.fixture
def dataset(cli, videos, tmp_path):
    """Version 1 holds two of the twenty videos."""
    first = write_csv(tmp_path / "first.csv", [("v0.mp4", "a"), ("v1.mp4", "b")])
    words = [f"input={first}", f"root={videos.parent}", f"output={tmp_path / 'ds'}"]
    assert cli("build", *SETTINGS, *words)[0] == 0
    return tmp_path / "ds"


def assert_whole(cli, dataset, version, count):
    assert (index(dataset)["version"], len(samples(dataset))) == (version, count)
    assert cli("verify", dataset)[0] == 0
    for tar in dataset.rglob("*.tar"):
        assert tar.read_bytes().endswith(bytes(1024))


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return value


def alive(processes):
    return [p for p in processes if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]


@pytest.mark.parametrize(
    ("file", "decoded"),
    [
        (".jsonl", 18 * 16),
        ("^shards/", 0),
        (".moved", 0),
        ("records.parquet", 0),
        ("^index.json", 0),
    ],
)
def test_a_kill_at_each_write(cli, build, dataset, videos, file, decoded):
    words = ["build", f"input={videos}", f"output={dataset}", "workers=1"]
    killed = subprocess.run([sys.executable, "-c", KILL_BEFORE, file, *words])
    assert killed.returncode == -signal.SIGKILL
    assert_whole(cli, dataset, 1, 2)
    assert cli("gc", dataset)[0] == 0

    assert build(None, input=videos, output=dataset)["decoded_frames"] == decoded
    assert_whole(cli, dataset, 2, 20)
    assert not list((dataset / "work").iterdir())


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_a_signal_while_decoding(cli, build, dataset, videos, tmp_path, number):
    (gate := tmp_path / "gate").touch()
    field = f'fields=[{{_target_:plugins.Gate,closed:"{gate}",after:10}}]'
    env = os.environ | ENV
    if number == signal.SIGINT:  # this one also has the embedded server to stop
        del env["PREFECT_API_URL"]
    words = ["build", f"input={videos}", f"output={dataset}", field, "workers=1"]
    with subprocess.Popen(
        [*CLIPKILN, *words], env=env, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            wait_until(lambda: gate.stat().st_size > 10 and list(dataset.glob("work/*.jsonl")))
            children = psutil.Process(process.pid).children(recursive=True)
            assert len(children) == 2 + (number == signal.SIGINT)  # a worker and the watchdog

            for command in (["build", f"output={dataset}"], ["gc", dataset]):
                status, _, err = cli(*command)
                assert status == 1 and f"process {process.pid} on" in err

            process.send_signal(number)
            assert process.wait(60) != 0 and "Traceback" not in process.stderr.read()
        finally:
            process.kill()
    wait_until(lambda: not alive(children))
    if number == signal.SIGKILL:
        from prefect import get_client

        with get_client(sync_client=True) as client:
            runs = client.read_flow_runs(sort="START_TIME_DESC", limit=20)
        own = next(run for run in runs if run.parameters["settings"].get("output") == str(dataset))
        assert own.state.is_crashed()
    assert_whole(cli, dataset, 1, 2)

    gate.unlink()
    fields = [{"_target_": "plugins.Gate", "closed": str(gate), "after": 10}]
    result = build(None, input=videos, output=dataset, fields=fields)
    assert (result["samples"], result["decoded_frames"]) == (20, 12 * 16)  # one batch of 8 was kept


@pytest.mark.parametrize("limit", [2_000, 30_000])
def test_a_full_disk_fails_no_record(cli, build, dataset, videos, limit):
    """The limits stop a worker's scratch file and a batch's part."""

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    words = ["build", f"input={videos}", f"output={dataset}", "max_failed=1"]
    full = subprocess.run(
        [*CLIPKILN, *words], preexec_fn=small_disk, capture_output=True, text=True
    )
    assert (
        full.returncode == 1 and "File too large" in full.stderr and "Traceback" not in full.stderr
    )
    assert_whole(cli, dataset, 1, 2)
    assert build(None, input=videos, output=dataset)["records"]["failed"] == 0
    assert len(clipkiln.Dataset(dataset)) == 20
