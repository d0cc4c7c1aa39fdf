"""Fields for the tests of writing. Workers import them too."""

import glob
import random
import time
from dataclasses import dataclass

from clipkiln.fields import PixelField, RecordField


def bulk(name):
    rng = random.Random(name)
    return rng.randbytes(rng.randrange(70_000, 90_000))


class Bulk(RecordField):
    def encode(self, record):
        return {"bulk.bin": bulk(record.source)}


class BulkyClip(PixelField):
    def encode(self, plan, frames):
        return {"bulk.bin": bulk(plan.record.source)}


@dataclass(frozen=True)
class Laggard(PixelField):
    """Holds up one source until `batches` batches of the dataset have been stored."""

    source: str
    dataset: str
    batches: int

    def encode(self, plan, frames):
        while plan.record.source == self.source:
            if len(glob.glob(f"{self.dataset}/work/*.jsonl")) >= self.batches:
                break
            time.sleep(0.05)
        return {"lag.txt": b""}
