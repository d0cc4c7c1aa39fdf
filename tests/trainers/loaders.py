"""Runs one trainer's dataset code on an export, as the export's printed lines tell a user to.

    python loaders.py LOADER CHECKOUT USAGE_FILE RESULT_FILE

Each loader yields what training would see: a dict for each item, with the `path` that it came from
and some of `frames` (T, H, W, 3, from 0 to 255), `caption`, `paired`, `label`, `masks`, `features`
and `segments`. Packages that only the models need are replaced by mocks.
"""

import argparse
import importlib
import importlib.abc
import importlib.machinery
import json
import pickle
import shlex
import sys
import types
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import yaml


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
        architecture="wan",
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
    load = PreprocessMediaFile({}, support_video=True, framerate=16)

    def frames(spec, bucket):
        return load(spec, None, bucket)[0][0].permute(1, 2, 3, 0).numpy() * 255

    for directory in config["directory"]:
        dataset = theirs.DirectoryDataset(directory, config, "wan", 16, round_to_multiple=16)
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
    from diffsynth_data.unified_dataset import UnifiedDataset

    base = option(usage, "--dataset_base_path")
    dataset = UnifiedDataset(
        base,
        option(usage, "--dataset_metadata_path"),
        data_file_keys=option(usage, "--data_file_keys").split(","),
        main_data_operator=UnifiedDataset.default_video_operator(
            base, int(option(usage, "--max_pixels")), num_frames=int(option(usage, "--num_frames"))
        ),
        special_operator_map={"input_audio": lambda path: path},  # theirs needs librosa
    )
    for number, row in enumerate(dataset.data):
        item = dataset[number]
        yield {
            "path": row["video"],
            "caption": item["prompt"],
            "frames": np.stack(item["video"]),
            "paired": np.array(item.get("control_video")),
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


def _ltx(scripts, usage, axes):
    sys.path.insert(0, str(scripts))
    import process_captions
    import process_videos

    for _, _, index, _, buckets in filter(None, map(words, usage.splitlines())):
        buckets = process_videos.parse_resolution_buckets(buckets)
        captions = process_captions.CaptionsDataset(index, "caption", "media_path")
        by_path = {row["output_path"]: row["prompt"] for row in captions}
        videos = process_videos.MediaDataset(index, "media_path", "media_path", buckets)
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
            }


def ltx_2(checkout, usage):
    trainer = checkout / "packages/ltx-trainer"
    sys.path.insert(0, str(trainer / "src"))
    Mocks("ltx_core", "ltx_trainer.model_loader", "torchaudio", "accelerate", "transformers")
    importlib.import_module("ltx_core.types").VIDEO_SCALE_FACTORS = types.SimpleNamespace(
        time=8, height=32, width=32
    )
    return _ltx(trainer / "scripts", usage, (1, 2, 3, 0))


def ltx_video(checkout, usage):
    sys.path.insert(0, str(checkout / "src"))
    Mocks("ltxv_trainer.model_loader", "ltxv_trainer.ltxv_utils", "transformers")
    return _ltx(checkout / "scripts", usage, (0, 2, 3, 1))


def videofolder(_, usage):
    import av
    import datasets

    rows = eval(usage, {"datasets": datasets})["train"]
    for row in rows.with_format("arrow")[:].to_pylist():  # decoding it would need torchcodec
        with av.open(row["video"]["path"]) as container:
            frames = np.stack([one.to_ndarray(format="rgb24") for one in container.decode(video=0)])
        yield {"path": row["video"]["path"], "caption": row["caption"], "frames": frames}


def _mmaction(checkout, config, usage, pipeline):
    sys.path.insert(0, str(checkout))
    Mocks("mmaction.models")
    import mmengine
    from mmaction.registry import DATASETS

    mmengine.init_default_scope("mmaction")
    config = mmengine.Config.fromfile(checkout / "configs" / config)
    parser = argparse.ArgumentParser()
    parser.add_argument("--cfg-options", nargs="+", action=mmengine.DictAction)
    config.merge_from_dict(parser.parse_args(words(usage)).cfg_options)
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
    loader, checkout, usage, result = sys.argv[1:]
    items = list(globals()[loader](Path(checkout), Path(usage).read_text()))
    Path(result).write_bytes(pickle.dumps(items))
