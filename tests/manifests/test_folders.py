import unicodedata

import pytest

from clipkiln.errors import UsageError
from clipkiln.manifests.media import frame_files


def test_sidecars_classes_and_splits(scan, put, tmp_path):
    for name in ("a.mp4", "a.avi", "._a.mp4", ".git/b.mp4", "ds/.clipkiln", "ds/b.mp4", "b.jpg"):
        put(name)
    put("a.txt", "one\r\ntwo\r\n".encode("utf-16"))
    put("a.avi.txt", "own")
    put("lost.txt", "lost")
    put(unicodedata.normalize("NFD", "train/high jump/é.MOV"))
    put("train/high jump/é.txt", "café".encode("cp1252"))
    (tmp_path / "train/loop").symlink_to(tmp_path)
    result = scan(tmp_path)
    assert result.get("source", "caption", "labels", "split") == [
        ("a.avi", "own", (), None),
        ("a.mp4", "one\ntwo", (), None),
        ("b.jpg", None, (), None),
        ("train/high jump/e\u0301.MOV", "café", ("high jump",), "train"),
    ]
    assert "1 caption files" in result.notes
    assert "lost.txt" in result.notes


def test_frame_folders_and_stills(scan, put, tmp_path):
    frames = [put(f"run/v1/img_{n}.jpg") for n in (1, 2, 10)]
    for name in ("run/v1/._img_1.jpg", "run/v1/flow_x_1.jpg", "cat/tom.png", "cat/felix.png"):
        put(name)
    for name in ("dog/1.jpg", "dog/2.jpg", "dog/1.txt"):
        put(name)
    put("run/v1.txt", "running")
    result = scan(tmp_path)
    stills = ["cat/felix.png", "cat/tom.png", "dog/1.jpg", "dog/2.jpg"]
    assert result.get("source") == [*stills, "run/v1"]
    assert result.get("caption", "labels")[-1] == ("running", ("run",))
    assert frame_files(str(tmp_path / "run/v1")) == list(map(str, frames))
    assert scan(tmp_path, format="frames").get("source") == ["cat", "dog", "run/v1"]
    assert "run/v1/img_2.jpg" in scan(tmp_path, format="images").get("source")


def test_globs_and_single_files(scan, put, tmp_path):
    video = put("in [1]/a/x.mp4")
    for name in ("a/y.avi", "b/z.mp4", "ds/.clipkiln", "ds/sub/w.mp4"):
        put(f"in [1]/{name}")
    put("in [1]/a/x.txt", "x")
    top = tmp_path / "in [1]"
    assert scan(top / "**/*.mp4").get("source", "caption") == [("a/x.mp4", "x"), ("b/z.mp4", None)]
    assert scan(top / "**").get("source") == ["a/x.mp4", "a/y.avi", "b/z.mp4"]
    assert scan(video).get("source", "path", "caption") == [("x.mp4", str(video), "x")]
    with pytest.raises(UsageError, match="No file matches"):
        scan(top / "*.webm")
    with pytest.raises(UsageError, match="does not exist"):
        scan(tmp_path / "gone.csv")


def test_several_inputs(scan, put, tmp_path):
    put("m/1.csv", "path\na.mp4")
    put("m/2.jsonl", '{"path": "b.mp4"}')
    result = scan(tmp_path / "m/*", put("list.txt", "c.mp4 1"))
    assert result.get("source") == ["a.mp4", "b.mp4", "c.mp4"]
    assert result.format == "csv, jsonl, video_list"


def test_hugging_face_videofolder(scan, put, tmp_path):
    put("train/metadata.csv", "file_name,text\n1.mp4,one\n")
    put("test/metadata.jsonl", '{"file_name": "1.mp4", "text": "two"}')
    result = scan(tmp_path)
    assert result.format == "videofolder"
    assert result.get("source", "path", "caption", "split") == [
        ("test/1.mp4", f"{tmp_path}/test/1.mp4", "two", "test"),
        ("train/1.mp4", f"{tmp_path}/train/1.mp4", "one", "train"),
    ]
