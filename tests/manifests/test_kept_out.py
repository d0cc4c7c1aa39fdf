"""What a scan keeps out of training and out of samples: held-out inputs, our output, secrets."""

import re

import pytest

from clipkiln.manifests import Scan, ScanOptions
from clipkiln.manifests.columnar import to_record
from clipkiln.manifests.options import Purpose


@pytest.mark.parametrize(
    ("given", "video", "split"),
    [
        ("data/Val", "data/Val/a.mp4", "val"),
        ("data/val/*.mp4", "data/val/a.mp4", "val"),
        ("data/test/run", "data/test/run/a.mp4", "test"),
        ("data/k400_test", "data/k400_test/a.mp4", "test"),
        ("k", "k/val_256/run/a.mp4", "val"),
        ("data/train", "data/train/a.mp4", None),
        ("test_footage", "test_footage/a.mp4", None),
        ("test/footage", "test/footage/a.mp4", None),
        ("k", "k/test_tube/a.mp4", None),
        ("test.mp4", "test.mp4", None),
    ],
)
def test_folders_that_say_what_they_are(scan, put, tmp_path, given, video, split):
    put(video), put("data/train/.keep"), put("data/k400_train/.keep")
    assert scan(tmp_path / given).get("split") == [split]


@pytest.mark.parametrize(
    ("name", "split"),
    [
        ("test.csv", "test"),
        ("k400_val.csv", "val"),
        ("testlist01.csv", "test"),
        ("data/test/clips.csv", "test"),
        ("train_val.csv", None),
        ("latest.csv", None),
        ("valid_rows.csv", None),
    ],
)
def test_tables_that_say_what_they_are(scan, put, name, split):
    put("data/train/.keep")
    path = put(name, "path,split\na.mp4,\nb.mp4,Train\n")
    assert scan(path).get("split") == [split, "train"]
    assert scan(path, purpose=Purpose(names_give_splits=False)).get("split") == [None, "train"]


def test_any_column_of_splits_is_believed(scan, put):
    path = put("m.csv", "path,set,partition\na.mp4,beach,train\nb.mp4,test,Test\n")
    assert scan(path).get("split") == ["train", "test"]


def test_our_own_output_is_read_only_when_it_is_named(scan, put, tmp_path):
    for name in ("a.mp4", "lora/.clipkiln-export/files.json", "lora/videos/b.mp4"):
        put(name)
    for pattern in ("", "*", "**/*.mp4"):
        assert scan(tmp_path / pattern).get("source") == ["a.mp4"]
    assert scan(tmp_path / "lora").get("source") == ["videos/b.mp4"]


def test_no_parameter_of_unknown_meaning_is_kept(scan, put):
    def sources(secret):
        queries = [f"a.mp4?oh={secret}", f"watch?v=abc&id={secret * 4}"]
        queries += [f"get?thing={name}&st={secret}" for name in ("first", "second")]
        rows = "".join(
            f"https://h/{query},see https://h/t.jpg?code={secret}.\n" for query in queries
        )
        result = scan(put("m.csv", f"path,note\n{rows}"))
        assert result.get("extra") == [{"note": "see https://h/t.jpg."}] * 4
        return result.get("source")

    first, second = sources("hunter2"), sources("hunter3")
    assert first[:2] == second[:2] == ["https://h/a.mp4", "https://h/watch?v=abc"]
    assert first[2] != first[3] and re.fullmatch("https://h/get#[0-9a-f]{8}", first[2])


def test_no_folder_above_the_input_is_kept(put, tmp_path):
    paths = [f"{tmp_path}/{folder}/a.mp4" for folder in ("in/clips", "alice", "bob")] * 3
    rows = "".join(
        f"{path},{paths[1] if n == 0 else '/m/01' * (n == 1)}\n" for n, path in enumerate(paths)
    )
    (table,) = Scan([str(put("in/m.csv", f"path,other\n{rows}"))], ScanOptions()).tables()
    records = [to_record(**row) for row in table.to_pylist()]
    sources = [record.source for record in records]
    assert [record.path for record in records] == paths
    assert (sources[0], sources[3:], len(set(sources))) == ("clips/a.mp4", sources[:3] * 2, 3)
    assert re.fullmatch(r"[0-9a-f]{8}/a\.mp4", sources[1])
    assert [record.extra["other"] for record in records[:2]] == [sources[1], "/m/01"]
