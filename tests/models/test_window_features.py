import io
import itertools

import av
import numpy as np
import pytest
import torch
from helpers import write_frames
from places import REAL, needs_real

import clipkiln
from clipkiln.errors import UsageError
from clipkiln.fields.features import FeatureSettings
from clipkiln.geometry import Geometry
from clipkiln.video.plans import ClipPlan

NOISE = np.random.default_rng(0).integers(0, 256, (8, 60, 90, 3), np.uint8)
# The three channels of a window's frames, one after the other.
LEVELS = {
    "model": {"_target_": "torch.nn.Flatten"},
    **{"size": 1, "mean": [0, 0, 0], "std": [1 / 255] * 3},
}


def encoded(device, frames, **settings):
    """The members of a clip of these frames, and the numbers of those that were asked for."""
    (field,) = FeatureSettings(**settings).fields(trust_remote_code=False)
    numbers = np.arange(len(frames))
    plan = ClipPlan("", None, numbers, list(5 + numbers / 10), Geometry(frames.shape[1:3]), 10)
    tap, sink = field.tap(plan), field.open(plan, "", device)
    for frame in device.transform(frames[tap.frame_indices], tap.geometry):
        sink.add(av.VideoFrame.from_ndarray(frame, format="rgb24"))
    members = {name[:-4]: np.load(io.BytesIO(data)) for name, data in sink.finish().items()}
    return members, tap.frame_indices.tolist()


def numbered(count):
    return np.broadcast_to(np.arange(count, dtype=np.uint8)[:, None, None, None], (count, 2, 2, 3))


@pytest.mark.parametrize(
    ("count", "stride", "windows", "times"),
    [
        (8, 2, [[0, 1, 2], [2, 3, 4], [4, 5, 6]], [0.15, 0.35, 0.55]),
        (8, 5, [[0, 1, 2], [5, 6, 7]], [0.15, 0.65]),
        (7, None, [[0, 1, 2], [3, 4, 5]], [0.15, 0.45]),
        (2, 1, [[0, 1, 1]], [0.1]),
    ],
)
def test_windows_decode_each_frame_once(device, count, stride, windows, times):
    members, asked = encoded(
        device, numbered(count), **LEVELS, window=3, stride=stride, length=None
    )
    np.testing.assert_allclose(members["features"], np.tile(windows, 3), atol=1e-4)
    np.testing.assert_allclose(members["feature_times"], times)
    assert asked == np.unique(windows).tolist()


def test_pooling_windows_equals_pooling_their_rows(device):
    settings = {**LEVELS, "window": 3, "stride": 2}
    rows = encoded(device, numbered(200), **settings, length=None)[0]["features"]
    members, asked = encoded(device, numbered(200), **settings, length=4)
    np.testing.assert_allclose(members["features"], clipkiln.pool_feature(rows, 4), atol=1e-3)
    assert len(asked) <= 4 * 3 * 5 and "feature_times" not in members


def test_a_batch_pads_unpooled_features_with_a_mask(build, tmp_path):
    for name, count in (("a", 9), ("b", 3)):
        write_frames(tmp_path / "in" / f"{name}.mp4", numbered(count).copy(), 10, lossless=True)
    features = LEVELS | {"every": 4, "length": None}
    build("activitynet", input=tmp_path / "in", output=tmp_path / "ds", features=features)
    (batch,) = clipkiln.Loader(clipkiln.Dataset(tmp_path / "ds"), 2, num_workers=0)
    order = np.argsort([meta["source"] for meta in batch["meta"]])
    assert batch["features_mask"][order].tolist() == [[True] * 3, [True, False, False]]
    np.testing.assert_allclose(batch["feature_times"][order], [[0, 0.4, 0.8], [0, 0, 0]])
    np.testing.assert_allclose(batch["features"][order, :, 0], [[0, 4, 8], [0, 0, 0]], atol=1e-4)


@torch.no_grad()
def test_a_transformers_video_model_equals_its_own_preprocessing(device, tmp_path):
    import transformers as hf

    sizes = {"hidden_size": 8, "intermediate_size": 8, "image_size": 32, "num_frames": 8}
    config = hf.VideoMAEConfig(num_hidden_layers=1, num_attention_heads=2, **sizes)
    model = hf.VideoMAEModel(config).eval()
    processor = hf.VideoMAEImageProcessorPil(size={"shortest_edge": 32}, crop_size=32)
    model.save_pretrained(tmp_path), processor.save_pretrained(tmp_path)
    expected = model(**processor(list(NOISE), return_tensors="pt")).last_hidden_state.mean(1)
    members, _ = encoded(device, NOISE, model=str(tmp_path), window=8, length=None)
    np.testing.assert_allclose(members["features"], expected, atol=1e-4)
    with pytest.raises(UsageError, match=r"Set features\.window=8"):
        FeatureSettings(model=str(tmp_path)).fields(trust_remote_code=False)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["r3d_18", "s3d", "swin3d_t", "mvit_v2_s"])
@torch.no_grad()
def test_torchvisions_models_give_what_their_classifiers_take(device, tmp_path, monkeypatch, name):
    from torchvision import models

    model, weights = models.get_model(name).eval(), models.get_model_weights(name).DEFAULT
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))  # random weights stand in for the download
    (tmp_path / "hub" / "checkpoints").mkdir(parents=True)
    torch.save(model.state_dict(), tmp_path / "hub" / "checkpoints" / weights.url.split("/")[-1])
    frames, seen = np.concatenate([NOISE, NOISE]).repeat(4, 1).repeat(4, 2), []
    head = {"r3d_18": "fc", "s3d": "classifier"}.get(name, "head")
    model.get_submodule(head).register_forward_pre_hook(lambda _, given: seen.append(given[0]))
    model(weights.transforms()(torch.tensor(frames).permute(0, 3, 1, 2))[None])
    members, _ = encoded(device, frames, model=f"torchvision/{name}", window=16, length=None)
    expected = seen[0].reshape(members["features"].size, -1).mean(1)
    assert torch.cosine_similarity(torch.tensor(members["features"][0]), expected, 0) > 0.9999


@pytest.mark.slow
@needs_real
@torch.no_grad()
def test_xclip_on_a_real_video(build, hub_model, tmp_path):
    import transformers as hf

    name = hub_model("microsoft/xclip-base-patch32")
    with av.open(str(REAL / "videos" / "v_GGSY1Qvo990.mp4")) as container:
        decoded = itertools.islice(container.decode(video=0), 0, None, 30)
        frames = [frame.to_ndarray(format="rgb24") for frame in decoded]
    video = write_frames(tmp_path / "rgb.mp4", frames, lossless=True)
    features = {"model": name, "window": 8, "stride": 4, "length": None}
    settings = {"input": video, "output": tmp_path / "ds", "engine": "torch"}
    counts = build("activitynet", features=features, **settings)
    (item,) = clipkiln.Dataset(tmp_path / "ds")

    windows = [frames[first : first + 8] for first in range(0, len(frames) - 7, 4)]
    assert len(windows) > 1 and counts["decoded_frames"] == 4 * len(windows) + 4
    pixels = hf.VideoMAEImageProcessorPil.from_pretrained(name)(windows, return_tensors="pt")
    expected = hf.XCLIPModel.from_pretrained(name).get_video_features(**pixels).pooler_output
    assert torch.cosine_similarity(item["features"], expected).min() > 0.9999
