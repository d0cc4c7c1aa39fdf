"""The comparison in columns gives what comparing each record does, and spares that work."""

import contextlib
import random
import shutil
import signal

import pyarrow.parquet as pq
import pytest
from helpers import by_source, corpus, index, write_csv, write_video
from PIL import Image

from clipkiln.engine import jobs
from clipkiln.engine.compare.database import Database
from clipkiln.store import tables

HEADER = ("path", "caption", "label", "stars")


@pytest.fixture
def made(monkeypatch):
    """The sources of the rows that have become Python objects."""
    sources, to_record = [], jobs.to_record
    monkeypatch.setattr(jobs, "to_record", lambda *r: sources.append(r[0]) or to_record(*r))
    return sources


def test_only_changed_sources_become_objects(build, made, tmp_path):
    manifest, ds = corpus(tmp_path, 4), tmp_path / "ds"
    rows = [(f"v{number}.mp4", "a caption") for number in range(4)] + [("v0.mp4", "")]
    write_csv(manifest, rows)
    build(input=manifest, output=ds, transform__size=16, filter__caption_length__min=1)

    def refreshed(**settings):
        made.clear()
        records = build(None, output=ds, **settings)["records"]
        return sorted(made), records["built"], records["reused"], records["filtered"]

    assert refreshed() == ([], 0, 4, 1)
    (tmp_path / "v1.mp4").touch()
    write_video(tmp_path / "v2.mp4", first_id=500)
    write_csv(manifest, [("v3.mp4", "another"), *rows[:3], ("gone.mp4", "x"), rows[4]])
    assert refreshed(max_failed=0.5) == (["gone.mp4", "v1.mp4", "v2.mp4", "v3.mp4"], 2, 2, 1)
    assert refreshed() == (["gone.mp4"], 0, 4, 1)  # a missing file is looked for each time
    (tmp_path / "none.txt").write_text("nothing.mp4\n")
    assert len(refreshed(filter__exclude=tmp_path / "none.txt")[0]) == 6
    assert refreshed() == (["gone.mp4"], 0, 4, 1)  # though no version was published
    (tmp_path / "none.txt").write_text("v1\n")
    assert refreshed()[1:] == (0, 3, 2)


def test_the_tables_are_those_of_comparing_each_record(build, made, monkeypatch, tmp_path):
    monkeypatch.setattr(tables, "GROUP_ROWS", 32)
    draws = random.Random(0)

    def row():
        return f"{draws.randrange(400)}.mp4", f"text {draws.randrange(3)}", "a", draws.randrange(9)

    rows = [row() for _ in range(300)]
    manifest = write_csv(tmp_path / "clips.csv", rows, HEADER)
    build(
        input=manifest, output=tmp_path / "columns", frames=None, shard__max_samples=20,
        split__shares={"val": 0.2}, filter__columns={"stars": {"min": 2}},
    )  # fmt: skip
    shutil.copytree(tmp_path / "columns", tmp_path / "objects")
    for _ in range(2):
        rows = [one for one in rows if draws.random() > 0.01] + [draws.choice(rows)]
        for _ in range(4):
            rows.insert(draws.randrange(len(rows)), row())
        write_csv(manifest, rows, HEADER)
        made.clear()
        fast = build(None, output=tmp_path / "columns")
        assert 0 < len(made) < len(rows) / 3
        made.clear()
        slow = build(None, output=tmp_path / "objects", retry_failed=True)
        assert len(made) == len(rows) and fast["shards"]["reused"]
        assert fast == slow and index(tmp_path / "columns") == index(tmp_path / "objects")
        for name in ("records", "samples", "rejected"):
            path = f"{index(tmp_path / 'columns')['folder']}/{name}.parquet"
            both = [pq.read_table(tmp_path / ds / path) for ds in ("columns", "objects")]
            assert both[0] == both[1] and len(both[0]) > 32


def test_only_a_changed_videos_copies_are_judged_again(build, made, tmp_path):
    manifest, ds = corpus(tmp_path, 4), tmp_path / "ds"
    shutil.copy(tmp_path / "v1.mp4", tmp_path / "w1.mp4")
    rows = [(f"{name}.mp4", "a caption") for name in ("v0", "v1", "v2", "w1")]
    settings = {"transform__size": 16, "filter__duplicates": "exact", "max_failed": 0.5}
    build(input=write_csv(manifest, rows), output=ds, **settings)

    def refreshed(listed):
        made.clear()
        build(None, input=write_csv(manifest, listed), output=ds)
        return sorted(made), sorted(name[:2] for name in by_source(ds))

    assert refreshed([*rows, ("gone.mp4", "x")]) == (["gone.mp4"], ["v0", "v1", "v2"])
    shutil.copy(tmp_path / "v2.mp4", tmp_path / "a2.mp4")
    rows.append(("a2.mp4", "the first by name"))
    assert refreshed(rows) == (["a2.mp4"], ["a2", "v0", "v1"])
    del rows[1]
    assert refreshed(rows) == (["w1.mp4"], ["a2", "v0", "w1"])
    assert refreshed(rows) == ([], ["a2", "v0", "w1"])


def test_paired_files_and_masks_are_checked_without_comparing_each_row(build, made, tmp_path):
    corpus(tmp_path, 3, frames=4)
    for number in range(3):
        write_video(tmp_path / f"d{number}.mp4", frames=4, first_id=100)
        write_masks(tmp_path / f"v{number}", 1)
    rows = [(f"v{number}.mp4", f"d{number}.mp4") for number in range(3)]
    manifest = write_csv(tmp_path / "clips.csv", rows, ("path", "depth"))
    settings = {"sampling": "all", "transform": "none", "paired": ["depth"], "masks__store": True}
    build(input=manifest, output=tmp_path / "ds", max_failed=0.5, **settings)

    def refreshed():
        made.clear()
        records = build(None, output=tmp_path / "ds")["records"]
        return sorted(made), records["built"], records["failed"]

    assert refreshed() == ([], 0, 0)
    write_video(tmp_path / "d1.mp4", frames=4, first_id=200)
    assert refreshed() == (["v1.mp4"], 1, 0)
    write_masks(tmp_path / "v2", 2)
    assert refreshed() == (["v2.mp4"], 1, 0)
    (tmp_path / "v0.json").write_text("broken")  # it is preferred to the folder
    assert refreshed() == (["v0.mp4"], 0, 1)


def write_masks(folder, label):
    folder.mkdir(exist_ok=True)
    for number in range(4):
        Image.new("L", (80, 48), label).save(folder / f"{number:05}.png")


def test_a_row_that_another_manifest_repeats_goes_with_its_manifest(build, tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
    both = [write_csv(tmp_path / name / "clips.csv", [("v.mp4", "a dog")]) for name in "ab"]
    assert build(input=both, output=tmp_path / "ds", frames=None)["samples"] == 2
    assert build(None, input=both[0], output=tmp_path / "ds")["samples"] == 1


def test_ctrl_c_during_a_query_is_a_keyboard_interrupt():
    def interrupt(number, frame):
        raise KeyboardInterrupt

    with contextlib.closing(Database()) as database, pytest.raises(KeyboardInterrupt):
        before = signal.signal(signal.SIGALRM, interrupt)
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            database.run("SELECT max(md5(range::TEXT)) FROM range(5000000)")
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, before)
