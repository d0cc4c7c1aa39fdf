import mmap
import threading
from multiprocessing import Pipe

import numpy as np
import pytest
import torch
from helpers import by_source, corpus, pictures

from clipkiln.engine.worker.channel import SLOT_BYTES, SLOTS, Channel
from clipkiln.errors import BadInput, UsageError
from clipkiln.fields.features import FeatureSettings
from clipkiln.fields.latents import LatentSettings
from clipkiln.fields.text import TextSettings
from clipkiln.geometry import Geometry
from clipkiln.models.device import Device, resolve_device, transform_frames
from clipkiln.reading.spec import ReadSpec

FRAMES = np.random.default_rng(0).integers(0, 256, (5, 16, 32, 3), np.uint8)
KERNELS = ["bilinear", "bicubic", "nearest", "open_sora", "pillow_bilinear", "pillow_bicubic"]
MODELS = ["text", "image latents", "video latents", "features"]
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


def geometry(kernel):
    return Geometry((16, 32)).crop(1, 2, 14, 25).resize(9, 40, kernel).flip()


@pytest.fixture(params=MODELS)
def model_and_batch(request):
    """A function that makes a model anew, and an input for it."""
    if request.param == "text":
        settings = TextSettings(encoder=str(request.getfixturevalue("save_bert")()), max_length=8)
        batch = [np.array([[2, 5, 3], [2, 3, 0]]), np.array([[1, 1, 1], [1, 1, 0]])]
        return lambda: settings.fields(False)[-1].model, batch
    if request.param == "features":
        layer = {"_target_": "torch.nn.Conv2d", "_args_": [3, 4, [16, 32]]}
        return lambda: FeatureSettings(model=layer).fields(False)[0].model, [FRAMES]
    video = request.param == "video latents"
    _, folder = request.getfixturevalue("save_vae")("wan" if video else "sdxl")
    settings = LatentSettings(str(folder))
    return lambda: settings.fields(ReadSpec(), None)[0].model, [FRAMES[None] if video else FRAMES]


@pytest.mark.parametrize(
    "error", [torch.OutOfMemoryError("CUDA"), RuntimeError("CUBLAS_STATUS_ALLOC_FAILED")]
)
def test_running_out_of_memory_halves_the_batch_for_good(device, error):
    sizes = []

    def add(first, second):
        sizes.append(len(first))
        if len(first) > 3:
            raise error
        return first + second

    rows = np.arange(14)
    assert device.submit(add, rows, rows * 10).result().tolist() == list(rows * 11)
    assert sizes == [14, 7, 3, 3, 3, 3, 2]
    sizes.clear()
    device.submit(add, rows[:7], rows[:7]).result()
    assert sizes == [3, 3, 1]


def test_a_row_that_cannot_fit_is_rejected_and_a_bug_is_not(device):
    with pytest.raises(BadInput, match="even alone it does not fit"):
        device.submit(lambda rows: torch.empty(2**60, dtype=torch.uint8), FRAMES).result()
    with pytest.raises(RuntimeError, match="invalid for input"):
        device.submit(lambda rows: rows.view(7), FRAMES).result()
    assert device.submit(torch.neg, np.ones(2)).result().tolist() == [-1, -1]


def test_lanes_have_one_thread_and_leave_the_callers_alone():
    def in_a_new_thread():
        found = []
        thread = threading.Thread(target=lambda: found.append(torch.get_num_threads()))
        thread.start(), thread.join()
        return found

    def state(rows):
        return torch.tensor([torch.get_num_threads(), torch.is_inference_mode_enabled()])

    before, device = torch.get_num_threads(), Device("cpu")
    assert device.submit(state, FRAMES).result().tolist() == [1, True]
    assert torch.get_num_threads() == before
    device.close()
    assert in_a_new_thread() == [before]


def test_nothing_runs_while_a_model_loads(device):
    with device.alone():
        waiting = device.submit(torch.neg, np.ones(1))
        with pytest.raises(TimeoutError):
            waiting.result(0.1)
    assert waiting.result().item() == -1


def test_a_full_ring_holds_the_decoder_back():
    ours, theirs = Pipe()
    ring = mmap.mmap(-1, SLOTS * SLOT_BYTES)
    channel = Channel(theirs, ring, None)
    decoder = threading.Thread(
        target=lambda: [channel.share(n, [frame]) for n, frame in enumerate(FRAMES)], daemon=True
    )
    decoder.start()
    waiting = [ours.recv() for _ in range(SLOTS)]
    assert not ours.poll(0.1)
    for number, frame in enumerate(FRAMES):
        _, (message, shape, offset) = waiting.pop(0) if waiting else ours.recv()
        assert message == number
        np.testing.assert_array_equal(np.ndarray(shape, np.uint8, ring, offset)[0], frame)
        ours.send(None)
    decoder.join()


def test_a_build_short_of_memory_gives_the_same_frames(build, tmp_path, monkeypatch):
    manifest = corpus(tmp_path, 2, frames=140)  # more chunks than the ring has slots
    settings = {"input": manifest, "sampling": "all", "frames": "npy", "device": "cpu"}
    build(output=tmp_path / "plain", transform="none", **settings)

    def cramped(frames, geometry):
        if len(frames) > 5:
            raise torch.OutOfMemoryError
        return transform_frames(frames, geometry)

    monkeypatch.setattr("clipkiln.models.device.transform_frames", cramped)
    transform = {"name": "resize", "size": [24, 40]}
    build(output=tmp_path / "ds", transform=transform, engine="torch", workers=2, **settings)
    for source, sample in by_source(tmp_path / "ds").items():
        whole = pictures(by_source(tmp_path / "plain")[source])
        expected = whole.reshape(140, 24, 2, 40, 2, 3).mean(axis=(2, 4))
        np.testing.assert_allclose(pictures(sample), expected, atol=0.5)


def test_an_absent_device_is_an_error():
    with pytest.raises(UsageError, match="device=cuda:99, but torch finds"):
        resolve_device("cuda:99")


class OneDevice(torch.overrides.TorchFunctionMode):
    """The meta device lets some operations mix devices that CUDA would refuse."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        tensors = [one for one in args if isinstance(one, torch.Tensor) and one.ndim]
        assert len({tensor.device for tensor in tensors}) < 2, function
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("kernel", KERNELS)
def test_transforms_stay_on_their_device(kernel):
    with OneDevice():
        result = transform_frames(torch.from_numpy(FRAMES).to("meta"), geometry(kernel))
    assert (result.device.type, result.shape, result.dtype) == ("meta", (5, 9, 40, 3), torch.uint8)


# Text encoders read their mask's values, which a meta tensor does not have.
@pytest.mark.parametrize("model_and_batch", MODELS[1:], indirect=True)
def test_models_stay_on_their_device(model_and_batch, device):
    make, batch = model_and_batch
    model = make()
    expected = model.submit(device, *batch).result()
    model.module.to("meta")
    tensors = [torch.from_numpy(array).to("meta") for array in batch]
    with OneDevice(), torch.inference_mode():
        result = model.forward(*tensors)
    assert (result.device.type, result.shape) == ("meta", expected.shape)


@pytest.fixture
def cuda():
    yield (made := Device("cuda"))
    made.close()


@needs_cuda
@pytest.mark.parametrize("kernel", KERNELS)
def test_transforms_on_cuda_match_the_cpu(device, cuda, kernel):
    found, expected = (
        one.transform(FRAMES, geometry(kernel)).astype(int) for one in (cuda, device)
    )
    np.testing.assert_allclose(found, expected, atol=1)


@needs_cuda
def test_models_on_cuda_match_the_cpu(model_and_batch, device, cuda):
    make, batch = model_and_batch
    found, expected = (make().submit(one, *batch).result() for one in (cuda, device))
    torch.testing.assert_close(found, expected, atol=2e-2, rtol=2e-2)  # convolutions use TF32


@needs_cuda
def test_cuda_running_out_of_memory_halves_the_batch(cuda):
    row_bytes = torch.cuda.mem_get_info()[1] // 3

    def greedy(rows):
        torch.empty(len(rows) * row_bytes, dtype=torch.uint8, device=rows.device)
        return rows + 1

    assert cuda.submit(greedy, np.arange(8)).result().tolist() == list(range(1, 9))
