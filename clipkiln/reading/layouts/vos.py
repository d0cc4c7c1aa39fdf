"""Video object segmentation samples, and their batch in SAM 2's layout."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import torch
from numpy.typing import NDArray
from tensordict import TensorClass
from torch import Tensor

from clipkiln.geometry import Size
from clipkiln.masks import Masks, Selection, rle
from clipkiln.masks.rle import Rle


@dataclass(frozen=True)
class VosObject:
    object_id: int
    frame_index: int
    """The frame's number in its source."""
    mask: Tensor | NDArray[Any] | Rle | None
    """(H,W) and non-zero on the object, or an RLE of that. None is an absent object."""


@dataclass(frozen=True)
class VosFrame:
    image: Tensor
    """(C,H,W)."""
    objects: Sequence[VosObject]
    frame_index: int | None = None
    """The frame's number in its source. Only a frame without objects needs it."""


@dataclass(frozen=True)
class VosDatapoint:
    video_id: int
    size: Size
    """The source's height and width, before any transform."""
    frames: Sequence[VosFrame]


def datapoint(
    video_id: int,
    size: Size,
    images: Tensor | Sequence[Tensor],
    masks: Masks,
    selection: Selection,
    always_target: bool = True,
) -> VosDatapoint:
    """Pairs `images`, one (C,H,W) for each selected frame, with the selected objects' masks.

    An object that a frame does not list gets a zero mask, or without `always_target` is omitted.
    """
    frames = []
    for number, image in zip(selection.frames, images, strict=True):
        listed = masks.frames.get(number, {})
        objects = [
            VosObject(key, number, _dense(listed.get(key), masks.size))
            for key in selection.object_ids
            if always_target or key in listed
        ]
        frames.append(VosFrame(image, objects, number))
    return VosDatapoint(video_id, size, frames)


class VosMetadata(NamedTuple):
    unique_objects_identifier: Tensor
    frame_orig_size: Tensor

    def to(self, device: torch.device | str | int, non_blocking: bool = False) -> "VosMetadata":
        return VosMetadata(*(one.to(device, non_blocking=non_blocking) for one in self))


class VosBatch(TensorClass):
    """B videos of T frames, with O objects in all. Its `batch_size` is (T,)."""

    img_batch: Tensor
    """(T,B,C,H,W)."""
    masks: Tensor
    """(T,O,H,W) bool."""
    obj_to_frame_idx: Tensor
    """(T,O,2) int32: time step and video."""
    unique_objects_identifier: Tensor
    """(T,O,3) int64: video id, object id and source frame."""
    frame_orig_size: Tensor
    """(T,O,2) int64: the source's height and width."""
    padded_videos: Tensor
    """(T,B) bool: `padding` at every step, since each field starts with time."""
    dict_key: str
    key: tuple[str, ...] = ()
    """The samples' keys, where they come from a dataset."""

    @property
    def padding(self) -> Tensor:
        """(B,) bool: the videos that are repeats, there to give every rank a batch."""
        return self.padded_videos[0]

    @property
    def num_frames(self) -> int:
        return self.img_batch.shape[0]

    @property
    def num_videos(self) -> int:
        return self.img_batch.shape[1]

    @property
    def flat_img_batch(self) -> Tensor:
        """(B*T,C,H,W), video by video."""
        return self.img_batch.transpose(0, 1).flatten(0, 1)

    @property
    def flat_obj_to_img_idx(self) -> Tensor:
        """(T,O) int32: each object's image in `flat_img_batch`."""
        return self.obj_to_frame_idx[..., 1] * self.num_frames + self.obj_to_frame_idx[..., 0]

    @property
    def metadata(self) -> VosMetadata:
        """The object identifiers and source sizes, under the name that SAM 2's code reads."""
        return VosMetadata(self.unique_objects_identifier, self.frame_orig_size)


def collate_vos(
    videos: Sequence[VosDatapoint],
    dict_key: str = "all",
    missing: Literal["zero", "reject"] = "zero",
) -> VosBatch:
    """Batches videos of one shape. Objects are ordered by video, then by their first listing.

    Each object keeps one column through time. Where a frame omits it, its mask is zero, or
    with `missing="reject"` a ValueError is raised.
    """
    if missing not in ("zero", "reject"):
        raise ValueError(f"missing is {missing!r}. Give 'zero' or 'reject'.")
    images = _images(videos)
    columns = [(b, key) for b, video in enumerate(videos) for key in _object_ids(video, missing)]
    if not columns:
        raise ValueError(
            f"The videos {[video.video_id for video in videos]} have no objects. "
            "A batch needs at least one: leave out videos without masks."
        )
    steps, size = len(images), (images.shape[-2], images.shape[-1])
    masks = images.new_zeros((steps, len(columns), *size), dtype=torch.bool)
    rows = []
    for t in range(steps):
        for column, (b, key) in enumerate(columns):
            video, frame = videos[b], videos[b].frames[t]
            item = next((item for item in frame.objects if item.object_id == key), None)
            if item is not None:
                masks[t, column] = _dense(item.mask, size)
            source = _frame_index(frame) if item is None else item.frame_index
            rows.append((t, b, video.video_id, key, source, *video.size))
    table = images.new_tensor(rows, dtype=torch.int64).view(steps, len(columns), -1)
    return VosBatch(
        img_batch=images,
        masks=masks,
        obj_to_frame_idx=table[..., :2].int(),
        unique_objects_identifier=table[..., 2:5].contiguous(),
        frame_orig_size=table[..., 5:].contiguous(),
        padded_videos=masks.new_zeros((steps, len(videos))),
        dict_key=dict_key,
        batch_size=[steps],
    )


def _images(videos: Sequence[VosDatapoint]) -> Tensor:
    shapes = {(len(video.frames), *f.image.shape) for video in videos for f in video.frames}
    if len(shapes) != 1 or not all(video.frames for video in videos):
        raise ValueError(
            f"A batch needs videos of one (T,C,H,W) shape, none of them empty, but has "
            f"{sorted(shapes)}. Resize them alike, or use a batch size of 1."
        )
    by_time = zip(*(video.frames for video in videos), strict=True)
    images = torch.stack([frame.image for frames in by_time for frame in frames])
    return images.view(-1, len(videos), *images.shape[1:])


def _object_ids(video: VosDatapoint, missing: str) -> list[int]:
    listings = [[item.object_id for item in frame.objects] for frame in video.frames]
    ids = list(dict.fromkeys(key for listing in listings for key in listing))
    for t, listing in enumerate(listings):
        if len(set(listing)) < len(listing) or (missing == "reject" and len(listing) < len(ids)):
            raise ValueError(
                f"Video {video.video_id} has the objects {ids}, but lists {listing} at step {t}. "
                "List each once in every frame."
            )
    return ids


def _frame_index(frame: VosFrame) -> int:
    if frame.frame_index is not None:
        return frame.frame_index
    return frame.objects[0].frame_index if frame.objects else -1


def _dense(mask: Tensor | NDArray[Any] | Rle | None, size: Size) -> Tensor:
    if mask is None:
        return torch.zeros(size, dtype=torch.bool, device="cpu")
    pixels = (rle.decode(mask) if isinstance(mask, dict) else mask) != 0
    if tuple(pixels.shape) != size:
        raise ValueError(
            f"A mask is {tuple(pixels.shape)}, but its image is {size}. Give both one geometry."
        )
    return pixels if isinstance(pixels, Tensor) else torch.from_numpy(pixels)
