"""Tars, zips and Parquet files as inputs."""

import io
import json
import os
import tarfile
import zipfile
from pathlib import Path

import helpers
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from clipkiln import files
from clipkiln.errors import UsageError
from clipkiln.files import fetching
from clipkiln.files.archives import index

MP4 = b"\0\0\0\x18ftypisom"


def tar(members):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as file:
        for name, content in members.items():
            data = content if isinstance(content, bytes) else content.encode()
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            file.addfile(entry, io.BytesIO(data))
    return buffer.getvalue()


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as file:
        for name, content in members.items():
            file.writestr(name, content)
    return buffer.getvalue()


def read(path):
    with files.open_binary(path) as stream:
        return stream.read()


def sample(key):
    return {f"{key}.mp4": key * 700, f"{key}.txt": f"about {key}"}


@pytest.mark.parametrize("pattern", ["", "*.tar", "s-{000..001}.tar"])
def test_webdataset_shards(scan, put, tmp_path, pattern):
    meta = json.dumps({"caption": "waves", "label": "sea", "start": 90, "who": {"id": "007"}})
    first = {"a.video.mp4": "A", "a.depth.mp4": "D", "a.jpg": "", "a.json": meta}
    put("s-000.tar", tar(first))
    put("s-001.tar", tar({"./a.mp4": "B", "./a.txt": "dusk", "./a.cls": "3"}))
    result = scan(tmp_path / pattern, paired=["depth"])
    more = {"depth": "s-000.tar/a.depth.mp4", "jpg": "s-000.tar/a.jpg"}
    assert result.get("source", "caption", "labels", "start", "extra") == [
        (
            "s-000.tar/a.video.mp4",
            "waves",
            ("sea",),
            None,
            {"start": 90, "who": {"id": "007"}} | more,
        ),
        ("s-001.tar/a.mp4", "dusk", (3,), None, {}),
    ]
    assert [read(path) for path in result.get("path")] == [b"A", b"B"]
    assert (read(result.get("files")[0]["paired.depth"]), result.questions) == (b"D", [])


def test_a_missing_shard_is_named(scan, put, tmp_path):
    put("0.tar", tar(sample("a")))
    with pytest.raises(UsageError, match=r"1\.tar does not exist"):
        scan(tmp_path / "{0..1}.tar")


def test_a_zip_reads_as_its_folder_does(scan, put):
    names = ["k/val/run/a.mp4", "k/train/ski/é.mp4", "__MACOSX/k/._a.mp4"]
    result = scan(put("k.zip", zipped(dict.fromkeys(names, "video"))))
    assert result.get("source", "labels", "split") == [
        ("k.zip/k/train/ski/é.mp4", ("ski",), "train"),
        ("k.zip/k/val/run/a.mp4", ("run",), "val"),
    ]
    result = scan(
        put("h.zip", zipped({"h/metadata.csv": "file_name,text\na.mp4,x", "h/a.mp4": "A"}))
    )
    assert (result.get("caption"), read(result.records[0].path)) == (["x"], b"A")


def test_an_archive_beside_its_unpacked_copy_is_skipped(scan, put, tmp_path):
    put("a.zip", zipped({"d/a.mp4": "A"}))
    put("d/a.mp4", "A")
    assert scan(tmp_path).get("source") == ["d/a.mp4"]


def test_a_table_names_members_of_the_archives_beside_it(scan, put):
    put("1.zip", zipped({"part/a.mp4": "A", "x/same.mp4": ""}))
    put("2.tar", tar({"b.mp4": "B", "c.mp4": "C", "y/same.mp4": ""}))
    result = scan(put("m.csv", "video\na.mp4\n2.tar/b.mp4\nc\nsame.mp4\n"))
    assert [read(path) for path in result.get("path")] == [b"A", b"B", b"C"]
    assert result.failed == [(5, "ambiguous_path")]


@pytest.mark.parametrize("as_struct", [True, False])
def test_parquet_with_the_videos_bytes(scan, tmp_path, as_struct):
    videos = [MP4 + bytes([number]) for number in range(5)]
    cells = [{"bytes": data, "path": "clip.mp4"} for data in videos] if as_struct else videos
    table = pa.table(
        {"file": list("vwxyz"), "clip": cells, "text": list("abcde"), "label": [1] * 5}
    )
    features = {"label": {"_type": "ClassLabel", "names": ["run", "ski"]}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    path = tmp_path / "test-00000-of-00001.parquet"
    pq.write_table(table.replace_schema_metadata(metadata), path, row_group_size=2)
    for result in (scan(path), scan(tmp_path)):
        assert [read(path) for path in result.get("path")] == videos
        assert result.get("caption", "labels", "split")[4] == ("e", ("ski",), "test")
        assert result.get("source")[4] == f"{path.name}/clip/000004{'/clip' * as_struct}.mp4"


def test_a_cut_tar_fails_its_own_members(scan, put, tmp_path):
    put("0.tar", tar(sample("a") | sample("b") | sample("c"))[: 2560 + 512 + 100])
    put("1.tar", tar(sample("d")))
    put("2.zip", zipped(sample("e"))[:-30])
    result = scan(tmp_path)
    assert result.get("source") == ["0.tar/a.mp4", "0.tar/b.mp4", "1.tar/d.mp4"]
    assert [(r.source, r.reason) for r in result.rejections] == [
        ("0.tar", "bad_archive"),
        ("2.zip", "bad_archive"),
    ]
    assert read(result.records[0].path) == b"a" * 700
    with pytest.raises(OSError, match=r"cut short.*0\.tar/b\.mp4"):
        files.Stamper().stamp(result.records[1].path)


def test_members_after_a_damaged_header_are_read(scan, put):
    data = bytearray(tar({f"{key}.mp4": key for key in "abc"}))
    data[1024:1100] = b"x" * 76
    result = scan(put("0.tar", bytes(data)))
    assert [read(path) for path in result.get("path")] == [b"a", b"c"]
    assert "damaged after a.mp4" in result.rejections[0].message


def test_a_changed_byte_in_a_zip_fails_its_member(put):
    data = zipped({"a.mp4": "A" * 99, "b.mp4": "B"}, zipfile.ZIP_STORED).replace(
        b"AAAA", b"AXAA", 1
    )
    path = put("0.zip", data)
    with pytest.raises(OSError, match="damaged"):
        files.digest(f"{path}/a.mp4")
    assert files.digest(f"{path}/b.mp4") == files.digest(str(put("b.mp4", "B")))


def test_hostile_members_are_refused(scan, put, tmp_path):
    put("0.tar", tar({"../../out.mp4": "x", "/abs/a.mp4": "A"}))
    put("1.zip", zipped({"bomb.mp4": bytes(65 << 20)}))
    result = scan(tmp_path)
    assert result.get("source") == ["0.tar/abs/a.mp4", "1.zip/bomb.mp4"]
    assert "'../../out.mp4', whose name leads outside" in result.rejections[0].message
    with pytest.raises(OSError, match="over 200 times"):
        files.local_copy(result.records[1].path, str(tmp_path))


def test_a_compressed_tar_is_refused_with_the_command(scan, put, tmp_path):
    path = put("my clips.tar.gz", b"\x1f\x8b")
    for given in (path, tmp_path):
        with pytest.raises(UsageError, match=f"tar -xf '{path}' -C {tmp_path}"):
            scan(given)


def test_only_a_new_or_changed_shard_is_opened_again(scan, put, tmp_path, monkeypatch):
    put("0.tar", tar(sample("a")))
    put("1.tar", tar(sample("b")))
    before = [files.Stamper().stamp(path) for path in scan(tmp_path).get("path")]
    put("1.tar", tar(sample("b") | sample("c")))
    opened, original = [], index.Archive.open
    monkeypatch.setattr(index.Archive, "open", lambda a: opened.append(a.path) or original(a))
    result = scan(tmp_path)
    after = [files.Stamper().stamp(path) for path in result.get("path")]
    assert result.get("caption") == ["about a", "about b", "about c"]
    assert (opened, after[0], after[1] == before[1]) == ([f"{tmp_path}/1.tar"], before[0], False)


def test_signed_shards_on_a_web_server(scan, web, tmp_path):
    for number, key in enumerate("ab"):
        (web.folder / f"{number}.tar").write_bytes(tar(sample(key)))
    web.admits = lambda request: "ticket=hunter2" in request.path
    result = scan(web.url + "/{0..1}.tar?ticket=hunter2")
    assert result.get("source", "caption") == [
        ("0.tar/a.mp4", "about a"),
        ("1.tar/b.mp4", "about b"),
    ]
    files.forget_archives()
    assert Path(files.local_copy(result.records[1].path, str(tmp_path))).read_bytes() == b"b" * 700


def test_members_build_as_files_do_and_a_dataset_is_an_input(build, scan, put, tmp_path):
    clips = {}
    for number in range(3):
        helpers.write_video(tmp_path / "v.mp4", first_id=100 * number, size=(32, 48))
        clips[number] = (tmp_path / "v.mp4").read_bytes()
        put(f"in/{number}.mp4", clips[number])
    put("in/s.tar", tar({"pad.txt": "x", "a.mp4": clips[0], "a.txt": "waves", "a.cls": "sea"}))
    put("in/s.zip", zipped({"b.mp4": clips[1]}))
    pq.write_table(pa.table({"video": [clips[2]]}), tmp_path / "in/s.parquet")
    settings = {"output": tmp_path / "ds", "transform.size": 32, "sampling.start": "center"}
    build(input=tmp_path / "in", frames="jpg", **settings)
    built = helpers.by_source(tmp_path / "ds")
    members = ["s.tar/a.mp4", "s.zip/b.mp4", "s.parquet/video/000000.mp4"]
    assert [built[name]["003.jpg"] for name in members] == [
        built[f"{n}.mp4"]["003.jpg"] for n in clips
    ]

    again = scan(tmp_path / "ds")
    (record,) = (r for r in again.records if r.extra["original_source"] == "s.tar/a.mp4")
    assert (len(again.records), record.caption, record.labels) == (6, "waves", ("sea",))
    frames = files.local_copy(record.path, str(tmp_path))
    assert Path(frames, "003.jpg").read_bytes() == built["s.tar/a.mp4"]["003.jpg"]
    assert len(os.listdir(frames)) == len(helpers.meta(built["0.mp4"])["frame_indices"])


def test_only_a_members_own_bytes_are_fetched_from_a_bucket(
    scan, s3, bucket, tmp_path, monkeypatch
):
    videos = {f"{number}.mp4": bytes([number]) * 500_000 for number in range(3)}
    s3.pipe({f"{bucket}/a.tar": tar(videos), f"{bucket}/b.zip": zipped({"b.mp4": "B"})})
    sizes, original = [], fetching.read_range
    monkeypatch.setattr(fetching, "read_range", lambda *a: sizes.append(a[2]) or original(*a))
    _, second, _, last = scan(bucket).get("path")
    copies = [Path(files.local_copy(path, str(tmp_path))).read_bytes() for path in (second, last)]
    assert copies == [videos["1.mp4"], b"B"]
    assert 500_000 < sum(sizes) < 1_000_000


def test_thumbnails_in_a_parquet_table_are_not_its_sources(scan, tmp_path):
    pq.write_table(pa.table({"path": ["a.mp4"], "thumb": [b"\x89PNG"]}), tmp_path / "m.parquet")
    assert scan(tmp_path / "m.parquet").get("source") == ["a.mp4"]
