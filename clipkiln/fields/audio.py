"""A clip's sound, cut to the time of its frames."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from clipkiln.audio import flac
from clipkiln.audio.cutting import Sound, clip_sound
from clipkiln.audio.track import fill_from_source
from clipkiln.errors import Filtered
from clipkiln.fields.base import ClipField, Field, Files
from clipkiln.fields.members import Members
from clipkiln.video.plans import ClipPlan
from clipkiln.video.source import Source


@dataclass(frozen=True)
class AudioSettings:
    store: bool = False
    rate: Annotated[int, Meta(ge=1000, le=384_000)] = 48_000
    channels: Annotated[int, Meta(ge=1, le=8)] = 2
    missing: Literal["silence", "drop"] = "silence"

    def fields(self, sample_on_read: bool) -> list[Field]:
        return [Audio(self, sample_on_read)] if self.store else []


@dataclass(frozen=True)
class Audio(ClipField):
    settings: AudioSettings
    sample_on_read: bool

    def identity(self) -> Any:
        settings = self.settings
        return settings.rate, settings.channels, settings.missing, self.sample_on_read

    def encode(self, plan: ClipPlan, source: Source, files: Files) -> Members:
        rate, frames, fps = self.settings.rate, plan.frame_indices, plan.fps

        def fill(sound: Sound, seconds: float) -> bool:
            if (probe := source.probe) is None:  # pictures have no sound
                return False
            heard = fill_from_source(source, rate, sound, probe.start_seconds + seconds)
            for span in plan.withheld:
                sound[slice(*(max(0, round((edge - seconds) * rate)) for edge in span))] = 0
            return heard

        if self.sample_on_read:  # any window may be drawn, however uneven the frames' times
            fps = min(fps, len(frames) / source.timeline.select(frames).duration_seconds)
        start, channels = max(plan.pts_seconds[:1], default=0), self.settings.channels
        sound, heard = clip_sound(
            fill,
            source.timeline,
            frames,
            fps,
            rate,
            channels,
            start,
            fitted=not self.sample_on_read,
        )
        if not heard and self.settings.missing == "drop":
            raise Filtered("no_audio", "it has no sound. To keep it, set audio.missing=silence.")
        return {flac.MEMBER: flac.encode(sound, rate), "has_audio.json": msgspec.json.encode(heard)}
