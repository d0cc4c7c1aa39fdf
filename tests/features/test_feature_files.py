import io
import pickle
import re

import numpy as np
import pytest
from places import REAL, REFERENCE, needs_real

from clipkiln.errors import BadInput, ClipkilnError, UsageError
from clipkiln.features.arrays import read_features
from clipkiln.features.merge import list_pairs, merge_one

GRID = np.array([[0.5, -1], [2, 3], [4, 5]])


def saved(save, *arrays, **named):
    stream = io.BytesIO()
    save(stream, *arrays, **named)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("array.pkl", pickle.dumps(GRID)),
        ("rows.pkl", pickle.dumps(list(GRID))),
        ("a.NPY", saved(np.save, GRID)),
        ("one.npz", saved(np.savez_compressed, GRID)),
        ("named.npz", saved(np.savez, fps=25, features=GRID)),
        ("header.csv", b"\xef\xbb\xbff0,f1\r\n0.5,-1\r\n2,3\r\n4,5\r\n\r\n"),
        ("bare.csv", b"5e-1,-1\n2,3\n4,5"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_formats(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    np.testing.assert_array_equal(read_features(tmp_path / name), GRID)


@pytest.mark.parametrize(
    ("name", "data", "reason"),
    [
        ("absent.npy", None, "missing"),
        ("a.txt", b"1", "unreadable_features"),
        ("zero.npy", b"", "unreadable_features"),
        ("cut.npy", saved(np.save, GRID)[:-3], "unreadable_features"),
        ("cut.npz", saved(np.savez, GRID)[:-30], "unreadable_features"),
        ("objects.npy", saved(np.save, np.array([{}])), "unreadable_features"),
        ("two.npz", saved(np.savez, GRID, GRID), "unreadable_features"),
        ("ragged.csv", b"1,2\n3", "unreadable_features"),
        ("text.pkl", pickle.dumps([["a"]]), "unreadable_features"),
        ("cut.pkl", pickle.dumps(GRID)[:-3], "corrupt_pickle"),
        ("code.pkl", pickle.dumps(print), "unsafe_pickle"),
        ("header.csv", b"f0,f1\n", "empty_features"),
        ("empty.pkl", pickle.dumps([]), "empty_features"),
        ("flat.npy", saved(np.save, GRID[0]), "feature_shape"),
        ("nan.csv", b"nan,nan\n1,2", "non_finite_features"),
        ("inf.npy", saved(np.save, GRID * np.inf), "non_finite_features"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_named(tmp_path, name, data, reason):
    if data is not None:
        (tmp_path / name).write_bytes(data)
    with pytest.raises(BadInput, match=name) as caught:
        read_features(tmp_path / name)
    assert caught.value.reason == reason


@needs_real
def test_real_features():
    assert read_features(REAL / "features/activitynet_csv/v_test1.csv").shape == (5, 400)
    assert read_features(REAL / "features/i3d/women_long_jump_vggish.npy").shape == (36, 128)


def streams(folder, rgb, flow, name="v.pkl.1.pkl"):
    for stream, array in (("rgb", rgb), ("flow", flow)):
        (folder / stream).mkdir(exist_ok=True)
        (folder / stream / name).write_bytes(pickle.dumps(array))
    return folder / "rgb" / name, folder / "flow" / name


def test_merged_files_match_mmaction2(tmp_path):
    with np.load(REFERENCE / "pooling.npz") as stored:
        pair = streams(tmp_path, stored["csv_rgb"], stored["csv_flow"])
        expected = stored["csv_bytes"].tobytes()
    dest = tmp_path / "new folder" / "out"
    written = merge_one(*pair, dest)
    number = rb"-?\d+\.\d{4}"
    assert re.sub(number, b"#", written.read_bytes()) == re.sub(number, b"#", expected)
    values = np.loadtxt(io.BytesIO(expected), delimiter=",", skiprows=1)
    np.testing.assert_allclose(read_features(written), values, atol=1.1e-4)
    np.testing.assert_allclose(np.load(merge_one(*pair, dest, "npy")), values, atol=1.1e-4)
    pickled = pickle.loads(merge_one(*pair, dest, "pkl").read_bytes())
    np.testing.assert_allclose(pickled, values, atol=1.1e-4)
    assert {path.name for path in dest.iterdir()} == {"v.pkl.1.csv", "v.pkl.1.npy", "v.pkl.1.pkl"}


def test_the_header_has_the_actual_width(tmp_path):
    text = merge_one(*streams(tmp_path, [[-1e-6]], [[1, 2]]), tmp_path).read_text()
    assert text == "f0,f1,f2" + "\n-0.0000,1.0000,2.0000" * 100


def test_a_source_is_never_replaced(tmp_path):
    rgb, flow = streams(tmp_path, GRID, GRID)
    (tmp_path / "link").symlink_to(flow.parent)
    for dest in (rgb.parent, tmp_path / "link"):
        with pytest.raises(UsageError, match="would replace an input"):
            merge_one(rgb, flow, dest, "pkl")
    assert rgb.read_bytes() == flow.read_bytes() == pickle.dumps(GRID)


def test_bad_destinations_and_formats(tmp_path):
    rgb, flow = streams(tmp_path, GRID, GRID)
    with pytest.raises(UsageError, match="'json'"):
        merge_one(rgb, flow, tmp_path, "json")
    with pytest.raises(ClipkilnError, match="Cannot write"):
        merge_one(rgb, flow, rgb)


def test_lone_names_are_rejected(tmp_path):
    pair = streams(tmp_path, GRID, GRID)
    for name in ("rgb/a.pkl", "flow/b.pkl", "rgb/notes.csv", "rgb/._a.pkl"):
        (tmp_path / name).touch()
    pairs, rejections = list_pairs(tmp_path / "rgb", tmp_path / "flow")
    assert pairs == [pair]
    assert [(item.source, item.reason) for item in rejections] == [
        ("a.pkl", "missing_stream"),
        ("b.pkl", "missing_stream"),
    ]
    assert "a.pkl has no flow features" in str(rejections[0])
    with pytest.raises(UsageError, match="--flow"):
        list_pairs(tmp_path / "rgb", tmp_path / "absent")
