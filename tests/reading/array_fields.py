"""Fields that stand in for models."""

import numpy as np

from clipkiln.fields.base import PixelField, RecordField
from clipkiln.fields.members import npy_bytes
from clipkiln.models.floats import BFLOAT16


class Latents(PixelField):
    def encode(self, plan, frames):
        return {"latents.npy": npy_bytes(frames[None, :, ::8, ::8].transpose(0, 4, 1, 2, 3) / 255)}


class Bfloat16(RecordField):
    def encode(self, record):
        return {"bits.npy": npy_bytes(np.zeros((2, 3), BFLOAT16))}
