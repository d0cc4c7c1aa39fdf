"""What a trainer needs of clips, and which settings to change where a dataset falls short."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from clipkiln.exports.selection import SelectedSample, Shape


class Unsuitable(Exception):
    """The dataset does not suit the trainer. The message continues after the trainer's name."""


@dataclass(frozen=True)
class Needs:
    """The shapes that a trainer takes as they are. It would cut or rescale any other."""

    frame_stride: int = 1
    frame_offset: int = 1
    """Frame counts are `frame_stride` * n + `frame_offset`. A still always has one frame."""
    stride: int = 1
    """Heights and widths are multiples of this."""
    max_aspect: float = float("inf")

    def check(self, rows: Sequence[SelectedSample], config: Mapping[str, Any]) -> None:
        if not config["frames"]:
            raise Unsuitable("needs frames, and this dataset stores none. Build with frames=mp4.")
        if faults := list(self._faults(rows, config)):
            raise Unsuitable(" It also ".join(faults))

    def takes(self, shapes: Collection[Shape]) -> bool:
        tests = (self._has_wrong_count, self._has_wrong_sides, self._has_wrong_aspect)
        return not any(is_wrong(*shape) for shape in shapes for is_wrong in tests)

    def _has_wrong_count(self, frames: int, *_: int) -> bool:
        return frames > 1 and (frames - self.frame_offset) % self.frame_stride > 0

    def _has_wrong_sides(self, _: int, height: int, width: int) -> bool:
        return height % self.stride + width % self.stride > 0

    def _has_wrong_aspect(self, _: int, *size: int) -> bool:
        return max(size) > self.max_aspect * min(size)

    def _fitted(self, frames: int) -> int:
        """Returns the next lower count that is allowed, or else the lowest."""
        step, offset = self.frame_stride, self.frame_offset
        return max(frames - (frames - offset) % step, offset if offset > 1 else step + offset)

    def _faults(self, rows: Sequence[SelectedSample], config: Mapping[str, Any]) -> Iterator[str]:
        step, stride, transform = self.frame_stride, self.stride, config["transform"]
        buckets = transform.get("name") == "buckets"
        if found := _breaches(rows, self._has_wrong_count):
            counts = sorted({self._fitted(row.shape[0]) for row in rows if row.shape[0] > 1})
            form = f"transform.frame_stride={step}"
            if self.frame_offset != transform.get("frame_offset", 1):
                form += f" transform.frame_offset={self.frame_offset}"
            if config["sample_on_read"]:
                remedy = "sample_on_read=false"
            elif buckets:
                remedy = f"{form} 'transform.frames={counts}'"
            elif len({row.shape[0] for row in rows} - {1}) == 1:
                remedy = f"sampling.num_frames={counts[0]}"
            else:
                remedy = f"transform=buckets {form}"
            offset = f"+{self.frame_offset}" if self.frame_offset else ""
            yield f"takes {step}n{offset} frames, but {found}. Build with {remedy}."
        if found := _breaches(rows, self._has_wrong_sides):
            if buckets and transform.get("sizes"):
                sizes = [[side - side % stride for side in size] for size in transform["sizes"]]
                remedy = f"transform.stride={stride} 'transform.sizes={sizes}'"
            else:
                remedy = f"transform=buckets transform.stride={stride}"
            yield f"takes sides that are multiples of {stride}, but {found}. Build with {remedy}."
        if found := _breaches(rows, self._has_wrong_aspect):
            yield (
                f"takes aspects up to {self.max_aspect:g}:1, but {found}. Build with "
                "transform=buckets, and no such transform.aspects."
            )


def _breaches(rows: Sequence[SelectedSample], is_wrong: Callable[..., bool]) -> str:
    """Counts the rows whose shape is wrong and describes the first, or returns ""."""
    wrong = [row for row in rows if is_wrong(*row.shape)]
    if not wrong:
        return ""
    frames, height, width = wrong[0].shape
    return (
        f"this is not so for {len(wrong):,} of {len(rows):,} clips: that of {wrong[0].source} has "
        f"{frames} frames of {height}x{width}"
    )
