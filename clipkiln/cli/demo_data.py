"""Small generated inputs for each recipe: coloured shapes that move."""

import csv
import itertools
import json
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.stream import VideoStream
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

COLOURS = {"red": (220, 60, 50), "green": (60, 180, 90), "blue": (60, 110, 230)}
MOTIONS = {"right": (0, 1), "left": (0, -1), "down": (1, 0), "up": (-1, 0)}
_FRAMES, _FPS, _HEIGHT, _WIDTH = 48, 24, 180, 320
_DISSOLVE_FRAMES = 10


def generate(folder: Path) -> dict[str, dict[str, Any]]:
    """Writes the inputs, and returns each recipe's settings."""
    _write_footage(folder)
    rows = []
    for (colour, rgb), (label, motion) in itertools.product(COLOURS.items(), enumerate(MOTIONS)):
        name = f"{colour}_{motion}"
        masks = _disc(MOTIONS[motion])
        shade = np.linspace(200, 240, _WIDTH).astype(np.uint8)[:, None]
        frames = np.where(masks[..., None], np.array(rgb, np.uint8), shade)
        _write_video(_path(folder, f"videos/{name}.mp4"), frames)
        rows.append((name, f"A {colour} ball rolls {motion}.", label, motion))
        for stream, values in (("rgb", frames.mean(axis=(1, 2))), ("flow", masks.mean(axis=1))):
            np.save(_path(folder, f"features/{stream}/{name}.npy"), values[:, ::20] / values.max())
        for number in range(0, _FRAMES, 4) if colour == "red" else ():
            stem = f"{name}/{number:05}"
            Image.fromarray(frames[number]).save(_path(folder, f"vos/JPEGImages/{stem}.jpg"))
            annotation = Image.fromarray(masks[number].astype(np.uint8))
            annotation.putpalette([0, 0, 0, *rgb])
            annotation.save(_path(folder, f"vos/Annotations/{stem}.png"))

    with open(folder / "clips.csv", "w", newline="") as file:
        table = [(f"videos/{name}.mp4", caption, motion) for name, caption, _, motion in rows]
        csv.writer(file).writerows([("path", "caption", "label"), *table])
    (folder / "train.list").write_text("".join(f"videos/{r[0]}.mp4 {r[2]}\n" for r in rows))
    captions = [{"path": f"videos/{name}.mp4", "cap": [caption]} for name, caption, _, _ in rows]
    (folder / "captions.json").write_text(json.dumps(captions, indent=1))
    segments = {
        name: {
            "duration": _FRAMES / _FPS,
            "annotations": [{"segment": [0.5, 1.5], "label": motion}],
        }
        for name, _, _, motion in rows
    }
    (folder / "segments.json").write_text(json.dumps({"database": segments}, indent=1))
    streams = [folder / "features" / stream for stream in ("rgb", "flow")]
    return {
        "t2v": {"input": folder / "clips.csv", "transform.size": 128},
        "open_sora_plan": {
            "input": folder / "captions.json",
            "transform.size": 128,
            "use_image_num": 2,
        },
        "kinetics": {"input": folder / "train.list"},
        "sam2": {"input": folder / "vos"},
        "activitynet": {"input": folder / "segments.json", "features.streams": streams},
    }


def _write_footage(folder: Path) -> None:
    """Writes two edited videos, with a subtitle, a title card, a freeze and a repeat."""
    red, green = _scene("red", MOTIONS["right"], 220), _scene("green", MOTIONS["down"], 70)
    share = np.linspace(0, 1, _DISSOLVE_FRAMES)[:, None, None, None]
    dissolve = (red[-len(share) :] * (1 - share) + green[: len(share)] * share).astype(np.uint8)
    last = _with_text(_scene("blue", MOTIONS["left"], 170), "And away it rolls again", 163, 15)
    card = _with_text(np.full_like(red[:_FPS], 30), "Evening", _HEIGHT // 2, 30)
    morning = [red[: -len(share)], dissolve, green[len(share) :], last]
    rising = _scene("red", MOTIONS["up"], 90)
    evening = [card, rising, _scene("green", (0, 0), 200), rising]
    for name, scenes in (("morning", morning), ("evening", evening)):
        _write_video(_path(folder, f"footage/{name}.mp4"), np.concatenate(scenes))


def _scene(colour: str, direction: tuple[int, int], grey: int) -> NDArray[np.uint8]:
    """A ball on a floor, whose tiles differ with its shade of grey."""
    tiles = np.random.default_rng(grey).integers(grey - 30, grey + 30, (9, 16, 1), np.uint8)
    floor = tiles.repeat(_HEIGHT // 9, axis=0).repeat(_WIDTH // 16, axis=1)
    floor = np.roll(floor, grey // 13, (0, 1))  # edges that all scenes share would be a logo's
    return np.where(_disc(direction)[..., None], np.array(COLOURS[colour], np.uint8), floor)


def _with_text(frames: NDArray[np.uint8], text: str, row: int, size: int) -> NDArray[np.uint8]:
    pictures, font = list(map(Image.fromarray, frames)), ImageFont.load_default(size)
    for draw in map(ImageDraw.Draw, pictures):
        draw.text((_WIDTH / 2, row), text, "white", font, "mm", stroke_width=1, stroke_fill="black")
    return np.array(pictures)


def _disc(direction: tuple[int, int]) -> NDArray[np.bool_]:
    travel = np.linspace(-55, 55, _FRAMES)[:, None, None]
    y, x = np.ogrid[:_HEIGHT, :_WIDTH]
    down, across = y - _HEIGHT / 2 - direction[0] * travel, x - _WIDTH / 2 - direction[1] * travel
    return np.hypot(down, across) < 28


def _path(folder: Path, name: str) -> Path:
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    return folder / name


def _write_video(path: Path, frames: NDArray[np.uint8]) -> None:
    with av.open(f"file:{path}", "w") as container:
        stream = container.add_stream("libx264", _FPS, {"preset": "veryfast", "threads": "1"})
        assert isinstance(stream, VideoStream)
        stream.height, stream.width = _HEIGHT, _WIDTH
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode(None))
