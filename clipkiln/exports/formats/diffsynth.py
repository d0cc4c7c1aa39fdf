"""modelscope/DiffSynth-Studio. The index is JSON, since from a CSV it reads `NA` as NaN."""

import shlex

from clipkiln.exports.clips.format import Format, PairedInput, TrainerIndex, json_lines
from clipkiln.exports.clips.layout import Files, UnpackedSample, captioned_media
from clipkiln.exports.clips.needs import Needs


def _files(sample: UnpackedSample) -> Files:
    sound = sample.members.get("audio.flac")
    return captioned_media(sample) | ({"audio/*.flac": sound} if sound else {})


def _template(index: TrainerIndex) -> None:
    rows = []
    for clip in index.clips:
        rows.append({"video": clip.path, "prompt": clip.caption, **index.paired_files(clip)})
        if sound := clip.file_in("audio"):
            # The scripts of the models that generate sound can read it only from a video.
            rows[-1]["input_audio"] = clip.path if index.model and index.model.sound else sound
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
