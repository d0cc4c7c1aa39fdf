"""Video transforms: planned as a `Geometry` without torch, or called on a (T,C,H,W) tensor."""

from clipkiln.transforms.autoencoders import AUTOENCODERS, denorm, norm
from clipkiln.transforms.base import Transform
from clipkiln.transforms.borders import RemoveBorders
from clipkiln.transforms.buckets import Buckets
from clipkiln.transforms.compose import Compose
from clipkiln.transforms.overlays import RemoveOverlays
from clipkiln.transforms.spatial.crops import (
    CenterCrop,
    CenterSquare,
    Crop,
    Flip,
    Identity,
    RandomCrop,
    RandomFlip,
    ShiftCrop,
    StrideCrop,
)
from clipkiln.transforms.spatial.fits import (
    AdmCenterCrop,
    CenterCropResize,
    Cover,
    InternVideoCrop,
    MultiScaleCrop,
    ResizedCrop,
    ScaleCenterCrop,
    SdxlCenterCrop,
    SdxlRandomCrop,
    ShiftCropResize,
)
from clipkiln.transforms.spatial.resizes import (
    GroupScale,
    LongSide,
    Resize,
    Scale,
    ScaleHeight,
    ScaleWidth,
    ShortSide,
)
from clipkiln.transforms.spatial.views import TenCrop, ThreeCrop
from clipkiln.transforms.temporal import frame_spread, segment_indices, temporal_crop
from clipkiln.transforms.values import Normalize, ToFloat

__all__ = [
    "AUTOENCODERS",
    "TRANSFORMS",
    "AdmCenterCrop",
    "Buckets",
    "CenterCrop",
    "CenterCropResize",
    "CenterSquare",
    "Compose",
    "Cover",
    "Crop",
    "Flip",
    "GroupScale",
    "Identity",
    "InternVideoCrop",
    "LongSide",
    "MultiScaleCrop",
    "Normalize",
    "RandomCrop",
    "RandomFlip",
    "Resize",
    "ResizedCrop",
    "Scale",
    "ScaleCenterCrop",
    "ScaleHeight",
    "ScaleWidth",
    "SdxlCenterCrop",
    "SdxlRandomCrop",
    "ShiftCrop",
    "ShiftCropResize",
    "ShortSide",
    "StrideCrop",
    "TenCrop",
    "ThreeCrop",
    "ToFloat",
    "Transform",
    "denorm",
    "frame_spread",
    "norm",
    "segment_indices",
    "temporal_crop",
]

TRANSFORMS: dict[str, type[Transform]] = {
    "none": Identity,
    "cover": Cover,
    "resize": Resize,
    "short_side": ShortSide,
    "scale_height": ScaleHeight,
    "scale_width": ScaleWidth,
    "scale": Scale,
    "crop": Crop,
    "resized_crop": ResizedCrop,
    "center_crop": CenterCrop,
    "center_square": CenterSquare,
    "center_crop_resize": CenterCropResize,
    "scale_center_crop": ScaleCenterCrop,
    "random_crop": RandomCrop,
    "shift_crop": ShiftCrop,
    "shift_crop_resize": ShiftCropResize,
    "flip": Flip,
    "random_flip": RandomFlip,
    "sdxl": SdxlCenterCrop,
    "sdxl_random": SdxlRandomCrop,
    "internvideo": InternVideoCrop,
    "adm_center_crop": AdmCenterCrop,
    "long_side": LongSide,
    "stride_crop": StrideCrop,
    "group_scale": GroupScale,
    "multi_scale_crop": MultiScaleCrop,
    "three_crop": ThreeCrop,
    "ten_crop": TenCrop,
    "buckets": Buckets,
    "remove_borders": RemoveBorders,
    "remove_overlays": RemoveOverlays,
}
"""The transforms by their names in a config."""
