"""Layouts that people have. Each gives the right records, at once or with the advice pasted."""

import bz2
import gzip
import json
import lzma
import pickle
import re
import shlex

import pytest

from clipkiln.errors import ClipkilnError, UsageError

A, B = "a ferry leaves the pier", "two horses graze at dusk"
ID = "aB3dE5fG7hI"
TIMED = [("v1.mp4", A, 0.5, 2.5), ("v1.mp4", B, 3, 5.5)]
WHOLE = [("v1.mp4", A, None, None), ("v2.mp4", B, None, None)]
SEGMENTS = [{"segment": [0.5, 2.5], "sentence": A}, {"segment": [3, 5.5], "sentence": B}]


def lines(*rows):
    return "\n".join(map(json.dumps, rows))


def turns(answer, who="from", text="value", model="gpt"):
    return [
        {who: "human", text: "<video> Say what you see in it, in detail."},
        {who: model, text: answer},
    ]


def pasted(message):
    """The settings in a message, as a shell would pass them."""
    options = {"columns": {}}
    for line in message.splitlines():
        if match := re.search(r"\b(?:[Ss]et|be) ('?[a-z_.]+=.*)", line):
            for key, _, value in (one.partition("=") for one in shlex.split(match[1])):
                if key.startswith("columns."):
                    options["columns"][key.removeprefix("columns.")] = value
                elif value:
                    options[key] = {"true": True, "false": False}.get(value, value)
    return options


@pytest.fixture
def videos(put):
    for name in ("v1.mp4", "v2.mp4", f"{ID}.mp4"):
        put(name)


def records(result, folder):
    assert result.rejections == []
    found = result.get("path", "caption", "start", "end")
    return [(path.removeprefix(f"{folder}/"), *rest) for path, *rest in found]


def write(put, name, content):
    return put(name, content if isinstance(content, str | bytes) else json.dumps(content))


# fmt: off
RECOGNISED = {
    "epic_kitchens": ("m.csv", "participant_id,video_id,start_timestamp,stop_timestamp,narration\n"
        f"P1,v1,00:00:00.50,00:00:02.50,{A}\nP1,v1,00:00:03.00,00:00:05.50,{B}", TIMED),
    "internvid": ("m.jsonl", lines({"YoutubeID": "v1", "Start_timestamp": "00:00:00.500",
        "End_timestamp": "00:00:02.500", "Caption": A}), TIMED[:1]),
    "video2dataset": ("m.csv", f'url,caption,clips\nv1.mp4,"{[A, B]}","[[0.5, 2.5], [3, 5.5]]"',
        TIMED),
    "koala36m": ("m.csv", f"videoID,url,timestamp,caption\nv1,u,\"['0:00:01', '0:00:02']\",{A}",
        WHOLE[:1]),
    "qvhighlights": ("m.jsonl", lines({"qid": 1, "query": A, "vid": "v1",
        "relevant_windows": [[0.5, 2.5], [3, 4]]}), [TIMED[0], ("v1.mp4", A, 3, 4)]),
    "vatex": ("m.json", [{"videoID": "v1", "enCap": [A], "chCap": ["一段视频"]}], WHOLE[:1]),
    "llava_video": ("m.json", [{"id": 7, "video": "v1.mp4", "conversations": turns(A)}], WHOLE[:1]),
    "charades": ("m.csv", f"id,script,descriptions,actions\nv1,Do it.,{A},c001 0.5 2.5", WHOLE[:1]),
    "charades_sta": ("m.txt", f"v1 0.5 2.5##{A}\n\nv1 3 5.5##{B}\n", TIMED),
    "didemo": ("m.json", [{"video": "v1.mp4", "description": A, "times": [[1, 2], [0, 0]],
        "num_segments": 6}], [("v1.mp4", A, 5, 15)]),
    "msrvtt": ("m.json", {"videos": [{"id": 1, "file_name": "v1.mp4"}],
        "annotations": [{"id": 5, "video_id": 1, "caption": A}]}, WHOLE[:1]),
    "youcook2": ("m.json", {"database": {"v1": {"annotations": SEGMENTS}}}, TIMED),
    "json_map": ("m.json", {"v1": A, "v2": B}, WHOLE),
    "json": ("m.json", {"version": 2, "clips": {"v1": {"text": A}, "v2": {"text": B}}}, WHOLE),
    "pkl": ("m.pkl", pickle.dumps([{"video": "v1.mp4", "text": A}]), WHOLE[:1]),
    "csv": ("m.csv", f'caption,video\n"""{A}""","""v1.mp4"""', WHOLE[:1]),
}
UNNAMED = {
    "lists of times": ("m.json", {"v1": {"start": [0.5, 3], "end": [2.5, 5.5], "text": [A, B]}},
        TIMED),
    "a list of rows by id": ("m.json", {"v1": [{"start": 0.5, "end": 2.5, "text": A},
        {"start": 3, "end": 5.5, "text": B}]}, TIMED),
    "a list for each split": ("m.json", {"train": [{"video_id": "v1", "text": A}],
        "val": [{"video_id": "v2", "text": B}]}, WHOLE),
    "names for each split": ("m.json", {"train": ["v1"], "val": ["v2"]},
        [("v1.mp4", None, None, None), ("v2.mp4", None, None, None)]),
    "times with units": ("m.csv", f"path,text,start,end\nv1.mp4,{A},0.5s,0m2.5s", TIMED[:1]),
    "gzip": ("m.csv.gz", gzip.compress(f"path,text\nv1.mp4,{A}".encode(), mtime=0), WHOLE[:1]),
    "bzip2": ("m.json.bz2", bz2.compress(json.dumps({"v1.mp4": A}).encode()), WHOLE[:1]),
    "xz": ("m.jsonl.xz", lzma.compress(lines({"path": "v1.mp4", "text": A}).encode()), WHOLE[:1]),
}
ADVISED = {
    "three bars": ("m.txt", f"v1.mp4|||{A}\nv2.mp4|||{B}", WHOLE),
    "ids and hashes": ("m.txt", f"v1##{A}\nv2##{B}", WHOLE),
    "ids and tabs": ("m.tsv", f"v1\t0.5\t2.5\t{A}\nv1\t3\t5.5\t{B}", TIMED),
    "ids and spaces": ("m.txt", f"v1 {A}\nv2 {B}", WHOLE),
    "times and spaces": ("m.txt", f"v1.mp4 0.5 2.5 {A}\nv1.mp4 3.0 5.5 {B}", TIMED),
    "words after paths": ("m.txt", f"v1.mp4 {A}\nv2.mp4 {B}", WHOLE),
    "a mark after paths": ("m.txt", f"v1.mp4: {A}\nv2.mp4: {B}", WHOLE),
    "a trailing bar": ("m.txt", f"v1.mp4|||{A}|\nv2.mp4|||{B}|", WHOLE),
    "other names": ("m.csv", f"Reel,In Point,Out Point,What's seen\nv1,0.5,2.5,{A}\nv1,3,5.5,{B}",
        TIMED),
    "milliseconds": ("m.csv", f"path,text,startMs,endMs\nv1.mp4,{A},500,2500", TIMED[:1]),
    "a length": ("m.csv", f"path,text,start,length\nv1.mp4,{A},0.5,2", TIMED[:1]),
    "a range as text": ("m.csv", f"path,text,when\nv1.mp4,{A},0:00.5 - 0:02.5", TIMED[:1]),
    "a pair": ("m.jsonl", lines({"vid_name": "v1", "ts": [0.5, 2.5], "desc": A}), TIMED[:1]),
    "nested times": ("m.jsonl", lines({"video": "v1.mp4", "caption": A,
        "duration": {"start_sec": 0.5, "end_sec": 2.5}}), TIMED[:1]),
    "messages": ("m.json", [{"videos": ["v1.mp4"],
        "messages": turns(A, "role", "content", "assistant")}], WHOLE[:1]),
    "objects as captions": ("m.jsonl", lines({"video_path": "v1.mp4",
        "captions": [{"idx": "1", "content": B}, {"idx": "-1", "content": A}]}), WHOLE[:1]),
    "objects in a cell": ("m.csv", f"path,meta\nv1.mp4,{ {'long text': A} }", WHOLE[:1]),
    "a list in each row": ("m.jsonl", lines({"id": "v1", "clip": [
        {"id": 0, "span": ["00:00:00.5", "00:00:02.5"], "desc": A},
        {"id": 1, "span": ["00:00:03", "00:00:05.5"], "desc": B}]}), TIMED),
    "lists in lists": ("m.json", {"v": 1, "videos": [{"video_uid": "v1", "clips": [{"queries": [
        {"video_start_sec": 0.5, "video_end_sec": 2.5, "query": A}]}]}]}, TIMED[:1]),
    "another key": ("m.json", {"database": {"v1": {"annotation": SEGMENTS}}}, TIMED),
    "annotations of another kind": ("m.json", {"v1": {"annotations": [
        {"from": 0.5, "to": 2.5, "text": A}]}}, TIMED[:1]),
    "several lists": ("m.json", {"licenses": [{"id": 1}], "data": [{"file": "v1.mp4", "about": A}]},
        WHOLE[:1]),
    "arrays as rows": ("m.json", [["v1", 0.5, 2.5, A], ["v1", 3, 5.5, B]], TIMED),
    "a url beside the id": ("m.csv", f"id,name,text\n17,v1,{A}\n18,v2,{B}", WHOLE),
    "another folder": ("notes/m.csv", f"path,text\nv1.mp4,{A}\nv2.mp4,{B}", WHOLE),
    "comments above ids": ("m.txt", f"#\n# Descriptions\n#\nv1 {A}\nv2 {B}", WHOLE),
    "an empty usual column": ("m.csv", f"path,caption,about\nv1.mp4,,{A}\nv2.mp4,,{B}", WHOLE),
    "questions and answers": ("m.json", [{"video": "v1.mp4", "a": A,
        "q": "What is it that happens in this video?"}], WHOLE[:1]),
    "arrays in each row": ("m.json", {"v1": [[0.5, 2.5, A], [3, 5.5, B]]}, TIMED),
    "keys that are no videos": ("m.json", {"0": {"movie": "v1", "sentence": A,
        "timestamps": [0.5, 2.5]}}, TIMED[:1]),
    "a list in an object": ("m.jsonl", lines({"id": "v1", "duration": 9, "first": {"said": [
        {"timestamp_sec": 0.5, "text": A}, {"timestamp_sec": 3, "text": B}]}}),
        [("v1.mp4", A, 0.5, None), ("v1.mp4", B, 3, None)]),
    "a span in each line": ("m.txt", f"v1.mp4 0.5-2.5 {A}\nv1.mp4 3-5.5 {B}", TIMED),
    "uncut Kinetics": ("m.csv", "label,youtube_id,time_start,time_end\nrowing,v1,5,15",
        [("v1.mp4", None, 5, 15)]),
}
FOLDERS = {
    "JSON beside each": {"d/v1.json": {"caption": A}, "d/v2.json": {"text": B}},
    "another key beside each": {"d/v1.json": {"ai": {"long": A}}, "d/v2.json": {"ai": {"long": B}}},
    "one JSON file": {"d/captions.json": {"v1.mp4": [A], "v2.mp4": [B]}},
    "another table": {"d/all.csv": f"file,summary\nv1.mp4,{A}\nv2.mp4,{B}"},
    "a folder inside": {"d/captions/v1.txt": A, "d/captions/v2.txt": B},
    "another folder inside": {"d/gpt/v1.txt": A, "d/gpt/v2.txt": B},
    "a sister folder": {"captions/v1.txt": A, "captions/v2.json": {"caption": B}},
    "a longer name": {"d/v1_caption.txt": A, "d/v2_caption.txt": B},
    "paired lists": {"d/video_paths.txt": "v1.mp4\nv2.mp4", "d/captions.txt": f"{A}\n{B}"},
}
# fmt: on


def advised(scan, path, **options):
    try:
        message = scan(path, **options).notes
    except UsageError as error:
        message = str(error)
    return scan(path, **options | pasted(message))


@pytest.mark.usefixtures("videos")
@pytest.mark.parametrize("name", [*RECOGNISED, *UNNAMED])
def test_read_without_settings(scan, put, tmp_path, name):
    file, content, expected = (RECOGNISED | UNNAMED)[name]
    result = scan(write(put, file, content))
    assert records(result, tmp_path) == expected
    assert name in UNNAMED or result.format == name
    assert "not used" not in result.notes


@pytest.mark.usefixtures("videos")
@pytest.mark.parametrize("name", ADVISED)
def test_the_advice_works_when_pasted(scan, put, tmp_path, name):
    file, content, expected = ADVISED[name]
    result = advised(scan, write(put, file, content))
    assert records(result, tmp_path) == expected
    assert "not used" not in result.notes


@pytest.mark.parametrize("name", FOLDERS)
def test_the_captions_of_a_folder(scan, put, tmp_path, name):
    for file, content in {"d/v1.mp4": "", "d/v2.mp4": "", **FOLDERS[name]}.items():
        write(put, file, content)
    assert records(advised(scan, tmp_path / "d"), tmp_path / "d") == WHOLE


def test_a_caption_never_goes_to_a_namesake(scan, put, tmp_path):
    for name in ("1.mp4", "cat/1.mp4", "dog/1.mp4", "dog/2.mp4"):
        put(name)
    write(put, "captions.json", {"1.mp4": "top", "cat/1.mp4": "cat", "2": "dog"})
    assert scan(tmp_path).get("caption") == ["top", "cat", None, "dog"]


def test_an_unfit_captions_file_stops_nothing(scan, put, tmp_path):
    put("a.mp4")
    put("captions.json", "{")
    result = scan(tmp_path)
    assert (result.get("caption"), "gives no captions" in result.notes) == ([None], True)


def test_frame_numbers_as_a_span(scan, put):
    result = advised(scan, put("m.csv", "path,start_frame,end_frame\nv1.mp4,5,25"))
    assert result.get("start", "first_frame", "frame_count") == [(None, 5, 20)]
    video = {"timestamps": [[5, 25]], "sentences": [A], "fps": 29.4, "num_frames": 90}
    result = scan(write(put, "m.json", {"s13-d21.avi": video}))
    assert result.get("caption", "start", "first_frame", "frame_count") == [(A, None, 5, 20)]


def test_times_beside_files_that_may_be_cut_are_a_question(scan, put):
    row = {"YoutubeID": ID, "Start_timestamp": "0:00:01", "End_timestamp": "0:00:02", "n": 1}
    for path, options in [
        (put("a.jsonl", lines(row | {"path": "cut.mp4"})), {}),
        (put("b.jsonl", lines(row)), {"columns": {"path": "{YoutubeID}_{n}.mp4"}}),
    ]:
        result = scan(path, **options)
        assert result.get("start", "end") == [(None, None)]
        assert "columns.start=Start_timestamp" in result.questions[0]
        assert scan(path, columns=options.get("columns", {}) | {"span": ""}).questions == []


def test_unused_times_are_a_question(scan, put):
    rows = "".join(f"{n}.mp4,1,2\n" for n in range(300))
    path = put("m.csv", f"path,t_from,t_to\n{rows}7.mp4,3,4\n")
    (question,) = scan(path).questions
    assert scan(path, **pasted(question)).get("start", "end")[-1] == (3, 4)
    assert scan(path, columns={"span": ""}).questions == []


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("m.txt", "v1.mp4 1 3\nv1.mp4 4 9"),
        ("m.csv", "path,In,Out\nv1.mp4,00:00:00:12,00:00:02:00\nv1.mp4,00:00:03:00,00:00:05:12"),
        ("d/v1.json", {"captions": [A, B], "spans": [[0.5, 2.5], [3, 5.5]]}),
    ],
)
def test_other_ways_to_lose_spans_are_questions(scan, put, tmp_path, file, content):
    put("v1.mp4")
    put("d/v1.mp4")
    write(put, file, content)
    assert len(scan(tmp_path / file.partition("/")[0]).questions) == 1


@pytest.mark.usefixtures("videos")
def test_no_advice_on_what_is_used(scan, put):
    assert scan(put("m.txt", "v1.mp4 0 3\nv1.mp4 0 2 4")).questions == []
    video = {"annotations": [{"segment": [1, 2], "label": "rowing"}]}
    assert "not used" not in scan(write(put, "m.json", {"database": {"v1": video}})).notes


@pytest.mark.parametrize(
    ("content", "names"),
    [
        (f"ab,30,{A}\ncd,1,{B}", ["ab_000030.mp4", "cd_000001.mp4"]),
        (f"VideoID,Start,End,Text\nab,5,15,{A}\ncd,0,9,{B}", ["ab_5_15.avi", "cd_0_9.avi"]),
    ],
)
def test_the_files_show_how_they_are_named(scan, put, tmp_path, content, names):
    for name in names:
        put(name)
    result = advised(scan, put("m.csv", content))
    assert records(result, tmp_path) == [(names[0], A, None, None), (names[1], B, None, None)]


def test_several_labels_in_a_cell_or_videos_in_a_class(scan, put):
    result = advised(scan, put("m.csv", "path,Tags\na.mp4,boat|open sea\nb.mp4,horse\nc.mp4,"))
    assert result.get("labels") == [("boat", "open sea"), ("horse",), ()]
    result = scan(write(put, "m.json", {"boat": ["a.mp4"], "horse": ["b.mp4"]}))
    assert result.get("source", "labels") == [("a.mp4", ("boat",)), ("b.mp4", ("horse",))]


def test_each_role_is_explained(scan, put):
    notes = scan(put("m.csv", "File,Prompt\na.mp4,x")).notes
    assert "path from column File; caption from column Prompt" in notes


def test_labels_without_a_header(scan, put):
    assert scan(put("m.csv", "a.mp4,3\nb.mp4,3,4,5\n")).get("labels") == [(3,), (3, 4, 5)]
    jester = put("j.csv", "1;rowing boat\n2077;riding horse\n")
    assert scan(jester, columns={"path": "1", "label": "2"}).get("source", "labels") == [
        ("1", ("rowing boat",)),
        ("2077", ("riding horse",)),
    ]
    assert scan(put("m.csv", "```\na.mp4,3\nb.mp4,3,4\n```")).get("labels") == [(3,), (3, 4)]
    ava = put("ava.csv", f"{ID},0902,0.1,0.2,0.6,0.9,11,0,\n")
    assert scan(ava).get("source", "labels", "start") == [(ID, (11,), 902)]
    assert (scan(ava).get("end"), scan(ava).questions) == ([903], [])


def test_hmdb_numbers_are_splits(scan, put):
    video = put("wave/a.avi")
    result = scan(put("wave_test_split1.txt", "a.avi 1 \nb.avi 2 \nc.avi 0 \n"))
    assert result.get("split", "labels") == [(s, ("wave",)) for s in ("train", "test", "unused")]
    assert result.get("path")[0] == str(video)


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        (["UCF-101/row/a.avi", "UCF-101/ride/b.avi"], [("ride",), ("row",)]),
        (["row/a.avi", "row/more/b.avi"], [("row",), ("row",)]),
        (["00000/a.mp4", "00001/b.mp4"], [(), ()]),
        (["007/a.mp4", "008/b.mp4"], [("007",), ("008",)]),
    ],
)
def test_which_folders_are_classes(scan, put, tmp_path, names, labels):
    for name in names:
        put(name)
    assert scan(tmp_path).get("labels") == labels
    top = [(name.partition("/")[0],) for name in sorted(names)]
    assert scan(tmp_path, columns={"label": "1"}).get("labels") == top


def test_ids_that_a_file_gives_are_kept(scan, put):
    annotations = [{"segment": [1, 2], "label": "Diving", "label_id": 7}]
    thumos = write(put, "t.json", {"database": {"v": {"annotations": annotations}}})
    assert scan(thumos).classes == {"Diving": 7}
    result = scan(put("m.csv", "path,label,label_id\na.mp4,dog,5\nb.mp4,cat,5\n"))
    assert (result.classes, result.get("labels")) == ({"dog": 5}, [("dog",), ("cat",)])
    assert "clash" in result.notes


def test_spellings_are_merged(scan, put):
    text = (
        "path,label,split\na.mp4,Row,Train\nb.mp4,row.,train\nc.mp4,\uff52ow,TRAIN\nd.mp4,row,val"
    )
    result = scan(path := put("m.csv", text))
    assert result.get("labels", "split") == [(("row",), s) for s in ("train",) * 3 + ("val",)]
    assert len(set(scan(path, merge_spellings=False).get("labels"))) == 4


def test_pickles_as_input(scan, put, tmp_path):
    paddle = put("d/a.pkl", pickle.dumps(("a", 3, [b"frame"])))
    assert scan(paddle).get("path") == scan(tmp_path / "d").get("path") == [str(paddle)]
    put("anno.pkl", pickle.dumps([{"path": "v.mp4", "cap": [A]}]))
    result = scan(put("data.txt", "media,anno.pkl"))
    assert result.get("path", "caption") == [(f"{tmp_path}/media/v.mp4", A)]


def test_splits_under_data(scan, put, tmp_path):
    put("data/train/metadata.csv", f"file_name,text\n1.mp4,{A}\n")
    assert scan(tmp_path).get("source", "caption", "split") == [("data/train/1.mp4", A, "train")]


def test_gbk_captions_are_never_read_as_western(scan, put, tmp_path):
    captions = ["it\u2019s a ferry", "horses graze\uff0cslowly"]
    for name, caption in zip("ab", captions, strict=True):
        put(f"{name}.mp4")
        put(f"{name}.txt", caption.encode("gbk"))
    assert scan(tmp_path).get("caption") == captions


@pytest.mark.parametrize("ending", ['"\n', "\n"])
def test_an_oversized_quoted_cell_is_one_bad_row(scan, put, ending):
    cell = 'one "" line, of many\n' * 120_000
    result = scan(put("m.csv", f'path,caption\na.mp4,"{cell}x{ending}b.mp4,"fine"\n'))
    assert (result.failed, result.get("caption")) == ([(2, "cell_too_long")], ["fine"])


def test_a_compressed_file_that_is_cut_short(scan, put):
    with pytest.raises(ClipkilnError, match="damaged or cut short"):
        scan(put("m.csv.gz", gzip.compress(b"path\na.mp4")[:-9]))


def test_limit_is_a_stable_sample(scan, put):
    rows = [f"{n}.mp4,{caption}" for n in range(50) for caption in "xy"]
    path, other = (put(f"{step}.csv", "\n".join(["path,text", *rows[::step]])) for step in (1, -1))
    five = scan(path, limit=5).get("source")
    assert (len(five), len(set(five))) == (10, 5)
    assert set(five) == set(scan(other, limit=5).get("source"))
    assert set(five) < set(scan(path, limit=9).get("source"))
    assert set(five) != {f"{n}.mp4" for n in range(5)}
    assert len(scan(path, limit=99).records) == 100
