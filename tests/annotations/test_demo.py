import pytest

from clipkiln.cli.demo import _curate_footage
from clipkiln.cli.demo_data import _write_footage


@pytest.mark.slow
def test_the_demo_captions_each_scene_that_moves(prefect_url, tmp_path, capsys):
    _write_footage(tmp_path)
    _curate_footage(tmp_path)
    assert "a stand-in" in capsys.readouterr().out
    balls = [("blue", "left"), ("green", "down"), ("red", "right"), ("red", "up")]
    assert sorted(path.read_text() for path in tmp_path.glob("lora/videos/*/*.txt")) == [
        f"ohwx, A {colour} ball that rolls {way}." for colour, way in balls
    ]
