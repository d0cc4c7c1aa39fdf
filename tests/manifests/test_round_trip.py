"""Records written by other libraries, in the forms that people save, read back unchanged."""

import csv
import io
import json

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clipkiln.manifests.tabular import jsons

HEADER = ["Video Path", "CAPTION", "label", "Start", "end", "id"]
words = st.text("abcXYZ é’'-_()", max_size=10).map(lambda text: f"a{text}z")
captions = st.text("ab ,;|\t\"'\n\\é€[]{}#", max_size=25).map(lambda text: f"{text}.x".strip())
rows = st.lists(
    st.tuples(
        st.builds("{}/{}.mp4".format, words, words),
        captions,
        words,
        st.integers(0, 9_000_000),
        st.integers(1, 90_000),
        st.sampled_from(["007", "-1hTK0wGrTg", "1e5", "NaN"]),
    ),
    min_size=1,
    max_size=5,
)
TIMES = {
    "seconds": lambda ms: f"{ms // 1000}.{ms % 1000:03}",
    "clock": lambda ms: (
        f"{ms // 3600000}:{ms // 60000 % 60:02}:{ms // 1000 % 60:02}.{ms % 1000:03}"
    ),
    "iso": lambda ms: f"PT{ms // 60000}M{ms // 1000 % 60}.{ms % 1000:03}S",
}


def typed(rows):
    return [[p, c, label, a / 1000, (a + n) / 1000, id_] for p, c, label, a, n, id_ in rows]


def check(result, rows, folder):
    assert result.rejections == []
    assert result.get("path", "caption", "labels", "start", "end", "extra") == [
        (str(folder / path), caption, (label,), start, end, {"id": id_})
        for path, caption, label, start, end, id_ in typed(rows)
    ]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("round trip")


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(
    rows=rows,
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]),
    delimiter=st.sampled_from(",;\t|"),
    newline=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    time=st.sampled_from(sorted(TIMES)),
    habits=st.sets(st.sampled_from(["title", "blanks", "padding", "backslashes", "cp1252"])),
)
def test_delimited(scan, folder, rows, encoding, delimiter, newline, quoting, time, habits):
    stream = io.StringIO()
    writer = csv.writer(stream, delimiter=delimiter, lineterminator=newline, quoting=quoting)
    if "title" in habits:
        writer.writerows([["Café clips, week 3; final"], []])
    writer.writerow(HEADER)
    lines = []
    for path, caption, label, start, length, id_ in rows:
        span = [TIMES[time](start), TIMES[time](start + length)]
        span = [each.replace(".", ",") for each in span] if delimiter == ";" else span
        path = path.replace("/", "\\") if "backslashes" in habits else path
        cells = [path, caption, label, *span, id_]
        if "blanks" in habits:
            writer.writerows([[], [""] * 6])
        lines.append(stream.getvalue().count("\n") + 1)
        writer.writerow([f" {cell}  " for cell in cells] if "padding" in habits else cells)
    text = stream.getvalue()
    named = "cp1252" if "cp1252" in habits else None  # Random letters show no language.
    (folder / "m.csv").write_bytes(text.encode(named or encoding))
    result = scan(folder / "m.csv", encoding=named)
    check(result, rows, folder)
    assert result.get("line") == lines


@settings(derandomize=True, deadline=None, max_examples=80, database=None)
@given(
    rows=rows,
    form=st.sampled_from(["lines", "array", "wrapped", "columns"]),
    indent=st.sampled_from([None, 2]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    chunk=st.integers(1, 40),
)
def test_json(scan, folder, rows, form, indent, encoding, chunk):
    items = [dict(zip(HEADER, row, strict=True)) for row in typed(rows)]
    documents = {
        "array": items,
        "wrapped": {"version": 1.25, "data": items},
        "columns": {name: {n: item[name] for n, item in enumerate(items)} for name in HEADER},
    }
    if form == "lines":
        text = "\r\n\r\n".join(map(json.dumps, items))
    else:
        text = json.dumps(documents[form], indent=indent, ensure_ascii=False)
    (folder / "m.json").write_bytes(text.encode(encoding))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jsons, "_CHUNK", chunk)
        check(scan(folder / "m.json"), rows, folder)


@settings(derandomize=True, deadline=None, max_examples=15, database=None)
@given(rows=rows)
def test_parquet_and_xlsx(scan, folder, rows):
    items = [dict(zip(HEADER, row, strict=True)) for row in typed(rows)]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(items), folder / "m.parquet")
    check(scan(folder / "m.parquet"), rows, folder)
    book = openpyxl.Workbook()
    for row in [["Clips"], [], HEADER, *typed(rows)]:
        book.active.append(row)
    book.save(folder / "m.xlsx")
    check(scan(folder / "m.xlsx"), rows, folder)
