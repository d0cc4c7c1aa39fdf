"""Checks the torch engine and the models on each GPU against the CPU's numbers, then times both.

    pip install torch torchvision numpy msgspec xxhash safetensors
    python benchmarks/gpu.py

It runs from a checkout, without installing clipkiln, and exits with 1 if a check fails.
"""

import argparse
import contextlib
import sys
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from gpu_cases import Case, model_cases, transform_cases

from clipkiln.errors import UsageError
from clipkiln.models.device import Device
from clipkiln.util.processes import usable_cores

# A model's largest error, as a share of its largest output. TF32 and float16 keep 10 bits of a
# number's fraction, and bfloat16 keeps 7.
_WITHOUT_TF32 = 1e-3
_TOLERANCES = {"float32": 1e-2, "float16": 2e-2, "bfloat16": 1e-1}


class Check(NamedTuple):
    name: str
    error: float
    allowed: float

    @property
    def passed(self) -> bool:
        return self.error <= self.allowed


def checks(case: Case, cpu: Device, gpu: Device) -> Iterator[Check]:
    expected = case.submit(cpu, *case.batch).result()
    if case.in_dtype is None:
        yield Check(case.name, _error(case, gpu, expected), case.levels or 0)
        return
    largest = float(expected.abs().max())
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        error = _error(case, gpu, expected) / largest
    yield Check(f"{case.name}, TF32 off", error, _WITHOUT_TF32)
    for dtype, allowed in _TOLERANCES.items():
        typed = Case(case.name, case.in_dtype(dtype).submit, case.batch)
        yield Check(f"{case.name}, {dtype}", _error(typed, gpu, expected) / largest, allowed)


def _error(case: Case, device: Device, expected: Tensor) -> float:
    """The largest difference, over enough batches at once to fill every lane of every GPU."""
    running = [case.submit(device, *case.batch) for _ in range(2 * len(device.processors))]
    found = torch.stack([future.result() for future in running])
    if (found.shape[1:], found.dtype) != (expected.shape, expected.dtype):
        return float("inf")
    return float((found.float() - expected.float()).abs().max())


def gpu_checks(gpu: Device) -> Iterator[Check]:
    """Checks that every GPU gets batches, and that one too large for it is halved until it fits."""

    def index(rows: Tensor) -> Tensor:
        return rows + rows.device.index

    running = [gpu.submit(index, np.zeros(1, int)) for _ in range(2 * len(gpu.processors))]
    idle = {one.index for one in gpu.processors} - {int(future.result()) for future in running}
    yield Check("GPUs left idle", len(idle), 0)

    def greedy(rows: Tensor) -> Tensor:
        row_bytes = torch.cuda.mem_get_info(rows.device)[1] // 3
        torch.empty(len(rows) * row_bytes, dtype=torch.uint8, device=rows.device)
        return rows + 1

    found = gpu.submit(greedy, np.arange(8)).result().numpy()
    torch.cuda.empty_cache()
    yield Check("rows wrong after running out of memory", sum(found != np.arange(1, 9)), 0)


def rows_per_second(case: Case, device: Device, in_flight: int, seconds: float) -> float:
    """Times batches from NumPy arrays to results on the host, with this many submitted at once."""
    for warming in [case.submit(device, *case.batch) for _ in range(in_flight)]:
        warming.result()
    began, done = time.perf_counter(), 0
    running = deque(case.submit(device, *case.batch) for _ in range(in_flight))
    while running:
        done += len(running.popleft().result())
        if time.perf_counter() - began < seconds:
            running.append(case.submit(device, *case.batch))
    return done / (time.perf_counter() - began)


def run(cpu: Device, gpu: Device, small: bool, seconds: float) -> bool:
    """Prints the checks and the rates, and returns whether all checks passed."""
    print(f"torch {torch.__version__}, {usable_cores()} cores")
    for processor in gpu.processors:
        print(processor, torch.cuda.get_device_name(processor))
    cases, passed = [*transform_cases(small), *model_cases(small)], True
    print(f"\n{'check':42}{'error':>10}{'allowed':>10}")
    for group in [*(checks(case, cpu, gpu) for case in cases), gpu_checks(gpu)]:
        for check in group:
            verdict = "ok" if check.passed else "FAILED"
            print(f"{check.name:42}{check.error:10.2g}{check.allowed:10.2g}  {verdict}", flush=True)
            passed = passed and check.passed
    print(f"\n{'rows a second':24}{'CPU':>10}{'GPU, in turn':>14}{'overlapped':>12}{'ratio':>8}")
    for case in cases:
        on_cpu, in_turn, overlapped = (
            rows_per_second(case, device, in_flight, seconds)
            for device, in_flight in (
                (cpu, usable_cores()),
                (gpu, 1),
                (gpu, 4 * len(gpu.processors)),
            )
        )
        rates = f"{on_cpu:10,.1f}{in_turn:14,.1f}{overlapped:12,.1f}{overlapped / on_cpu:7.1f}x"
        print(f"{case.name:24}{rates}", flush=True)
    return passed


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cuda", help="cuda, or cuda:N for one GPU")
    parser.add_argument("--small", action="store_true", help="tiny inputs and models")
    parser.add_argument("--seconds", type=float, default=1, help="the length of each timing")
    options = parser.parse_args(arguments)
    try:
        gpu = Device(options.device)
    except UsageError as error:
        sys.exit(f"There is no GPU to check: {error}")
    if not gpu.is_cuda:
        parser.error("--device must be cuda or cuda:N.")
    with contextlib.closing(Device("cpu")) as cpu, contextlib.closing(gpu):
        return 0 if run(cpu, gpu, options.small, options.seconds) else 1


if __name__ == "__main__":
    sys.exit(main())
