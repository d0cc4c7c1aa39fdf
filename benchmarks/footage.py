"""Makes the sources that jobs need beyond plain copies of the user's videos, with FFmpeg."""

import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

SCENE_FRAMES, SCENES = 120, 8


def with_scenes(videos: Sequence[Path], path: Path) -> Path:
    """Joins the videos' openings in turn, with hard cuts that fall between key frames."""
    inputs = [word for n in range(SCENES) for word in ("-i", videos[n % len(videos)])]
    parts = "".join(
        f"[{n}:v]trim=end_frame={SCENE_FRAMES},scale=1280:720,setsar=1[part{n}];"
        for n in range(SCENES)
    )
    names = "".join(f"[part{n}]" for n in range(SCENES))
    graph = f"{parts}{names}concat={SCENES},setpts=N/30/TB"
    encoder = ("-c:v", "libx264", "-preset", "veryfast", "-g", 250, "-sc_threshold", 0)
    return _ffmpeg(*inputs, "-filter_complex", graph, "-an", "-r", 30, *encoder, path)


def with_sound(video: Path, path: Path) -> Path:
    """Gives the video stereo AAC at 44.1 kHz, which must be resampled. Noise costs FLAC most."""
    noise = "anoisesrc=c=pink:r=44100:seed=1[l];anoisesrc=c=pink:r=44100:seed=2[r];[l][r]amerge"
    streams = ("-map", "0:v:0", "-map", "1:a", "-c:v", "copy", "-c:a", "aac", "-shortest")
    return _ffmpeg("-i", video, "-f", "lavfi", "-i", noise, *streams, path)


def _ffmpeg(*words: Any) -> Path:
    subprocess.run(["ffmpeg", "-nostdin", "-v", "error", *map(str, words)], check=True)
    return words[-1]
