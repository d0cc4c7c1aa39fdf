"""A real scheduler, with the server that it starts itself."""

import signal
import subprocess
import time

import httpx
import psutil
import pytest
from helpers import CLIPKILN, index, write_video


@pytest.mark.cluster
def test_a_schedule_survives_a_failure_and_picks_up_new_videos(own_server_env, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "<b>bad.mp4").touch()
    settings = [f"input={tmp_path / 'in'}", f"output={tmp_path / 'ds'}", "text.tokenizer=null"]
    command = [*CLIPKILN, "schedule", "--every", "4s", "max_failed=0.5", "workers=1", *settings]

    with subprocess.Popen(
        command, env=own_server_env, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            address = next(line for line in process.stdout if "Prefect UI" in line).split()[-1]
            assert address.startswith("http://127.0.0.1:") and "<html" in httpx.get(address).text

            def read(kind):
                return httpx.post(f"{address}/api/{kind}/filter", timeout=60).json()

            def wait_for(state):
                for _ in range(400):
                    if any(run["state_type"] == state for run in read("flow_runs")):
                        return
                    time.sleep(0.5)
                pytest.fail(f"no run became {state}")

            wait_for("FAILED")
            write_video(tmp_path / "new.mp4").rename(tmp_path / "in" / "new.mp4")
            wait_for("COMPLETED")
            assert index(tmp_path / "ds")["records"] == {"built": 1, "filtered": 0, "failed": 1}

            ended = [
                run for run in read("flow_runs") if run["state_type"] in ("FAILED", "COMPLETED")
            ]
            times = [
                run[edge]
                for run in sorted(ended, key=lambda run: run["start_time"])
                for edge in ("start_time", "end_time")
            ]
            assert times == sorted(times)
            done = next(run["id"] for run in ended if run["state_type"] == "COMPLETED")
            left = {
                one["key"].split("-")[-1]: one["data"]
                for one in read("artifacts")
                if one["flow_run_id"] == done
            }
            assert left["progress"] == 100 and "Published version 1" in left["summary"]
            assert left["rejections"].startswith("    failed, empty_file: ")
            assert any("Published version 1" in line for line in process.stdout)

            children = psutil.Process(process.pid).children(recursive=True)
            process.send_signal(signal.SIGINT)
            process.wait(60)
        finally:
            process.kill()
    _, left_over = psutil.wait_procs(children, 60)
    assert [child for child in left_over if child.status() != psutil.STATUS_ZOMBIE] == []


def test_a_killed_schedulers_run_no_longer_blocks_the_next(prefect_url, tmp_path):
    from prefect import get_client
    from prefect.client.schemas.objects import ConcurrencyLimitConfig
    from prefect.states import Pending

    from clipkiln.flows.build import build_flow
    from clipkiln.flows.schedule import _forget_dead_runs
    from clipkiln.store.opening import open_storage

    def begin_a_run():
        run = client.create_flow_run_from_deployment(deployment)
        return run.id, client.set_flow_run_state(run.id, Pending()).state.type.value

    with get_client(sync_client=True) as client:
        options = {"limit": 1, "collision_strategy": "CANCEL_NEW"}
        limit = ConcurrencyLimitConfig.model_validate(options)
        settings = {"parameters": {"settings": {}}, "concurrency_limit": limit}
        deployment = build_flow.to_deployment("killed", **settings).apply()
        dead, _ = begin_a_run()
        assert begin_a_run()[1] == "CANCELLED"
        _forget_dead_runs(deployment, open_storage(tmp_path / "ds"))
        assert client.read_flow_run(dead).state.is_crashed()
        assert begin_a_run()[1] == "PENDING"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--every", "soon"], "Give a time such as"),
        (["--cron", "0 3 * *"], "Give five fields"),
        (["--cron", "0 3 * * *", "--timezone", "Paris"], "Unknown time zone"),
        (["--every", "1h", "root=http://me:secret@127.0.0.1:1/"], "holds credentials"),
        (["--every", "1h", "frame=jpg"], "Did you mean frames?"),
    ],
)
def test_a_wrong_schedule_exits_2(cli, tmp_path, words, message):
    status, _, err = cli(
        "schedule", *words, f"input={tmp_path}", f"output={tmp_path / 'ds'}", "text.tokenizer=null"
    )
    assert status == 2 and message in err
