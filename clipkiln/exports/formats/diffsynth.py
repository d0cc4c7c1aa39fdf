"""modelscope/DiffSynth-Studio. The index is JSON, since from a CSV it reads `NA` as NaN."""

import shlex

from clipkiln.exports import media
from clipkiln.exports.clips.format import Format, PairedInput, TrainerIndex, json_lines
from clipkiln.exports.clips.layout import Files, UnpackedSample, captioned_media
from clipkiln.exports.clips.needs import Needs
from clipkiln.exports.models import known_models


def _files(sample: UnpackedSample) -> Files:
    files = captioned_media(sample)
    main, model = next(iter(files)), known_models().get(sample.config["recipe"])
    if model and model.sound and main.endswith(".mp4"):
        # These models' scripts count frames from a length that is rounded to hundredths of a
        # second. They would find 120 in 121, and cut the clip to 113.
        return files | {main: media.lengthened(files[main], 0.01)}
    sound = sample.members.get("audio.flac")
    return files | ({"audio/*.flac": sound} if sound else {})


def _template(index: TrainerIndex) -> None:
    rows = []
    for clip in index.clips:
        rows.append({"video": clip.path, "prompt": clip.caption, **index.paired_files(clip)})
        if index.model and index.model.sound and index.has_sound and clip.shape[0] > 1:
            rows[-1]["input_audio"] = clip.path  # their scripts read sound only from a video
        elif sound := clip.file_in("audio"):
            rows[-1]["input_audio"] = sound
    inputs = sorted({name for row in rows for name in row} - {"video", "prompt"})
    frames, heights, widths = zip(*(clip.shape for clip in index.clips), strict=True)
    options = {
        "dataset_base_path": index.root,
        "dataset_metadata_path": index.add("metadata.jsonl", json_lines(rows)),
        "data_file_keys": ",".join(["video", *inputs]),
        "num_frames": max(frames),
        "max_pixels": max(height * width for height, width in zip(heights, widths, strict=True)),
    }
    if index.model and index.model.takes_rate:
        options["frame_rate"] = max(clip.rate for clip in index.clips)
    index.usage += [
        "# Pass these to the training script, and leave out --height and --width:",
        " ".join(f"--{name} {shlex.quote(str(value))}" for name, value in options.items()),
    ]
    if inputs:
        index.usage.append(f"# For a model that takes them: --extra_inputs {','.join(inputs)}")


FORMAT = Format(
    "DiffSynth-Studio",
    _template,
    Needs(frame_stride=4, stride=16),
    files=_files,
    paired={
        "vace_video": PairedInput(),
        "vace_reference_image": PairedInput(),
        "vace_video_mask": PairedInput(("mask",)),
        "control_video": PairedInput(("control",)),
        "reference_image": PairedInput(("reference",)),
    },
)
