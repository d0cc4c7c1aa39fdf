"""What the review server lists, plays and starts, and whom it refuses."""

import shutil
import tarfile
import time

import numpy as np
import pytest
from helpers import write_csv, write_frames
from places import REAL, needs_real
from sounds import offset_ms, write_with_sound

import clipkiln
from clipkiln.cli import demo_data

A, B = "-a é.mp4", "b.mp4"


def test_clips_are_sorted_narrowed_and_searched(page):
    assert list(page.clips()) == [(A, 0), (A, 2), (B, 0), (B, 1), (B, 2)]
    brightest = page.clips(sort="brightness", descending=True, offset=1, limit=3)
    assert [clip["columns"]["brightness"] for clip in brightest.values()] == [160, 120, 90]
    assert list(page.clips(where="rating < 5 and brightness > 100")) == [(B, 0), (B, 2)]
    assert list(page.clips(search="É DOG")) == [(A, 0), (A, 2)]
    assert page.clips(search="dog boat", sort="rating") == {}
    assert "'colour', which is not a column" in page.get(where="colour > 1")["detail"]
    groups = [(c["group"]["value"], c["labels"]) for c in page.get(group="rating")["clips"]]
    assert groups == [(3, ["<b>"])] * 3 + [(7, ["o'clock"])] * 2


def test_a_limit_shows_what_it_keeps_and_the_clips_on_both_sides(page):
    answer = page.get(limits=[{"column": "brightness", "low": 90, "high": 200, "below": True}])
    assert answer["would_keep"] == {"clips": 3, "seconds": 3}
    sides = [border[side] for border in answer["borders"] for side in ("below", "above")]
    levels = [[clip["columns"]["brightness"] for clip in side] for side in sides]
    assert levels == [[60], [90, 120], [120, 160], [200]]
    facets = {facet["column"]: facet for facet in answer["facets"]}
    assert facets["labels"]["values"] == [["<b>", 2], ["o'clock", 1]]
    bars = zip(facets["brightness"]["edges"], facets["brightness"]["counts"], strict=False)
    assert [edge for edge, count in bars if count] == [60, 90, 120, 160, 200]
    limit = {"column": "labels", "values": ["o'clock"], "exclude": True}
    assert {source for source, _ in page.clips(limits=[limit])} == {B}


def test_left_out_has_bad_rows_spans_and_captions(page):
    dark, bad_row, broken = sorted(page.get(view="rejected")["clips"], key=lambda c: c["reason"])
    assert (dark["start"], dark["end"], dark["reason"]) == (1, 2, "brightness")
    assert "below filter.brightness.min=10" in dark["message"] and "dog" in dark["caption"]
    assert page.frames(dark).mean(axis=(1, 2, 3)) == pytest.approx([5] * 4, abs=2)
    assert "clips.csv:5: The row has no path" in bad_row["message"]
    details = page.client.get(f"/api/clips/{broken['key']}/details").json()
    assert (broken["caption"], details["start"], details["end"]) == ("x", 4, 6)


@pytest.mark.parametrize(("frames", "kind"), [("jpg", "glob"), (None, "tar")])
def test_clips_and_sources_play_from_any_input(build, open_page, settings, tmp_path, frames, kind):
    (tmp_path / "in" / "deep").mkdir(parents=True)
    with tarfile.open(tmp_path / "in" / "shard.tar", "w") as archive:
        archive.add(shutil.copy(settings["input"].with_name(B), tmp_path / "in" / "deep"), B)
    build(
        input=tmp_path / "in" / {"glob": "*/*.mp4", "tar": "shard.tar"}[kind], frames=frames,
        output=tmp_path / "ds", sampling=settings["sampling"], text__template="a video",
        transform={"name": "center_crop_resize", "size": 15},
        fields=[{"_target_": "plugins.Weights", "path": str(settings["input"])}],
    )  # fmt: skip
    page = open_page(tmp_path / "ds")
    clip = page.get()["clips"][1]
    assert page.frames(clip).mean(axis=(1, 2, 3)) == pytest.approx([90] * 4, abs=3)
    assert page.frames(clip, source=True) == pytest.approx(np.full((4, 32, 48, 3), 90), abs=3)


def test_a_source_is_shown_in_each_clips_own_aspect(build, open_page, tmp_path):
    parts = [
        write_frames(tmp_path / f"{height}.ts", [np.full((height, 48, 3), 99, np.uint8)] * 4, fps=4)
        for height in (32, 64)
    ]
    (tmp_path / "joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    sampling = {"name": "tile", "num_frames": 4}
    manifest = write_csv(tmp_path / "clips.csv", [("joined.ts", "x")])
    build(input=manifest, output=tmp_path / "ds", sampling=sampling, transform="none")
    page = open_page(tmp_path / "ds")
    shapes = [page.frames(clip, source=True).shape for clip in page.get()["clips"]]
    assert shapes == [(4, 32, 48, 3), (4, 64, 48, 3)]


def test_a_clip_and_its_source_play_with_their_sound(build, open_page, tmp_path):
    write_with_sound(tmp_path / "a.mp4")
    build(
        input=write_csv(tmp_path / "clips.csv", [("a.mp4", "x")]), output=tmp_path / "ds",
        sampling={"name": "tile", "num_frames": 12}, transform="none", audio__store=True,
    )  # fmt: skip
    page = open_page(tmp_path / "ds")
    clip = page.get()["clips"][1]
    for source in (False, True):
        with page.video(clip, sound=True, source=source) as container:
            seconds = container.streams.video[0].duration * container.streams.video[0].time_base
            sound = np.concatenate([f.to_ndarray()[0] for f in container.decode(audio=0)])
        assert seconds == pytest.approx(clip["end"] - clip["start"], abs=0.005)
        assert abs(offset_ms(sound[:9600], 48000, clip["start"])) < 2


def test_cards_show_masks_and_segments(build, open_page, tmp_path):
    recipes, pages = demo_data.generate(tmp_path), {}
    for recipe in ("sam2", "activitynet"):
        build(recipe, output=tmp_path / recipe, **recipes[recipe])
        pages[recipe] = open_page(tmp_path / recipe)
    clip = pages["sam2"].get(search="red_right")["clips"][0]
    frames = pages["sam2"].frames(clip).astype(int)
    tinted = 0.45 * np.array((220, 60, 50)) + 0.55 * np.array((0, 220, 255))
    assert (np.abs(frames - tinted).max(axis=3) < 20).mean() > 0.02
    answer = pages["activitynet"].get(search="red_right")
    details = pages["activitynet"].client.get(f"/api/clips/{answer['clips'][0]['key']}/details")
    assert answer["summary"]["has_segments"] and details.json()["segments"][0]["label"]


def finished(page, **request):
    status = page.post("job", **request)
    while status["state"] == "running":
        time.sleep(0.1)
        status = page.client.get("/api/job").json()
    assert status["state"] == "done", status["log"]


def test_a_saved_limit_is_the_datasets_filter_and_an_export_follows(page, dataset, tmp_path):
    limits = [{"column": "brightness", "low": 90}, {"column": "labels", "values": ["o'clock"]}]
    where = page.get(limits=limits, where="caption <> '${oc.env:HOME}' OR false")["filter"]
    finished(page, where=where, export={"folder": "-my lora", "format": "folder"})
    assert page.get()["summary"]["filter"] == where
    assert clipkiln.clips(dataset, "kept")["brightness"].to_pylist() == [120]
    assert len(list(tmp_path.glob("-my lora/**/*.mp4"))) == 1
    assert page.post("filter/preview", where="")["clips"] >= 5
    assert "changed meanwhile" in page.post("job", where="true", seen_where="")["detail"]
    other = {"folder": "-my lora", "format": "musubi"}
    assert "Name a new folder" in page.post("job", export=other)["detail"]


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        ({"export": {"folder": "mine", "format": "folder"}}, "exists"),
        ({"export": {"folder": "../elsewhere", "format": "folder"}}, "inside"),
        ({"export": {"folder": "it's a copy/x", "format": "folder"}}, "apart from the dataset"),
        ({"export": {"folder": "new", "format": "--copy"}}, "format"),
        ({"annotators": [{"_target_": "mine.Peak"}]}, "annotators"),
        ({"where": "true) FROM clips; SELECT (1"}, "cannot be read"),
        ({"where": "kept"}, "cannot depend"),
        ({"where": "brightness > 999"}, "keep no clip"),
    ],
)
def test_a_job_names_no_code_and_overwrites_no_folder(page, tmp_path, job, cause):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "notes.txt").touch()
    assert cause in page.post("job", **job)["detail"] and page.session.job is None


@pytest.mark.slow
@needs_real
def test_embeddings_find_texts_neighbours_and_duplicates(build, open_page, tmp_path):
    asked = {"01_dog.mp4": "a puppy", "test.mp4": "a swimming pool", "test.avi": "doing make-up"}
    rows = [(REAL / "videos" / name, "a video") for name in asked]
    (tmp_path / "again.mp4").write_bytes((REAL / "videos" / "test.mp4").read_bytes() + bytes(8))
    build(
        input=write_csv(tmp_path / "in.csv", [*rows, ("again.mp4", "x")]), output=tmp_path / "ds",
        embedding__model="google/siglip-base-patch16-224", sampling__start="first",
    )  # fmt: skip
    page = open_page(tmp_path / "ds")
    for name, text in asked.items():
        found = page.get(search=text, meaning=True, where="caption <> 'x'")["clips"]
        assert found[0]["source"].endswith(name)
    pair = page.get(view="duplicates")["clips"]
    assert {clip["source"].rpartition("/")[2] for clip in pair} == {"test.mp4", "again.mp4"}
    assert {c["key"] for c in page.get(like=pair[0]["key"])["clips"][:2]} == {
        c["key"] for c in pair
    }


@pytest.mark.parametrize(
    "headers",
    [
        {"Authorization": ""},
        {"Authorization": "Bearer guess"},
        {"Origin": "http://127.0.0.1:8001"},
        {"Origin": "null"},
        {"Host": "other.test:8000", "Origin": "http://other.test:8000"},
    ],
)
def test_other_pages_can_neither_read_nor_write(page, dataset, headers):
    clip = page.clips()[B, 0]
    page.client.headers.update(headers)
    edit = {"span": [0, 1], "drop": True}
    for answer in (
        page.client.get("/api/clips"),
        page.client.get(f"/api/clips/{clip['key']}/video"),
        page.client.post(f"/api/clips/{clip['key']}/edit", json=edit),
        page.client.post("/api/job", json={}),
    ):
        assert answer.status_code in (400, 403) and B not in answer.text
        assert "access-control-allow-origin" not in answer.headers
    assert not (dataset / "edits.csv").exists() and page.session.job is None
