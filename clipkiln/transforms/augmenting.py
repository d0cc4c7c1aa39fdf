"""Makes torchvision's transforms from a config, and runs any transform with repeatable draws."""

import contextlib
import random
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchvision import tv_tensors
from torchvision.transforms import v2

from clipkiln.errors import UsageError, did_you_mean
from clipkiln.transforms.named import TorchvisionTransform, torchvision_name

_CLASSES: dict[str, Any] = {
    name: value
    for name, value in vars(v2).items()
    if isinstance(value, type) and issubclass(value, v2.Transform) and value is not v2.Transform
}
_DTYPES = {name: value for name, value in vars(torch).items() if isinstance(value, torch.dtype)}
# How to read the arguments that YAML has no type for.
_ARGUMENTS: dict[str, Callable[[Any], Any]] = {
    "interpolation": v2.InterpolationMode,
    "policy": v2.AutoAugmentPolicy,
    "dtype": lambda name: {tv_tensors.Video: _DTYPES[name], "others": None},
    "fill": lambda colour: {tv_tensors.Mask: 0, "others": colour},
}
_generators = threading.RLock()


def create_v2(spec: Mapping[str, Any], key: str) -> Any:
    """Makes the transform that `spec` names. No other code can be named, so any spec is safe."""
    name = torchvision_name(spec)
    if name not in _CLASSES:
        name = str(name or spec.get("name") or spec.get("_target_"))
        raise UsageError(
            f"{key}: torchvision.transforms.v2 has no {name!r}. {did_you_mean(name, _CLASSES)}"
        )
    options = {option: spec[option] for option in spec.keys() - {"name", "_target_"}}
    try:
        options |= {one: read(options[one]) for one, read in _ARGUMENTS.items() if one in options}
        if "transforms" in options:
            options["transforms"] = [create_v2(dict(one), key) for one in options["transforms"]]
        return _CLASSES[name](**options)
    except (TypeError, ValueError, KeyError) as error:
        raise UsageError(f"{key}: {name} cannot be made: {error}") from None


def check_for_build(step: TorchvisionTransform, has_masks: bool) -> None:
    """Raises UsageError unless the step turns uint8 frames into such frames of the planned size."""
    name, augmentation = (
        torchvision_name(step.spec),
        Augmentation([create_v2(step.spec, "transform")]),
    )
    if has_masks:
        raise UsageError(
            f"transform: a build cannot run {name} on masks or paired media. "
            "Put it in read.transform."
        )
    side = max(step.size_after((64, 64)))
    for size in ((side + 7, 2 * side), (2 * side, side + 9)):
        frame = torch.zeros(1, 3, *size, dtype=torch.uint8, device="cpu")
        try:
            result = augmentation({"video": frame}, 0)["video"]
        except (TypeError, ValueError, RuntimeError) as error:
            raise UsageError(f"transform: {name} fails on a video: {error}") from None
        if result.dtype != torch.uint8 or result.shape != (1, 3, *step.size_after(size)):
            raise UsageError(
                f"transform: {name} gives frames that a build cannot store: they must stay RGB "
                "and uint8, and keep their size or get that of size=. Put it in read.transform."
            )


class Augmentation:
    """Runs transforms on a sample's media, as `tv_tensors` and with one draw for all of them."""

    def __init__(self, transforms: Sequence[Callable[[Any], Any]]) -> None:
        self._transforms = transforms

    def __call__(
        self, media: Mapping[str, Tensor], seed: int, labels: Sequence[str] = ()
    ) -> dict[str, Tensor]:
        """A transform gets a lone `video` as it is, and otherwise the dict.

        Booleans are masks, and so are the uint8 media named in `labels`.
        """
        masks = {name for name, one in media.items() if one.dtype == torch.bool}
        given = {
            name: tv_tensors.Mask(one.to(torch.uint8))
            if name in {*masks, *labels}
            else tv_tensors.Video(one)
            for name, one in media.items()
        }
        with _seeded(seed):
            for transform in self._transforms:
                result = (
                    transform(given) if len(media) > 1 else {"video": transform(given["video"])}
                )
                given = {name: _rewrapped(result, name, one) for name, one in given.items()}
        plain = {name: one.as_subclass(Tensor) for name, one in given.items()}
        return plain | {name: plain[name].bool() for name in masks}


def _rewrapped(result: Any, name: str, like: Tensor) -> Any:
    value = result.get(name) if isinstance(result, Mapping) else result
    if not isinstance(result, Mapping) or not isinstance(value, Tensor) or value.ndim != like.ndim:
        found = tuple(value.shape) if isinstance(value, Tensor) else type(value).__name__
        raise TypeError(
            f"The transform gave {found} for {name}. It must return what it was given, changed: "
            f"a tensor with {like.ndim} axes, or a dict of them under the same names."
        )
    return value.as_subclass(type(like))


@contextlib.contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Seeds the global generators of torch, NumPy and Python, and restores them afterwards."""
    with _generators, torch.random.fork_rng(devices=[]):
        numpy_state, python_state = np.random.get_state(), random.getstate()
        torch.default_generator.manual_seed(seed)
        np.random.seed(seed % 2**32)
        random.seed(seed)
        try:
            yield
        finally:
            np.random.set_state(numpy_state)
            random.setstate(python_state)
