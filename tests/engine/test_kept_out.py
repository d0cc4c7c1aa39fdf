"""Held-out and excluded videos stay so, and a refresh does not swap a dataset for another."""

import shutil

import pytest
from helpers import by_source, corpus, meta, write_csv, write_video

import clipkiln
from clipkiln.engine.compare.splitting import stored_positions
from clipkiln.records import Record
from clipkiln.splits import Splits
from clipkiln.store.outcomes import Outcome

SMALL = {"sampling__num_frames": 2, "transform__size": 16}


def splits(dataset):
    return {source: meta(sample)["split"] for source, sample in by_source(dataset).items()}


def test_a_video_keeps_its_split(build, tmp_path):
    folder, ds = tmp_path / "in", tmp_path / "ds"
    for number in range(8):
        write_video(folder / f"{number}.mp4", 2, first_id=number)
    (tmp_path / "not.txt").write_text(f"{folder / '7.mp4'}\n")
    kept_out = {"split__shares__val": 0.5, "filter__exclude": tmp_path / "not.txt"}
    build(input=folder, output=ds, **SMALL, **kept_out)
    before = splits(ds)
    assert set(before.values()) == {"train", "val"} and len(before) == 7

    for number, name in enumerate(before):
        shutil.copy(folder / name, folder / f"old {name}")
        write_video(folder / name, 2, first_id=100 + number)
    build(input=folder, output=ds, **SMALL)  # with the recipe, and without what is kept out
    assert splits(ds) == before | {f"old {name}": split for name, split in before.items()}

    for name in before:
        (folder / name).rename(tmp_path / name)
    build(None, output=ds)
    shutil.rmtree(ds / "state")
    for name in before:
        (tmp_path / name).rename(folder / f"new {name}")
    build(None, output=ds)
    assert {name: splits(ds)[f"new {name}"] for name in before} == before


def test_a_copy_joins_the_split_that_its_original_names(build, tmp_path):
    manifest, ds = corpus(tmp_path, 2, frames=2), tmp_path / "ds"
    shutil.copy(tmp_path / "v0.mp4", tmp_path / "copy.mp4")
    rows, header = [("copy.mp4", "x", ""), ("v1.mp4", "x", "")], ("path", "caption", "split")
    build(input=write_csv(manifest, rows, header), output=ds, **SMALL)
    write_csv(manifest, [*rows, ("v0.mp4", "x", "test")], header)
    build(None, output=ds)
    assert splits(ds) == {"v0.mp4": "test", "copy.mp4": "test", "v1.mp4": "train"}


def test_videos_that_were_placed_by_name_stay_and_held_out_copies_win():
    settings = Splits(shares={"val": 0.5})
    # These are the splits that the last release gave these names.
    released = {
        "a.mp4": "train",
        "b.mp4": "train",
        "c.mp4": "train",
        "d.mp4": "val",
        "e.mp4": "val",
    }
    assert set(released.values()) == {"train", "val"}

    def placed(digest_of):
        place = {"key": "", "manifest": "", "line": 0, "fingerprint": ""}
        outcomes = [
            Outcome(source=name, split=split, files={"": digest_of(name)}, **place)
            for name, split in released.items()
        ]
        positions = stored_positions(outcomes, {"split": {"shares": settings.shares}})
        return {digest: settings.at(position) for digest, position in positions.items()}

    assert placed(lambda name: name) == released
    assert placed(lambda name: "same") == {"same": "val"}


def test_only_stills_for_training_are_set_apart():
    def split(named):
        return Splits(stills="stills").of(Record(source="a.jpg", path="/a.jpg", split=named))

    assert list(map(split, [None, "Train", "test"])) == ["stills", "stills", "test"]


def test_losing_most_records_needs_a_flag_even_if_others_come(build, tmp_path):
    manifest, ds = corpus(tmp_path, 4, frames=2), tmp_path / "ds"
    build(input=write_csv(manifest, [("v0.mp4", "x"), ("v1.mp4", "x")]), output=ds, **SMALL)
    write_csv(manifest, [("v2.mp4", "x"), ("v3.mp4", "x")])
    with pytest.raises(clipkiln.ClipkilnError, match="only 0 would be left"):
        build(None, output=ds)
    assert build(None, output=ds, allow_removal=True)["records"]["removed"] == 2
