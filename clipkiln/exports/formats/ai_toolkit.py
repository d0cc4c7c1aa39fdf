"""ostris/ai-toolkit. It stretches every clip of a dataset to one length and rate.

So each shape and rate is a dataset of its own. Its `auto_frame_count` is no way out, since it
loses a frame to rounding at some lengths, and then cuts to the next shorter count.
"""

import json
import math
from posixpath import dirname
from typing import Any

import yaml

from clipkiln.exports.clips.format import Format, TrainerIndex
from clipkiln.exports.clips.layout import each_shape_and_rate_apart
from clipkiln.exports.clips.needs import Needs


def _template(index: TrainerIndex) -> None:
    datasets = []
    for folder, clips in index.by(lambda clip: dirname(clip.path)).items():
        frames, height, width = clips[0].shape
        dataset: dict[str, Any] = {
            "folder_path": f"{index.root}/{folder}",
            "caption_ext": "txt",
            # It scales down to this side's square, and never up.
            "resolution": [math.ceil(math.sqrt(height * width))],
            "num_frames": frames,
        }
        if frames > 1:
            # With as many frames as the clip has, "shrinking" takes each of them once.
            dataset |= {"shrink_video_to_frames": True, "fps": clips[0].rate}
            dataset["do_audio"] = index.has_sound
        datasets.append(dataset)
    text = yaml.safe_dump({"datasets": datasets}, sort_keys=False, allow_unicode=True, width=9999)
    path = json.dumps(index.add("datasets.yaml", text), ensure_ascii=False)
    index.usage.append(f"# In the job's YAML, replace `datasets` with the list in {path}.")


FORMAT = Format(
    "ai-toolkit",
    _template,
    Needs(frame_stride=4, stride=16),
    files=each_shape_and_rate_apart,
    paired={},
)
