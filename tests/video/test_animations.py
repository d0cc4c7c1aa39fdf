import pytest
from PIL import Image

from clipkiln.manifests import Scan, ScanOptions
from clipkiln.splits import Splits
from clipkiln.video.opening import open_source


@pytest.mark.parametrize("ending", ["webp", "png"])
def test_an_animation_is_a_clip(tmp_path, ending):
    first, *rest = (Image.new("RGB", (8, 6), (level,) * 3) for level in (10, 20, 30))
    for name in ("out_1", "out_2"):
        options = {"append_images": rest, "duration": [100, 300, 100], "lossless": True}
        first.save(tmp_path / f"{name}.{ending}", save_all=True, **options)
    records = list(Scan([str(tmp_path)], ScanOptions()))
    assert [Splits(stills="stills").of(record) for record in records] == ["train", "train"]
    source = open_source(records[0].path)
    timeline = source.timeline
    assert (timeline.still, timeline.size, timeline.end_seconds) == (False, (6, 8), 0.5)
    assert timeline.pts_seconds.tolist() == [0, 0.1, 0.4]
    assert [frame.to_ndarray()[0, 0, 0] for frame in source.frames([0, 2])] == [10, 30]
    first.save(tmp_path / f"still.{ending}")
    assert open_source(str(tmp_path / f"still.{ending}")).timeline.still
