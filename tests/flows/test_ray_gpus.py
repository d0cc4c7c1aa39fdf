"""A Ray process that is given one GPU after another. Ray is not started."""

import os
from types import SimpleNamespace

import numpy as np
import pytest
from pretend_gpus import pretend_gpus

from clipkiln.models.device import choice

ray = pytest.importorskip("ray")


@pytest.mark.parametrize(("visible", "names"), [(None, [0, 1, 2]), ("5,3,4", ["5", "3", "4"])])
@pytest.mark.parametrize("device", ["cuda", "cuda:0"])
def test_each_task_runs_on_the_gpu_that_it_was_given(monkeypatch, visible, names, device):
    from clipkiln.flows.ray import gpus, nodes

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible or "")
    if visible is None:
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    monkeypatch.setattr(ray, "is_initialized", lambda: True)
    monkeypatch.setattr(nodes, "_open", {})
    monkeypatch.setattr(choice, "_assigned", [])
    monkeypatch.setattr(choice, "gc", SimpleNamespace(collect=lambda: None))  # slow in a test run
    monkeypatch.setattr("clipkiln.engine.batch.workers.AnnotatorPool", lambda *_: open(os.devnull))  # noqa: SIM115
    gpus._start_cuda.cache_clear()
    pipeline = SimpleNamespace(settings=SimpleNamespace(device=device, timeout=1))
    open_workers, used = nodes.WorkersFactory(SimpleNamespace(pipeline=pipeline), None, 1), []
    with pretend_gpus(3):
        for index in (1, 1, 2, 0):
            monkeypatch.setattr(ray, "get_gpu_ids", lambda index=index: [names[index]])
            used.append(open_workers())
            running = used[-1].device().submit(lambda rows: rows + rows.device.index, np.zeros(1))
            assert running.result().item() == index
            assert os.environ["CUDA_VISIBLE_DEVICES"] == str(names[index])
        used[-1].close()
    assert used[0] is used[1]  # its models stay loaded
