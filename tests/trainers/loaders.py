"""Runs one trainer's dataset code on an export, as the export's printed lines tell a user to.

    python loaders.py LOADER CHECKOUT RECIPE USAGE_FILE RESULT_FILE

Each loader yields what training would see: a dict for each item, with the `path` that it came from
and some of `frames` (T, H, W, 3, from 0 to 255), `caption`, `paired`, `audio`, `label`, `masks`,
`features` and `segments`. Packages that only the models need are replaced by mocks.
"""

import argparse
import importlib
import importlib.abc
import importlib.machinery
import json
import os
import pickle
import shlex
import sys
import types
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import yaml

SIMPLETUNER_MOCKS = ("peft", "boto3", "wandb", "torchao", "optimum", "deepspeed")


class Mocks(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self, *packages):
        self.prefixes = tuple(f"{name}." for name in packages)
        sys.meta_path.insert(0, self)

    def find_spec(self, name, path, target=None):
        if f"{name}.".startswith(self.prefixes):
            return importlib.machinery.ModuleSpec(name, self, is_package=True)

    def exec_module(self, module):
        mock = MagicMock()
        module.__getattr__ = lambda name: getattr(mock, name)


def without_init(name, folder):
    """Makes a package importable without running its __init__.py, which imports the models."""
    sys.modules[name] = types.ModuleType(name)
    sys.modules[name].__path__ = [str(folder)]


def words(usage):
    return shlex.split(usage, comments=True)


def option(usage, name):
    return words(usage)[words(usage).index(name) + 1]


def levels(video, axes):
    """Turns a tensor from -1 to 1 into (T, H, W, 3) levels."""
    return ((video.permute(*axes) + 1) * 127.5).numpy()


def musubi(checkout, usage):
    sys.path.insert(0, str(checkout / "src"))
    from musubi_tuner.dataset import config_utils as configs

    blueprint = configs.BlueprintGenerator(configs.ConfigSanitizer()).generate(
        configs.load_user_config(option(usage, "--dataset_config")),
        argparse.Namespace(),
        architecture={"hunyuan_video": "hv", "hunyuan_video15": "hv15"}.get(RECIPE, "wan"),
    )
    for dataset in configs.generate_dataset_group_by_blueprint(blueprint.dataset_group).datasets:
        for _, batch in dataset.retrieve_latent_cache_batches(1):
            for item in batch:
                frames = np.array(item.content, ndmin=4)
                yield {
                    "path": item.item_key,
                    "caption": item.caption,
                    "frames": frames,
                    "paired": np.array(item.control_content, ndmin=4),
                }


def ai_toolkit(checkout, usage):
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or it would ask the network
    models = ("control_generator", "metadata", "models", "train_tools", "audio.album_artwork")
    Mocks(
        "torchao", "transformers", "diffusers", "skimage", *(f"toolkit.{name}" for name in models)
    )
    sys.path.insert(0, str(checkout))
    from toolkit.data_loader import get_dataloader_from_datasets

    # What the dataset asks of the model. The figures are `get_bucket_divisibility`'s.
    arch = (yaml.safe_load(usage) or {"model": {"arch": "wan21"}})["model"]["arch"]
    model = MagicMock(is_audio_model=False, use_raw_control_images=False, vae=None, unet=None)
    model.get_bucket_divisibility = lambda: {"wan21": 16}.get(arch, 32)
    model.encode_control_in_text_embeddings = model.encode_first_frame_in_text_embeddings = False
    path = json.loads(usage[usage.index('"') : usage.index('yaml"') + 5])
    datasets = [
        entry | {"num_workers": 0} for entry in yaml.safe_load(Path(path).read_text())["datasets"]
    ]
    for batch in get_dataloader_from_datasets(datasets, 1, model):
        (item,), video = batch.file_items, batch.tensor[0]
        yield {
            "path": item.path,
            "caption": item.caption.replace(",  ", ", "),  # it adds a space after each comma
            "frames": levels(video if video.ndim == 4 else video[None], (0, 2, 3, 1)),
            "audio": batch.audio_data and batch.audio_data[0]["waveform"].numpy(),
        }


def simpletuner(checkout, usage):
    """Runs its whole set-up of data backends, and takes what is handed to the autoencoders."""
    import datasets  # noqa: F401 - before the mocks, since they look for these packages
    import diffusers.loaders.peft  # noqa: F401
    import torch
    from accelerate import Accelerator

    Mocks(*SIMPLETUNER_MOCKS)
    sys.path.insert(0, str(checkout))
    from simpletuner.helpers.models import ModelRegistry

    # Its parser would import every family's model code.
    families = {
        n: c
        for n, c in ModelRegistry.model_families().items()
        if f"family={n}" in usage + "family=wan"
    }
    ModelRegistry.model_families = lambda: families
    from simpletuner.helpers.caching.vae import VAECache
    from simpletuner.helpers.configuration.cmd_args import parse_cmdline_args
    from simpletuner.helpers.data_backend.factory import FactoryRegistry
    from simpletuner.helpers.prompts import PromptHandler
    from simpletuner.helpers.training.state_tracker import StateTracker

    given = ["--model_family=wan", "--model_type=lora", "--optimizer=adamw_bf16", *words(usage)]
    given += ["--output_dir=run", "--train_batch_size=1", "--text_cache_disable=true"]
    args, accelerator = parse_cmdline_args(given, exit_on_error=True), Accelerator(cpu=True)
    args.weight_dtype, args.vae_dtype = torch.float32, "fp32"
    StateTracker.set_args(args)
    StateTracker.set_accelerator(accelerator)
    StateTracker.set_model_family(args.model_family)
    family = ModelRegistry.model_families()[args.model_family]
    family = family.get_real_class() if hasattr(family, "get_real_class") else family
    family.setup_training_noise_schedule = lambda _: None
    model = family(args, accelerator)
    model.check_user_config()  # which may overrule the alignment
    ratio = {"wan": 16 if "5b" in args.model_flavour else 8, "ltxvideo": 32, "ltxvideo2": 32}
    vae = MagicMock(dtype=torch.float32, device=accelerator.device)
    vae.spatial_compression_ratio = ratio.get(args.model_family, 16)
    model.vae, model.get_vae, model.get_vae_for_dataset_type = vae, lambda: vae, lambda _: vae
    StateTracker.set_model(model)
    StateTracker.set_vae(vae)
    items = {}

    def record(cache, samples, paths, load_from_cache):
        for sample, path in zip(samples, paths, strict=True):
            item = items.setdefault(path, {"path": path})
            if cache.dataset_type == "audio":
                item["audio"] = sample.numpy()
                continue
            black = np.zeros((1, 2, 2, 3) if cache.dataset_type == "video" else (2, 2, 3), np.uint8)
            low = cache.transform_sample(black).min()  # 0 for videos, and -1 for some stills
            video = (cache.prepare_video_latents(sample[None])[0] - low) / (1 - low)
            item["frames"] = video.permute(1, 2, 3, 0).numpy() * 255
            item["caption"] = PromptHandler.magic_prompt(
                path, True, "textfile", False, cache.image_data_backend
            )
        return [torch.zeros(1, 1, 1, 1) for _ in paths]

    VAECache.encode_images = record
    FactoryRegistry(args, accelerator, [], [], model).configure()
    backends = StateTracker.get_data_backends(_types=["image", "video"]).values()
    for backend in (backend for backend in backends if "metadata_backend" in backend):
        for bucket in backend["metadata_backend"].aspect_ratio_bucket_indices.values():
            yield from map(items.get, bucket)


class ComfyVideo:
    """Stands in for ComfyUI's video reader, through which diffusion-pipe decodes."""

    def __init__(self, path):
        import av
        import torch

        with av.open(path) as container:
            self.frame_rate = container.streams.video[0].average_rate
            frames = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
        self.images = torch.from_numpy(np.stack(frames)) / 255
        self.get_components = lambda: self
        self.get_dimensions = lambda: (self.images.shape[2], self.images.shape[1])
        self.get_frame_count = lambda: len(self.images)
        self.get_frame_rate = lambda: self.frame_rate


def diffusion_pipe(checkout, usage):
    import datasets  # noqa: F401 - before the mocks, since it looks for these packages
    import toml

    Mocks("deepspeed", "comfy", "comfy_api", "peft", "torchaudio", "accelerate", "diffusers")
    importlib.import_module("comfy_api.latest").InputImpl = types.SimpleNamespace(
        VideoFromFile=ComfyVideo
    )
    sys.path.insert(0, str(checkout))
    from models.base import PreprocessMediaFile
    from utils import dataset as theirs

    theirs.NUM_PROC = None
    theirs.SizeBucketDataset.cache_latents = lambda *_, **__: None  # would run the autoencoder
    config = toml.load(toml.loads(usage)["dataset"])
    # As each model's class sets them.
    rate, side, step = {"wan22_5b": (24, 32, 4), "ltx2": (24, 32, 8)}.get(RECIPE, (16, 16, 4))
    sides = {"round_height": side, "round_width": side, "round_frames": step}
    load = PreprocessMediaFile({}, support_video=True, framerate=rate, **sides)

    def frames(spec, bucket):
        return load(spec, None, bucket)[0][0].permute(1, 2, 3, 0).numpy() * 255

    for directory in config["directory"]:
        dataset = theirs.DirectoryDataset(directory, config, "wan", rate, round_to_multiple=side)
        dataset.cache_metadata()
        dataset.cache_latents(None)
        for bucket in dataset.get_size_bucket_datasets():
            for row in bucket.metadata_dataset:
                item = {"path": row["image_spec"][1], "caption": row["caption"][0]}
                if "control_file" in row:
                    item["paired"] = frames((None, row["control_file"]), row["size_bucket"])
                yield item | {"frames": frames(row["image_spec"], row["size_bucket"])}


def diffsynth(checkout, usage):
    without_init("diffsynth_data", checkout / "diffsynth/core/data")
    from diffsynth_data.operators import LoadAudioWithTorchaudio, ToAbsolutePath
    from diffsynth_data.unified_dataset import UnifiedDataset

    base = option(usage, "--dataset_base_path")
    timing, sides, sound = {"num_frames": int(option(usage, "--num_frames"))}, {}, str
    if form := {"ltx2": (8, 1), "minimax_h3": (17, 5)}.get(RECIPE):  # as their train.py has it
        timing |= {"time_division_factor": form[0], "time_division_remainder": form[1]}
        timing |= {"frame_rate": 24, "fix_frame_rate": True}
        sides = {"height_division_factor": 32, "width_division_factor": 32}
        sound = ToAbsolutePath(base) >> LoadAudioWithTorchaudio(**timing)
    dataset = UnifiedDataset(
        base,
        option(usage, "--dataset_metadata_path"),
        data_file_keys=option(usage, "--data_file_keys").split(","),
        main_data_operator=UnifiedDataset.default_video_operator(
            base, int(option(usage, "--max_pixels")), **timing, **sides
        ),
        special_operator_map={"input_audio": sound},  # Wan's own needs librosa
    )
    for number, row in enumerate(dataset.data):
        item = dataset[number]
        yield {
            "path": row["video"],
            "caption": item["prompt"],
            "frames": np.stack(item["video"]),
            "paired": np.array(item.get("control_video")),
            "audio": form and item["input_audio"][0].numpy(),
        }


def finetrainers(checkout, usage):
    import torchvision

    # It names a class that torchvision has since removed, and does not use it with datasets 3.3.
    torchvision.io.video_reader = types.SimpleNamespace(VideoReader=type("Removed", (), {}))
    import datasets  # noqa: F401 - before the mocks, since it looks for these packages

    Mocks("diffusers", "transformers")
    importlib.import_module("transformers").PreTrainedTokenizerBase = type("Absent", (), {})
    without_init("finetrainers", checkout / "finetrainers")
    without_init("finetrainers.data", checkout / "finetrainers/data")
    without_init("finetrainers.utils", checkout / "finetrainers/utils")
    from finetrainers.utils.file import find_files

    sys.modules["finetrainers.utils"].find_files = find_files
    from finetrainers.data import dataset as theirs

    for config in json.loads(Path(option(usage, "--dataset_config")).read_text())["datasets"]:
        root, kind = config.pop("data_root"), config.pop("dataset_type")
        dataset = theirs._initialize_local_dataset(root, kind)
        items = theirs.wrap_iterable_dataset_for_preprocessing(dataset, kind, config)
        for path, item in zip(sorted(Path(root).glob("*.txt")), items, strict=True):
            video = item["video"] if kind == "video" else item["image"][None]
            yield {"path": path, "caption": item["caption"], "frames": levels(video, (0, 2, 3, 1))}


def _ltx(scripts, usage, axes, **options):
    sys.path.insert(0, str(scripts))
    import process_captions
    import process_videos

    for _, _, index, _, buckets in filter(None, map(words, usage.splitlines())):
        buckets = process_videos.parse_resolution_buckets(buckets)
        captions = process_captions.CaptionsDataset(index, "caption", "media_path")
        by_path = {row["output_path"]: row["prompt"] for row in captions}
        videos = process_videos.MediaDataset(index, "media_path", "media_path", buckets, **options)
        paired = "reference_video" in usage and process_videos.MediaDataset(
            index, "media_path", "reference_video", buckets
        )
        for number, item in enumerate(videos):
            path = Path(item["main_media_relative_path"])
            yield {
                "path": path,
                "caption": by_path[str(path.with_suffix(".pt"))],
                "frames": levels(item["video"], axes),
                "paired": paired and levels(paired[number]["video"], axes),
                "audio": item["audio"]["waveform"].numpy() if "audio" in item else None,
            }


def ltx_2(checkout, usage):
    trainer = checkout / "packages/ltx-trainer"
    sys.path.insert(0, str(trainer / "src"))
    Mocks("ltx_core", "ltx_trainer.model_loader", "accelerate", "transformers")
    core = importlib.import_module("ltx_core.types")
    core.VIDEO_SCALE_FACTORS = types.SimpleNamespace(time=8, height=32, width=32)
    core.Audio = types.SimpleNamespace
    return _ltx(trainer / "scripts", usage, (1, 2, 3, 0), with_audio=True)


def ltx_video(checkout, usage):
    sys.path.insert(0, str(checkout / "src"))
    Mocks("ltxv_trainer.model_loader", "ltxv_trainer.ltxv_utils", "transformers")
    return _ltx(checkout / "scripts", usage, (0, 2, 3, 1))


def videofolder(_, usage):
    import av
    import datasets

    rows = eval(usage, {"datasets": datasets})["train"]

    def frames(file):
        with av.open(file["path"]) as container:
            return np.stack([one.to_ndarray(format="rgb24") for one in container.decode(video=0)])

    for row in rows.with_format("arrow")[:].to_pylist():  # decoding it would need torchcodec
        yield {
            "path": row["video"]["path"],
            "caption": row["caption"],
            "frames": frames(row["video"]),
            "paired": "Depth map" in row and frames(row["Depth map"]),
        }


def _mmaction(checkout, config, usage, pipeline):
    sys.path.insert(0, str(checkout))
    Mocks("mmaction.models")
    import mmengine
    from mmaction.registry import DATASETS

    mmengine.init_default_scope("mmaction")
    path = checkout / "configs" / config
    if "--cfg-options" in usage:
        config, parser = mmengine.Config.fromfile(path), argparse.ArgumentParser()
        parser.add_argument("--cfg-options", nargs="+", action=mmengine.DictAction)
        config.merge_from_dict(parser.parse_args(words(usage)).cfg_options)
    else:
        Path("config.py").write_text(f"_base_ = [{str(path)!r}]\n{usage}")
        config = mmengine.Config.fromfile("config.py")
    dataset = DATASETS.build(dict(config.train_dataloader.dataset, pipeline=pipeline))
    return (dataset[number] for number in range(len(dataset)))


def mmaction_recognition(checkout, usage):
    def every_frame(item):
        return item | {"frame_inds": np.arange(item["total_frames"])}

    config = "recognition/tsn/tsn_imagenet-pretrained-r50_8xb32-1x1x3-100e_kinetics400-rgb.py"
    pipeline = [{"type": "DecordInit"}, every_frame, {"type": "DecordDecode"}]
    for item in _mmaction(checkout, config, usage, pipeline):
        yield {"path": item["filename"], "label": item["label"], "frames": np.stack(item["imgs"])}


def mmaction_localization(checkout, usage):
    config = "localization/bmn/bmn_2xb8-400x100-9e_activitynet-feature.py"
    pipeline = [{"type": "LoadLocalizationFeature"}, {"type": "GenerateLocalizationLabels"}]
    for item in _mmaction(checkout, config, usage, pipeline):
        yield {
            "path": item["feature_path"],
            "features": item["raw_feature"].T,
            "segments": item["gt_bbox"] * item["duration_second"],
        }


def sam2(checkout, usage):
    sys.path.insert(0, str(checkout))
    from training.dataset.vos_dataset import VOSDataset
    from training.dataset.vos_raw_dataset import PNGRawDataset
    from training.dataset.vos_sampler import EvalSampler

    videos = PNGRawDataset(**yaml.safe_load(usage))
    dataset = VOSDataset([], False, videos, EvalSampler(), 1)
    for number, name in enumerate(videos.video_names):
        frames = dataset[number].frames
        yield {
            "path": name,
            "frames": np.stack([frame.data for frame in frames]),
            "masks": np.array(
                [
                    [one.segment.numpy() for one in sorted(f.objects, key=lambda o: o.object_id)]
                    for f in frames
                ]
            ),
        }


def actionformer(checkout, usage):
    Mocks("h5py", "libs.utils")
    without_init("libs", checkout / "libs")
    from libs.core import load_config
    from libs.datasets import make_dataset

    config = load_config(words(usage)[2])
    dataset = make_dataset(
        config["dataset_name"], False, config["train_split"], **config["dataset"]
    )
    for item in dataset:
        # As the model's post-processing turns positions among the rows into seconds.
        stride, centre, fps = item["feat_stride"], item["feat_num_frames"] / 2, item["fps"]
        yield {
            "path": item["video_id"],
            "features": item["feats"].T.numpy(),
            "feature_times": (np.arange(item["feats"].shape[1]) * stride + centre) / fps,
            "segments": (item["segments"].numpy() * stride + centre) / fps,
            "segment_labels": item["labels"].numpy(),
        }


if __name__ == "__main__":
    loader, checkout, RECIPE, usage, result = sys.argv[1:]
    items = list(globals()[loader](Path(checkout), Path(usage).read_text()))
    Path(result).write_bytes(pickle.dumps(items))
