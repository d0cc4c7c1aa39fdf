import json
import pickle

import numpy as np
from helpers import rejected, write_csv
from places import REAL, REFERENCE, needs_real

import clipkiln

POOLING = np.load(REFERENCE / "pooling.npz")
LENGTHS = sorted(int(name[3:]) for name in POOLING if name.startswith("in_"))


def test_reference_features_end_to_end(build, cli, tmp_path):
    for stream in ("rgb", "flow"):
        (tmp_path / stream).mkdir()
    for length, other in zip(LENGTHS, reversed(LENGTHS), strict=True):
        (tmp_path / "rgb" / f"v_{length}.pkl").write_bytes(pickle.dumps(POOLING[f"in_{length}"]))
        np.save(tmp_path / "flow" / f"v_{length}.npy", POOLING[f"in_{other}"])
    for name, array in {"nan": np.full((3, 4), np.nan), "empty": np.zeros((0, 4))}.items():
        for stream in ("rgb", "flow"):
            np.savez(tmp_path / stream / f"{name}.npz", array)
    np.save(tmp_path / "flow" / "lone.npy", np.ones((3, 4)))
    settings = {
        "output": tmp_path / "ds",
        "max_failed": 1,
        "features__streams": [tmp_path / "rgb", tmp_path / "flow"],
    }

    for options, name in (
        ({}, "mean_{}"),
        ({"pool": "max", "length": 7, "samples": 5}, "max_{}_p7_b5"),
    ):
        build("activitynet", features=options, **settings)
        found = {
            item["meta"]["source"]: item["features"] for item in clipkiln.Dataset(tmp_path / "ds")
        }
        for length, other in zip(LENGTHS, reversed(LENGTHS), strict=True):
            expected = np.concatenate(
                [POOLING[name.format(length)], POOLING[name.format(other)]], axis=1
            )
            np.testing.assert_allclose(found[f"v_{length}"], expected, atol=1e-6)
    assert {row["source"]: row["reason"] for row in rejected(cli, tmp_path / "ds")} == {
        "nan": "non_finite_features",
        "empty": "empty_features",
        "lone": "missing_stream",
    }


def test_segments_reach_the_batch(build, tmp_path):
    spans = {"a": [([1, 2.5], "surf"), ([4, 5], "dance")], "b": []}
    database = {
        name: {
            "duration": 9,
            "subset": "training",
            "annotations": [{"segment": s, "label": n} for s, n in own],
        }
        for name, own in spans.items()
    }
    (tmp_path / "anet.json").write_text(json.dumps({"database": database}))
    for name in spans:
        np.save(tmp_path / f"v_{name}_rgb.npy", np.ones((5, 2)))
    stream = tmp_path / "{name}_rgb.npy"
    build(
        "activitynet",
        input=tmp_path / "anet.json",
        output=tmp_path / "ds",
        features__streams=stream,
    )

    data = clipkiln.Dataset(tmp_path / "ds", split="training")
    batch = data.collate(sorted(data, key=lambda item: item["meta"]["source"]))
    assert batch["features"].shape == (2, 100, 2) and data.classes == {"dance": 0, "surf": 1}
    assert batch["segments"].tolist() == [[[1, 2.5], [4, 5]], [[-1, -1], [-1, -1]]]
    assert batch["segment_labels"].tolist() == [[1, 0], [-1, -1]]


def test_the_pool_command_writes_mmactions_csv(cli, tmp_path):
    for stream in ("rgb", "flow"):
        (tmp_path / stream).mkdir()
        (tmp_path / stream / "v_a.pkl").write_bytes(pickle.dumps(POOLING[f"csv_{stream}"]))
    words = [
        "pool",
        "--rgb",
        tmp_path / "rgb",
        "--flow",
        tmp_path / "flow",
        "--dest",
        tmp_path / "new dest",
    ]
    assert cli(*words)[0] == 0

    lines = (tmp_path / "new dest" / "v_a.csv").read_text().split("\n")
    expected = POOLING["csv_bytes"].tobytes().decode().split("\n")
    assert lines[0] == expected[0]
    values = (np.loadtxt(text[1:], delimiter=",") for text in (lines, expected))
    np.testing.assert_allclose(*values, atol=1.1e-4)

    (tmp_path / "rgb" / "v_lone.pkl").write_bytes(pickle.dumps(np.ones((2, 2))))
    status, _, err = cli(*words, "--output-format", "npy")
    assert status == 1 and "v_lone.pkl has no flow features" in err
    assert np.load(tmp_path / "new dest" / "v_a.npy").shape == (100, 400)

    assert cli("pool", *words[3:], "--output-format", "npy")[0] == 0
    alone = np.load(tmp_path / "new dest" / "v_a.npy")
    np.testing.assert_allclose(alone, np.loadtxt(expected[1:], delimiter=",")[:, 200:], atol=1.1e-4)


def test_unpooled_streams_have_their_rows_times(build, cli, tmp_path):
    for name, rows in {
        "a_rgb": 4,
        "a_flow": 3,
        "b_rgb": 2,
        "b_flow": 2,
        "c_rgb": 9,
        "c_flow": 2,
    }.items():
        np.save(tmp_path / f"{name}.npy", np.arange(rows, dtype=np.float32)[:, None])
    rows = [("a.mp4", "8", "99"), ("b.mp4", "", "6"), ("c.mp4", "", "")]
    manifest = write_csv(tmp_path / "videos.csv", rows, ("path", "fps", "duration"))
    streams = [tmp_path / f"{{name}}_{kind}.npy" for kind in ("rgb", "flow")]
    features = {"streams": streams, "length": None, "window": 16, "stride": 4}
    build("activitynet", input=manifest, output=tmp_path / "ds", features=features, max_failed=1)
    a, b = sorted(clipkiln.Dataset(tmp_path / "ds"), key=lambda item: item["meta"]["source"])
    assert a["features"].tolist() == [[0, 0], [1, 1], [2, 2]]
    assert (a["feature_times"].tolist(), b["feature_times"].tolist()) == ([1, 1.5, 2], [1.5, 4.5])
    assert [row["reason"] for row in rejected(cli, tmp_path / "ds")] == ["feature_shape"]


@needs_real
def test_mmactions_own_annotations_and_features(build, tmp_path):
    manifest = REAL / "manifests" / "mmaction" / "action_test_anno.json"
    folder = REAL / "features" / "activitynet_csv"
    build("activitynet", input=manifest, output=tmp_path / "ds", features__streams=folder)
    items = sorted(clipkiln.Dataset(tmp_path / "ds"), key=lambda item: item["meta"]["source"])
    assert [tuple(item["features"].shape) for item in items] == [(100, 400)] * 2
    assert items[0]["segments"].tolist() == [[0.3, 0.6]]
