import json

import numpy as np
import pytest
import torch
from pycocotools import mask as coco
from torchvision.transforms import InterpolationMode, v2

from clipkiln import transforms as T
from clipkiln.errors import BadInput
from clipkiln.geometry import Geometry
from clipkiln.masks import Masks, apply_geometry, rle
from clipkiln.masks.resample import resample

MASK = np.random.default_rng(0).random((37, 53)) < 0.5


@pytest.mark.parametrize("share", [0, 0.0001, 0.01, 0.5, 0.999, 1])
def test_decoding_inverts_pycocotools(share):
    mask = np.random.default_rng(1).random((300, 411)) < share
    encoded = coco.encode(np.asfortranarray(mask, np.uint8))
    np.testing.assert_array_equal(rle.decode(encoded), mask)
    assert rle.area(encoded) == mask.sum()
    assert rle.encode(mask) == rle.checked(encoded)


@pytest.mark.parametrize(
    "counts", ["", "5", "`2", "`", "é", "\x00", "oooooooo0", [49], [50, -2], [48.0], [2**70], [], 7]
)
def test_unsound_runs_are_refused(counts):
    with pytest.raises(BadInput, match="Encode it again"):
        rle.checked({"size": [6, 8], "counts": counts})


def test_unsound_sizes_are_refused():
    for size, message in [
        ([10**6] * 2, "over the limit"),
        ([-6, -8], "no pixels"),
        ([48], "not an"),
    ]:
        with pytest.raises(BadInput, match=message):
            rle.checked({"size": size, "counts": "`1"})


def test_geometry_matches_torchvision():
    geometry = Geometry((37, 53)).crop(3, 5, 31, 45).resize(49, 19).flip().crop(1, 2, 40, 15)
    expected = torch.from_numpy(MASK)[None, 3:34, 5:50].byte()
    expected = v2.functional.resize(expected, [49, 19], InterpolationMode.NEAREST_EXACT)
    expected = expected.flip(-1)[0, 1:41, 2:17].numpy()
    moved = apply_geometry(Masks((37, 53), {4: {2: rle.encode(MASK)}}, (4,)), geometry)
    assert (moved.size, moved.usable) == ((40, 15), (4,))
    np.testing.assert_array_equal(rle.decode(moved.frames[4][2]), expected)
    with pytest.raises(ValueError, match=r"masks are \(40, 15\)"):
        apply_geometry(moved, geometry)


@pytest.mark.parametrize(
    "transform",
    [T.Scale(0.13), T.SdxlRandomCrop(16), T.Resize(11, "open_sora"), T.Resize(90, "open_sora")],
)
def test_masks_read_where_the_frames_do(transform):
    # Resizing a picture of coordinates shows which place each output pixel was read from.
    coordinates = np.indices((37, 53))
    frames, geometry = transform.apply(
        torch.from_numpy(coordinates).double()[None], np.random.default_rng(0)
    )
    error = resample(coordinates, geometry) - frames[0].numpy()
    assert abs(error[:, 1:-1, 1:-1]).max() < 0.55


def test_the_member_round_trips_with_constant_types():
    def types(value):
        if isinstance(value, dict):
            return tuple((key, types(item)) for key, item in value.items())
        return frozenset(map(types, value)) if isinstance(value, list) else type(value)

    mask = rle.encode(MASK)
    full = Masks((37, 53), {0: {}, 4: {0: mask}, 8: {0: mask, 255: rle.empty((37, 53))}}, (0, 8))
    bare = Masks((2, 2), {3: {}}, ())
    for masks in (full, bare):
        assert Masks.from_json(masks.to_json()) == masks
    assert types(json.loads(full.to_json())) == types(json.loads(bare.to_json()))
    assert coco.area(json.loads(full.to_json())["masks"]).tolist() == [0, *[MASK.sum()] * 2, 0]
    with pytest.raises(BadInput, match="damaged"):
        Masks.from_json(full.to_json()[:-5])
