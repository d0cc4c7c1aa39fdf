import csv
import io
import math
import random
import re
import statistics

import pyarrow as pa
import pyarrow.parquet
import pytest
from helpers import write_csv
from places import REAL, needs_real

from clipkiln.errors import ClipkilnError
from clipkiln.manifests import Scan, ScanOptions, columnar
from clipkiln.manifests.columnar import to_record
from clipkiln.manifests.tabular import blocks
from clipkiln.records import Record, Rejection


def test_tables_hold_the_records_without_secrets(put):
    path = put(
        "clips.csv",
        "path,caption,start,camera\na.mp4,Waves,1.5,left\n,x,,\nhttps://u:pw@host/b.mp4,,,\n",
    )
    scan = Scan([str(path)], ScanOptions())
    rejection, table = scan.tables()
    assert isinstance(rejection, Rejection)
    first, second = (to_record(**row) for row in table.to_pylist())
    assert first == Record(
        source="a.mp4", path=str(path.parent / "a.mp4"), manifest=str(path), line=2,
        caption="Waves", start=1.5, extra={"camera": "left"},
    )  # fmt: skip
    assert (second.source, second.path) == ("https://host/b.mp4", "https://u:pw@host/b.mp4")
    assert (scan.uncaptioned, scan.extra_columns, scan.segmented) == (1, {"camera"}, False)


def _state(scan):
    names = "formats classes questions labels splits segmented extra_columns uncaptioned"
    return [getattr(scan, name) for name in names.split()], sorted(scan.notes)


def _flat(items):
    items = list(items)
    rows = [row for one in items if isinstance(one, pa.Table) for row in one.to_pylist()]
    return rows, [one for one in items if isinstance(one, Rejection)]


@pytest.fixture
def compare(monkeypatch):
    """Asserts that both paths read a file alike. Returns the share of rows that Arrow read."""
    # The URLs are made up, so nothing may look for them.
    monkeypatch.setattr("clipkiln.files.objects.walk", lambda url: iter(()))
    monkeypatch.setattr("clipkiln.files.objects.find", lambda url: None)
    fast, merged = [], columnar.merged
    monkeypatch.setattr(columnar, "merged", lambda a, b: fast.append(len(a)) or merged(a, b))

    def run(path, **options):
        fast.clear()
        by_row, by_block = (Scan([str(path)], ScanOptions(**options)) for _ in range(2))
        try:
            entries = list(by_row)
        except ClipkilnError as error:
            with pytest.raises(ClipkilnError, match=re.escape(str(error))):
                list(by_block.tables())
            return 0
        rows, rejections = _flat(by_block.tables())
        assert [to_record(**row) for row in rows] == [e for e in entries if isinstance(e, Record)]
        assert (rows, rejections) == _flat(columnar.batched(entries))
        assert _state(by_block) == _state(by_row)
        return sum(fast) / max(len(rows), 1)

    return run


_ODD = [
    "", " ", "\xa0x\u2003", "a,b", "a;b|c\td", 'say "hi"', '"', '"open', 'shut"', "two\nlines",
    "x\nb.mp4,y\nz", "x\n\ny\r\nz\r", "back\\slash", "\x00", "\x07\x7f", "\x1a", "\ufeffx", "\x1cx",
    "\u2028é猫😀", "#N/A", "# note", "['a', 'b']", "[1, 2]", "[]", "-1", "007", "1.0", "nan", "NA",
    "1e3", "1,5", "0:05", "0", "0.00001", ".5", "5.", "12345678901.5", "٣", "Total", "path",
    "./a.mp4", "../a.mp4", "a//b.mp4", "a/./b.mp4", "/abs/a b.MP4", "//a.mp4", "~/a.mp4", "é.mp4",
    "a\\b.mp4", "c:/a.mp4", "s3://bucket/a.mp4", "http://host:80/a.mp4", "s3://u:pw@bucket/a.mp4",
    "see https://host/a.mp4?token=abc", "a.mp4?sig=1", "a#1.mp4", "id7", " a.mp4 ", "a.m\u212av",
]  # fmt: skip
_USUAL = {
    "path": lambda rng: f"part{rng.randrange(3)}/{rng.randrange(999)}.mp4",
    "caption": lambda rng: rng.choice(["A dog runs", "Waves, at dusk", 'A 5" nail', ""]),
    "label": lambda rng: rng.choice(["cat", "dog", "Cat", "1"]),
    "split": lambda rng: rng.choice(["train", "val", ""]),
    "start": lambda rng: rng.choice([0.0, 1.0, round(rng.random(), 3), rng.random()]),
    "end": lambda rng: 1 + rng.expovariate(0.01),
    "score": lambda rng: rng.choice(
        [None, math.nan, -0.0, -rng.random() * 10 ** rng.randint(-7, 17)]
    ),
    'a "note"': lambda rng: rng.choice(["x", " y ", None]),
    "count": lambda rng: rng.randrange(-5, 5),
    "seen": lambda rng: rng.random() < 0.5,
    "": lambda rng: rng.choice(["3", ""]),
}


def _rows(rng, odd):
    names = ["path", *rng.sample(list(_USUAL)[1:], rng.randrange(7))]
    rng.shuffle(names)
    rows = [[_USUAL[name](rng) for name in names] for _ in range(80)]
    for row in rows[10:]:
        for index, cell in enumerate(row):
            if rng.random() < 0.06 and odd(cell):
                row[index] = rng.choice(_ODD)
    return names, rows


@pytest.mark.parametrize("seed", range(2))
def test_arrow_reads_any_csv_as_the_row_reader_does(seed, put, compare, monkeypatch):
    rng, shares = random.Random(seed), []
    for number in range(10):
        monkeypatch.setattr(blocks, "BLOCK_CHARACTERS", rng.choice([700, 1 << 20]))
        names, rows = _rows(rng, odd=lambda cell: True)
        stream, separator = (
            io.StringIO(rng.choice(["", "\ufeff", "My clips\n\n"])),
            rng.choice(",,;\t|"),
        )
        stream.seek(0, io.SEEK_END)
        writer = csv.writer(stream, delimiter=separator, quoting=rng.choice([0, 0, csv.QUOTE_ALL]))
        writer.writerow(names)
        for row in rows:
            unquoted = rng.choice(["", " "]).join(f"{separator}{cell}" for cell in row)[1:]
            if rng.random() < 0.1:
                stream.write(
                    rng.choice([unquoted, unquoted, "", "x\udcff", separator.join(names)]) + "\n"
                )
            else:
                writer.writerow(row)
        data = stream.getvalue().encode(errors="surrogateescape")[: rng.choice([None, -2, -4])]
        options = {
            "root": rng.choice([None, "/", "s3://bucket/top/", "https://host/top?sig=1"]),
            "classes": rng.choice([None, str(put("names.txt", "cat\ndog\n"))]),
        }
        shares.append(compare(put(f"{number}.csv", data), encoding="utf-8", **options))
    assert statistics.median(shares) > 0.3


@pytest.mark.parametrize("root", [None, "/", 'a "b"', "s3://bucket/top/", "https://host/t?sig=1"])
def test_arrow_finds_paired_files_as_the_row_reader_does(root, tmp_path, compare):
    cells = [f"d/{number}.mp4" for number in range(150)] + [c for c in _ODD if "\0" not in c]
    rows = [(f"{number}.mp4", cell, "m.png") for number, cell in enumerate(cells)]
    path = write_csv(tmp_path / "clips.csv", rows, ("path", "depth", "My Mask"))
    assert compare(path, root=root, paired=["depth", "My Mask"], encoding="utf-8") > 0.3


@pytest.mark.parametrize("seed", range(2))
def test_arrow_reads_any_parquet_as_the_row_reader_does(seed, tmp_path, compare, monkeypatch):
    rng, shares = random.Random(seed), []
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 50)
    for _ in range(10):
        names, rows = _rows(rng, odd=lambda cell: isinstance(cell, str))
        columns = [pa.array(column) for column in zip(*rows, strict=True)]
        other = {pa.float64(): pa.float32(), pa.string(): pa.dictionary(pa.int32(), pa.string())}
        columns = [
            one.cast(rng.choice([one.type, other.get(one.type, one.type)])) for one in columns
        ]
        if rng.random() < 0.1:
            names, columns = [*names, "tags"], [*columns, pa.array([["a"]] * len(rows))]
        pyarrow.parquet.write_table(pa.table(columns, names), tmp_path / "clips.parquet")
        shares.append(compare(tmp_path / "clips.parquet"))
    assert statistics.median(shares) > 0.3


def test_only_the_first_rows_of_a_clean_table_are_read_one_by_one(put, compare):
    rows = "".join(f'v/{n}.mp4,"Waves, {n}",sea,train,{n},{n}.5,x\n' for n in range(1000))
    assert compare(put("clips.csv", "path,caption,label,split,start,end,camera\n" + rows)) == 0.995


@needs_real
def test_arrow_reads_the_public_tables_as_the_row_reader_does(put, compare):
    shares = []
    for path in sorted((REAL / "manifests").rglob("*.csv")):
        header, _, rows = path.read_bytes().partition(b"\n")
        shares += [compare(path), compare(put(path.name, b"\n".join([header, *[rows] * 8])))]
    assert max(shares) > 0.7
