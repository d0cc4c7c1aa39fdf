"""Turns `device=` into the processors that this torch can run on."""

import functools
import gc
import sys
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from clipkiln.errors import UsageError
from clipkiln.models.checkpoints import first_line
from clipkiln.util.wording import say

_CPU = torch.device("cpu")
_assigned: list[int] = []


@dataclass(frozen=True)
class Choice:
    processors: tuple[torch.device, ...]
    notice: str | None = None
    """What the user is told, unless `device=` itself says which processors are used."""


@functools.cache
def resolve_device(name: str) -> tuple[torch.device, ...]:
    """Chooses the processors once in a process, and prints the choice's notice."""
    choice = choose(name)
    if choice.notice:
        say(choice.notice, file=sys.stderr)
    return choice.processors


def assign_gpus(indices: Sequence[int]) -> None:
    """Limits this process to these of its visible GPUs, among which `cuda:N` then counts."""
    _assigned[:] = indices
    resolve_device.cache_clear()
    gc.collect()  # models that were on other GPUs must give their memory back
    torch.cuda.empty_cache()


def choose(name: str) -> Choice:
    """Tries each GPU that `name` covers. Raises UsageError if it names CUDA and none works."""
    if name == "cpu":
        return Choice((_CPU,))
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    gpus = [torch.device("cuda", index) for index in _assigned or range(count) if index < count]
    faults = {
        gpu: _fault(gpu) for n, gpu in enumerate(gpus) if name in ("auto", "cuda", f"cuda:{n}")
    }
    usable = tuple(gpu for gpu, fault in faults.items() if not fault)
    passed_over = [f"cannot run on {_named(gpu)}: {why}" for gpu, why in faults.items() if why]
    absent = f"finds only {len(gpus)} CUDA device(s)" if gpus else "finds no CUDA device"
    cause = f"torch {'; and '.join(passed_over) or absent}"
    if not usable and name != "auto":
        remedy = "Install a torch built for that GPU, or set" if passed_over else "Set"
        raise UsageError(f"device={name}, but {cause}. {remedy} device=auto or device=cpu.")
    if not usable:
        return Choice((_CPU,), f"device=auto uses the CPU, as {cause}.")
    uses = f"device={name} uses {', '.join(map(_named, usable))}"
    if passed_over:
        return Choice(usable, f"{uses}, as {cause}.")
    return Choice(usable, f"{uses}." if name == "auto" else None)


def _fault(gpu: torch.device) -> str | None:
    """Runs one of torch's kernels and one of cuDNN's, and returns the error if either fails."""
    try:
        ones = torch.ones(1, 1, 3, 3, device=gpu)
        torch.nn.functional.conv2d(ones, ones).cpu()
    except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
        return first_line(error).rstrip(".")
    return None


def _named(gpu: torch.device) -> str:
    try:
        return f"{gpu} ({torch.cuda.get_device_name(gpu)})"
    except (RuntimeError, torch.cuda.DeferredCudaCallError):  # CUDA itself does not start
        return str(gpu)
