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
            timeout=240,
        )
    finally:
        os.close(fd)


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


def test_the_example_learns_the_demo(build, tmp_path):
    build(output=tmp_path / "ds", **generate(tmp_path)["t2v"] | {"transform.size": 32})
    checkpoint = tmp_path / "checkpoint.pt"
    done = torchrun(2, EXAMPLE, tmp_path / "ds", "--checkpoint", checkpoint)
    assert done.returncode == 0, done.stderr
    losses = [float(line.split()[-1]) for line in done.stdout.splitlines()]
    assert len(losses) == 12 and max(losses[-3:]) < losses[0] / 4
    assert torch.load(checkpoint)["loader"]["epoch"] == 11
