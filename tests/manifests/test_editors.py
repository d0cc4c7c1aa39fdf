"""What editors, labellers and downloaders write."""

import json
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from clipkiln.errors import BadInput, UsageError
from clipkiln.manifests.options import Purpose
from clipkiln.manifests.subtitles import read_cues, text_between
from clipkiln.records import Segment

SCENES = """Timecode List:,00:00:02.000
Scene Number,Start Frame,Start Timecode,Start Time (seconds),End Frame,End Timecode,End Time (seconds)
1,1,00:00:00.000,0.000,20,00:00:02.000,2.000
2,21,00:00:02.000,2.000,40,00:00:04.000,4.000
"""  # noqa: E501
SRT = "1\r\n00:00:00,000 --> 00:00:02,000\r\n<i>Hello,</i>\r\nyou\r\n\r\n"
SRT += "2\r\n00:00:02,000 --> 00:00:04,000\r\n{\\an8}42\r\n"
EDL = """TITLE: Cut
FCM: NON-DROP FRAME

001  AX       V     C        01:00:01:05 01:00:02:00 00:00:00:00 00:00:00:20
* FROM CLIP NAME:  a b.mov
002  AX       AA    C        01:00:01:05 01:00:02:00 00:00:00:00 00:00:00:20
* FROM CLIP NAME:  a b.mov
003  BL       V     C        00:00:00:00 00:00:01:00 00:00:00:20 00:00:01:20
004  AX       V     C        01:00:02:00 01:00:02:00 00:00:01:20 00:00:01:20
004  AX       V     D    010 00:00:03:00 00:00:04:10 00:00:01:20 00:00:03:05
* FROM CLIP NAME:  a b.mov
* TO CLIP NAME:  c.mov
"""


def write_clock(path, rate, timecode=None):
    with av.open(str(path), "w") as file:
        file.metadata.update({"timecode": timecode} if timecode else {})
        stream = file.add_stream("mpeg4", rate)
        stream.height = stream.width = 16
        for _ in range(3):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), "u1"))))
        file.mux(stream.encode(None))


@pytest.mark.parametrize(
    ("name", "content", "captions"),
    [
        ("my trip-Scenes.csv", SCENES, [None, None]),
        ("my trip.mp4.csv", "0,2,ferry\n2,4,gulls\n", ["ferry", "gulls"]),
        ("my trip.csv", "Start,End,Name\n0,2,ferry\n2,4,\n", ["ferry", None]),
        (
            "my trip.txt",
            "0.000000\t2.000000\tferry\n2.000000\t4.000000\tgulls\n",
            ["ferry", "gulls"],
        ),
        ("my trip.en.srt", SRT, ["Hello, you", "42"]),
    ],
)
def test_a_cut_list_belongs_to_its_namesake(scan, put, name, content, captions):
    for video in ("my.mp4", "my trip.mp4", "other.mp4"):
        put(video)
    result = scan(put(name, content))
    assert result.get("source", "start", "end") == [("my trip.mp4", 0, 2), ("my trip.mp4", 2, 4)]
    assert (result.get("caption"), result.questions) == (captions, [])
    assert scan(put(name, content), columns={"path": "other.mp4"}).get("source")[0] == "other.mp4"


def test_a_cut_list_without_a_namesake_asks_for_its_video(scan, put):
    with pytest.raises(UsageError, match=r"names no video.*columns\.path="):
        scan(put("cuts.csv", "0.5,2.5,ferry\n"))


def test_a_cut_list_in_the_input_folder_is_a_question(scan, put, tmp_path):
    put("a.mp4")
    path = put("a-Scenes.csv", SCENES)
    assert f"input={path}" in scan(tmp_path).questions[0]
    assert scan(tmp_path, format="folder").questions == []


def test_an_edl_counts_from_each_videos_first_timecode(scan, put, tmp_path):
    write_clock(tmp_path / "a b.mov", 25, "01:00:00:00")
    write_clock(tmp_path / "c.mov", 20)
    result = scan(put("cut.edl", EDL))
    assert result.get("source", "start", "end") == [("a b.mov", 1.2, 2), ("c.mov", 3, 4.5)]


def test_drop_frame_timecodes(scan, put, tmp_path):
    write_clock(tmp_path / "a.mov", Fraction(30000, 1001))
    rows = ["00:01:00;02,00:10:00;00", "00:01:00:02,00:10:00:00", "00:00:00:45,00:00:09:00"]
    result = scan(put("m.csv", "path,start,end\n" + "".join(f"a.mov,{row}\n" for row in rows)))
    frames = np.array(result.get("start", "end")) * 30000 / 1001
    np.testing.assert_allclose(frames, [[1800, 17982], [1802, 18000]])
    assert result.failed == [(4, "bad_time")]


def test_subtitles_beside_a_video(scan, put, tmp_path):
    put("a.mp4"), put("b.mp4"), put("a.de.srt")
    path = put("a.en.srt", SRT)
    first, second = scan(tmp_path).records
    assert (first.files, second.files) == ({"subtitles": str(path)}, {})
    assert scan(put("m.csv", "path\na.mp4")).get("files") == [first.files]
    spans = [(0, 4), (0.2, 0.6), (1.9, 4), (4, 5)]
    assert [text_between(read_cues(str(path)), *span) for span in spans] == [
        "Hello, you 42",
        "Hello, you",
        "42",
        "",
    ]
    put("a.en.srt", SRT + "more")
    assert scan(tmp_path).records[0].subtitles_stamp != first.subtitles_stamp


def test_webvtt_loses_its_notes_and_its_scrolling(put):
    text = (
        "WEBVTT\nKind: captions\n\nintro\n00:01.000 --> 00:02.000 align:start\n"
        "<v Ann>fish<00:00:01.500><c> &amp; chips</c>\n\nNOTE not said\n\n"
        "00:02.000 --> 00:03.000\nfish &amp; chips\nplease\n"
    )
    assert read_cues(str(put("a.vtt", text))) == [(1, 2, "fish & chips"), (2, 3, "please")]
    with pytest.raises(BadInput, match=r"b\.srt: it has no times"):
        read_cues(str(put("b.srt", "<html>")))


def test_label_studio_counts_frames_from_one(scan, put):
    value = {"ranges": [{"start": 3, "end": 20}], "timelinelabels": ["rowing"]}
    data = {"video": "/data/upload/1/0a1b2c3d-a.mp4"}
    skipped = {"was_cancelled": True, "result": [{"value": value}]}
    for task in (
        data | {"id": 1, "mine": [value], "annotator": 1, "annotation_id": 1},
        {"id": 1, "data": data, "annotations": [{"result": [{"value": value}]}, skipped]},
    ):
        result = scan(put("t.json", json.dumps([task])))
        assert result.get("source", "first_frame", "frame_count", "labels") == [
            ("a.mp4", 2, 18, ("rowing",))
        ]
        assert result.questions == []


def test_coin_steps(scan, put):
    step = {"id": "10", "segment": [0.5, 2], "label": "tie"}
    video = {"class": "Moor", "start": 0.4, "end": 5, "annotation": [step]}
    result = scan(put("c.json", json.dumps({"database": {"a": video}})))
    assert result.get("labels", "start", "segments") == [
        (("Moor",), None, (Segment(0.5, 2, "tie"),))
    ]


def test_one_hot_labels(scan, put):
    result = scan(put("a.csv", "video,row,fire,is_hdr\na.mp4,1,0,1\nb.mp4,1.0,1,0\nc.mp4,0,0,0\n"))
    assert (result.get("labels"), result.classes) == (
        [("row",), ("row", "fire"), ()],
        {"row": 0, "fire": 1},
    )
    dirty = scan(put("d.csv", "video,row,fire\na.mp4,x,0\nb.mp4,1e+00,0\nc.mp4,0,1\n"))
    assert (dirty.get("labels"), dirty.failed) == ([("row",), ("fire",)], [(2, "bad_row")])
    vectors = put("b.csv", 'video,label\na.mp4,"[1, 0, 0]"\nb.mp4,[0. 1. 1.]\n')
    assert scan(vectors).get("labels") == [(0,), (1, 2)]
    assert scan(put("c.csv", "video,text,night,rain\na.mp4,x,1,0\n")).get("labels") == [()]


def test_unused_captions_and_labels_stop_only_a_build_that_needs_them(scan, put):
    captions = put("a.csv", "path,summary\na.mp4,a ferry leaves the pier\n")
    assert "set columns.caption=summary" in scan(captions).questions[0]
    assert scan(captions, purpose=Purpose(captions=False)).questions == []
    assert scan(captions, columns={"caption": ""}).questions == []
    labels = put("b.csv", "path,text,genre\na.mp4,x,drama\n")
    assert scan(labels).questions == []
    assert "set columns.label=genre" in scan(labels, purpose=Purpose(captions=False)).questions[0]


def test_no_other_path_is_advised_for_files_that_are_found(scan, put):
    put("videos/a.mp4")
    video = {"annotations": [{"segment": [1, 2], "label": "rowing"}]}
    assert "not used" not in scan(put("m.json", json.dumps({"database": {"a": video}}))).notes


def test_json_beside_a_video_gives_columns(scan, put, tmp_path):
    for name in ("a.MOD", "a.jpg", "b.mp4", "b-thumb.png", "c.mp4"):
        put(name)
    put("a.txt", "waves")
    put("a.json", '{"text": "other", "score": 5.5, "split": "Val"}')
    put("b.info.json", '{"id": "x", "cookies": "k=1", "formats": [{}], "description": "Like!"}')
    put("c.json", '{"caption": "cut sh')
    result = scan(tmp_path)
    assert result.get("source", "caption", "split", "extra") == [
        ("a.MOD", "waves", "val", {"text": "other", "score": 5.5}),
        ("b.mp4", None, None, {"id": "x", "upload_description": "Like!"}),
    ]
    assert result.failed == [(3, "bad_row")]


def test_photos_are_no_clip(scan, put, tmp_path):
    for number in range(4):
        for name, size in (
            ("mixed/{}.png", 8 + number % 2),
            ("cam/IMG_400{}.png", 8),
            ("clip/{}.png", 8),
        ):
            Image.new("RGB", (size, 8)).save(put(name.format(number)))
    folders = [source.partition("/")[0] for source in scan(tmp_path).get("source")]
    assert folders == ["cam"] * 4 + ["clip"] + ["mixed"] * 4


def test_a_class_folder_outranks_a_category_and_objects_stay_columns(scan, put, tmp_path):
    put("rowing/a.mp4")
    put("rowing/a.json", json.dumps(meta := {"category": "Sports", "text": {"en": "x"}}))
    assert scan(tmp_path).get("labels", "caption", "extra") == [(("rowing",), None, meta)]
    assert scan(tmp_path, columns={"label": "category"}).get("labels") == [("Sports",)]
