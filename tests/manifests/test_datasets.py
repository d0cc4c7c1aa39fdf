"""Public datasets' layouts, on small files written here."""

import json

import pytest

from clipkiln.errors import ClipkilnError, UsageError
from clipkiln.records import Segment


def test_kinetics_files_are_already_cut(scan, put):
    wanted = [put("high jump/-a_000007_000017.mp4"), put("b_000000_000010.webm")]
    text = "label,youtube_id,time_start,time_end\nhigh jump,-a,7,17\nswim,b,0,10\nswim,c,x,1\n"
    result = scan(put("k.csv", text))
    assert result.get("path", "start", "end") == [(str(path), None, None) for path in wanted]
    assert result.failed == [(4, "bad_row")]


def test_panda_captions_never_shift(scan, put):
    spans = "\"[['0:00:01', '0:00:02'], ['0:00:09', '0:00:03'], ['0:01:11.905', '0:02:00']]\""
    text = f"videoID,url,timestamp,caption\na,u,{spans},\"['x', 'y', 'z']\"\nb,u,{spans},['x']\n"
    result = scan(put("p.csv", text))
    assert result.get("caption", "start") == [("x", 1), ("z", 71.905)]
    assert result.failed == [(2, "bad_span"), (3, "bad_row")]


def test_open_sora_plan_lists(scan, put):
    small, still = put("v/a_resize_1080p.mp4"), put("i/b.jpg")
    put("v.json", json.dumps([{"path": "a.mp4", "cap": ["x", "y"], "frame_idx": "5:70"}]))
    put("i.json", json.dumps([{"path": "b.jpg", "cap": "z"}]))
    result = scan(put("data.txt", "v,v.json\n\ni, i.json"), captions="first")
    assert result.get("source", "path", "caption", "first_frame", "frame_count") == [
        ("a.mp4", str(small), "x", 5, 65),
        ("b.jpg", str(still), "z", None, None),
    ]


def test_openvid(scan, put):
    result = scan(put("o.csv", "video,caption,aesthetic score,motion score,frame\na.mp4,x,5,1,99"))
    assert (result.format, result.get("caption", "frame_count")) == ("openvid", [("x", None)])


def test_activitynet_keeps_odd_segments(scan, put):
    video = put("abcdefghijk.mkv")
    odd = {"duration": 9, "subset": "training", "annotations": [{"segment": [3, 3], "label": "a"}]}
    database = {"abcdefghijk": odd, "bad": {"annotations": [{"segment": [1]}]}}
    result = scan(put("a.json", json.dumps({"taxonomy": [{"id": 1}], "database": database})))
    assert result.get("path", "segments", "split") == [
        (str(video), (Segment(3, 3, "a"),), "training")
    ]
    assert result.failed == [(1, "bad_span")]
    assert "kept as written" in result.notes


@pytest.mark.parametrize(
    ("prompts", "expected"),
    [
        ("x\n\nz\n\n", ["x", None, "z"]),
        ("x\n\ny\n\nz", ["x", "y", "z"]),
        ("x\nz\n", None),
        ("x\nz\n\n", None),
        ("x\ny\ny2\nz", None),
    ],
)
def test_paired_lists_never_shift(scan, put, prompts, expected):
    path = put("videos.txt", "a.mp4\nb b.mp4\nc.mp4\n")
    put("prompt.txt", prompts)
    if expected:
        assert scan(path).get("caption") == scan(path.parent).get("caption") == expected
    else:
        with pytest.raises(ClipkilnError, match="do not line up"):
            scan(path)


def test_video_lists(scan, put):
    text = "path label\nmy clip 2.mp4 3\n\n# note\nb.pkl\nc.mp4\t0\nd.mp4 oops\n"
    result = scan(put("l.txt", text))
    assert result.get("source", "labels") == [
        ("my clip 2.mp4", (3,)),
        ("b.pkl", ()),
        ("c.mp4", (0,)),
    ]
    assert result.failed == [(7, "bad_row")]


def test_words_after_a_path_need_a_role(scan, put):
    path = put("l.txt", "a.mp4 playing guitar\n")
    with pytest.raises(UsageError, match="caption or a label"):
        scan(path)
    assert scan(path, columns={"label": "2"}).get("labels") == [("playing guitar",)]


@pytest.mark.parametrize(
    ("line", "frames", "name", "expected"),
    [
        ("x.mp4 5 3", None, "video_list", (None, None, (5, 3))),
        ("x.mp4 5 3", 5, "rawframes", (0, 5, (3,))),
        ("x.mp4 5 3 1", 5, "rawframes", (0, 5, (3, 1))),
        ("x.mp4 2 5 127", 10, "rawframes_offset", None),
        ("x.mp4 0 5 127", 10, "rawframes_offset", (0, 5, (127,))),
    ],
)
def test_the_disk_settles_what_numbers_mean(scan, put, line, frames, name, expected):
    path = put("l.txt", line)
    with pytest.raises(UsageError, match=f"several ways.* format={name} "):
        scan(path)
    for file in ["x.mp4"] if frames is None else [f"x.mp4/{n}.jpg" for n in range(frames)]:
        put(file)
    if expected is None:
        with pytest.raises(UsageError, match="format=rawframes_offset"):
            scan(path)
        expected = (2, 5, (127,))
        result = scan(path, format=name)
    else:
        result = scan(path)
    assert (result.format, result.get("first_frame", "frame_count", "labels")) == (name, [expected])


def test_ucf101_counts_from_one_and_mmaction_from_zero(scan, put):
    path = put("trainlist01.txt", "B/a.avi 2\nB/b.avi 2\nB/c.avi 1\n")
    result = scan(path)
    assert (result.classes, result.failed) == ({"B": 1}, [(3, "unknown_label")])
    put("classInd.txt", "1 A\n2 B\n3 C\n")
    assert scan(put("trainlist02.txt", "B/a.avi 2\n")).get("labels") == [("B",)]
    assert scan(put("ucf101_train_split_1_videos.txt", "B/a.avi 1\n")).get("labels") == [("B",)]


def test_a_frame_folder_may_end_in_a_number(scan, put):
    for name in ("take 1/1.jpg", "take 1/2.jpg"):
        put(name)
    assert scan(put("l.txt", "take 1 2 7")).get("source", "frame_count", "labels") == [
        ("take 1", 2, (7,))
    ]
