"""NAME.mp4 beside NAME.txt, with the metadata.jsonl of Hugging Face's videofolder."""

import functools
import json
import re
from collections.abc import Sequence

from clipkiln.exports.clips.format import Format, TrainerIndex, json_lines
from clipkiln.exports.clips.layout import captioned_media
from clipkiln.exports.names import source_name, split_names
from clipkiln.exports.selection import SelectedSample

# Outside a split's folder, `datasets` loads only the files that have one of these in their names.
_SPLIT_WORD = re.compile(
    r"(^|[-_\d])(train(ing)?|val(id(ation)?)?|dev|test(ing)?|eval(uation)?)[-_\d]"
)


def _split_folders(rows: Sequence[SelectedSample], _: str | None) -> dict[str, str]:
    names = split_names({row.split: None for row in rows})
    if len(names) > 1 or any(_SPLIT_WORD.search(f"{source_name(row.source)}-") for row in rows):
        return names
    return dict.fromkeys(names, "")


def _template(index: TrainerIndex) -> None:
    rows = (
        {
            "file_name": clip.path,
            **{f"{name}_file_name": path for name, path in index.paired_files(clip).items()},
            "caption": clip.caption,
            "key": clip.row.key,
            "source": clip.row.source,
            **clip.details,
        }
        for clip in index.clips
    )
    index.add("metadata.jsonl", json_lines(rows))
    kind = "video" if any(clip.shape[0] > 1 for clip in index.clips) else "image"
    root = json.dumps(index.root, ensure_ascii=False)
    call = f"datasets.load_dataset('{kind}folder', data_dir={root}, data_files='**')"
    split = index.clips[0].row.split
    index.usage.append(call if split == index.trained_split else f"# Held out ({split}): {call}")


FORMAT = Format(
    "a folder of videos",
    _template,
    files=functools.partial(captioned_media, videos=""),
    details=lambda sample: {"label": int(sample.members["cls"])} if "cls" in sample.members else {},
    split_folders=_split_folders,
)
