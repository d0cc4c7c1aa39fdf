import datetime
import gzip
import json
import subprocess
import sys
import unicodedata

import openpyxl
import pytest

from clipkiln.errors import ClipkilnError, UsageError
from clipkiln.manifests import locate
from clipkiln.manifests.tabular.opening import table_rows
from clipkiln.records import Record


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ('b.mp4,"never closed,1,2', "bad_row"),
        ("b.mp4,one, two,1,2", "bad_row"),
        ("b.mp4,1,2", "bad_row"),
        (",x,1,2", "no_path"),
        ("b\0.mp4,x,1,2", "bad_path"),
        ("b.mp4,#REF!,1,2", "bad_row"),
        ("b.mp4,x,soon,2", "bad_time"),
        ("b.mp4,x,-1,2", "bad_time"),
        ("b.mp4,x,0:75,200", "bad_time"),
        ("b.mp4,x,1,1e999", "bad_time"),
        ('b.mp4,x,1,"1,234"', "bad_time"),
        ("b.mp4,x,2,2", "bad_span"),
        ("b.mp4,caf\udce9,1,2", "bad_encoding"),
        pytest.param(f"b.mp4,{'x' * 1_000_001},1,2", "cell_too_long", id="long"),
    ],
)
def test_a_bad_row_fails_alone(scan, put, row, reason):
    text = f'path,caption,start,end\na.mp4,été,1,2\n{row}\nc.mp4,c,1,2\nd.mp4,"d, e",1,2\n'
    result = scan(put("m.csv", text.encode("utf-8", "surrogateescape")))
    assert result.failed == [(3, reason)]
    assert result.get("caption", "line") == [("été", 2), ("c", 4), ("d, e", 5)]


def test_two_stray_quotes_swallow_no_rows(scan, put):
    result = scan(put("m.csv", 'path,caption\na.mp4,"open\nb.mp4,fine\nc.mp4,a nail of 5"\n'))
    assert result.failed == [(2, "bad_row")]
    assert result.get("caption") == ["fine", 'a nail of 5"']


def test_quotes_as_people_type_them(scan, put):
    text = 'path,caption,n\na.mp4 , "one, two" , 1\nb.mp4,"Stop" he says,2\n'
    assert scan(put("m.csv", text)).get("caption") == ["one, two", '"Stop" he says']


def test_titles_totals_and_repeated_headers(scan, put):
    text = "Cut from raw.mp4\npath,end\na.mp4,1\npath,end\nb.mp4,2\n# checked\nTotal,3\n"
    result = scan(put("m.csv", text))
    assert (result.get("source"), result.failed) == (["a.mp4", "b.mp4"], [])
    assert "header is on line 2" in result.notes


@pytest.mark.parametrize(
    ("caption", "encoding"),
    [
        ("собака бежит", "cp1251"),
        ("犬が浜辺を走る", "cp932"),
        ("一只狗在海滩上奔跑", "gb18030"),
        ("Pies biegnie przez trawę", "cp1250"),
        ("Kız ağaca tırmanıyor", "cp1254"),
    ],
)
def test_code_pages_are_read_in_tables_and_beside_videos(scan, put, caption, encoding):
    path = put("m.csv", f"path,caption\na.mp4,{caption}\n".encode(encoding))
    put("d/a.txt", caption.encode(encoding))
    assert scan(path, put("d/a.mp4").parent).get("caption") == [caption, caption]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16-be"])
def test_the_first_accent_may_come_late(scan, put, encoding):
    rows = f"a.mp4,{'plain ' * 9999}\n" * 20
    path = put("m.csv", f"path,caption\n{rows}b.mp4,Ein Hund läuft\n".encode(encoding))
    assert scan(path).get("caption")[-1] == "Ein Hund läuft"


def test_columns_and_templates(scan, put, tmp_path):
    path = put("m.csv", "Dir,n,text,title,from,len\n007,5,no,yes,0.1,0.2\n")
    roles = {"path": "{dir}/{n:03d}.mp4", "caption": "title", "start": "from", "duration": "len"}
    assert scan(path, columns=roles, root=str(tmp_path / "v")).get(
        "source", "path", "caption", "end", "extra"
    ) == [
        (
            "007/005.mp4",
            f"{tmp_path}/v/007/005.mp4",
            "yes",
            0.3,
            {"Dir": "007", "n": "5", "text": "no"},
        )
    ]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("path\na.mp4", {"columns": {"captoin": "x"}}, "Did you mean caption"),
        ("path,title\na.mp4,x", {"columns": {"caption": "titel"}}, "Did you mean title"),
        ("path\na.mp4", {"columns": {"path": "{path"}}, "no template"),
        ("path\na.mp4", {"format": "kinetcs"}, "Did you mean kinetics"),
        ("path\na.mp4", {"format": {"_target_": "no.such.Reader"}}, "cannot be made"),
        ("path\na.mp4", {"encoding": "hex"}, "Unknown encoding"),
        ("path\na.mp4", {"captions": "frist"}, "Did you mean first"),
        ("foo,bar\na.mp4,x", {}, "columns.path="),
        ("path,text,text\na.mp4,x,y", {}, "two columns are called text"),
        ("a.mp4,a dog\nb.mp4,a cat", {}, "columns.caption=2 or columns.label=2"),
        ("\n", {}, "is empty"),
        (gzip.compress(b"path\na.mp4", mtime=0), {}, "no known format"),
    ],
)
def test_usage_errors(scan, put, content, options, message):
    with pytest.raises(UsageError, match=message):
        scan(put("m.csv", content), **options)


def test_no_header(scan, put):
    assert scan(put("m.csv", "a.mp4,3\nb.mp4,0\n")).get("labels") == [(3,), (0,)]
    result = scan(put("m.csv", "a dog;a.mp4\n"), columns={"caption": "1"})
    assert result.get("source", "caption") == [("a.mp4", "a dog")]


@pytest.mark.parametrize("cell", ["['a b', 'it\\'s']", "['a b' \"it's\"]", '["a b", "it\'s"]'])
def test_lists_of_captions(scan, put, cell):
    path = put("m.tsv", f"path\tcaption\na.mp4\t{cell}\nb.mp4\t[1]\n")
    assert scan(path).get("caption") == ["a b", "it's", "[1]"]
    assert scan(path, captions="first").get("caption", "extra")[0] == (
        "a b",
        {"other_captions": ["it's"]},
    )


def test_labels_and_class_lists(scan, put):
    path = put("m.csv", 'path,label\na.mp4,1\nb.mp4,007\nc.mp4,"[0, 1]"\nd.mp4,\ne.mp4,2.0\n')
    assert scan(path).get("labels") == [(1,), ("007",), (0, 1), (), (2,)]
    result = scan(path, classes=str(put("names.txt", "high jump\nswim\n")))
    assert result.get("labels") == [("swim",), ("high jump", "swim"), ()]
    assert result.failed == [(3, "unknown_label"), (6, "unknown_label")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("c.txt", "1 a b\r\n2 c\r\n"),
        ("c.csv", "id,name\n1,c\n0,a b\n"),
        ("c.txt", "a b: 0\nc: 1\n"),
        ("c.json", '["a b", "c"]'),
        ("c.json", '{"c": "1", "a b": "0"}'),
        ("c.json", '{"0": "a b", "1": "c"}'),
    ],
)
def test_class_list_forms(scan, put, name, content):
    result = scan(put("m.csv", "path\na.mp4"), classes=str(put(name, content)))
    assert result.classes == {"a b": 0, "c": 1}


@pytest.mark.parametrize("budget", [0, 1000])
def test_paths_are_found_as_the_disk_spells_them(scan, put, monkeypatch, budget):
    monkeypatch.setattr(locate, "MAX_LISTED", budget)
    wanted = [put(unicodedata.normalize("NFD", "été/café.mp4")), put("v/007.MKV")]
    for name in ("v/007.jpg", "two.mp4", "two.avi"):
        put(name)
    url = "https://user:secret@example.invalid/a?sig=1"
    result = scan(put("m.csv", f"video\nété\\café.mp4\nv/007\ntwo\n{url}\n"))
    assert result.get("path") == [*map(str, wanted), url]
    assert result.get("source")[0] == "été\\café.mp4"
    assert result.failed == [(4, "ambiguous_path")]


def test_json_lines_fail_alone(scan, put):
    lines = [
        '{"path": "a.mp4", "score": NaN}',
        '{"path": "b.mp4", "caption": ',
        "[1]",
        '{"path": "b.mp4", "path": "c.mp4"}',
        '{"path": "b.mp4", "x": ' + "[" * 70 + "]" * 70 + "}",
        "[" * 100_000,
        '{"path": "b.mp4", "caption": "\\ud83d"}',
        '{"video": "z.mp4", "text": "late"}',
    ]
    result = scan(put("m.jsonl", "\n".join(lines)))
    assert [line for line, _ in result.failed] == [2, 3, 4, 5, 6, 7]
    assert result.get("caption", "extra") == [(None, {"score": None}), ("late", {})]


def test_json_entries_know_their_line(scan, put):
    path = put("m.json", json.dumps([{"path": "a.mp4"}, {"path": ""}], indent=1))
    assert scan(path).failed == [(5, "no_path")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("m.json", '[{"path": "a.mp4"},\n{"path": "b.m', "m.json:2: the JSON is damaged or cut"),
        ("m.json", '[{"path": "a.mp4"}', "damaged or cut"),
        pytest.param("m.json", "[" * 100_000, "nested more than 64", id="deep"),
        ("m.parquet", "PAR1 and no more", "damaged, cut short"),
        ("m.xlsx", "PK\x03\x04 and no more", "damaged, cut short"),
        ("m.csv", "path\na.mp4".encode("utf-16")[:-1], "cut short"),
    ],
)
def test_damaged_files(scan, put, name, content, message):
    with pytest.raises(ClipkilnError, match=message):
        scan(put(name, content))


def test_workbooks(scan, tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "m.xlsx"
    sheet = book.active
    sheet.append(["path", "start", "id"])
    sheet.append(["a.mp4", datetime.time(0, 1, 30, 500_000), 7])
    sheet.append(["b.mp4", datetime.time(1, 30)])
    sheet.append(["c.mp4", "=1+1"])
    sheet["C2"].number_format, sheet["B3"].number_format = "000", "h:mm"
    book.create_sheet("More").append(["video"])
    book.save(path)
    with pytest.raises(UsageError, match="sheet=Sheet or sheet=More"):
        scan(path)
    result = scan(path, sheet="Sheet")
    assert result.get("start", "extra") == [(90.5, {"id": "007"})]
    assert result.failed == [(3, "bad_time"), (4, "bad_row")]


def test_a_readers_own_class(scan, put, monkeypatch, tmp_path):
    put(
        "my_reader.py",
        "from clipkiln.records import Record\n"
        "class Words:\n"
        "    def __init__(self, ending): self.ending = ending\n"
        "    def read(self, manifest):\n"
        "        for _, line in manifest.lines():\n"
        "            yield Record(source=line, path=manifest.locate(line + self.ending))\n",
    )
    monkeypatch.syspath_prepend(tmp_path)
    path = put("m.odd", "a")
    result = scan(path, format={"_target_": "my_reader.Words", "ending": ".avi"})
    expected = Record(source="a", path=f"{tmp_path}/a.avi", manifest=str(path), line=1)
    assert result.records == [expected]


def test_importing_is_light():
    heavy = "{'pyarrow', 'openpyxl', 'torch', 'prefect', 'hydra', 'numpy'}"
    code = f"import sys, clipkiln.manifests; sys.exit(sorted({heavy} & set(sys.modules)) or 0)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_merged_cell_holds_for_all_its_rows(scan, tmp_path):
    book = openpyxl.Workbook()
    for row in (["path", "label"], ["a.mp4", "run"], ["b.mp4"], ["c.mp4"]):
        book.active.append(row)
    book.active.merge_cells("B2:B3")
    book.save(tmp_path / "m.xlsx")
    assert scan(tmp_path / "m.xlsx").get("labels") == [("run",), ("run",), ()]


def test_rows_of_units_and_totals_are_no_rows_of_a_users_table(put):
    path = put("edits.csv", "source,start\n,(s)\n007,1.5\nTotal,1.5\n")
    assert list(table_rows(str(path), "source")) == [(3, {"source": "007", "start": "1.5"})]
