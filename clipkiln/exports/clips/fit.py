"""Checks clips against a model and a trainer together, and says what they were found to fit."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from clipkiln.exports.clips.format import Format
from clipkiln.exports.clips.needs import Needs, Unsuitable
from clipkiln.exports.models import Model, known_models
from clipkiln.exports.selection import SelectedSample

_SAME_RATE = 0.002  # as 23.976 is to 24


@dataclass(frozen=True)
class Fit:
    format_name: str
    format: Format
    rows: Sequence[SelectedSample]
    config: Mapping[str, Any]

    @property
    def model(self) -> Model | None:
        """The dataset's model, if the trainer trains it."""
        return self._trained().get(self.config["recipe"])

    def check_shapes(self) -> None:
        """Raises Unsuitable if the trainer would cut or rescale a clip."""
        if self.format.needs is None:
            return
        try:
            self.needs(self.model).check(self.rows, self.config)
        except Unsuitable as fault:
            if untrained := self._untrained():
                raise Unsuitable(untrained) from None
            start = f"for {self.model.name} " if self.model else ""
            raise Unsuitable(f"{start}{fault}") from None

    def report(self, rates: Sequence[float]) -> tuple[list[str], list[str]]:
        """Returns lines for the trainer and notes, given the clips' frame rates in order.

        Raises Unsuitable if the trainer would retime a clip.
        """
        found = " to ".join(f"{rate:g}" for rate in sorted({*rates[:1], *rates[-1:]}))
        candidates = [self.model] if self.model else list(self._trained().values())
        if candidates and not any(self._keeps_rates(model, rates) for model in candidates):
            raise Unsuitable(self._retiming(candidates, found))
        fitting = ", ".join(model.name for model in candidates if self._fits(model, rates))
        lines = [f"# Sizes, frame counts and rate fit {fitting}."] if fitting else []
        notes = []
        if untrained := self._untrained():
            lines, notes = [], [f"{self.format.trainer} {untrained}"]
        elif self.model:
            lines += self.model.trainers[self.format_name].lines
            if not fitting:
                notes.append(
                    f"The clips play at {found} fps, and {self.model.name} learns motion at "
                    f"{self.model.fps:g}. Build with sampling.fps={self.model.fps:g}."
                )
        elif len(rates) > 1 and self.format.captioned:
            notes.append(
                f"The clips play at {found} fps, and a model learns motion frame by frame. Build "
                "with sampling.fps to give them the model's rate."
            )
        return lines, notes

    def needs(self, model: Model | None) -> Needs:
        """Returns the shapes that the trainer takes for a model, or for one that is not known."""
        needs = self.format.needs or Needs()
        if model is None:
            return needs
        support = model.trainers[self.format_name]
        offset = model.frame_offset if support.frame_offset is None else support.frame_offset
        return replace(
            needs,
            stride=support.stride or model.stride,
            frame_stride=support.frame_stride or model.frame_stride,
            frame_offset=offset,
        )

    def _trained(self) -> dict[str, Model]:
        return {key: m for key, m in known_models().items() if self.format_name in m.trainers}

    def _untrained(self) -> str:
        """Words the case that a trainer of video models lacks the dataset's, or returns ""."""
        own = known_models().get(self.config["recipe"])
        if own is None or self.model or not self._trained():
            return ""
        formats = ", ".join(own.trainers)
        return f"is not known to train {own.name}. The formats for that model are {formats}."

    def _keeps_rates(self, model: Model, rates: Sequence[float]) -> bool:
        taken = model.trainers[self.format_name].rate
        if isinstance(taken, str):
            return taken == "any" or len(rates) <= 1
        return _all_at(taken, rates)

    def _fits(self, model: Model, rates: Sequence[float]) -> bool:
        suits_model = model.takes_rate or _all_at(model.fps, rates)
        has_rate = suits_model and self._keeps_rates(model, rates)
        return has_rate and self.needs(model).takes({row.shape for row in self.rows})

    def _retiming(self, models: Sequence[Model], found: str) -> str:
        names: dict[float, list[str]] = {}
        for model in models:
            rate = model.trainers[self.format_name].rate
            names.setdefault(model.fps if isinstance(rate, str) else rate, []).append(model.name)
        choices = "; ".join(f"{rate:g} for {', '.join(names[rate])}" for rate in sorted(names))
        return (
            f"takes all clips at one rate, and these play at {found} fps. Build with "
            f"sampling.fps={choices}, and leave out slower videos with sampling.slower=drop."
        )


def _all_at(wanted: float, rates: Sequence[float]) -> bool:
    return all(math.isclose(rate, wanted, rel_tol=_SAME_RATE) for rate in rates)
