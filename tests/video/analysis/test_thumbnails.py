import contextlib

import numpy as np
from helpers import write_video
from PIL import Image

from clipkiln.video.analysis.thumbnails import Thumbnails, _cell_means
from clipkiln.video.opening import open_source


def test_cells_are_averaged_as_pillow_does():
    samples = np.random.default_rng(0).integers(0, 256, (144, 144, 3), np.uint8)
    np.testing.assert_array_equal(_cell_means(samples), Image.fromarray(samples).reduce(3))


def test_sharpness_is_the_same_when_it_was_not_kept(tmp_path):
    write_video(tmp_path / "a.mp4")
    maps = []
    for keeps in (True, False):
        with open_source(str(tmp_path / "a.mp4")) as source:
            thumbnails = Thumbnails(source, str(tmp_path / str(keeps)), lambda: None, keeps)
            with contextlib.closing(thumbnails):
                maps.append(next(thumbnails.sharpness_maps(np.array([3, 9, 9, 1]))))
    assert maps[0].any()
    np.testing.assert_array_equal(*maps)
