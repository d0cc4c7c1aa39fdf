"""The `runner` group: where the batch tasks run."""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from clipkiln.errors import UsageError
from clipkiln.util.specs import Count, Parallel


@dataclass(frozen=True)
class RunnerSettings:
    name: Literal["local", "ray"] = "local"
    address: str | None = None
    """A running cluster's, or `auto`. Without one, Ray is started on this machine."""
    cpus: Parallel = 1
    """For each task, which decodes that many sources at once."""
    gpus: Annotated[float, Meta(ge=0, le=4096)] | None = None
    """For each task. By default 1 if `device` names CUDA, and otherwise 0."""
    in_flight: Count | None = None
    """Tasks submitted and unfinished. By default twice what the cluster can run at once."""

    def __post_init__(self) -> None:
        given = self.address or self.cpus != 1 or self.gpus is not None or self.in_flight
        if self.name == "local" and given:
            raise UsageError("The runner.* keys are for Ray. Add runner=ray, or leave them out.")
        if self.gpus and self.gpus > 1 and self.gpus % 1:
            raise UsageError(f"runner.gpus={self.gpus:g} must be a whole number, or below 1.")
