import numpy as np

from clipkiln.masks import Masks, linked, rle


def square(left):
    pixels = np.zeros((8, 64), bool)
    pixels[2:6, left : left + 4] = True
    return rle.encode(pixels)


def test_an_object_keeps_its_id_when_others_come_and_go():
    # One object stays at 0, one moves right, and one appears at 50. Each frame counts from 1.
    lefts = [[0, 20], [22], [0, 27, 50], [27, 50]]
    frames = {n: dict(enumerate(map(square, some), 1)) for n, some in enumerate(lefts)}
    found = linked(Masks((8, 64), frames, tuple(frames))).frames
    expected = [{1: 0, 2: 20}, {2: 22}, {1: 0, 2: 27, 3: 50}, {2: 27, 3: 50}]
    assert list(found.values()) == [{k: square(x) for k, x in ids.items()} for ids in expected]
