import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import clipkiln
from clipkiln.cli.demo_data import generate

JOB = Path(__file__).with_name("job.py")
EXAMPLE = Path(__file__).parents[2] / "examples" / "train.py"


def torchrun(processes, *words):
    # Left to itself, torchrun's store listens on every address. It shares this one instead.
    listener = socket.create_server(("127.0.0.1", 0))
    port, fd = listener.getsockname()[1], listener.detach()
    start = (
        "import torch.distributed as dist, torch.distributed.run as run;"
        f"store = dist.TCPStore('127.0.0.1', {port}, is_master=True, wait_for_workers=False,"
        f" multi_tenant=True, master_listen_fd={fd});"
        "run.main()"
    )
    place = ["--master-addr=127.0.0.1", "--local-addr=127.0.0.1", f"--master-port={port}"]
    try:
        return subprocess.run(
            [
                sys.executable,
                "-c",
                start,
                f"--nproc-per-node={processes}",
                *place,
                *map(str, words),
            ],
            env=os.environ | {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1)},
            pass_fds=[fd],
            capture_output=True,
            text=True,
            timeout=600,
        )
    finally:
        os.close(fd)


@pytest.mark.cluster
def test_a_killed_job_resumes_on_another_world_size(drawn, tmp_path):
    def noted():
        return list(map(json.loads, (tmp_path / "steps.jsonl").read_text().splitlines()))

    killed = torchrun(2, JOB, drawn, tmp_path, 7)
    assert killed.returncode and "SIGKILL" in killed.stderr and len(noted()) == 7, killed.stderr
    resumed = torchrun(1, JOB, drawn, tmp_path, 0)
    assert resumed.returncode == 0, resumed.stderr

    loader, expected = clipkiln.Loader(clipkiln.Dataset(drawn), 4, num_workers=0), []
    for epoch in (0, 1):
        loader.set_epoch(epoch)
        for batch in loader:
            sums = batch["video"].double().sum((1, 2, 3, 4)).tolist()
            expected.append(
                [[k, pytest.approx(s)] for k, s in zip(batch["key"], sums, strict=True)]
            )
    assert noted() == expected and len(expected) == 10


@pytest.mark.cluster
def test_the_example_learns_the_demo(build, tmp_path):
    build(output=tmp_path / "ds", **generate(tmp_path)["t2v"] | {"transform.size": 32})
    checkpoint = tmp_path / "checkpoint.pt"
    done = torchrun(2, EXAMPLE, tmp_path / "ds", "--checkpoint", checkpoint)
    assert done.returncode == 0, done.stderr
    losses = [float(line.split()[-1]) for line in done.stdout.splitlines()]
    assert len(losses) == 12 and max(losses[-3:]) < losses[0] / 4
    assert torch.load(checkpoint)["loader"]["epoch"] == 11


@pytest.mark.slow
@pytest.mark.parametrize("library", ["lightning", "accelerate"])
def test_two_ranks_under_a_trainer_draw_afresh_and_resume(drawn, tmp_path, library):
    pytest.importorskip(library)
    done = torchrun(2, JOB.with_name("trainers.py"), library, drawn, tmp_path)
    assert done.returncode == 0, done.stderr

    for rank in (0, 1):
        loader = clipkiln.Loader(clipkiln.Dataset(drawn), 2, num_workers=0, rank=rank, world_size=2)
        expected = []
        for epoch in range(3):
            loader.set_epoch(epoch)
            for batch in loader:
                sums = batch["video"].double().sum((1, 2, 3, 4)).tolist()
                expected.append([batch["key"], pytest.approx(sums, abs=0.01)])
        for run, first in (("whole", 0), (2, 2), (7, 7), (10, 10), (5, 5)):
            lines = (tmp_path / f"{run}-{rank}.jsonl").read_text().splitlines()
            assert list(map(json.loads, lines)) == expected[first:], run


@pytest.mark.slow
@pytest.mark.parametrize(
    ("library", "options"), [("lightning", ["--devices=2"]), ("accelerate", [])]
)
def test_the_trainers_examples_run_and_resume(build, tmp_path, monkeypatch, library, options):
    pytest.importorskip(library)
    build(output=tmp_path / "ds", **generate(tmp_path)["t2v"] | {"transform.size": 32})
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ACCELERATE_USE_CPU", "true")
    example = EXAMPLE.with_name(f"train_{library}.py")
    for epochs in (3, 4):
        done = torchrun(2, example, tmp_path / "ds", f"--epochs={epochs}", *options)
        assert done.returncode == 0, done.stderr
    shown = done.stdout.lower()
    assert "epoch 3" in shown and "epoch 0" not in shown
