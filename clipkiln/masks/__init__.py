"""Object masks for video segmentation, held as COCO RLE. Nothing here imports torch."""

from clipkiln.masks.jsons import read_sa1b, read_sav, read_tracks
from clipkiln.masks.model import Masks
from clipkiln.masks.png import read_object_folders, read_palette
from clipkiln.masks.resample import apply_geometry
from clipkiln.masks.samplers import EvaluationSampler, Selection, TrainingSampler
from clipkiln.masks.tracking import linked

__all__ = [
    "EvaluationSampler",
    "Masks",
    "Selection",
    "TrainingSampler",
    "apply_geometry",
    "linked",
    "read_object_folders",
    "read_palette",
    "read_sa1b",
    "read_sav",
    "read_tracks",
]
