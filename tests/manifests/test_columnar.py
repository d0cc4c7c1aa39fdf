from clipkiln.manifests import Scan, ScanOptions
from clipkiln.manifests.columnar import to_record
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
