"""The GPU path: on pretended GPUs, under torch's fake tensors, and on real GPUs where there are."""

import contextlib
import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import corpus, samples
from pretend_gpus import NO_KERNEL, pretend_gpus
from torch._subclasses.fake_tensor import FakeTensorMode

from clipkiln.errors import BadInput, UsageError
from clipkiln.fields.features import FeatureSettings
from clipkiln.fields.latents import LatentSettings
from clipkiln.fields.text import TextSettings
from clipkiln.models.device import Device
from clipkiln.reading.spec import ReadSpec
from clipkiln.transforms import pixels

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
FRAMES = np.random.default_rng(0).integers(0, 256, (5, 16, 32, 3), np.uint8)
LAYER = {"_target_": "torch.nn.Conv2d", "_args_": [3, 4, [16, 32]]}
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")

# Runs the benchmark with only torch, torchvision, NumPy, what they require, and the three wheels.
WITH_FEW_PACKAGES = """
import importlib.metadata as metadata, re, runpy, sys

allowed, waiting = set(), ["torch", "torchvision", "numpy", "msgspec", "xxhash", "safetensors"]
plain = lambda name: re.sub("[-_.]+", "-", name).lower()
while waiting:
    if (name := plain(waiting.pop())) not in allowed:
        allowed.add(name)
        needs = [one for one in metadata.requires(name) or [] if ";" not in one]
        waiting += [re.match(r"[\\w.-]+", one)[0] for one in needs]
for module, owners in metadata.packages_distributions().items():
    absent = not allowed & set(map(plain, owners)) and module != "clipkiln"
    if absent and module.isidentifier() and module not in {*sys.stdlib_module_names, *sys.modules}:
        sys.modules[module] = None
assert all(sys.modules[name] is None for name in ("prefect", "hydra", "av", "transformers"))

def no_network(event, arguments):
    assert event not in ("socket.connect", "socket.getaddrinfo"), arguments

sys.addaudithook(no_network)
script, tests = sys.argv.pop(1), sys.argv.pop(1)
sys.path[:0] = [script.removesuffix("/gpu.py"), tests]
main = runpy.run_path(script)["main"]
from pretend_gpus import pretend_gpus

with pretend_gpus(2):
    sys.exit(main())
"""


@pytest.fixture
def benchmark_script(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    import gpu

    return gpu


@pytest.fixture
def two_gpus():
    with pretend_gpus(2) as gpus, contextlib.closing(Device("cuda")) as device:
        yield gpus, device


def test_the_benchmark_passes_with_a_checkout_and_a_few_packages(tmp_path):
    script = [BENCHMARKS / "gpu.py", BENCHMARKS.parent / "tests", "--small", "--seconds=0"]
    done = subprocess.run(
        [sys.executable, "-c", WITH_FEW_PACKAGES, *script],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": ""},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("  ok\n") == 31 and done.stdout.count("x\n") == 14


@needs_cuda
def test_the_benchmark_passes_on_real_gpus(benchmark_script):
    assert benchmark_script.main(["--small", "--seconds=0"]) == 0


@pytest.mark.parametrize("wrong", ["cpu", "cuda:0"])
def test_the_benchmark_fails_a_tensor_on_the_wrong_device(benchmark_script, monkeypatch, wrong):
    def misplaced(frames, step):
        return frames.index_select(2, torch.tensor([0], device=wrong if frames.is_cuda else "cpu"))

    monkeypatch.setattr(pixels, "_nearest", misplaced)
    with pretend_gpus(2), pytest.raises(RuntimeError, match="on the same device"):
        benchmark_script.main(["--small"])


def test_the_benchmark_fails_wrong_numbers(benchmark_script, monkeypatch, capsys):
    convolve = pixels._convolve  # the CPU has Pillow do this
    monkeypatch.setattr(pixels, "_convolve", lambda frames, step: convolve(frames, step) | 1)
    monkeypatch.setattr(benchmark_script, "model_cases", lambda small: [])
    with pretend_gpus(1):
        assert benchmark_script.main(["--small", "--seconds=0"]) == 1
    failed = [line.split()[1] for line in capsys.readouterr().out.splitlines() if "FAILED" in line]
    assert failed == ["pillow_bilinear", "pillow_bicubic", "pillow_box"]


class FakeTensors:
    """A Device of torch's own fake tensors. They have no values, but torch's rules for devices."""

    device = torch.device("cuda:1")
    processors = (device,)
    alone = contextlib.nullcontext

    def __init__(self):
        self._mode = FakeTensorMode(allow_non_fake_inputs=True)

    def load(self, module):
        with self._mode:
            state = {name: one.to(self.device) for name, one in module.state_dict().items()}
            module.load_state_dict(state, assign=True)
        return module

    def submit(self, function, *batch, serial=False):
        with self._mode, torch.no_grad():
            return function(*(torch.from_numpy(array).to(self.device) for array in batch))


def test_the_benchmarks_cases_run_under_torchs_fake_tensors(benchmark_script, device, monkeypatch):
    fake = FakeTensors()
    cases = [*benchmark_script.transform_cases(True), *benchmark_script.model_cases(True)]
    cases = [case for case in cases if case.name != "torchvision step"]  # tv_tensors cannot be fake
    expected = [case.submit(device, *case.batch).result() for case in cases]
    monkeypatch.setattr("clipkiln.models.base.Model._load_onto", lambda m, _: fake.load(m.load()))
    for case, on_cpu in zip(cases, expected, strict=True):
        found = (case.in_dtype("float32") if case.in_dtype else case).submit(fake, *case.batch)
        assert (found.device, found.shape, found.dtype) == (fake.device, on_cpu.shape, on_cpu.dtype)
    with pytest.raises(RuntimeError, match="on the same device"):
        fake.submit(lambda rows: rows + torch.ones(3), FRAMES)


@pytest.fixture(params=["text", "image latents", "video latents", "features"])
def model_and_batch(request):
    """A model that its own library loads, and an input for it."""
    if request.param == "text":
        settings = TextSettings(encoder=str(request.getfixturevalue("save_bert")()), max_length=8)
        batch = [np.array([[2, 5, 3], [2, 3, 0]]), np.array([[1, 1, 1], [1, 1, 0]])]
        return settings.fields(False)[-1].model, batch
    if request.param == "features":
        return FeatureSettings(model=LAYER).fields(False)[0].model, [FRAMES]
    video = request.param == "video latents"
    _, folder = request.getfixturevalue("save_vae")("wan" if video else "sdxl")
    model = LatentSettings(str(folder)).fields(ReadSpec(), None)[0].model
    return model, [FRAMES[None] if video else FRAMES]


@pytest.mark.parametrize("real", [False, pytest.param(True, marks=needs_cuda)])
def test_a_model_is_loaded_once_for_each_gpu_and_matches_the_cpu(model_and_batch, device, real):
    model, batch = model_and_batch
    expected = model.submit(device, *batch).result()
    loads, load = [], model.load
    model.load = lambda: loads.append(1) or load()
    machine = contextlib.nullcontext() if real else pretend_gpus(2)
    with machine, contextlib.closing(Device("cuda")) as gpus:
        running = [model.submit(gpus, *batch) for _ in range(2 * len(gpus.processors))]
        found = [future.result() for future in running]
    assert len(loads) == len(gpus.processors)
    tolerance = 2e-2 if real else 1e-5  # convolutions use TF32
    for result in found:
        torch.testing.assert_close(result, expected, atol=tolerance, rtol=tolerance)


def test_each_gpu_has_two_streams_that_are_fed_from_pinned_memory(two_gpus):
    gpus, device = two_gpus
    all_at_once = threading.Barrier(4, timeout=20)

    def double(rows):
        all_at_once.wait()
        return rows * 2

    running = [device.submit(double, np.array([number])) for number in range(4)]
    assert [future.result().item() for future in running] == [0, 2, 4, 6]
    assert all(one.overlaps and one.stream.device == one.device for one in gpus.uploads)
    streams = {one.stream for one in gpus.uploads}
    assert sorted(stream.device.index for stream in streams) == [0, 0, 1, 1]


def test_a_serial_models_next_batch_is_uploaded_while_it_computes():
    inside, release = [], threading.Event()

    def held(rows):
        inside.append(1)
        release.wait(20)
        return rows + 1

    with pretend_gpus(1) as gpus, contextlib.closing(Device("cuda")) as device:
        running = [device.submit(held, np.ones(1), serial=True) for _ in range(2)]
        for _ in range(2000):
            if len(gpus.uploads) == 2 and inside:
                break
            release.wait(0.01)
        release.wait(0.05)
        seen = len(gpus.uploads), len(inside)
        release.set()
        assert seen == (2, 1) and [future.result().item() for future in running] == [2, 2]


def test_a_busy_gpu_is_passed_over(two_gpus):
    _, device = two_gpus
    release = threading.Event()
    slow = device.submit(lambda rows: rows + release.wait(20), np.zeros(1))
    used = [
        device.submit(lambda rows: rows + rows.device.index, np.zeros(1)).result() for _ in "abc"
    ]
    release.set(), slow.result()
    assert [one.item() for one in used] == [1, 1, 1]


def test_a_full_gpu_leaves_the_work_to_the_others(two_gpus):
    gpus, device = two_gpus

    def where(rows):
        return rows + rows.device.index

    gpus.full = {0}
    running = [device.submit(where, np.zeros(4)) for _ in range(6)]
    assert [future.result().tolist() for future in running] == [[1] * 4] * 6
    gpus.uploads.clear()
    for _ in range(4):
        device.submit(where, np.zeros(4)).result()
    assert [upload.device.index for upload in gpus.uploads] == [1] * 4

    gpus.full = {0, 1}
    with pytest.raises(BadInput, match="even alone it does not fit"):
        device.submit(where, np.zeros(4)).result()
    gpus.full = {1}
    gpus.uploads.clear()
    assert device.submit(where, np.zeros(4)).result().tolist() == [0] * 4
    assert [upload.device.index for upload in gpus.uploads].count(0) == 1  # in one piece again


CANNOT = f"torch cannot run on cuda:{{}} (Pretend): {NO_KERNEL}.\n"


@pytest.mark.parametrize(
    ("name", "count", "broken", "chosen", "said"),
    [
        ("auto", 0, [], "cpu", "device=auto uses the CPU, as torch finds no CUDA device.\n"),
        ("auto", 1, [0], "cpu", f"device=auto uses the CPU, as {CANNOT.format(0)}"),
        ("auto", 2, [], "cuda:0 cuda:1", "device=auto uses cuda:0 (Pretend), cuda:1 (Pretend).\n"),
        ("auto", 2, [0], "cuda:1", f"device=auto uses cuda:1 (Pretend), as {CANNOT.format(0)}"),
        ("cuda", 2, [1], "cuda:0", f"device=cuda uses cuda:0 (Pretend), as {CANNOT.format(1)}"),
        ("cuda", 3, [], "cuda:0 cuda:1 cuda:2", ""),
        ("cuda:1", 3, [0], "cuda:1", ""),
        ("cpu", 1, [], "cpu", ""),
    ],
)
def test_the_choice_is_said_once(name, count, broken, chosen, said, capsys):
    with pretend_gpus(count, broken):
        for _ in range(2):
            with contextlib.closing(Device(name)) as device:
                assert list(map(str, device.processors)) == chosen.split()
    assert capsys.readouterr() == ("", said)


@pytest.mark.parametrize(
    ("name", "count", "cause"),
    [
        ("cuda", 0, "finds no CUDA device. Set device=auto"),
        ("cuda:2", 2, "finds only 2 CUDA"),
        ("cuda:0", 2, "cannot run on cuda:0 .* no kernel image .* Install a torch built for"),
    ],
)
def test_naming_a_gpu_that_cannot_be_used_is_an_error(name, count, cause):
    with pretend_gpus(count, [0]), pytest.raises(UsageError, match=f"{name}, but torch {cause}"):
        Device(name)


def test_a_build_on_two_gpus_stores_what_the_cpu_does(build, tmp_path, save_bert):
    settings = {
        "input": corpus(tmp_path, 3),
        "engine": "torch",
        "frames": "npy",
        "transform": [{"name": "resize", "size": [16, 32]}],
        "text.encoder": save_bert(),
        "text.batch_size": 1,
    }
    build(output=tmp_path / "cpu", device="cpu", **settings)
    with pretend_gpus(2) as gpus:
        build(output=tmp_path / "gpus", device="cuda", **settings)
    assert {one.device.index for one in gpus.uploads if one.stream} == {0, 1}
    assert samples(tmp_path / "gpus") == samples(tmp_path / "cpu") != {}
