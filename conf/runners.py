"""The `runner` group: where the batch tasks run."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Runner:
    name: Literal["local"] = "local"
