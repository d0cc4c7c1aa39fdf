"""The public samples, against the facts in their description and a plain reading of each."""

import ast
import csv
import json

import pytest
from places import REAL, needs_real

pytestmark = needs_real
MANIFESTS = REAL / "manifests"


@pytest.mark.parametrize(
    ("file", "name", "count"),
    [
        ("activitynet/anet_anno_action.json", "activitynet", 31),
        ("activitynet/mmaction_gt.json", "activitynet", 2),
        ("cogvideox/metadata.csv", "csv", 1),
        ("cogvideox/videos_multi.txt", "cogvideox", 2),
        ("kinetics/kinetics-400_test.csv", "kinetics", 20),
        ("kinetics/kinetics-400_val.csv", "kinetics", 50),
        ("kinetics/val_small_videos.list", "video_list", 50),
        ("mmaction/action_test_anno.json", "activitynet", 2),
        ("mmaction/video_test_list_multi_label.txt", "video_list", 2),
        ("mmaction/video_text_test_list.json", "json_map", 2),
        ("msrvtt/test_videodatainfo.json", "msrvtt", 40),
        ("opensora/readme_example.csv", "open_sora", 3),
        ("ssv2/something-something-v2-test.json", "ssv2", 20),
        ("transcribed/activitynet_database_10.json", "activitynet", 10),
        ("transcribed/opensoraplan_v11_frame_idx_docexample.json", "open_sora_plan", 1),
        ("transcribed/opensoraplan_v12_issue425.json", "open_sora_plan", 2),
        ("ucf101/testlist01.txt", "ucf101", 50),
        ("webvid/test_webvid.csv", "webvid", 20),
    ],
)
def test_detected_and_whole(scan, file, name, count):
    result = scan(MANIFESTS / file)
    assert (result.format, len(result.records), result.failed) == (name, count, [])


def test_ucf101(scan):
    path = MANIFESTS / "ucf101/trainlist01.txt"
    result = scan(path)
    numbers = [int(line.split()[1]) for line in path.read_text().splitlines()]
    assert [result.classes[name] + 1 for (name,) in result.get("labels")] == numbers
    assert len(result.classes) == 101


def test_something_something(scan):
    result = scan(MANIFESTS / "ssv2/something-something-v2-validation.json")
    assert len(result.classes) == 174
    assert [name in result.classes for (name,) in result.get("labels")] == [True] * 50
    assert result.get("source")[0] == "74225.webm"


def test_panda(scan):
    path = MANIFESTS / "panda70m/panda70m_validation.csv"
    rows = csv.DictReader(path.read_text().splitlines())
    expected = [(f"{r['videoID']}.mp4", c) for r in rows for c in ast.literal_eval(r["caption"])]
    result = scan(path)
    assert result.get("source", "caption") == expected
    assert result.get("start", "end")[1] == (71.905, 83.958)


def test_msrvtt(scan):
    path = MANIFESTS / "msrvtt/test_videodatainfo.json"
    sentences = json.loads(path.read_text())["sentences"]
    expected = [(f"{each['video_id']}.mp4", each["caption"].strip(), None) for each in sentences]
    assert sorted(scan(path).get("source", "caption", "start")) == sorted(expected)
    assert [len(e["other_captions"]) for e in scan(path, captions="first").get("extra")] == [19, 19]


def test_activitynet_captions(scan):
    path = MANIFESTS / "activitynet/captions_val_1.json"
    assert scan(path).get("source", "start", "end", "caption") == [
        (f"{key}.mp4", *span, sentence.strip())
        for key, video in json.loads(path.read_text()).items()
        for span, sentence in zip(video["timestamps"], video["sentences"], strict=True)
    ]
