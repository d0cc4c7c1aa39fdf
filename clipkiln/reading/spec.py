"""A recipe's read part, as it is stored with the dataset. It cannot name a user's code."""

import itertools
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from clipkiln.errors import UsageError
from clipkiln.sampling import SAMPLERS, Sampler
from clipkiln.transforms import TRANSFORMS, Compose
from clipkiln.transforms.autoencoders import autoencoder
from clipkiln.transforms.named import torchvision_name
from clipkiln.util.specs import Number, Positive, Spec, create
from clipkiln.video.timeline import Timeline


@dataclass(frozen=True)
class ReadSpec:
    layout: Literal["clip", "open_sora_plan", "tsn", "vos"] = "clip"
    """How a sample and a batch are shaped."""
    sampling: Spec | None = None
    """The sampler that draws among the stored frames, anew each epoch."""
    transform: list[Spec] = field(default_factory=list)
    """More steps for the reader, such as `[{name: random_flip}]`. They follow the recipe's own, and
    replace any of the same name; `[]` removes the recipe's."""
    mean: tuple[Number, Number, Number] = (0.0, 0.0, 0.0)
    """What is subtracted from each channel. Most recipes set 0.5."""
    std: tuple[Positive, Positive, Positive] = (1.0, 1.0, 1.0)
    """What each channel is then divided by. Most recipes set 0.5."""
    ae: str | None = None
    """An autoencoder whose input range replaces `mean` and `std`."""
    latents: Literal["sample", "mean"] = "sample"
    """Whether the reader draws latents from their distribution, or takes its mean."""
    options: Spec = field(default_factory=dict)
    """Settings that only the chosen layout reads."""

    def sampler(self) -> Sampler | None:
        return create(self.sampling, SAMPLERS, "sampling") if self.sampling else None

    def steps(self) -> Compose:
        """Makes the transforms that can be planned, which are those before any of torchvision's."""
        planned = itertools.takewhile(lambda spec: not torchvision_name(spec), self.transform)
        return Compose([create(spec, TRANSFORMS, "transform") for spec in planned])

    def later_steps(self) -> list[Any]:
        """Makes the rest of the transforms. If there are any, this imports torch."""
        if not (specs := self.transform[len(self.steps().transforms) :]):
            return []
        from clipkiln.transforms.augmenting import create_v2

        return [
            create_v2(spec, "read.transform")
            if torchvision_name(spec)
            else create(spec, TRANSFORMS, "transform")
            for spec in specs
        ]

    def normalization(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        if self.ae is None:
            return self.mean, self.std
        model = autoencoder(self.ae)
        return (model.mean,) * 3, (model.std,) * 3

    def check(self) -> None:
        ours = [spec for spec in self.transform if not torchvision_name(spec)]
        if any("_target_" in spec for spec in (self.sampling or {}, *ours)):
            raise UsageError(
                "Steps that run on reading must be built in or from torchvision.transforms.v2, "
                "since opening a dataset runs no code from it. To use your own, set "
                "sample_on_read=false and transform_on_read=false, or use Dataset(transform=)."
            )
        self.sampler(), self.later_steps(), self.normalization()


def latent_timeline(frames: int) -> Timeline:
    """Makes a timeline of latent frames for a sampler. They have no times, so each lasts 1 s."""
    return replace(Timeline.of_images(frames, 1, (1, 1)), still=frames == 1)
