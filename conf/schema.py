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
    """A shard's largest size in megabytes. A single larger sample gets a shard of its own."""
    max_samples: LargeCount = 10000
    """The most samples in a shard."""


@dataclass(frozen=True)
class Settings(CurationSettings):
    recipe: str = "t2v"
    """The settings for a task or a model, which your own settings are laid over."""
    curate: str | None = None
    """A preset of curation, laid over the recipe. `footage` suits raw, edited video."""
    input: Path | list[Path] | None = None
    """A folder, manifest, archive, glob or video, as a path or URL. Repeat it for several."""
    output: Path | None = None
    """The dataset: a new or empty folder, an `s3://` URL, or a dataset to refresh."""

    root: Path | None = None
    """Where the manifest's relative paths start. By default it is the manifest's folder."""
    format: str | Spec | None = None
    """The input's format, such as `webvid`, or a reader of your own. By default it is detected."""
    columns: dict[str, str] = field(default_factory=dict)
    """The column, query or template for a role: path, caption, label, start, end, span or split,
    among others. An empty value turns the role off."""
    classes: Path | None = None
    """A class list or a dataset, which gives the class ids."""
    captions: Literal["each", "first", "variants"] = "each"
    """For a list of captions: `each` makes a record of each, `first` keeps the rest in
    `extra.other_captions`, and `variants` stores all in one sample."""
    encoding: str | None = None
    """The manifest's text encoding, such as `gbk`. By default it is guessed."""
    sheet: str | None = None
    """The sheet to read, where a workbook has several tables."""
    rows: str | None = None
    """The key under which a nested table has its rows, such as `videos.clips`."""
    separator: str | None = None
    """What separates a text table's cells. By default it is detected."""
    header: bool | None = None
    """Whether a text table's first row names its columns. By default it is detected."""
    line: str | None = None
    """A template for a text table's lines, such as `{path} {start} {end}##{caption}`."""
    time_unit: Literal["seconds", "ms", "frames"] | None = None
    """The unit of the manifest's times, by default seconds. A span of frames omits its end."""
    caption_files: Path | None = None
    """A table, folder or path template that holds the captions of a folder of videos."""
    merge_spellings: bool = True
    """Whether labels that differ only in case, width or a final stop are one class."""
    limit: LargeCount | None = None
    """Builds only this many sources, chosen by a hash of their names. A higher limit keeps them."""
    folder_fps: Fps = 24
    """The frame rate of frame folders and pickled frames."""
    split: Splits = field(default_factory=Splits)
    """Assigns splits to the records whose manifest names none."""

    sampling: Spec = field(default_factory=dict)
    """The sampler, which chooses each clip's frames."""
    sample_on_read: bool = False
    """Stores every frame, so that the reader samples anew in each epoch."""
    before_transform: list[str | Spec] = field(default_factory=list)
    """Steps that run before `transform`, such as `remove_borders`."""
    transform: Spec = field(default_factory=dict)
    """The crop and resize: one name, or a list of steps that run in order."""
    transform_on_read: bool = False
    """Stores whole frames, and leaves the transform to the reader."""
    seed: Seed = 0
    """Seeds the build's random windows and crops."""

    hdr: Hdr = "tonemap"
    """`tonemap` converts HDR video to BT.709. `keep` stores it in 8 bits with its own tags."""
    deinterlace: bool = Corrections.deinterlace
    """Whether frames that are marked as interlaced are deinterlaced."""
    background: Colour = WHITE
    """The RGB colour behind transparent pixels."""

    frames: Format | Literal["copy"] | None = "mp4"
    """How frames are stored. `copy` cuts without encoding, and `null` stores none."""
    quality: Quality = field(default_factory=Quality)
    """The quality of encoded frames."""
    paired: list[str] = field(default_factory=list)
    """Manifest columns that name media to be cut and cropped with each clip, such as depth maps."""
    masks: MaskSettings = field(default_factory=MaskSettings)
    """Segmentation masks, which `recipe=sam2` stores."""
    features: FeatureSettings = field(default_factory=FeatureSettings)
    """Feature vectors over time, from files or from a model."""
    latents: LatentSettings = field(default_factory=LatentSettings)
    """An autoencoder's latents of each clip."""
    fields: list[Spec] = field(default_factory=list)
    """Your own fields, which add members to samples: `[{_target_: mine.Brightness}]`."""
    read: ReadSpec = field(default_factory=ReadSpec)
    """How `Dataset` reads the samples."""

    decoder: Literal["pyav", "decord"] = "pyav"
    """decord reads only the files that it gets right, and leaves the others to PyAV."""
    engine: Literal["ffmpeg", "torch"] = "ffmpeg"
    """`ffmpeg` transforms in the decode workers. `torch` does so on `device`, and matches the
    published resizes exactly."""
    device: Annotated[str, Meta(pattern=r"^(auto|cpu|cuda(:\d+)?)$")] = "auto"
    """Where torch runs: `cpu`, `cuda:N`, `cuda` for every GPU, or `auto` for every GPU that works
    and otherwise the CPU."""
    runner: RunnerSettings = field(default_factory=RunnerSettings)
    """Where the batches are built: `local`, or `ray`. It is not stored with the dataset."""
    workers: Parallel | None = None
    """The number of decode processes. By default there is one for each usable core."""
    timeout: Seconds = 120
    """The seconds that one source may go without progress."""

    shard: ShardLimits = field(default_factory=ShardLimits)
    """The limits on a shard."""
    exports: list[ExportRequest] = field(default_factory=list)
    """Exports that every build brings up to date. Each has `format` and `to`, and may have `split`,
    `where` and `copy`."""
    max_failed: Share = 0.05
    """The share of records that may fail before a build is refused. Filtered ones do not count."""
    retry_failed: bool = False
    """Tries failed records again, although their files have not changed."""
    allow_removal: bool = False
    """Lets a refresh lose more than half of the records."""

    @property
    def corrections(self) -> Corrections:
        return Corrections(self.hdr, self.deinterlace, self.background)
