"""The build as Prefect sees it: its tasks, their retries, and the flow inside a user's own."""

import errno
import time
import uuid

import pytest
from helpers import corpus, index, rejected, samples

import clipkiln
from clipkiln.engine.compare.ledger import Ledger
from clipkiln.engine.run import Run
from clipkiln.store.storage import LocalStorage

SMALL = {"transform": "none", "sampling__num_frames": 2}


def last_run(count):
    """The newest flow run, its `count` finished tasks by name, and its log."""
    from prefect import get_client
    from prefect.client.schemas.filters import FlowRunFilter, LogFilter

    with get_client(sync_client=True) as client:
        (run,) = client.read_flow_runs(sort="START_TIME_DESC", limit=1)
        for _ in range(600):  # task states and logs reach the server in the background
            tasks = client.read_task_runs(flow_run_filter=FlowRunFilter(id={"any_": [run.id]}))
            logs = client.read_logs(log_filter=LogFilter(flow_run_id={"any_": [run.id]}))
            log = "\n".join(one.message for one in logs)
            states = [task.state for task in tasks]  # the server stores a task before its state
            finished = all(states) and sum(state.is_final() for state in states) >= count
            if finished and "Published" in log:
                break
            time.sleep(0.1)
    return run, {task.name: task for task in tasks}, log


def test_each_stage_is_a_task_that_lasts_as_long_as_its_work(
    build, reported, tmp_path, monkeypatch
):
    compare = Run.compare
    monkeypatch.setattr(Run, "compare", lambda run: (time.sleep(0.2), compare(run)))
    build(
        input=corpus(tmp_path, 2),
        output=tmp_path / "ds",
        transform="none",
        sampling={"_target_": "plugins.SlowSampler", "seconds": 0.2},
        fields=[{"_target_": "plugins.SlowField", "seconds": 0.3}],
        filter__brightness__min=1,
    )
    stages = [f"{name}-batch1" for name in ("sample", "annotate", "transform", "tokenize", "write")]
    names = {"scan", "compare", "build_batch-1", *stages, "pack-shard0", "publish"}
    run, tasks, log = last_run(len(names))

    assert run.state.is_completed() and run.name == "ds"
    assert tasks["compare"].total_run_time.total_seconds() >= 0.2  # it ran before the flow began
    assert run.parameters["settings"]["output"] == str(tmp_path / "ds")
    assert tasks.keys() == names
    assert tasks["sample-batch1"].total_run_time.total_seconds() >= 0.4
    assert tasks["transform-batch1"].total_run_time.total_seconds() >= 0.6
    assert "Batch 1: 2 sources decoded, 2 clips; 4 frames decoded" in log


@pytest.mark.parametrize(("code", "tries"), [(errno.EIO, 2), (errno.ENOSPC, 1)])
def test_a_write_is_tried_again_unless_the_disk_is_full(build, tmp_path, monkeypatch, code, tries):
    put, parts = LocalStorage.put, []

    def flaky(self, temporary, path):
        if path.endswith(".part"):
            parts.append(path)
            if len(parts) == 1:
                raise OSError(code, "a fault")
        put(self, temporary, path)

    monkeypatch.setattr(LocalStorage, "put", flaky)
    settings = {"input": corpus(tmp_path, 1), "output": tmp_path / "ds", **SMALL}
    if code == errno.ENOSPC:
        with pytest.raises(OSError, match="a fault"):
            build(**settings)
    else:
        assert build(**settings)["decoded_frames"] == 2
    assert len(parts) == tries


@pytest.mark.parametrize(("times", "calls", "failed"), [(1, 2, []), (9, 3, ["killed"])])
def test_only_a_lost_workers_source_is_tried_again(build, cli, tmp_path, times, calls, failed):
    field = {"_target_": "plugins.Killed", "log": str(tmp_path / "log"), "times": times}
    build(input=corpus(tmp_path, 2), output=tmp_path / "ds", fields=[field], max_failed=1, **SMALL)

    assert sorted((tmp_path / "log").read_text().split()) == ["v0.mp4"] * calls + ["v1.mp4"]
    assert [one["reason"] for one in rejected(cli, tmp_path / "ds")] == failed


def test_a_users_flow_builds_the_same_and_starts_no_server(build, tmp_path, monkeypatch):
    from prefect import flow

    from clipkiln.flows.build import build_flow

    settings = {"input": str(corpus(tmp_path, 2)), "text": {"tokenizer": None}, "workers": 1}
    settings["transform"] = {"size": 16}
    monkeypatch.setattr("clipkiln.flows.server.connection.Server", None)
    monkeypatch.delenv("PREFECT_API_URL")

    @flow
    def nightly():
        clipkiln.build(output=tmp_path / "called", **settings)
        return build_flow(settings | {"output": str(tmp_path / "subflow")}).as_json()

    assert nightly()["samples"] == len(samples(tmp_path / "subflow")) == 2
    assert index(tmp_path / "subflow")["digest"] == index(tmp_path / "called")["digest"]


def flow_runs(name):
    from prefect import get_client
    from prefect.client.schemas.filters import FlowRunFilter

    with get_client(sync_client=True) as client:
        return client.read_flow_runs(flow_run_filter=FlowRunFilter(name={"any_": [name]}))


def test_a_refresh_without_video_needs_no_server_but_is_recorded_on_one(
    build, tmp_path, monkeypatch
):
    ds = tmp_path / uuid.uuid4().hex
    build(input=corpus(tmp_path, 2), output=ds, filter__brightness__min=0, **SMALL)
    with monkeypatch.context() as patch:
        patch.setattr("clipkiln.flows.launch.prefect_api", None)
        assert build(None, output=ds, text__template="ohwx, {caption}")["version"] == 2
        assert build(None, output=ds, filter__where="source = 'v0.mp4'")["samples"] == 1
    monkeypatch.setattr("clipkiln.flows.launch.needs_server", lambda: False)
    build(None, output=ds, text__template="{caption}!")
    assert [sample["txt"] for sample in samples(ds).values()] == [b"clip number 0!"]
    assert [run.state.is_completed() for run in flow_runs(ds.name)] == [True, True]


def test_large_settings_and_a_failing_report_stop_nothing(build, tmp_path, monkeypatch):
    def refuse(*_):
        raise RuntimeError("the server is gone")

    monkeypatch.setattr("clipkiln.flows.history.create_progress_artifact", refuse)
    monkeypatch.setattr("clipkiln.flows.history.create_markdown_artifact", refuse)
    large = {"text__template": "{caption}" + " " * 600_000}
    assert (
        build(input=corpus(tmp_path, 1), output=tmp_path / "ds", **large, **SMALL)["samples"] == 1
    )


def test_a_comparison_that_fails_midway_is_tried_again(build, cli, tmp_path, monkeypatch):
    previous, calls = Ledger.previous, []

    def flaky(ledger, source):
        calls.append(source)
        if len(calls) == 2:
            raise OSError(errno.EIO, "a fault")
        return previous(ledger, source)

    manifest = corpus(tmp_path, 3)
    manifest.write_text(manifest.read_text() + "v0.mp4,clip number 0\n")
    monkeypatch.setattr(Ledger, "previous", flaky)
    result = build(input=manifest, output=tmp_path / "ds", **SMALL)
    assert (result["samples"], result["records"]["filtered"], len(calls)) == (3, 1, 5)


def test_a_refused_export_has_a_status_of_its_own(cli, tmp_path):
    (tmp_path / "taken").touch()
    words = [f"input={corpus(tmp_path / 'in', 1)}", f"output={tmp_path}/ds", "text.tokenizer=null"]
    status, out, err = cli("build", *words, f'exports=[{{to:"{tmp_path}/taken",format:folder}}]')
    assert status == 3 and "Published version 1" in out and "taken failed" in err


def test_the_run_context_can_be_sent_to_a_cluster(build, tmp_path, monkeypatch):
    """Prefect's task runners pickle it for each task, with the flow in it."""
    import cloudpickle
    from prefect.context import serialize_context

    from clipkiln.flows import pipeline

    sent, publish = [], pipeline.publish

    def sending(run):
        sent.append(cloudpickle.loads(cloudpickle.dumps(serialize_context())))
        publish(run)

    monkeypatch.setattr(pipeline, "publish", sending)
    build(input=corpus(tmp_path, 1), output=tmp_path / "ds")
    assert sent[0]["flow_run_context"]["flow"].name == "clipkiln-build"
