"""Makes films with the flaws of raw footage, and their ground truth, from real clips.

    python benchmarks/films.py FOLDER UNCUT_VIDEO... --films 4 --seed 1

Each video must be one shot of at least 100 frames. Beside each film is a JSON file with its
`picture` inside any bars, its `parts` and its `overlays`. Parts and overlays have a `kind`, and a
`start` and an `end` in frames. Boxes are left, top, right and bottom, as shares of the frame.
"""

import argparse
import json
from pathlib import Path

import cuts
import looks
import numpy as np
from PIL import Image, ImageDraw, ImageFont

WIDTH, HEIGHT = 640, 360
PICTURES = [(0, 0, 640, 360), (0, 44, 640, 316), (80, 0, 560, 360)]
FLAWS = ["card", "slide", "freeze", "black", "repeat"]
WORDS = "we never saw the harbour again after that long winter when everyone came home to wait"


def words(rng, least, most):
    return " ".join(rng.choice(WORDS.split(), rng.integers(least, most + 1))).capitalize()


def write(image, place, text, size, fill, anchor="mm", **style):
    font = ImageFont.load_default(int(size))
    ImageDraw.Draw(image).text(place, text, fill, font, anchor, align="center", **style)


def shot(pictures, size, rng):
    """Two to four seconds. Some shots hold a sign, and in some the camera pans."""
    length, pans, has_sign = int(rng.integers(60, 100)), rng.random() < 0.3, rng.random() < 0.35
    start, (x, y) = rng.integers(len(pictures) - length), rng.uniform(0.25, 0.6, 2)
    # Over a moving camera's picture, a pasted sign would really be an overlay.
    has_sign &= np.median(np.abs(np.int16(pictures[start]) - pictures[start + length])) < 3
    sign, frames = Image.new("RGB", (120, 36), (20, 90, 50)), []
    write(sign, (60, 18), rng.choice(["BAKERY", "EXIT 12", "Market St"]), 22, "white")
    for number, picture in enumerate(pictures[start : start + length]):
        scene = Image.fromarray(picture)
        if has_sign:
            scene.paste(sign, (int(x * WIDTH), int(y * HEIGHT)))
        view = (0.4 + 0.2 * number / length, 0.5, 0.8) if pans else (0.5, 0.5, 1)
        frames.append(looks.view(np.array(scene), *view, size))
    return frames


def graphic(kind, size, photo, rng):
    """A title card, a slide or rolling credits."""
    width, height = size
    if kind == "credits":
        roll = Image.new("RGB", (width, height + 200))
        for top in range(20, roll.height, 30):
            write(roll, (width / 2, top), words(rng, 2, 4), 17, "white")
        return [np.array(roll)[2 * n : 2 * n + height] for n in range(75)]
    top, bottom = (
        rng.integers(215, 256, (2, 3)) if kind == "slide" else rng.integers(0, 110, (2, 3))
    )
    column = np.linspace(top, bottom if rng.random() < 0.5 else top, height, dtype=np.uint8)
    page = Image.fromarray(column[:, None].repeat(width, axis=1))
    if kind == "card":
        write(page, (width / 2, height / 2), words(rng, 1, 3), rng.integers(28, 56), "white")
    else:
        write(page, (30, 35), words(rng, 2, 3), 30, "navy", "lm")
        for line in range(rng.integers(3, 6)):
            write(page, (40, 85 + 34 * line), f"- {words(rng, 2, 4)}", 18, "black", "lm")
        if rng.random() < 0.5:
            page.paste(Image.fromarray(photo).resize((160, 100)), (width - 180, 90))
    return [np.array(page)] * 50


def logo(picture, rng):
    """A word or an emblem in a corner, which may be translucent."""
    layer, ink = (
        Image.new("RGBA", (WIDTH, HEIGHT)),
        (255, 255, 255, int(rng.choice([110, 160, 255]))),
    )
    x = picture[0] + 55 if rng.random() < 0.5 else picture[2] - 55
    y = picture[1] + 30 if rng.random() < 0.8 else picture[3] - 30
    if rng.random() < 0.5:
        write(layer, (x, y), rng.choice(["KTV 4", "NOVA", "arc24"]), 24, ink, stroke_width=0.6)
    else:
        ImageDraw.Draw(layer).circle((x, y), 19, outline=ink, width=4)
        ImageDraw.Draw(layer).regular_polygon((x, y, 12), 3, 30, ink)
    return layer


def subtitles(picture, start, end, rng):
    """Yields the start, end and layer of each line or pair of lines, with pauses between them."""
    size, colour = rng.integers(16, 25), rng.choice(["white", "yellow"])
    while (start := start + int(rng.choice([4, 20, 90]))) < end - 30:
        layer, stop = (
            Image.new("RGBA", (WIDTH, HEIGHT)),
            min(end, start + int(rng.integers(35, 80))),
        )
        text = "\n".join(words(rng, 2, 6) for _ in range(rng.choice([1, 1, 2])))
        outline = {"stroke_width": 2, "stroke_fill": "black"}
        write(layer, (WIDTH / 2, picture[3] - 14), text, size, colour, "md", **outline)
        yield start, stop, layer
        start = stop


def make_film(clips, path, rng):
    """Writes a film of these clips, each a list of pictures, and returns its ground truth."""
    picture = PICTURES[rng.integers(len(PICTURES))]
    size = (picture[2] - picture[0], picture[3] - picture[1])
    # The last clip is kept for the freeze, which would otherwise also be a repeat.
    *moving, frozen = (shot(clips[number], size, rng) for number in rng.permutation(len(clips)))
    parts = [("shot", frames) for frames in moving[1:]]
    others = {"freeze": frozen[:1] * 50, "black": [frozen[0] * 0] * 30, "repeat": moving[0]}
    parts += [(kind, others.get(kind) or graphic(kind, size, frozen[0], rng)) for kind in FLAWS]
    parts = [("shot", moving[0]), *(parts[number] for number in rng.permutation(len(parts)))]
    parts.append(("credits", graphic("credits", size, None, rng)))
    ends = np.cumsum([len(frames) for _, frames in parts]).tolist()
    layers = [("logo", 0, ends[-1], logo(picture, rng))] * (rng.random() < 0.8)
    if rng.random() < 0.8:
        layers += [("subtitle", *line) for line in subtitles(picture, 0, ends[-2], rng)]

    film = []
    for number, inner in enumerate(frame for _, frames in parts for frame in frames):
        frame = Image.new("RGB", (WIDTH, HEIGHT))
        frame.paste(Image.fromarray(inner), picture)
        for _, start, end, layer in layers:
            if start <= number < end:
                frame.paste(layer, mask=layer)
        film.append(np.array(frame))
    cuts.encode(path, film)
    truth = {
        "picture": _shares(picture),
        "parts": [
            {"kind": kind, "start": end - len(frames), "end": end}
            for (kind, frames), end in zip(parts, ends, strict=True)
        ],
        "overlays": [
            {"kind": kind, "start": start, "end": end, "box": _shares(layer.getbbox())}
            for kind, start, end, layer in layers
        ],
    }
    path.with_suffix(".json").write_text(json.dumps(truth, indent=1))
    return truth


def _shares(box):
    return (np.array(box) / (WIDTH, HEIGHT, WIDTH, HEIGHT)).round(4).tolist()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("videos", type=Path, nargs="+")
    parser.add_argument("--films", type=int, default=4)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    clips = [cuts.decode(path, WIDTH, HEIGHT) for path in args.videos]
    for number in range(args.films):
        rng = np.random.default_rng([args.seed, number])
        make_film(clips, args.folder / f"film{number}.mp4", rng)


if __name__ == "__main__":
    main()
