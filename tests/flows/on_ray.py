"""Run by test_ray.py, in its namespace: a head and a second node, with one CPU each."""

import contextlib
import json
import threading
from dataclasses import replace

import psutil
import pytest
from chat_server import chat_server
from helpers import corpus, index, rejected, samples, write_csv

from clipkiln.errors import ClipkilnError

ADDRESS = "127.0.0.1:6379"
ON_RAY = {"runner": "ray", "runner.address": ADDRESS}


@pytest.fixture(scope="module")
def cluster():
    assert [name for name, state in psutil.net_if_stats().items() if state.isup] == ["lo"]
    from ray.cluster_utils import Cluster

    size = {"num_cpus": 1, "object_store_memory": 100_000_000}
    quick = {
        "health_check_initial_delay_ms": 0,
        "health_check_period_ms": 500,
        "health_check_failure_threshold": 3,
    }
    head = {"gcs_server_port": 6379, "include_dashboard": False, "_system_config": quick}
    cluster = Cluster(initialize_head=True, head_node_args=size | head)
    cluster.add_node(**size)
    yield cluster
    cluster.shutdown()


def processes_of(node):
    raylet = psutil.Process(node.all_processes["raylet"][0].process.pid)
    return [raylet, *raylet.children(recursive=True)]


def test_what_the_cluster_lacks_is_said_at_the_start(cluster, build, tmp_path):
    settings = {"input": corpus(tmp_path, 1), "output": tmp_path / "ds"}
    with pytest.raises(ClipkilnError, match=r"runner.gpus=1\. The most .* 1 CPUs and 0 GPUs"):
        build(**settings, **ON_RAY, runner__gpus=1)
    with pytest.raises(ClipkilnError, match=r"127\.0\.0\.1:9 cannot be joined"):
        build(**settings, runner="ray", runner__address="127.0.0.1:9")


def test_an_output_on_one_machine_only_is_refused(cluster, build, tmp_path, monkeypatch):
    manifest = corpus(tmp_path, 1)
    monkeypatch.chdir(tmp_path)  # the path below is another folder in each process
    with pytest.raises(ClipkilnError, match=r"The Ray node .* cannot reach the output"):
        build(input=manifest, output="/proc/self/cwd/ds", **ON_RAY)


def test_a_node_that_cannot_reach_prefect_or_a_source_says_so(prefect_url, tmp_path):
    from importlib.metadata import version
    from types import SimpleNamespace

    from clipkiln.conf.composition import compose
    from clipkiln.engine.assembly import make_pipeline
    from clipkiln.flows.ray.nodes import PROBE, NodeCheck, WorkersFactory
    from clipkiln.store.opening import open_storage

    storage = open_storage(tmp_path / "ds")
    pipeline = make_pipeline(compose({"text": {"tokenizer": "bytes"}}).settings)
    needs = NodeCheck(
        WorkersFactory(SimpleNamespace(pipeline=pipeline), storage, 1),
        version("clipkiln"),
        __file__,
        prefect_url,
    )
    with storage.writer():
        storage.write(PROBE, needs.plan.name.encode())
        assert needs.lacking() is None
        assert "PREFECT_API_URL" in replace(needs, api_url="http://127.0.0.1:9/api").lacking()
        assert "cannot read /no/a.mp4" in replace(needs, source="/no/a.mp4").lacking()
        assert "not 0.0.1" in replace(needs, version="0.0.1").lacking()


def test_nodes_turn_new_rows_into_jobs(cluster, build, tmp_path, monkeypatch):
    manifest = corpus(tmp_path, 10, frames=16)
    manifest.write_text(manifest.read_text() * 2 + "gone.mp4,missing\n")
    settings = {"input": manifest, "transform__size": 16, "max_failed": 0.5}
    local = build(output=tmp_path / "local", **settings)
    monkeypatch.setattr("clipkiln.engine.compare.changes.EAGER_SOURCES", 1)
    monkeypatch.setattr("clipkiln.engine.batch.workers.Workers.make_jobs", None)  # not here
    assert build(output=tmp_path / "ray", **settings | ON_RAY)["records"] == local["records"]
    assert local["records"]["filtered"] == 10
    assert samples(tmp_path / "ray") == samples(tmp_path / "local")


def test_lost_workers_and_nodes_change_no_byte(cluster, web, build, cli, tmp_path):
    corpus(web.folder, 12)
    (web.folder / "v7.mp4").rename(web.folder / "crash.mp4")
    rows = [(f"{web.url}/{video.name}", "a clip") for video in sorted(web.folder.glob("*.mp4"))]
    settings = {
        "input": write_csv(tmp_path / "clips.csv", rows),
        "transform.size": 32,
        "shard.max_samples": 4,
        "max_failed": 0.1,
    }
    build(output=tmp_path / "local", fields=[{"_target_": "plugins.Trouble"}], **settings)

    def strike():
        [second] = cluster.worker_nodes
        [busy] = [p for p in processes_of(cluster.head_node) if "build_batch" in str(p.cmdline())]
        for process in [busy, *processes_of(second)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        struck.set()

    # Each node's first download is held until both are in the middle of a batch.
    struck, both_busy = threading.Event(), threading.Barrier(2, strike, timeout=300)

    def admits(request):
        if request.command == "GET" and not struck.is_set():
            both_busy.wait()
        return True

    web.admits = admits
    words = [f"{key}={value}" for key, value in (settings | ON_RAY).items()]
    small = ["recipe=t2v", "text.tokenizer=bytes", "text.max_length=32"]
    small.append("fields=[{_target_:plugins.Trouble}]")
    status, out, err = cli("build", *small, *words, f"output={tmp_path}/ray", "--json")

    assert status == 0 and struck.is_set(), err
    assert json.loads(out)["samples"] == 11
    assert "12/12 records" in err and "1 failed" in err
    assert index(tmp_path / "ray") == index(tmp_path / "local")
    assert cli("verify", tmp_path / "ray")[0] == 0
    assert [one["reason"] for one in rejected(cli, tmp_path / "ray")] == ["crashed"]


def test_annotations_are_shared_and_a_model_is_loaded_once(cluster, build, tmp_path):
    cluster.add_node(num_cpus=1, num_gpus=1, object_store_memory=100_000_000)  # only a count
    manifest, log = corpus(tmp_path, 5, size=(96, 160)), tmp_path / "log"
    with chat_server() as server:
        settings = {
            "input": manifest,
            "output": tmp_path / "ds",
            "transform": "short_side",
            "captioner": {"url": server.url, "model": "seer", "when": "always"},
            "scores": [{"_target_": "annotators.ShownId", "log": str(log)}],
        }
        build(**settings, **ON_RAY, runner__gpus=1, device="cpu", transform__size=32)
        assert build(**settings, transform__size=48)["samples"] == 5
    assert len(server.asked) == 5
    assert len(log.read_text().splitlines()) == 6 and log.read_text().count("load") == 1


def test_device_is_about_the_tasks_and_not_the_driver(cluster, build, tmp_path, capsys):
    """The node has a GPU by Ray's count, which torch does not find. The driver is not asked."""
    cluster.add_node(num_cpus=1, num_gpus=1, object_store_memory=100_000_000)
    settings = {"input": corpus(tmp_path, 1), "output": tmp_path / "ds"} | ON_RAY
    with pytest.raises(ClipkilnError, match="In a Ray task, device=cuda, but torch finds no CUDA"):
        build(**settings, device="cuda")
    with pytest.raises(ClipkilnError, match="device=cuda:1 is not among a task's GPUs"):
        build(**settings, device="cuda:1")
    assert build(**settings)["samples"] == 1
    assert "device=auto uses the CPU, as runner.gpus is 0" in capsys.readouterr().err
