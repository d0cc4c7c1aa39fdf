import pytest

from clipkiln.errors import UsageError
from clipkiln.fields.features import FeatureSettings, PooledStreams
from clipkiln.records import Record


def test_two_videos_of_one_name_never_share_features(tmp_path):
    first, second = (Record(source=f"{part}/a.mp4", path=f"/{part}/a.mp4") for part in "xy")
    (tmp_path / "a.npy").touch()
    field = PooledStreams(FeatureSettings(streams=str(tmp_path)))
    assert field.files(first) == {"stream 0": str(tmp_path / "a.npy")}
    with pytest.raises(UsageError, match="would both get"):
        field.files(second)
    (tmp_path / "y").mkdir()
    (tmp_path / "y" / "a.npy").touch()
    assert field.files(second) == {"stream 0": str(tmp_path / "y" / "a.npy")}
