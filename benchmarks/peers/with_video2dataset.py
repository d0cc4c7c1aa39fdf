"""`with_video2dataset.py MANIFEST OUTPUT PROCESSES`: whole videos at 8 fps and 256 px.

Version 1.3.0 fails when it both resizes and changes the frame rate. Its files stay as they are;
the two faults are mended from here: a missing attribute, and a dict changed during iteration.
Its encoder cannot be configured, and runs with FFmpeg's defaults (x264 medium, crf 23).
"""

import csv
import os
import sys
import tempfile
from pathlib import Path

os.environ["WANDB_MODE"] = "disabled"

from video2dataset import subsamplers, video2dataset

subsamplers.ResolutionSubsampler.encode_formats = {"video": "mp4"}
change_rate = subsamplers.FrameSubsampler.__call__
subsamplers.FrameSubsampler.__call__ = lambda self, s, meta: change_rate(self, dict(s), meta)


def main(manifest, output, processes):
    with open(manifest) as file:
        rows = [(Path(manifest).parent / r["path"], r["caption"]) for r in csv.DictReader(file)]
    resize = {"video_size": 256, "resize_mode": ["scale", "crop"]}
    config = {
        "subsampling": {
            "ResolutionSubsampler": {"args": resize},
            "FrameSubsampler": {"args": {"frame_rate": 8}},
        },
        "reading": {"yt_args": {}, "timeout": 60, "sampler": None},
        "storage": {
            "number_sample_per_shard": -(-len(rows) // processes),
            "oom_shard_count": 5,
            "captions_are_subtitles": False,
        },
        "distribution": {
            "processes_count": processes,
            "thread_count": 1,
            "subjob_size": 1000,
            "distributor": "multiprocessing",
        },
    }
    with tempfile.TemporaryDirectory() as scratch:
        with open(listing := f"{scratch}/videos.csv", "w", newline="") as file:
            csv.writer(file).writerows([("url", "caption"), *rows])
        video2dataset(
            listing,
            output,
            output_format="webdataset",
            input_format="csv",
            caption_col="caption",
            tmp_dir=scratch,
            enable_wandb=False,
            config=config,
        )


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
