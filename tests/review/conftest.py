import numpy as np
import pytest
from helpers import write_csv, write_frames

MARKUP = '<img src=x onerror="document.title=1"> &amp; dog'


@pytest.fixture(scope="session")
def settings(tmp_path_factory):
    """Two videos of three one-second clips, whose grey levels are known, and a broken file."""
    folder = tmp_path_factory.mktemp("review")
    for name, levels in (("-a é.mp4", (120, 5, 60)), ("b.mp4", (200, 90, 160))):
        frames = [np.full((32, 48, 3), level, np.uint8) for level in levels for _ in range(4)]
        write_frames(folder / name, frames, fps=4, lossless=True)
    (folder / "broken.mp4").write_text("no video")
    rows = [("-a é.mp4", MARKUP, 7), ("b.mp4", "A red Boat", 3), ("broken.mp4", "x", 1)]
    return {
        "input": write_csv(folder / "clips.csv", rows, ("path", "caption", "rating")),
        "sampling": {"name": "tile", "num_frames": 4},
        "transform": "none",
        "filter.brightness.min": 10,
        "text.template": "ohwx, {caption}",
        "max_failed": 0.5,
    }


@pytest.fixture(scope="session")
def dataset(build, settings):
    output = settings["input"].with_name("my ds")
    build(output=output, **settings)
    return output
