import importlib.metadata
import io
import json
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from av import VideoFrame
from helpers import by_source, write_csv, write_frames
from PIL import Image

import clipkiln
from clipkiln.errors import BadInput, UsageError
from clipkiln.fields.latents import LatentSettings
from clipkiln.geometry import Geometry
from clipkiln.reading.spec import ReadSpec
from clipkiln.video.plans import ClipPlan

diffusers = pytest.importorskip("diffusers")
FRAMES = np.random.default_rng(0).integers(0, 256, (9, 16, 32, 3), np.uint8)


def encoded(folder, device, frames=FRAMES, **settings):
    (field,) = LatentSettings(str(folder), **settings).fields(ReadSpec(), None)
    plan = ClipPlan("", None, np.arange(len(frames)), [], Geometry(frames.shape[1:3]), 24)
    sink = field.open(plan, "", device)
    for frame in frames:
        sink.add(VideoFrame.from_ndarray(frame, format="rgb24"))
    return np.load(io.BytesIO(sink.finish()["latents.npy"]))


@torch.no_grad()
def from_the_pipeline(kind, vae, monkeypatch, noise):
    """(C,T,H,W), by the code with which diffusers' pipelines encode their input."""
    monkeypatch.setattr(
        "diffusers.models.autoencoders.vae.randn_tensor",
        lambda shape, **_: torch.full(shape, noise),
    )
    pictures = [Image.fromarray(frame) for frame in FRAMES]
    video = diffusers.video_processor.VideoProcessor().preprocess_video(pictures)
    images, cpu, single = video[0].transpose(0, 1), torch.device("cpu"), torch.float32
    no_noise = SimpleNamespace(add_noise=lambda clean, *_: clean, init_noise_sigma=1)
    pipeline = SimpleNamespace(vae=vae, scheduler=no_noise, vae_scale_factor_spatial=8)
    pipeline.vae_scale_factor_temporal = 4
    if kind == "flux":
        return diffusers.FluxImg2ImgPipeline._encode_vae_image(pipeline, images, None).transpose(
            0, 1
        )
    if kind in ("sd", "sdxl", "tiny"):
        name = "StableDiffusion" + ("XL" if kind == "sdxl" else "") + "Img2ImgPipeline"
        prepare = getattr(diffusers, name).prepare_latents
        return prepare(pipeline, images, None, len(images), 1, single, cpu).transpose(0, 1)
    if kind == "ltx":
        drawn = vae.encode(video).latent_dist.sample()
        return diffusers.LTXPipeline._normalize_latents(drawn, vae.latents_mean, vae.latents_std)[0]
    shape = {"num_channels_latents": 4, "height": 16, "width": 32, "dtype": single, "device": cpu}
    if kind == "wan":
        return diffusers.WanVideoToVideoPipeline.prepare_latents(pipeline, video, **shape)[0]
    pipeline.vae_scaling_factor_image = vae.config.scaling_factor
    prepare = diffusers.CogVideoXVideoToVideoPipeline.prepare_latents
    return prepare(pipeline, video, **shape)[0].transpose(0, 1)


@pytest.mark.parametrize("kind", ["sd", "sdxl", "flux", "tiny", "wan", "cogvideox", "ltx"])
def test_latents_equal_those_of_diffusers_pipelines(save_vae, device, monkeypatch, kind):
    vae, folder = save_vae(kind)
    stored = encoded(folder, device, batch_size=4)
    assert len(stored) == (1 if kind == "tiny" else 2)
    np.testing.assert_allclose(stored[0], from_the_pipeline(kind, vae, monkeypatch, 0.0), atol=1e-4)
    if kind != "wan":  # whose pipeline takes the mean
        drawn = from_the_pipeline(kind, vae, monkeypatch, 1.0)
        np.testing.assert_allclose(stored.sum(axis=0), drawn, atol=1e-4)


def test_clips_that_the_model_would_cut_are_refused(build, save_vae, device, tmp_path):
    _, folder = save_vae("wan")
    with pytest.raises(BadInput, match="multiples of 8"):
        encoded(folder, device, FRAMES[:, :12].copy())
    with pytest.raises(BadInput, match=r"sampling\.num_frames=5 or 9"):
        encoded(folder, device, FRAMES[:8])
    with pytest.raises(UsageError, match=r"sampling\.num_frames=13 or 17"):
        build(input=tmp_path, output=tmp_path / "ds", latents__model=folder)


def test_unknown_scaling_and_a_missing_extra_are_errors(tmp_path, monkeypatch):
    (tmp_path / "config.json").write_text(json.dumps({"_class_name": "AutoencoderKLCosmos"}))
    settings = LatentSettings(str(tmp_path))
    with pytest.raises(UsageError, match=r"latents\.scale=false"):
        settings.fields(ReadSpec(), None)
    version = importlib.metadata.version
    monkeypatch.setattr(importlib.metadata, "version", lambda n: version(n.replace("diff", "no")))
    with pytest.raises(UsageError, match=r'needs diffusers.*install "\.\[models\]"'):
        settings.fields(ReadSpec(), None)


def two_clips(folder):
    write_frames(folder / "a.mp4", FRAMES, lossless=True)
    write_frames(folder / "b.mp4", FRAMES[::-1, :, :16].copy(), lossless=True)
    return write_csv(folder / "clips.csv", [("a.mp4", "one"), ("b.mp4", "two")])


def test_latents_alone_are_sampled_on_reading(build, save_vae, tmp_path, monkeypatch):
    vae, folder = save_vae("sd")
    write_frames(tmp_path / "in" / "a.mp4", FRAMES, lossless=True)
    settings = {"sampling": "all", "transform": "none", "frames": None, "latents__model": folder}
    build(input=tmp_path / "in", output=tmp_path / "ds", **settings)
    assert not {"mp4", "frames.npy"} & set(by_source(tmp_path / "ds")["a.mp4"])

    mean, above = (from_the_pipeline("sd", vae, monkeypatch, noise) for noise in (0.0, 1.0))
    data = clipkiln.Dataset(tmp_path / "ds")
    first = data[0]["latents"]
    noise = (first - mean) / (above - mean)
    assert abs(noise.mean()) < 0.06 and abs(noise.std() - 1) < 0.06
    assert torch.equal(data.collate([data[0]] * 2)["latents"], torch.stack([first] * 2))
    (batch,) = clipkiln.Loader(data, batch_size=1, num_workers=0)
    assert batch["latents"].shape == (1, *mean.shape)
    data.set_epoch(1)
    assert not torch.equal(data[0]["latents"], first)

    assert build(None, output=tmp_path / "ds", read__latents="mean")["decoded_frames"] == 0
    torch.testing.assert_close(
        clipkiln.Dataset(tmp_path / "ds")[0]["latents"], mean, atol=1e-4, rtol=0
    )


def test_open_sora_plan_pads_a_batch_of_latents(build, save_vae, tmp_path):
    build(
        "open_sora_plan",
        input=two_clips(tmp_path),
        output=tmp_path / "ds",
        frames=None,
        latents={"model": save_vae("wan")[1], "dtype": "bfloat16"},
        sampling__num_frames=5,
        multi_scale=True,
        transform__size=32,
        use_image_num=1,
    )
    data = clipkiln.Dataset(tmp_path / "ds")
    batch = data.collate(sorted(data, key=lambda item: item["caption"]))
    assert batch["latents"].shape == (2, 4, 2 + 1, 2, 4) and "video" not in batch
    assert batch["latents"].dtype == torch.bfloat16
    assert batch["latent_mask"].sum(dim=(1, 2, 3)).tolist() == [24, 12]
    assert torch.equal(batch["latents"].any(dim=1), batch["latent_mask"].bool())
