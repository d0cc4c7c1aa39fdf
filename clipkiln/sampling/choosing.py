"""Chooses a span's clips with a sampler, so that each has one shape and one frame rate."""

from dataclasses import dataclass, replace

import numpy as np

from clipkiln.errors import Filtered
from clipkiln.sampling.base import Sampler
from clipkiln.sampling.grids import All, Tile
from clipkiln.sampling.pacing import Choice, in_step, paced_clips
from clipkiln.video.timeline import Timeline


@dataclass(frozen=True)
class Chooser:
    sampler: Sampler
    seed: list[int]
    with_sound: bool = False
    on_read: bool = False
    """Whether the reader samples, so that whole scenes are stored."""

    def clips(self, span: Timeline) -> list[Choice]:
        """Returns the clips, of which none crosses a change of aspect."""
        parts = span.shapes()
        covers_span = self.on_read or isinstance(self.sampler, Tile) or type(self.sampler) is All
        if len(parts) == 1 or not covers_span:
            choices = self._of_one_shape(span)
            starts = [part[0] for part in parts]
            ends = ([choice.frames.min(), choice.frames.max()] for choice in choices)
            if not any(np.ptp(np.searchsorted(starts, pair, side="right")) for pair in ends):
                return choices
            parts = [max(parts, key=len)]
        choices, refusals = [], []
        for part in parts:
            try:
                own = self._of_one_shape(span.select(part))
            except Filtered as refusal:
                refusals.append((len(part), refusal))
            else:
                choices += [replace(choice, frames=part[choice.frames]) for choice in own]
        if not choices:
            _, longest = max(refusals, key=lambda pair: pair[0])
            raise Filtered(longest.reason, f"its aspect changes, and in its longest part {longest}")
        most = self.sampler.max_clips if isinstance(self.sampler, Tile) else None
        return choices if self.on_read else Tile.evenly_spread(choices, most)

    def _of_one_shape(self, span: Timeline) -> list[Choice]:
        rng = np.random.default_rng(self.seed)
        choices = list(paced_clips(self.sampler, span, rng, self.with_sound and not self.on_read))
        if not choices:
            raise Filtered("no_clips", "the sampler finds no clip in it.")
        if not self.on_read:
            return choices
        # The reader knows no cuts, so each scene that holds a clip is a sample of its own.
        stored, scenes = [], span.scenes()
        for scene in scenes:
            held = [c for c in choices if not scenes[1:] or scene[0] <= c.frames[0] <= scene[-1]]
            if held:
                whole = in_step(span, scene, False) if self.with_sound else Choice(scene)
                refusal = held[0].refusal if all(choice.refusal for choice in held) else None
                stored.append(replace(whole, refusal=refusal))
        return stored
