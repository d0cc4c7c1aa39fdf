"""torchvision's transforms as a config names them. Nothing here imports torch until it runs."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from numpy.random import Generator

from clipkiln.geometry import Geometry, Size, TorchvisionStep

_MODULE = "torchvision.transforms.v2."


def torchvision_name(spec: Mapping[str, Any]) -> str | None:
    """Returns the class of torchvision's that a spec names, if any. Our names are in lower case."""
    if "_target_" in spec:
        target = str(spec["_target_"])
        return target.removeprefix(_MODULE) if target.startswith(_MODULE) else None
    name = str(spec.get("name"))
    return name if name[:1].isupper() else None


@dataclass(frozen=True)
class TorchvisionTransform:
    """One of torchvision's transforms as a step of a build, where it sees a frame at a time."""

    spec: dict[str, Any]

    def plan(self, geometry: Geometry, rng: Generator) -> Geometry:
        spec, seed = json.dumps(self.spec, sort_keys=True), int(rng.integers(2**62))
        step = TorchvisionStep(*self.size_after(geometry.size), spec, seed)
        if torchvision_name(self.spec) == "RandomCrop" and len(self.spec) == 2:
            geometry.crop(0, 0, step.height, step.width)  # rejects a frame that is too small
        return replace(geometry, steps=(*geometry.steps, step))

    def size_after(self, size: Size) -> Size:
        given = self.spec.get("size") or size
        sides = [given] if isinstance(given, int) else given
        if len(sides) == 1 and torchvision_name(self.spec) == "Resize":
            return sides[0] * size[0] // min(size), sides[0] * size[1] // min(size)
        return sides[0], sides[-1]
