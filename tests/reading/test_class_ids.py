"""Sets that are built apart agree on their class ids."""

import shutil

import pytest
from msgspec.structs import replace
from places import DATA

from clipkiln import UsageError
from clipkiln.conf.composition import compose
from clipkiln.conf.request import from_values
from clipkiln.engine.compare.classes import number_classes
from clipkiln.manifests import Scan, ScanOptions
from clipkiln.store.index import open_version
from clipkiln.store.opening import open_storage


@pytest.fixture
def ids(tmp_path):
    def ids(name, labels, known=(), classes=None, split="val"):
        rows = "".join(f"{label}.mp4,{label},{split}\n" for label in labels)
        (tmp_path / name).write_text(f"path,label,split\n{rows}")
        given = {"input": tmp_path / name, "output": tmp_path / "new", "classes": classes}
        settings = compose(from_values(given)).settings
        scan = Scan([settings.input], ScanOptions(classes=settings.classes))
        list(scan)
        return number_classes(scan, settings, dict(known))[0]

    return ids


def dataset_with(folder, classes):
    shutil.copytree(DATA / "format1", folder)
    version = replace(open_version(open_storage(folder)), classes=classes)
    (folder / "index.json").write_bytes(version.encode())


def test_an_evaluation_set_follows_the_training_input_beside_it(ids):
    assert ids("k400_val.csv", ["cat", "fox"]) == {"cat": 0, "fox": 1}
    training = ids("k400_train.csv", ["cat", "dog", "fox"], split="train")
    assert training == {"cat": 0, "dog": 1, "fox": 2}
    assert ids("k400_val.csv", ["ant", "cat", "fox"]) == training | {"ant": 3}


def test_it_follows_the_training_dataset_beside_it_unless_two_disagree(ids, tmp_path):
    dataset_with(tmp_path / "unrelated", {"run": 0, "walk": 1})
    dataset_with(tmp_path / "first", {"fox": 0, "dog": 1, "cat": 2})
    assert ids("clips.csv", ["cat", "fox"]) == {"fox": 0, "dog": 1, "cat": 2}
    dataset_with(tmp_path / "second one", {"cat": 0, "fox": 1})
    with pytest.raises(UsageError, match=r"classes=\S*first\n  'classes=\S*second one'"):
        ids("clips.csv", ["cat", "fox"])


def test_a_list_named_on_a_refresh_gives_the_ids(ids, tmp_path):
    (tmp_path / "list.txt").write_text("fox\ndog\ncat\n")
    known = {"cat": 0, "fox": 1}
    assert ids("a.csv", ["cat", "dog", "fox"], known, split="train") == known | {"dog": 2}
    assert ids("a.csv", known, known, tmp_path / "list.txt") == {"fox": 0, "dog": 1, "cat": 2}
