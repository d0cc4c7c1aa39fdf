"""Samplers choose frames. To add one, write a dataclass with `sample` and name it in SAMPLERS."""

from clipkiln.sampling.base import Sampler
from clipkiln.sampling.grids import All, Tile, Window
from clipkiln.sampling.published import Objects, Segments, Spread
from clipkiln.sampling.scenes import Scenes
from clipkiln.sampling.uniform import Uniform

__all__ = [
    "SAMPLERS",
    "All",
    "Objects",
    "Sampler",
    "Scenes",
    "Segments",
    "Spread",
    "Tile",
    "Uniform",
    "Window",
]

SAMPLERS: dict[str, type[Sampler]] = {
    "window": Window,
    "tile": Tile,
    "scenes": Scenes,
    "all": All,
    "uniform": Uniform,
    "segments": Segments,
    "spread": Spread,
    "objects": Objects,
}
