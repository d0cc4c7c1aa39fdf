"""Every config key, with its type and default. docs/configuration.md says what each one means."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from msgspec import Meta

from clipkiln.annotations.choosing import CurationSettings
from clipkiln.conf.runners import RunnerSettings
from clipkiln.exports.request import ExportRequest
from clipkiln.fields.features import FeatureSettings
from clipkiln.fields.frames import Format, Quality
from clipkiln.fields.latents import LatentSettings
from clipkiln.fields.masks import MaskSettings
from clipkiln.reading.spec import ReadSpec
from clipkiln.splits import Splits
from clipkiln.util.specs import (
    Fps,
    LargeCount,
    Parallel,
    Path,
    Positive,
    Seconds,
    Seed,
    Share,
    Spec,
)
from clipkiln.video.corrections import WHITE, Colour, Corrections, Hdr

# These change how a run goes, never what it makes, and are not kept for the next one.
RUN_ONLY = ("output", "workers", "runner", "retry_failed", "allow_removal")


@dataclass(frozen=True)
class ShardLimits:
    max_mb: Positive = 256
    max_samples: LargeCount = 10000


@dataclass(frozen=True)
class Settings(CurationSettings):
    recipe: str = "t2v"
    curate: str | None = None
    input: Path | list[Path] | None = None
    output: Path | None = None

    root: Path | None = None
    format: str | Spec | None = None
    columns: dict[str, str] = field(default_factory=dict)
    classes: Path | None = None
    captions: Literal["each", "first", "variants"] = "each"
    encoding: str | None = None
    sheet: str | None = None
    rows: str | None = None
    separator: str | None = None
    header: bool | None = None
    line: str | None = None
    time_unit: Literal["seconds", "ms", "frames"] | None = None
    caption_files: Path | None = None
    merge_spellings: bool = True
    limit: LargeCount | None = None
    folder_fps: Fps = 24
    split: Splits = field(default_factory=Splits)

    sampling: Spec = field(default_factory=dict)
    sample_on_read: bool = False
    before_transform: list[str | Spec] = field(default_factory=list)
    transform: Spec = field(default_factory=dict)
    transform_on_read: bool = False
    seed: Seed = 0

    hdr: Hdr = "tonemap"
    deinterlace: bool = Corrections.deinterlace
    background: Colour = WHITE

    frames: Format | Literal["copy"] | None = "mp4"
    quality: Quality = field(default_factory=Quality)
    paired: list[str] = field(default_factory=list)
    masks: MaskSettings = field(default_factory=MaskSettings)
    features: FeatureSettings = field(default_factory=FeatureSettings)
    latents: LatentSettings = field(default_factory=LatentSettings)
    fields: list[Spec] = field(default_factory=list)
    read: ReadSpec = field(default_factory=ReadSpec)

    decoder: Literal["pyav", "decord"] = "pyav"
    engine: Literal["ffmpeg", "torch"] = "ffmpeg"
    device: Annotated[str, Meta(pattern=r"^(auto|cpu|cuda(:\d+)?)$")] = "auto"
    runner: RunnerSettings = field(default_factory=RunnerSettings)
    workers: Parallel | None = None
    timeout: Seconds = 120

    shard: ShardLimits = field(default_factory=ShardLimits)
    exports: list[ExportRequest] = field(default_factory=list)
    max_failed: Share = 0.05
    retry_failed: bool = False
    allow_removal: bool = False

    @property
    def corrections(self) -> Corrections:
        return Corrections(self.hdr, self.deinterlace, self.background)
