"""What the scan's findings mean for a build: questions, class ids and limits."""

import shlex

import helpers
import pytest

from clipkiln.engine.compare.classes import class_map

SMALL = ["text.store=false", "sampling=all", "transform=none", "workers=1"]


@pytest.fixture
def table(tmp_path):
    for number in range(3):
        helpers.write_video(tmp_path / f"{number}.mp4", frames=24, first_id=number, size=(32, 48))

    def write(name, text):
        (tmp_path / name).write_text(text)
        return f"input={tmp_path / name}"

    return write


def test_unused_times_stop_a_build(cli, table, tmp_path):
    output, rows = f"output={tmp_path / 'ds'}", "path,Clip's in,Clip's out\n0.mp4,0,0.5\n"
    twice = table("twice.csv", rows + "0.mp4,0.5,1\n")
    status, _, errors = cli("build", twice, output, *SMALL)
    assert status == 2
    remedy = shlex.split(errors.partition("To use that, set ")[2])
    status, printed, _ = cli("plan", twice, output, *SMALL, *remedy)
    assert (status, "start from column Clip's in" in printed) == (0, True)
    assert cli("plan", twice, output, *SMALL, "columns.span=")[0] == 0


def test_an_evaluation_set_takes_its_ids_from_a_dataset(cli, table, tmp_path):
    train, valid = tmp_path / "train", tmp_path / "valid"
    rows = table("a.csv", "path,label\n0.mp4,ant\n1.mp4,bee\n2.mp4,cat\n")
    assert cli("build", rows, f"output={train}", *SMALL)[0] == 0
    words = [
        "build",
        table("b.csv", "path,label,split\n2.mp4,cat,val\n"),
        f"output={valid}",
        *SMALL,
    ]
    assert "classes=FOLDER" in "".join(cli(*words)[1:])
    assert "classes=FOLDER" not in "".join(cli(*words, f"classes={train}")[1:])
    assert [helpers.meta(one)["labels"] for one in helpers.samples(valid).values()] == [[2]]


def test_a_name_and_a_number_never_share_an_id():
    assert class_map({}, {}, {"cat", 0}) == {"cat": 1}
    assert class_map({"cat": 0}, {}, {"cat", 0, 1}) == {"cat": 0, "0": 2}
    assert class_map({"cat": 0}, {"cat": 0}, {"cat", 0}) == {"cat": 0}


def test_limit_shows_in_scan_and_plan(cli, table, tmp_path):
    rows = table("a.csv", "path\n0.mp4\n1.mp4\n2.mp4\n")
    assert len(cli("scan", rows, "limit=2")[1].splitlines()) == 2
    printed = cli("plan", rows, f"output={tmp_path / 'ds'}", "limit=2", *SMALL)[1]
    assert "2 to build" in printed
    assert "2 of the 3 sources" in printed
