"""Turns a recipe's read part into the one for held-out samples, which augments nothing."""

from collections.abc import Iterator
from dataclasses import replace

from clipkiln.reading.spec import ReadSpec
from clipkiln.transforms.named import torchvision_name
from clipkiln.util.specs import Spec

_CENTRED = {
    "random_crop": "center_crop",
    "three_crop": "center_crop",
    "ten_crop": "center_crop",
    "shift_crop": "center_square",
    "shift_crop_resize": "center_crop_resize",
    "sdxl_random": "sdxl",
}
"""The step that cuts the same size out of the middle, for each of ours that draws a place."""
_AUGMENTING = (
    "random_flip", "Random", "RandAugment", "AutoAugment", "TrivialAugment", "AugMix",
    "ColorJitter", "Gaussian", "ElasticTransform", "JPEG", "ScaleJitter",
)  # fmt: skip
"""How the names begin of the steps that are left out."""


def for_evaluation(spec: ReadSpec) -> ReadSpec:
    """Centres the windows and crops that `spec` draws, and leaves out its other random steps."""
    sampling, options = spec.sampling, spec.options
    if sampling and sampling.get("start") in ("random", "keyframe"):
        sampling = sampling | {"start": "center"}
    if "reverse_time_prob" in options.get("sampling", {}):
        options = options | {"sampling": options["sampling"] | {"reverse_time_prob": 0.0}}
    steps = list(_fixed_steps(spec.transform))
    return replace(spec, sampling=sampling, transform=steps, options=options)


def _fixed_steps(steps: list[Spec]) -> Iterator[Spec]:
    for step in steps:
        name = torchvision_name(step) or step["name"]
        size: Spec = {key: step[key] for key in ("size", "mode") if key in step}
        if name in _CENTRED:
            yield {"name": _CENTRED[name], **size}
        elif name == "multi_scale_crop":
            yield {"name": "center_crop_resize", "mode": "pillow_bilinear", **size}
        elif name == "RandomCrop":
            yield {"name": "CenterCrop", **size}
        elif name == "RandomResizedCrop":
            sides = step["size"] if isinstance(step["size"], list) else [step["size"]]
            yield from ({"name": "Resize", "size": max(sides)}, {"name": "CenterCrop", **size})
        elif name in ("RandomResize", "RandomShortestSize"):
            sides = step["min_size"]
            yield {"name": "Resize", "size": max(sides) if isinstance(sides, list) else sides}
        elif name == "Compose":
            yield from _fixed_steps(step["transforms"])
        elif not name.startswith(_AUGMENTING):
            yield step
