"""Turns ordinary shots into other kinds of footage: dark, framed, drawn, or with a moving camera.

Each function takes a list of RGB pictures and a random generator, and returns as many pictures.
"""

import numpy as np
from PIL import Image, ImageFilter


def night(pictures, rng):
    """A seventh to a third of the light, with a sensor's noise and a bright logo."""
    light, grain = rng.uniform(0.14, 0.33), rng.normal(0, 1.5, (7, *pictures[0].shape))
    dark = [np.uint8((p * light + 4 + grain[n % 7]).clip(0)) for n, p in enumerate(pictures)]
    for picture in dark:
        picture[10:22, -50:-14] = 220
    return dark


def framed(pictures, rng):
    """Upright video between black bars, or a small picture on a coloured ground."""
    height, width = pictures[0].shape[:2]
    upright = rng.random() < 0.5
    size = (height * 9 // 16, height) if upright else (width * 11 // 20, height * 11 // 20)
    ground = Image.new("RGB", (width, height), "black" if upright else (40, 70, 140))
    results = []
    for picture in pictures:
        inner = Image.fromarray(picture).resize(size, Image.BOX)
        ground.paste(inner, ((width - size[0]) // 2, (height - size[1]) // 2))
        results.append(np.array(ground))
    return results


def drawn(pictures, rng):
    """Flat, pale colours, with a new drawing on every second, third or fourth frame."""
    hold, results = int(rng.integers(2, 5)), []
    for picture in pictures[::hold]:
        smooth = np.array(Image.fromarray(picture).filter(ImageFilter.BoxBlur(2)))
        results += [smooth // 64 * 40 + 110] * hold
    return results[: len(pictures)]


def panning(pictures, rng):
    """A close view that swings across the picture, by 1 to 4% of its own side a frame."""
    swing = np.arange(len(pictures)) * rng.uniform(0.01, 0.04) / 3 + rng.uniform(0, 2)
    along, across = 0.125 + 0.75 * np.abs(swing % 2 - 1), rng.uniform(0.125, 0.875)
    sideways = rng.random() < 0.7
    centres = [(place, across) if sideways else (across, place) for place in along]
    return [view(p, *centre, 0.25) for p, centre in zip(pictures, centres, strict=True)]


def view(picture, x, y, share, size=None):
    """The part that has this centre and this share of each side, enlarged to `size`."""
    height, width = picture.shape[:2]
    box = (np.array([x, y, x, y]) + np.array([-1, -1, 1, 1]) * share / 2).clip(0, 1)
    box = tuple(box * (width, height, width, height))
    return np.array(Image.fromarray(picture).resize(size or (width, height), Image.BILINEAR, box))
