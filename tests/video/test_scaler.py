import av
import numpy as np
import pytest
from PIL import Image

from clipkiln.geometry import Geometry
from clipkiln.video.scaler import scale


def texture():
    y, x = np.mgrid[:120, :200]
    waves = [np.sin(x / 3.1) * np.cos(y / 4.3), np.sin(x / 9 + 1), np.cos(y / 8)]
    return (128 + 70 * np.stack(waves, axis=-1)).astype(np.uint8)


@pytest.mark.parametrize("pixels", ["rgb24", "yuv", "jpeg"])
@pytest.mark.parametrize("stored", ["yuv420p", "rgb24"])
@pytest.mark.parametrize(
    ("plan", "reference"),
    [
        (lambda g: g.crop(7, 13, 64, 90), lambda im: im.crop((13, 7, 103, 71))),
        (
            lambda g: g.resize(67, 111).crop(1, 23, 64, 64).flip(),
            lambda im: im.resize((111, 67), Image.BILINEAR).crop((23, 1, 87, 65)).transpose(0),
        ),
        (
            lambda g: g.crop(3, 41, 111, 111).resize(45, 45),
            lambda im: im.crop((41, 3, 152, 114)).resize((45, 45), Image.BILINEAR),
        ),
    ],
)
def test_geometry_lands_where_pillow_puts_it(stored, pixels, plan, reference):
    frame = av.VideoFrame.from_ndarray(texture(), format="rgb24").reformat(format=stored)
    result = scale(frame, (), plan(Geometry((120, 200))), pixels).to_ndarray(format="rgb24")
    expected = np.asarray(reference(Image.fromarray(texture()))).astype(float)
    if pixels != "rgb24":  # its colour has half the resolution, so compare brightness
        result, expected = (picture @ [0.299, 0.587, 0.114] for picture in (result, expected))

    def error(down, across):
        return np.abs(np.roll(result, (down, across), (0, 1)) - expected)[2:-2, 2:-2].mean()

    assert error(0, 0) < 3
    assert error(0, 0) < 0.75 * min(error(*shift) for shift in [(0, 1), (0, -1), (1, 0), (-1, 0)])


def test_shrinking_is_antialiased():
    stripes = np.zeros((90, 90, 3), np.uint8)
    stripes[:, ::2] = 255
    frame = av.VideoFrame.from_ndarray(stripes, format="rgb24")
    result = scale(frame, (), Geometry((90, 90)).resize(10, 10), "rgb24").to_ndarray()
    assert np.abs(result[:, 1:-1].astype(int) - 128).max() < 10
