"""Tiny inputs for each kind of trainer. A function fills a folder and returns build settings."""

import json
from fractions import Fraction

import av
import framecode
import numpy as np
from helpers import write_csv, write_video
from PIL import Image
from sounds import write_with_sound

CAPTIONS = ['a "quoted", comma', "NA", "猫 and é", "a\\b", "123", "tall", "still", "plain"]


def bars(height, width):
    """Six saturated colours side by side. A wrong matrix moves them by 20 levels and more."""
    colours = [(220, 30, 30), (30, 220, 30), (30, 30, 220), (220, 220, 30), (30, 220, 220)]
    row = np.array([*colours, (220, 30, 220)], np.uint8)[np.arange(width) * 6 // width]
    return np.repeat(row[None], height, axis=0)


def write_bars(path, frames, size, fps=24):
    """Writes the bars in BT.709, by that standard's own formulas."""
    red, green, blue = bars(*size).transpose(2, 0, 1) / 255
    luma = 0.2126 * red + 0.7152 * green + 0.0722 * blue
    planes = [
        16 + 219 * luma,
        128 + 224 * (blue - luma) / 1.8556,
        128 + 224 * (red - luma) / 1.5748,
    ]
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", fps, {"crf": "4"}, height=size[0], width=size[1])
        stream.pix_fmt = "yuv444p" if size[0] % 2 else "yuv420p"
        codec = stream.codec_context
        codec.colorspace = codec.color_primaries = codec.color_trc = codec.color_range = 1
        for number in range(frames):
            frame = av.VideoFrame.from_ndarray(np.round(planes).astype(np.uint8), "yuv444p")
            frame.pts, frame.time_base, frame.colorspace = number, Fraction(1, fps), 1
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def captioned(folder):
    """Three lengths, two sizes of one aspect and an upright one, and a still."""
    shapes = [(9, 64, 128), (17, 64, 128), (27, 64, 128), (17, 32, 64), (9, 32, 64), (17, 96, 64)]
    names = [f"clip{number}.mp4" for number in range(len(shapes))] + ["still.png", "test_1.mp4"]
    for number, (frames, *size) in enumerate(shapes):
        write_video(folder / names[number], frames, 40 * number, size, fps=16)
    Image.fromarray(framecode.draw(700, 128, 64)).save(folder / "still.png")
    write_video(folder / "test_1.mp4", 9, 800, (64, 128), fps=16)
    return {
        "recipe": "wan",
        "input": write_csv(folder / "clips.csv", zip(names, CAPTIONS, strict=True)),
        "sampling.num_frames": 25,
        "transform": {"sizes": [[64, 128], [32, 64], [96, 64]], "frames": [9, 17, 25]},
    }


def copied(folder):
    """Two clips that hold their sources' own packets. One of them has hidden frames."""
    rows = [("clip0.mp4", "whole"), ("clip1.mp4", "the middle")]
    for number, (name, _) in enumerate(rows):
        write_video(folder / name, 17 + 14 * number, 40 * number, (64, 128), fps=16)
    return {
        "input": write_csv(folder / "clips.csv", rows),
        "frames": "copy",
        "sampling": {"num_frames": 17, "start": "center"},
        "transform": "none",
        "text.tokenizer": None,
    }


def coloured(folder):
    """Saturated bars in BT.709, which show a reader that takes the wrong matrix."""
    write_bars(folder / "bars.mp4", 17, (96, 192), fps=16)
    return {
        "recipe": "wan",
        "input": write_csv(folder / "clips.csv", [("bars.mp4", "bars")]),
        "transform": {"sizes": [[96, 192]]},
    }


def real(folder, recipe, videos):
    """A recipe as it is, on the start of each video and on saturated bars."""
    write_bars(folder / "bars.mp4", 60, (640, 360), fps=30)
    rows = [("bars.mp4", "bars", "")]
    rows += [(path, f"{path.stem}, filmed", 6 if n else 1.7) for n, path in enumerate(videos)]
    manifest = write_csv(folder / "clips.csv", rows, ("path", "caption", "end"))
    return {"recipe": recipe, "input": manifest}


def conditioned(folder):
    """Two clips with sound, a control video and a still mask each."""
    rows = []
    for number in range(2):
        rows.append((f"clip{number}.mp4", "a chord", f"depth{number}.mp4", "mask.png"))
        write_with_sound(folder / rows[-1][0], times=np.arange(24) / 24, heard=((0, 1),))
        write_video(folder / rows[-1][2], 24, 100 + 50 * number)
    Image.fromarray(np.tri(48, 80, dtype=np.uint8) * 255).save(folder / "mask.png")
    return {
        "input": write_csv(folder / "clips.csv", rows, ("path", "caption", "Depth map", "mask")),
        "sampling": {"num_frames": 9, "fps": 16},
        "transform": {"name": "resize", "size": [64, 96]},
        "text.tokenizer": None,
        "audio.store": True,
        "paired": ["Depth map", "mask"],
    }


def labelled(folder):
    """Clips that are stored as PNGs, so that the export has to encode them."""
    rows = [(f"clip{number}.mp4", label) for number, label in enumerate(["run", "jump", "run"])]
    for number, (name, _) in enumerate(rows):
        write_video(folder / name, 8, 40 * number, (96, 160))
    return {
        "input": write_csv(folder / "clips.csv", rows, ("path", "label")),
        "frames": "png",
        "sampling.num_frames": 6,
        "transform": "none",
        "text.store": False,
    }


def masked(folder):
    """Two videos of three frames, with two moving objects."""
    for number, name in enumerate(["bear", "camel"]):
        for top in ("JPEGImages", "Annotations"):
            (folder / "davis" / top / name).mkdir(parents=True)
        for frame in range(3):
            picture = Image.fromarray(framecode.draw(10 * number + frame, 80, 48))
            picture.save(folder / f"davis/JPEGImages/{name}/{frame * 5:05}.jpg")
            ids = np.zeros((48, 80), np.uint8)
            ids[4:20, 5 * frame : 30], ids[30:, 40 + number + frame :] = 1, 7
            Image.fromarray(ids).save(folder / f"davis/Annotations/{name}/{frame * 5:05}.png")
    return {"recipe": "sam2", "input": folder / "davis", "mode": "valid"}


def pooled(folder):
    """Two annotated videos, of which only the features exist."""
    (folder / "rgb").mkdir()
    database = {}
    for number, name in enumerate(["v_a", "v_b"]):
        np.save(folder / f"rgb/{name}.npy", np.random.default_rng(number).random((20 + number, 4)))
        spans = [([0.5, 1.25], "dive"), ([1.5, 2.0 + number], ["dive", "swim"][number])]
        annotations = [{"segment": span, "label": label} for span, label in spans]
        database[name] = {"duration": 4.0 + number, "fps": 24, "annotations": annotations}
    (folder / "anet.json").write_text(json.dumps({"database": database}))
    streams = [str(folder / "rgb")]
    return {"recipe": "activitynet", "input": folder / "anet.json", "features.streams": streams}


def unpooled(folder):
    return pooled(folder) | {"features.length": None, "features.window": 16, "features.stride": 4}
