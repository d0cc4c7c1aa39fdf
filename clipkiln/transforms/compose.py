"""Several transforms as one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import TYPE_CHECKING, Any

from numpy.random import Generator

from clipkiln.geometry import Geometry, frame_size
from clipkiln.transforms.base import Plannable, Transform, torch_seeded
from clipkiln.transforms.spatial.views import MultiCrop
from clipkiln.transforms.values import Normalize, ToFloat

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Compose(Transform):
    """Applies `transforms` in order: this package's, or any function from clip to clip.

    Neighbouring geometric transforms run as one plan, so a uint8 clip is rounded once. Where
    some other function changes the frames' size, the plan that `apply` returns starts after
    it, but still has the last SDXL step's `conditioning`.
    """

    transforms: Sequence[Callable[..., Any]]

    def __post_init__(self) -> None:
        flat: list[Callable[..., Any]] = []
        for step in self.transforms:
            flat += step.transforms if isinstance(step, Compose) else [step]
        object.__setattr__(self, "transforms", tuple(flat))

    def plan(self, geometry: Geometry, rng: Generator) -> Geometry:
        for step in self.transforms:
            if isinstance(step, Plannable):
                geometry = step.plan(geometry, rng)
            elif not isinstance(step, ToFloat | Normalize):
                raise TypeError(f"{step!r} has no plan method. Call the Compose on a tensor.")
        return geometry

    def views(self, geometry: Geometry, rng: Generator) -> list[Geometry]:
        """Plans as `plan` does, but with every crop of a step that gives several."""
        views = [geometry]
        for step in self.transforms:
            if isinstance(step, MultiCrop):
                views = [crop for view in views for crop in step.views(view)]
            else:
                views = [Compose([step]).plan(view, rng) for view in views]
        return views

    def _call(self, inputs: Any, rng: Generator) -> Any:
        import torch

        if isinstance(inputs, torch.Tensor) and inputs.ndim == 4:
            return super()._call(inputs, rng)
        for step in self.transforms:
            inputs = step(inputs, rng=rng) if isinstance(step, Transform) else step(inputs)
        return inputs

    def apply(self, clip: "Tensor", rng: Generator | None = None) -> tuple["Tensor", Geometry]:
        from clipkiln.transforms.pixels import apply_geometry

        rng = rng or torch_seeded()
        whole = Geometry(frame_size(clip))
        for geometric, steps in groupby(self.transforms, lambda step: isinstance(step, Plannable)):
            if geometric:
                start = Geometry(whole.size, conditioning=whole.conditioning)
                part = Compose(list(steps)).plan(start, rng)
                clip = apply_geometry(clip, part)
                whole = replace(part, input_size=whole.input_size, steps=whole.steps + part.steps)
                continue
            for step in steps:
                clip = step(clip)
            if clip.ndim == 4 and frame_size(clip) != whole.size:
                whole = Geometry(frame_size(clip), conditioning=whole.conditioning)
        return clip, whole
