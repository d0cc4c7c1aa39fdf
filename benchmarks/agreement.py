"""Checks that a peer made what clipkiln made: the same videos, frames and pictures."""

import io
import json
import sys
import tarfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import av
import numpy as np
from PIL import Image, ImageOps

_COMPARED = 8
# Pictures are compared in blocks of 8x8, since some peers do not antialias. Scalers and codecs
# then differ by a few levels; a wrong crop or video differs by tens.
_MOST_LEVELS = 6


def check(ours: Path, theirs: Path, folder: Path) -> float:
    """The largest mean difference of a video's pictures, in levels. `folder` has the sources."""
    expected = {}
    sources = set()
    for source, members in _samples(ours / "shards"):
        sources.add(source)
        if Path(source).stem < f"{_COMPARED:06}":
            expected[source] = members
    worst = 0.0
    for source, members in _samples(theirs):
        sources.remove(source)
        if source not in expected:
            continue
        indices = json.loads(members.get("json", "{}")).get("frame_indices")
        if indices and indices != json.loads(expected[source]["json"])["frame_indices"]:
            sys.exit(f"{theirs} has other frames of {source}.")
        one, other = _pictures(expected[source]), _pictures(members)
        if abs(len(one) - len(other)) > 1 or one.shape[1:] != other.shape[1:]:
            sys.exit(f"{theirs} has {source} as {other.shape}, and {ours} as {one.shape}.")
        if theirs.name == "video2dataset":
            one = _half_a_tick_later(folder / source, json.loads(expected[source]["json"]))
        count = min(len(one), len(other))
        worst = max(worst, float(np.abs(one[:count] - other[:count]).mean()))
    if sources or worst > _MOST_LEVELS:
        sys.exit(f"{theirs} lacks {len(sources)} videos, and differs by {worst:.1f} levels.")
    return worst


def check_scenes(ours: Path, theirs: Path) -> float:
    """As `check`, for a folder of `SOURCE-Scene-001.mp4`. Pictures are compared in one source."""
    scenes = {}
    for source, members in _samples(ours / "shards"):
        indices = json.loads(members["json"])["frame_indices"]
        scenes[source, indices[0]] = len(indices), members if source == "000000.mp4" else None
    clips = sorted(theirs.glob("*.mp4"))
    if len(clips) != len(scenes):
        sys.exit(f"{theirs} has {len(clips)} scenes, and {ours} has {len(scenes)}.")
    worst = 0.0
    for clip, (_, (frames, members)) in zip(clips, sorted(scenes.items()), strict=True):
        with av.open(str(clip)) as container:
            if (found := container.streams.video[0].frames) != frames:
                sys.exit(f"{clip} has {found} frames, and that scene in {ours} has {frames}.")
        if members:
            difference = _pictures(members) - _pictures({"mp4": clip.read_bytes()})
            worst = max(worst, float(np.abs(difference).mean()))
    if worst > _MOST_LEVELS:
        sys.exit(f"{theirs} differs by {worst:.1f} levels.")
    return worst


def _samples(folder: Path) -> Iterator[tuple[str, dict[str, bytes]]]:
    for path in sorted(folder.glob("*.tar")):
        with tarfile.open(path) as tar:
            keys: dict[str, list[tarfile.TarInfo]] = {}
            for entry in tar:
                keys.setdefault(entry.name.partition(".")[0], []).append(entry)
            for key, entries in keys.items():
                members = {e.name.partition(".")[2]: tar.extractfile(e).read() for e in entries}
                meta = json.loads(members.get("json", "{}"))
                yield Path(meta.get("source") or meta.get("url") or f"{key}.mp4").name, members


def _pictures(members: dict[str, bytes]) -> np.ndarray:
    if "mp4" in members:
        with av.open(io.BytesIO(members["mp4"])) as container:
            frames = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    else:
        names = sorted(suffix for suffix in members if suffix.endswith(".jpg"))
        frames = [np.asarray(Image.open(io.BytesIO(members[name]))) for name in names]
    return _blocks(map(Image.fromarray, frames))


def _half_a_tick_later(path: Path, meta: dict[str, Any]) -> np.ndarray:
    """What FFmpeg's `fps` filter takes by default: the last frame that rounds to each tick."""
    with av.open(str(path)) as container:
        ticks = {int(f.time * meta["fps"] + 0.5): f for f in container.decode(video=0)}
    return _blocks(ImageOps.fit(f.to_image(), meta["size"][::-1]) for f in ticks.values())


def _blocks(images: Iterable[Image.Image]) -> np.ndarray:
    return np.stack([np.asarray(image.reduce(8), np.int16) for image in images])
