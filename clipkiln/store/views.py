"""What a clip shows of its source's picture, whatever the size at which it is stored."""

from collections.abc import Sequence

import msgspec

from clipkiln.geometry import CropStep, FlipStep, Geometry, ResizeStep

Part = tuple[float, float, float, float]
"""Left, top, right and bottom, as shares of the upright picture."""

# Another stored size moves a crop's edges by a pixel or so.
_SAME_EDGE = 0.02


class View(msgspec.Struct, frozen=True, array_like=True, omit_defaults=True):
    part: Part = (0, 0, 1, 1)
    flipped: bool = False
    corrections: tuple[str, ...] = ()
    """What was done to make the source look right, such as tone-mapping."""
    effects: tuple[str, ...] = ()
    """The steps that are no crop, resize or flip. With any, `part` ignores what follows them."""

    @classmethod
    def of(cls, geometry: Geometry, corrections: Sequence[str] = ()) -> "View":
        left, top, width, height, flipped = 0.0, 0.0, 1.0, 1.0, False
        rows, columns = geometry.input_size
        effects: list[str] = []
        for step in geometry.steps:
            if effects or not isinstance(step, CropStep | ResizeStep | FlipStep):
                effects.append(repr(step))
            elif isinstance(step, FlipStep):
                flipped = not flipped
            else:
                if isinstance(step, CropStep):
                    offset = columns - step.left - step.width if flipped else step.left
                    left, top = left + width * offset / columns, top + height * step.top / rows
                    width, height = width * step.width / columns, height * step.height / rows
                rows, columns = step.height, step.width
        left, top, right, bottom = (round(x, 5) for x in (left, top, left + width, top + height))
        return cls((left, top, right, bottom), flipped, tuple(corrections), tuple(effects))

    @property
    def area(self) -> float:
        left, top, right, bottom = self.part
        return (right - left) * (bottom - top)

    def is_like(self, other: "View") -> bool:
        """Whether an answer about one view also holds for the other."""
        near = all(abs(a - b) < _SAME_EDGE for a, b in zip(self.part, other.part, strict=True))
        return near and msgspec.structs.replace(other, part=self.part) == self
