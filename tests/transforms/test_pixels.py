from typing import get_args

import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn.functional import interpolate

from clipkiln import transforms as T
from clipkiln.geometry import Geometry, Kernel, ResizeStep
from clipkiln.transforms import pixels
from clipkiln.transforms.pixels import apply_geometry

KERNELS = get_args(Kernel)
FILTERS = {
    "pillow_box": Image.BOX,
    "pillow_bilinear": Image.BILINEAR,
    "pillow_bicubic": Image.BICUBIC,
}
SIZES = [(16, 16), (37, 20), (90, 71), (18, 26), (1, 1), (5, 1), (1, 9)]


def noise(*shape):
    return torch.from_numpy(np.random.default_rng(0).integers(0, 256, shape, np.uint8))


def plan(kernel):
    return Geometry((37, 53)).crop(1, 2, 33, 47).resize(19, 28, kernel, 0.6).flip()


@pytest.mark.parametrize("kernel", FILTERS)
@pytest.mark.parametrize("size", SIZES)
def test_pillow_kernels_match_pillow(kernel, size):
    def pillow(clip):
        planes = [Image.fromarray(plane) for plane in clip.flatten(0, 1).numpy()]
        resized = np.stack([plane.resize(size[::-1], FILTERS[kernel]) for plane in planes])
        return torch.from_numpy(resized).view(*clip.shape[:2], *size)

    geometry = Geometry((37, 53)).resize(*size, kernel)
    for clip in (noise(2, 3, 37, 53), noise(2, 4, 37, 53)):
        assert torch.equal(apply_geometry(clip, geometry), pillow(clip))
        # The form that runs on other devices.
        assert torch.equal(pixels._convolve(clip, ResizeStep(*size, kernel)), pillow(clip))
        torch.testing.assert_close(apply_geometry(clip / 255, geometry), pillow(clip / 255))


@pytest.mark.parametrize("size", SIZES)
def test_open_sora_follows_its_formula(size):
    def weights(n, m):
        k = (n - 1) / (m - 1) if m > 1 else 0
        distance = abs(np.arange(n) + 0.5 - k * (np.arange(m)[:, None] + 0.5))
        raw = np.maximum(0, 1 - distance / max(k, 1))
        return raw / raw.sum(1, keepdims=True)

    clip = noise(2, 3, 37, 53) / 255
    expected = weights(37, size[0]) @ clip.numpy() @ weights(53, size[1]).T
    np.testing.assert_allclose(T.Resize(size, "open_sora")(clip).numpy(), expected, atol=1e-5)


def test_nearest_reads_pixel_centres():
    clip = noise(2, 3, 37, 53)
    expected = interpolate(clip, (15, 71), mode="nearest-exact")
    assert torch.equal(T.Resize([15, 71], "nearest")(clip), expected)


@pytest.mark.parametrize("mode", ["bilinear", "bicubic", "nearest"])
def test_an_axis_that_keeps_its_length_is_copied(mode):
    rows = (noise(1, 1, 9, 1) / 255).expand(1, 1, 9, 50)
    torch.testing.assert_close(T.Scale(1.1, mode)(rows), rows[..., :1].expand(1, 1, 9, 55))


@pytest.mark.parametrize("kernel", ["bilinear", "bicubic", "open_sora"])
def test_uint8_is_the_rounded_float_result(kernel):
    clip = noise(2, 3, 37, 53)
    exact = apply_geometry(clip.double(), plan(kernel)).clamp(0, 255)
    result = apply_geometry(clip, plan(kernel))
    assert result.dtype == torch.uint8
    assert (result - exact).abs().max() < 0.502


@pytest.mark.parametrize("kernel", KERNELS)
def test_frames_do_not_depend_on_batch_or_layout(kernel):
    for clip in (noise(5, 3, 37, 53), noise(5, 3, 37, 53) / 255, noise(5, 4, 37, 53) / 255):
        before = clip.clone()
        whole = apply_geometry(clip, plan(kernel))
        alone = clip[3:4].contiguous(memory_format=torch.channels_last)
        assert torch.equal(apply_geometry(alone, plan(kernel)), whole[3:4])
        assert torch.equal(clip, before)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float16, torch.float32])
def test_every_tensor_is_made_on_the_clips_device(kernel, dtype):
    class SameDevice(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            assert not isinstance(result, torch.Tensor) or result.is_meta, function
            return result

    clip = torch.empty(2, 3, 37, 53, dtype=dtype, device="meta")
    values = [T.ToFloat()] if dtype == torch.uint8 else []
    rng = np.random.default_rng(0)
    with SameDevice():
        result = apply_geometry(clip, plan(kernel))
        T.Compose([*values, T.Normalize([0.1, 0.2, 0.3], 2)])(result, rng)
    assert (result.shape, result.dtype) == ((2, 3, 19, 28), dtype)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
@pytest.mark.parametrize("kernel", KERNELS)
def test_cuda_agrees_with_the_cpu(kernel):
    levels = 0 if kernel in FILTERS or kernel == "nearest" else 1
    for clip, tolerance in ((noise(4, 3, 37, 53), levels), (noise(4, 3, 37, 53) / 255, 1e-5)):
        result = apply_geometry(clip.cuda(), plan(kernel))
        assert result.is_cuda
        expected = apply_geometry(clip, plan(kernel))
        torch.testing.assert_close(result.cpu(), expected, atol=tolerance, rtol=0)


def test_clips_that_do_not_fit_the_plan_are_refused():
    with pytest.raises(ValueError, match=r"\(T,C,H,W\), but this one has \(3, 37, 53\)"):
        apply_geometry(noise(3, 37, 53), plan("bilinear"))
    with pytest.raises(ValueError, match=r"plan is for frames of \(37, 53\)"):
        apply_geometry(noise(1, 3, 40, 53), plan("bilinear"))
    with pytest.raises(TypeError, match="int64"):
        apply_geometry(noise(1, 3, 37, 53).long(), plan("bilinear"))
