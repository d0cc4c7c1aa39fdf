import pytest

from clipkiln.manifests.source_names import find_sources

SOURCES = ["a.mp4", "day/a.mp4", "day/é.mp4", "link.mp4"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("./day//a.mp4", {"day/a.mp4"}),
        ("day\\e\u0301.mp4", {"day/é.mp4"}),
        ("É.MP4", {"day/é.mp4"}),
        ("a", {"a.mp4", "day/a.mp4"}),
        ("a.mp4", {"a.mp4"}),
        ("footage/a.mp4", {"a.mp4", "link.mp4"}),
        ("{folder}/alias/day/a.mp4", {"day/a.mp4"}),
        ("file://{folder}/footage/day/a.mp4", {"day/a.mp4"}),
        ("D:\\old\\day\\a.mp4", {"day/a.mp4"}),
        ("night/a.mp4", set()),
    ],
)
def test_a_source_is_found_however_it_is_spelled(tmp_path, name, expected):
    (tmp_path / "footage" / "day").mkdir(parents=True)
    (tmp_path / "alias").symlink_to("footage")
    (tmp_path / "footage" / "link.mp4").symlink_to("a.mp4")
    paths = [(source, str(tmp_path / "footage" / source)) for source in SOURCES]
    name = name.format(folder=tmp_path)
    assert find_sources([name], paths, str(tmp_path), links=True) == {name: expected}
