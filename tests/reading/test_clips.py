"""The table of clips, and the filters, templates and joins that read it."""

import csv
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import by_source, corpus, rejected, samples, write_csv
from places import DATA

import clipkiln
from clipkiln.errors import UsageError
from clipkiln.store.columns import typed
from clipkiln.util.conditions import named_columns

LONG = "12345678901234567891"
ROWS = [
    ("v0.mp4", "=a dog", "007", LONG, "4.5"),
    ("v1.mp4", "a cat", "7", "12345678901234567892", "10"),
    ("absent.mp4", "a fox", "8", "3", ""),
]


@pytest.fixture
def settings(tmp_path):
    """Two videos of two clips each, from 0 to 0.5 s and from there to 1 s."""
    corpus(tmp_path, 2)
    return {
        "input": write_csv(
            tmp_path / "clips.csv", ROWS, ("path", "caption", "code", "long", "nice")
        ),
        "output": tmp_path / "ds",
        "sampling": {"name": "tile", "num_frames": 12},
        "transform.size": 16,
    }


def test_every_clip_is_a_row_and_ids_stay_as_written(build, cli, settings, tmp_path):
    ds = settings["output"]
    build(**settings, filter__where="nice > 4", text__template="{caption} #{code} at {start}")
    build(
        None, output=ds, filter__where="nice > 4 AND (code <> '007' OR \"end\" < 1)", max_failed=1
    )
    names = ("source", "start", "kept", "reason", "caption", "nice")
    assert [tuple(map(row.get, names)) for row in clipkiln.clips(ds).to_pylist()] == [
        ("absent.mp4", None, False, "missing", "a fox", None),
        ("v0.mp4", 0, True, None, "=a dog #007 at 0.0", 4.5),
        ("v0.mp4", 0.5, False, "where", "=a dog #007 at 0.5", 4.5),
        ("v1.mp4", 0, True, None, "a cat #7 at 0.0", 10),
        ("v1.mp4", 0.5, True, None, "a cat #7 at 0.5", 10),
    ]
    table = clipkiln.Dataset(ds).table().sort_by("key")
    kept = clipkiln.clips(ds, "kept").sort_by("key").select(table.column_names)
    assert kept.to_pylist() == table.to_pylist()
    assert clipkiln.Dataset(ds, where=f"long = '{LONG}'").table()["code"].to_pylist() == ["007"]

    (row,) = csv.DictReader(io.StringIO(cli("clips", ds, "--where", "reason = 'where'")[1]))
    assert (row["caption"], row["long"], row["kept"]) == ("'=a dog #007 at 0.5", LONG, "false")
    for name in ("t.parquet", "t.jsonl"):
        assert cli("clips", ds, "--to", tmp_path / name)[0] == 0
    lines = list(map(json.loads, (tmp_path / "t.jsonl").read_text().splitlines()))
    assert lines == pq.read_table(tmp_path / "t.parquet").to_pylist() and len(lines) == 5


def test_a_refused_first_build_can_be_looked_at(build, cli, settings):
    with pytest.raises(clipkiln.ClipkilnError, match="No samples came"):
        build(**settings, filter__where="brightness > 255")
    table = clipkiln.clips(settings["output"], "reason = 'where'")
    assert len(table) == 4 and all(0 < level < 255 for level in table["brightness"].to_pylist())
    assert sum("start" in row for row in rejected(cli, settings["output"])) == 4


def test_a_join_filters_and_fills_a_template(build, cli, settings, tmp_path):
    ds = settings["output"]
    build(**settings, filter__where="nice > 0")
    keys = clipkiln.clips(ds, "kept")["key"].to_pylist()
    pq.write_table(pa.table({"key": keys, "mine": [0.9, 0.1, 0.8, 0.7]}), tmp_path / "a.parquet")
    rows = [("./v0.mp4", "", "", "012"), ("v1.mp4", 0.5, 1, "late"), ("other.mp4", "", "", "x")]
    write_csv(tmp_path / "b.csv", rows, ("source", "start", "end", "tag"))
    words = [f"output={ds}", f"join=[{tmp_path}/a.parquet,{tmp_path}/b.csv]", "max_failed=1"]
    status, out, err = cli("build", *words, "filter.where=mine > 0.5", "text.template={mine} {tag}")
    assert status == 0 and "decoded  0 frames" in out, err
    assert "b.csv:4: the row for other.mp4 matches no clip" in out
    assert sorted(each["txt"] for each in samples(ds).values()) == [b"0.7 late", b"0.8", b"0.9 012"]
    assert clipkiln.clips(ds, "reason = 'where'")["mine"].to_pylist() == [0.1]

    write_csv(
        tmp_path / "b.csv", [*rows, ("v1.mp4", 0.5, 1, "y")], ("source", "start", "end", "tag")
    )
    status, _, err = cli("build", f"output={ds}")
    assert status == 2 and "b.csv:5: this row and line 3 are both about" in err


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"filter.where": "nise > 1"}, "'nise' that filter.where names.* nice,"),
        ({"filter.where": "kept"}, "'kept' that filter.where names"),
        ({"filter.columns.nise.min": 1}, "'nise' that filter.columns.nise names"),
        ({"filter.duration.min": 1, "frames": None}, "filter.duration needs the video"),
    ],
)
def test_a_filter_that_cannot_apply_is_refused(build, settings, wrong, message):
    with pytest.raises(UsageError, match=message):
        build(**settings | wrong)


def test_a_clip_without_a_score_does_not_pass_its_limit(build, settings, tmp_path):
    from PIL import Image

    Image.new("RGB", (32, 32), "red").save(tmp_path / "still.png")
    settings["input"] = write_csv(tmp_path / "two.csv", [("v0.mp4", "a"), ("still.png", "b")])
    settings["sampling"]["short"] = "keep"
    build(**settings, filter__scores__motion__min=0)
    assert list(by_source(settings["output"])) == ["v0.mp4"]
    assert clipkiln.clips(settings["output"], "NOT kept")["reason"].to_pylist() == ["motion"]


def test_a_released_dataset_has_its_table():
    table = clipkiln.clips(DATA / "released" / "own")
    assert table["caption"].to_pylist() == ["a dog runs", "a cat runs away"]
    assert table["label"].to_pylist() == ["dog", "cat"] and table["start"].null_count == 0


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["7", " 12", "", "NA"], [7, 12, None, None]),
        (["4.50", "1e-05", "-3", ".5"], [4.5, 1e-05, -3, 0.5]),
        (["True", "false"], [True, False]),
        *(([odd, "1"], [odd, "1"]) for odd in ("007", LONG, "+4915", "12e3", "0x1F", "01.5")),
        (["1234567890123456789", "0.5"], ["1234567890123456789", "0.5"]),
    ],
)
def test_only_numbers_become_numbers(cells, values):
    assert typed(pa.chunked_array([cells])).to_pylist() == values


@pytest.mark.parametrize(
    "moment", ["current_timestamp", "current_date", "localtime", "now()", "ago(x)", "age(x)"]
)
def test_a_condition_cannot_depend_on_the_day(moment):
    with pytest.raises(UsageError, match="would choose other clips each time"):
        named_columns(f"made < {moment}")


def test_a_lambdas_variable_is_no_column():
    assert named_columns("len(list_filter(Labels, lambda x: x = 'dog')) > 0") == {"labels"}


def test_each_clip_gets_the_subtitles_of_its_own_time(build, settings, tmp_path):
    cues = "1\n00:00:00,000 --> 00:00:00,400\nHello\n\n2\n00:00:00,600 --> 00:00:01,000\n{}\n"
    settings["input"] = write_csv(tmp_path / "two.csv", [("v0.mp4", "a"), ("v1.mp4", "b")])
    for word in ("there", "again"):
        (tmp_path / "v0.srt").write_text(cues.format(word))
        build(**settings, text__template="{caption} {subtitles}")
        captions = clipkiln.clips(settings["output"])["caption"].to_pylist()
        assert captions == ["a Hello", f"a {word}", "b", "b"]
