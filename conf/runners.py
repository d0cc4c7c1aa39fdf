"""The `runner` group: where the batch tasks run."""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from clipkiln.errors import UsageError
from clipkiln.util.specs import Count, Parallel


@dataclass(frozen=True)
class RunnerSettings:
    name: Literal["local", "ray"] = "local"
    """The same as `runner=`."""
    address: str | None = None
    """A Ray cluster's `HOST:PORT`, or `auto`. Without it or `RAY_ADDRESS`, Ray is started here."""
    cpus: Parallel = 1
    """CPUs for each task, which decodes that many sources at once with one copy of the models."""
    gpus: Annotated[float, Meta(ge=0, le=4096)] | None = None
    """GPUs for each task; a fraction shares one. By default 1 if `device` names CUDA, or else 0."""
    in_flight: Count | None = None
    """The most tasks that are submitted and unfinished; by default twice what the cluster can run.
    Raise it to make an autoscaler add nodes sooner."""

    def __post_init__(self) -> None:
        given = self.address or self.cpus != 1 or self.gpus is not None or self.in_flight
        if self.name == "local" and given:
            raise UsageError("The runner.* keys are for Ray. Add runner=ray, or leave them out.")
        if self.gpus and self.gpus > 1 and self.gpus % 1:
            raise UsageError(f"runner.gpus={self.gpus:g} must be a whole number, or below 1.")
