import numpy as np
import openpyxl
import pytest
from helpers import write_frames

import clipkiln
from clipkiln.annotations.edits import read_edits
from clipkiln.annotations.template import Template
from clipkiln.errors import UsageError
from clipkiln.records import Record
from clipkiln.store.outcomes import ClipOutcome, Outcome

PLAIN = 'source,start,end,drop,caption\nin/é.mp4,1.5,62.125,yes,\nin/é.mp4,,2,,"-x, ""y"""\n'
SAVED = {
    "plain": PLAIN.encode(),
    "with a mark and CRLF": PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
    "Unicode text": PLAIN.replace(",", "\t").replace("x\t", "x,").encode("utf-16"),
    "German Excel": (
        'Source;Start;End;Drop;Caption\r\nin\\é.mp4;1,5;62,125;WAHR;\r\n'
        './in/é.mp4;;2;;"\'-x, ""y"""\r\n;;;;\r\n'
    ).encode("cp1252"),
    "titled, with clocks": (
        'My edits\n\ncaption,drop,end time,start time,source,why\n'
        ',x,0:01:02.125,0:01.5,in/e\u0301.mp4,blur\n'
        '"-x, ""y""",,2 s,,in/é.mp4,\n'
    ).encode(),
}  # fmt: skip


def edits_of(tmp_path, data):
    (tmp_path / "edits.csv").write_bytes(data if isinstance(data, bytes) else data.encode())
    return read_edits(str(tmp_path / "edits.csv"))


def said(edits):
    spans = [(0, 1.5), (1, 2), (1, 3), (62.125, 63)]
    found = edits.of_record("in/é.mp4", None).of_clips(spans)
    return [(edit.drop, edit.caption) for edit in found]


EXPECTED = [(False, '-x, "y"'), (True, '-x, "y"'), (True, None), (False, None)]


@pytest.mark.parametrize("name", SAVED)
def test_a_drop_goes_by_overlap_and_a_caption_by_the_middle(tmp_path, name):
    assert said(edits_of(tmp_path, SAVED[name])) == EXPECTED


def test_a_workbook_reads_the_same(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["source", "start", "end", "drop", "caption"])
    book.active.append(["in/é.mp4", 1.5, 62.125, True, None])
    book.active.append(["in/é.mp4", None, 2, None, '-x, "y"'])
    book.save(tmp_path / "edits.xlsx")
    assert said(read_edits(str(tmp_path / "edits.xlsx"))) == EXPECTED


def test_a_later_row_wins_and_a_name_is_not_a_path(tmp_path):
    edits = edits_of(tmp_path, "source,start,end,drop\na.mp4,,,1\na.mp4,4,6,no\n")
    found = edits.of_record("a.mp4", None).of_clips([(0, 2), (4, 5), None])
    assert [edit.drop for edit in found] == [True, False, True]
    assert not edits.of("other/a.mp4")


@pytest.mark.parametrize("text", ["", "source,start,end,drop,caption\n"])
def test_no_rows_are_no_edits(tmp_path, text):
    assert edits_of(tmp_path, text).rows == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("source,drop\na.mp4,1\nb.mp4,maybe\n", r"edits.csv:3: The drop is 'maybe'\. Write yes"),
        ("source,start,end,drop\na.mp4,5,2,1\n", "edits.csv:2: The span ends at 2 s"),
        ("source,start,drop\na.mp4,soon,1\n", "edits.csv:2: The start is 'soon'"),
        ("source,drop\n,1\n", "edits.csv:2: The row has no source"),
        ("source,crop\na.mp4,0 0 640 360\n", "edits.csv:2: The crop is .* shares from 0 to 1"),
        ("source,remove\na.mp4,1\n", "Begin the file with the line source,start,end,drop,caption"),
        ("source,from,to,drop\na.mp4,1,2,1\n", "edits.csv:2: .*columns"),
    ],
)
def test_a_row_that_cannot_be_read_stops_the_build(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        edits_of(tmp_path, text)


def test_an_edit_without_a_clip_is_named(tmp_path):
    edits = edits_of(tmp_path, "source,start,end,caption\na.mp4,0,2,x\na.mp4,3,4,y\nb.mp4,,,z\n")
    clips = [ClipOutcome("", (1, 1, 1), span=(0, 3))]
    place = {"key": "", "manifest": "", "line": 0, "split": "", "fingerprint": ""}
    span, source = edits.notes([Outcome(source="a.mp4", clips=clips, **place)])
    assert "edits.csv:3" in span and "no such clip" in span
    assert "edits.csv:4" in source and "no source is called b.mp4" in source


def test_a_plan_judges_edits_by_the_scenes(tmp_path):
    """Without its cut, the video would be one clip, whose middle at 1.5 s is dropped."""
    frames = np.repeat(np.uint8([30, 220]), [16, 8])[:, None, None, None] + np.zeros(
        (32, 32, 3), "u1"
    )
    write_frames(tmp_path / "a.mp4", frames, fps=8)
    edits_of(tmp_path, "source,start,end,drop\na.mp4,0,2,yes\n")
    plan = clipkiln.plan(
        recipe="t2v", input=tmp_path / "a.mp4", output=tmp_path / "ds", text={"tokenizer": None},
        sampling={"name": "scenes", "num_frames": 24, "short": "keep"},
        edits=tmp_path / "edits.csv",
    )  # fmt: skip
    assert plan["samples"] == 1 and plan["buckets"][0]["frames"] == 8


def test_a_template_takes_columns_and_leaves_values_as_text():
    record = Record(source="a.mp4", path="", labels=("dog",), extra={"shot size": 2, "who": None})
    template = Template("{who}, {{x}} {caption} ({label}, {shot size})")
    assert template.fill(record, "{label}", {}) == "{x} {label} (dog, 2)"
    assert Template("{caption.__class__}").columns == {"caption.__class__"}
    assert Template("ohwx, {caption}").fill(record, None, {}) == "ohwx"
    for text in ("{caption", "{}", "{caption:>9}"):
        with pytest.raises(UsageError, match=r"text\.template=.* is not valid"):
            Template(text)


@pytest.mark.parametrize("cell", ["0.1 0 0.5 1", '"0.1,0,.5,1"', '"0,1 0 0,5 1"', "10% 0 50% 100%"])
def test_a_crop_is_four_shares(tmp_path, cell):
    assert edits_of(tmp_path, f"source,crop\na.mp4,{cell}\n").rows[0].crop == (0.1, 0, 0.5, 1)


def test_a_caption_stays_with_its_sample(tmp_path):
    rows = "source,start,end,caption,old_caption\na.mp4,0,1,first,\na.mp4,4,5,mended,a  typo\n"
    edits = edits_of(tmp_path, rows)

    def captions(listed, spans):
        return [edit.caption for edit in edits.of_record("a.mp4", listed).of_clips(spans)]

    assert captions("a typo", [(0, 1), (0.5, 1.5), (4, 5)]) == ["first", None, "mended"]
    assert captions("right", [(0, 1), (4, 5)]) == ["first", None]
    assert captions("a typo", [(0, 4), (4, 8), (8, 12)]) == ["first", "mended", None]
