import io
import json
import sys

import av
import numpy as np
import pytest
import torch
from helpers import rejected, write_frames
from PIL import Image
from places import REAL, needs_real
from scipy.interpolate import interp1d

import clipkiln
from clipkiln.errors import UsageError
from clipkiln.fields.features import FeatureSettings
from clipkiln.geometry import Geometry
from clipkiln.video.plans import ClipPlan

NOISE = np.random.default_rng(0).integers(0, 256, (3, 60, 90, 3), np.uint8)
MODULE = """
import os, torch

class Colour(torch.nn.Module):
    def __init__(self, log):
        super().__init__()
        with open(log + ".txt", "a") as file:
            print(os.getpid(), file=file)

    def forward(self, frames):
        return frames.mean(dim=(2, 3)) * {factor}
"""


def pooled(vectors, length=100, reduce=np.mean):
    """MMAction2's pooling, one interpolation at a time."""
    curve = interp1d(np.arange(len(vectors)), vectors, axis=0)
    edges = np.linspace(1e-4, len(vectors) - 1 - 1e-4, 3 * length, endpoint=False)
    return np.stack([reduce(curve(points), axis=0) for points in edges.reshape(length, 3)])


def plan(frames, size=(60, 90)):
    return ClipPlan("", None, np.arange(frames), [], Geometry(size), 24)


def vectors_of(model, device):
    """NOISE through the model's preprocessing and the model."""
    (field,) = FeatureSettings(model=str(model)).fields(trust_remote_code=False)
    field.model.check("cpu")
    frames = device.transform(NOISE, field.tap(plan(3)).geometry)
    return field.model.submit(device, frames).result()


@needs_real
def test_activitynet_straight_from_a_video(build, hub_model, tmp_path):
    timm = pytest.importorskip("timm")
    name, video = hub_model("timm/resnet18.a1_in1k"), REAL / "videos" / "v_GGSY1Qvo990.mp4"
    manifest = REAL / "manifests" / "activitynet" / "anet_anno_action.json"
    settings = {"input": manifest, "root": video.parent, "output": tmp_path / "ds", "max_failed": 1}

    model = timm.create_model(f"hf-hub:{name}", pretrained=True, num_classes=0).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    with av.open(str(video)) as container, torch.no_grad():
        frames = [f.to_image() for n, f in enumerate(container.decode(video=0)) if n % 16 == 0]
        expected = torch.tensor(pooled(model(torch.stack([prepare(f) for f in frames])).numpy()))
    assert build("activitynet", features__model=name, **settings)["decoded_frames"] == len(frames)
    (item,) = clipkiln.Dataset(tmp_path / "ds")
    assert torch.cosine_similarity(item["features"], expected).min() > 0.995  # FFmpeg scales it
    annotations = json.loads(manifest.read_text())[video.stem]["annotations"]
    assert item["segments"].tolist() == [one["segment"] for one in annotations]


def test_the_users_module_loads_once_and_is_known_by_its_source(build, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    colours = np.random.default_rng(1).integers(0, 256, (2, 100, 3), np.uint8)
    for number, video in enumerate(colours):
        frames = np.broadcast_to(video[:, None, None], (100, 16, 24, 3)).copy()
        write_frames(tmp_path / "in" / f"{number}.mp4", frames, lossless=True)
    features = {
        "model": {"_target_": "own_colour.Colour", "log": str(tmp_path / "loads")},
        **{"every": 2, "length": 4, "pool": "max", "batch_size": 5},
        **{"size": 8, "mean": [0, 0, 0], "std": [1, 1, 1]},
    }
    for builds, factor in enumerate((255, 25.5), 1):
        (tmp_path / "own_colour.py").write_text(MODULE.format(factor=factor))
        sys.modules.pop("own_colour", None)
        places = {"input": tmp_path / "in", "output": tmp_path / "ds"}
        counts = build("activitynet", features=features, engine="torch", workers=2, **places)
        assert counts["decoded_frames"] == 2 * 24  # two for each interpolation
        for item in clipkiln.Dataset(tmp_path / "ds"):
            expected = pooled(colours[int(item["meta"]["source"][0]), ::2].astype(float), 4, np.max)
            np.testing.assert_allclose(item["features"], expected * factor / 255, atol=1e-3)
        loaders = (tmp_path / "loads.txt").read_text().split()
        assert len(loaders) == builds and len(set(loaders)) == 1


def test_an_hour_needs_no_more_frames_than_ten_minutes():
    (field,) = FeatureSettings(model={"_target_": "torch.nn.Flatten"}).fields(False)
    counts = [len(field.tap(plan(frames)).frame_indices) for frames in (1, 17, 15_000, 108_000)]
    assert counts == [1, 2, 600, 600]


def test_a_single_frame_is_repeated(device):
    (field,) = FeatureSettings(
        model={"_target_": "torch.nn.AdaptiveAvgPool2d", "output_size": 1}
    ).fields(False)
    sink = field.open(plan(1), "", device)
    sink.add(av.VideoFrame.from_ndarray(np.full((4, 4, 3), 255, np.uint8), format="rgb24"))
    white = (1 - np.array([0.485, 0.456, 0.406])) / [0.229, 0.224, 0.225]
    np.testing.assert_allclose(
        np.load(io.BytesIO(sink.finish()["features.npy"])), [white] * 100, 1e-5
    )


@torch.no_grad()
def test_a_timm_folder_equals_timms_own_preprocessing(device, tmp_path):
    timm = pytest.importorskip("timm")
    model = timm.create_model("test_resnet").eval()
    timm.models._hub.save_for_hf(model, tmp_path, safe_serialization=True)
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    model.reset_classifier(0)
    expected = model(torch.stack([prepare(Image.fromarray(frame)) for frame in NOISE]))
    torch.testing.assert_close(vectors_of(tmp_path, device), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("kind", ["vit", "resnet", "dinov2"])
@torch.no_grad()
def test_transformers_models_equal_their_own_preprocessing(device, tmp_path, kind):
    import transformers as hf

    small = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 32}
    if kind == "vit":  # a classifier, whose files have no pooler
        model = hf.ViTForImageClassification(hf.ViTConfig(intermediate_size=8, **small))
        processor = hf.ViTImageProcessorPil(size={"height": 32, "width": 32})
    elif kind == "resnet":
        model = hf.ResNetModel(hf.ResNetConfig(embedding_size=8, hidden_sizes=[8], depths=[1]))
        processor = hf.ConvNextImageProcessorPil(size={"shortest_edge": 32}, crop_pct=0.8)
    else:
        model = hf.Dinov2Model(hf.Dinov2Config(patch_size=8, **small))
        processor = hf.BitImageProcessorPil(size={"shortest_edge": 40}, crop_size=32)
    model.eval().save_pretrained(tmp_path), processor.save_pretrained(tmp_path)
    output = model.base_model(**processor(list(map(Image.fromarray, NOISE)), return_tensors="pt"))
    expected = output[0][:, 0] if kind == "vit" else output.pooler_output.flatten(1)
    torch.testing.assert_close(vectors_of(tmp_path, device), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("torch.nn.Identity", r"gives \(2, 3, 224, 224\) for 2 frames"),
        ("no_such_module.Net", "cannot be made"),
        ("builtins.dict", "Give a torch module"),
    ],
)
def test_a_module_that_cannot_work_is_an_error(build, tmp_path, target, message):
    with pytest.raises(UsageError, match=message):
        places = {"input": tmp_path, "output": tmp_path / "ds"}
        build("activitynet", features__model={"_target_": target}, **places)


def test_non_finite_features_are_a_named_failure(build, cli, tmp_path):
    for name, level in (("dark", 0), ("light", 255)):
        write_frames(tmp_path / "in" / f"{name}.mp4", np.full((2, 16, 16, 3), level, np.uint8))
    layers = [
        {"_target_": "torch.nn.ReLU"},
        {"_target_": "torch.nn.AdaptiveMaxPool2d", "output_size": 1},
    ]
    model = {"_target_": "torch.nn.Sequential", "_args_": layers}
    features = {"model": model, "size": 8, "std": [1e-6] * 3, "dtype": "float16"}
    build(
        "activitynet",
        input=tmp_path / "in",
        output=tmp_path / "ds",
        features=features,
        max_failed=1,
    )
    (row,) = rejected(cli, tmp_path / "ds")
    assert (row["source"], row["reason"]) == ("light.mp4", "non_finite_output")
