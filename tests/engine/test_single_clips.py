"""A clip is rejected alone, and neither users' fields nor changing files leave a wrong result."""

import json
import shutil

import numpy as np
import pytest
from helpers import corpus, meta, rejected, samples, write_csv, write_frames, write_video

import clipkiln


def frames_of(dataset):
    chosen = (meta(sample)["frame_indices"] for sample in samples(dataset).values())
    return sorted((frames[0], len(frames)) for frames in chosen)


def test_buckets_keep_tails_and_drop_only_the_scenes_that_are_too_short(build, cli, tmp_path):
    scenes = [(30, 5), (230, 120), (30, 1), (130, 20)]  # each one's grey level and frames
    frames = [np.full((32, 48, 3), grey, np.uint8) for grey, count in scenes for _ in range(count)]
    write_frames(tmp_path / "in" / "film.mp4", frames, fps=16)
    dataset, sizes = tmp_path / "ds", [[32, 48]]
    build("wan", input=tmp_path / "in", output=dataset, sampling="scenes", transform__sizes=sizes)

    assert frames_of(dataset) == [(5, 81), (86, 33), (126, 17)]
    listed = rejected(cli, dataset)
    assert [(one["reason"], one["start"], one["end"]) for one in listed] == [
        ("too_short", 0, 5 / 16),
        ("too_short", 125 / 16, 126 / 16),
    ]
    assert "film.mp4, 0.00 s to 0.31 s: its clip has 5 frames" in listed[0]["message"]
    assert cli("report", dataset, "-o", tmp_path / "page.html")[0] == 0
    assert "film.mp4, 0.00 s to 0.31 s" in (tmp_path / "page.html").read_text()


def test_a_field_filters_one_clip_and_is_not_asked_again(build, cli, tmp_path):
    write_video(tmp_path / "a.mp4")
    manifest, dataset = write_csv(tmp_path / "clips.csv", [("a.mp4", "old")]), tmp_path / "ds"
    settings = {"sampling": {"name": "tile", "num_frames": 8}, "transform": "none"}
    build(input=manifest, output=dataset, **settings)
    build(None, output=dataset, fields=[{"_target_": "plugins.NotTheSecond"}], workers=1)

    assert frames_of(dataset) == [(0, 8), (16, 8)]
    assert "a.mp4, 0.33 s to 0.67 s: it is the second clip." in cli("diff", dataset)[1]
    write_csv(manifest, [("a.mp4", "new")])
    assert build(None, output=dataset, workers=1)["decoded_frames"] == 0
    assert [one["reason"] for one in rejected(cli, dataset)] == ["second"]


def test_a_record_field_sees_each_span_and_a_moved_file(build, tmp_path):
    write_video(tmp_path / "here" / "a.mp4", frames=48)
    rows = [("a.mp4", "x", 0, 1), ("a.mp4", "x", 1, 2)]
    write_csv(tmp_path / "here" / "clips.csv", rows, ("path", "caption", "start", "end"))
    for folder in (tmp_path / "here", shutil.copytree(tmp_path / "here", tmp_path / "there")):
        fields = [{"_target_": "plugins.Start"}]
        build(input=folder / "clips.csv", output=tmp_path / "ds", fields=fields, transform="none")
        stored = sorted(json.loads(one["start.json"]) for one in samples(tmp_path / "ds").values())
        assert stored == [[0, str(folder / "a.mp4")], [1, str(folder / "a.mp4")]]


def test_a_file_missing_inside_a_users_field_stops_the_run(build, tmp_path):
    fields = [{"_target_": "plugins.Weights", "path": str(tmp_path / "model.pt")}]
    with pytest.raises(clipkiln.ClipkilnError, match=r"failed at .*plugins.py:\d+: .*model.pt"):
        build(input=corpus(tmp_path, 1), output=tmp_path / "ds", fields=fields, max_failed=1)


def test_nothing_is_kept_from_a_source_that_changes_while_it_is_read(build, cli, tmp_path):
    manifest, once = corpus(tmp_path, 2), write_video(tmp_path / "other" / "v.mp4", first_id=500)
    fields = [{"_target_": "plugins.Swap", "once": str(once)}]
    build(input=manifest, output=tmp_path / "ds", fields=fields, transform="none", max_failed=1)
    assert [(r["source"], r["reason"]) for r in rejected(cli, tmp_path / "ds")] == [
        ("v0.mp4", "changed")
    ]

    result = build(None, output=tmp_path / "ds", workers=1)
    assert (result["samples"], result["decoded_frames"]) == (2, 16)


def test_a_line_of_an_exclude_list_that_matches_nothing_is_reported(cli, tmp_path):
    (tmp_path / "skip.txt").write_text("v0\nv7.mp4\n")
    words = [f"input={corpus(tmp_path, 2)}", f"filter.exclude={tmp_path / 'skip.txt'}"]
    out = cli("plan", *words, f"output={tmp_path / 'ds'}", "text.tokenizer=null")[1]
    assert "filter.exclude has 1 line matching no source: 'v7.mp4'." in out
