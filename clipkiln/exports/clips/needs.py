"""What a trainer needs of clips, and which settings to change where a dataset falls short."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from clipkiln.exports.selection import SelectedSample


class Unsuitable(Exception):
    """The dataset does not suit the trainer. The message continues after the trainer's name."""


@dataclass(frozen=True)
class Needs:
    """The shapes that a trainer takes as they are. It would cut or rescale any other."""

    frame_stride: int = 1
    """Frame counts are `frame_stride` * n + 1."""
    stride: int = 1
    """Heights and widths are multiples of this."""
    max_aspect: float = float("inf")

    def check(self, rows: Sequence[SelectedSample], config: Mapping[str, Any]) -> None:
        if not config["frames"]:
            raise Unsuitable("needs frames, and this dataset stores none. Build with frames=mp4.")
        if faults := list(self._faults(rows, config)):
            raise Unsuitable(" It also ".join(faults))

    def _faults(self, rows: Sequence[SelectedSample], config: Mapping[str, Any]) -> Iterator[str]:
        step, stride, transform = self.frame_stride, self.stride, config["transform"]
        buckets = transform.get("name") == "buckets"
        if found := _breaches(rows, lambda frames, *_: (frames - 1) % step > 0):
            counts = sorted({_fitted(row.shape[0], step) for row in rows if row.shape[0] > 1})
            if config["sample_on_read"]:
                remedy = "sample_on_read=false"
            elif buckets:
                remedy = f"transform.frame_stride={step} 'transform.frames={counts}'"
            elif len({row.shape[0] for row in rows} - {1}) == 1:
                remedy = f"sampling.num_frames={counts[0]}"
            else:
                remedy = f"transform=buckets transform.frame_stride={step}"
            yield f"takes {step}n+1 frames, but {found}. Build with {remedy}."
        if found := _breaches(rows, lambda _, height, width: height % stride + width % stride > 0):
            if config["frames"] == "copy":
                remedy = "frames=mp4"
            elif config["transform_on_read"]:
                remedy = "transform_on_read=false"
            elif buckets and transform.get("sizes"):
                sizes = [[side - side % stride for side in size] for size in transform["sizes"]]
                remedy = f"transform.stride={stride} 'transform.sizes={sizes}'"
            else:
                remedy = f"transform=buckets transform.stride={stride}"
            yield f"takes sides that are multiples of {stride}, but {found}. Build with {remedy}."
        if found := _breaches(rows, lambda _, *size: max(size) > self.max_aspect * min(size)):
            yield (
                f"takes aspects up to {self.max_aspect:g}:1, but {found}. Build with "
                "transform=buckets, and no such transform.aspects."
            )


def _fitted(frames: int, step: int) -> int:
    return max(frames - (frames - 1) % step, step + 1)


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
