"""Keeps a Ray process on the GPUs of its current task.

Ray reuses a process for tasks that have different GPUs, and tells each task its own in
CUDA_VISIBLE_DEVICES, which CUDA reads only once. So CUDA starts with all of the node's GPUs, and we
choose among them.
"""

import contextlib
import functools
import os

import ray

ALL_VISIBLE = {"RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES": "1"}
"""The environment in which Ray leaves a task all of its node's GPUs."""


def task_gpus() -> tuple[str, ...]:
    """Returns the GPUs that Ray has given this task, as CUDA_VISIBLE_DEVICES would name them."""
    return tuple(sorted(map(str, ray.get_gpu_ids()))) if ray.is_initialized() else ()


def use_gpus(gpus: tuple[str, ...], device: str) -> None:
    """Limits `device`, and the processes that this one starts from now on, to these GPUs."""
    if gpus and device != "cpu":
        from clipkiln.models.device.choice import assign_gpus

        names = _start_cuda()
        assign_gpus([names.index(gpu) if gpu in names else int(gpu) for gpu in gpus])
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(gpus)


@functools.cache
def _start_cuda() -> list[str]:
    """Starts CUDA while all of the node's GPUs are visible, and returns CUDA_VISIBLE_DEVICES."""
    import torch

    with contextlib.suppress(RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError):
        torch.cuda.init()  # type: ignore[no-untyped-call]  # choosing a device reports a failure
    return os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
