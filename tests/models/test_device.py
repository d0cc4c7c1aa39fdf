import mmap
import threading
from multiprocessing import Pipe

import numpy as np
import pytest
import torch
from helpers import by_source, corpus, pictures

from clipkiln.engine.worker.channel import SLOT_BYTES, SLOTS, Channel
from clipkiln.errors import BadInput
from clipkiln.models.device import Device, transform_frames

FRAMES = np.random.default_rng(0).integers(0, 256, (5, 16, 32, 3), np.uint8)


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("CUDA"),
        RuntimeError("CUBLAS_STATUS_ALLOC_FAILED"),
        RuntimeError("cuDNN error: CUDNN_STATUS_ALLOC_FAILED"),
        RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"),
        RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED"),
        RuntimeError("GET was unable to find an engine to execute this computation"),
        RuntimeError("Unable to find a valid cuDNN algorithm to run convolution"),
    ],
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
