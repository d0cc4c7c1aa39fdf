"""What the review server answers, and what it writes."""

import csv
import io
import shlex
import shutil

import av
import pytest
from fastapi.testclient import TestClient
from helpers import meta, samples, write_csv
from places import DATA, REAL, needs_real

from clipkiln.annotations.edits import read_edits
from clipkiln.errors import UsageError
from clipkiln.review.server import make_app
from clipkiln.review.session import Session
from clipkiln.store.opening import open_storage

A, B = "-a é.mp4", "b.mp4"


class Page:
    """Makes the requests that the page's script makes."""

    def __init__(self, dataset, edits):
        app = make_app(Session(open_storage(dataset), str(edits)), "secret")
        self.client = TestClient(app, "http://127.0.0.1:8000")
        self.client.headers["Authorization"] = "Bearer secret"

    def get(self, **query):
        return self.client.get("/api/clips", params=query).json()

    def clips(self, **query):
        return {(clip["source"], clip["start"]): clip for clip in self.get(**query)["clips"]}

    def edit(self, clip, **change):
        body = {"span": [clip["start"], clip["end"]], **change}
        return self.client.post(f"/api/clips/{clip['key']}/edit", json=body)

    def levels(self, clip):
        video = self.client.get(f"/api/clips/{clip['key']}/video").content
        with av.open(io.BytesIO(video)) as container:
            codec = container.streams.video[0].codec_context
            assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
            return [one.to_ndarray(format="rgb24").mean() for one in container.decode(video=0)]


@pytest.fixture
def edits(tmp_path):
    return tmp_path / "my edits.csv"


@pytest.fixture
def page(dataset, edits):
    return Page(dataset, edits)


def test_clips_are_sorted_narrowed_and_searched(page):
    assert list(page.clips()) == [(A, 0), (A, 2), (B, 0), (B, 1), (B, 2)]
    brightest = page.clips(sort="brightness", descending=True, offset=1, limit=3)
    assert [clip["numbers"]["brightness"] for clip in brightest.values()] == [160, 120, 90]
    assert list(page.clips(where="rating < 5 and brightness > 100")) == [(B, 0), (B, 2)]
    assert list(page.clips(search="É DOG")) == [(A, 0), (A, 2)]
    assert page.clips(search="dog boat", sort="rating") == {}
    assert "'colour', which is not a column" in page.get(where="colour > 1")["detail"]


def test_rejected_clips_have_their_reasons_and_play_from_their_source(page):
    dark, broken = page.clips(view="rejected").values()
    assert (dark["start"], dark["reason"], broken["reason"]) == (1, "brightness", "not_a_video")
    assert "below filter.brightness.min=10" in dark["message"]
    assert page.levels(dark) == pytest.approx([5] * 4, abs=2)


@pytest.mark.parametrize("frames", ["mp4", "jpg", None])
def test_clips_play_in_any_format(build, settings, tmp_path, edits, frames):
    own = {"transform": {"name": "center_crop_resize", "size": 15}, "frames": frames}
    own["fields"] = [{"_target_": "plugins.Weights", "path": str(settings["input"])}]
    build(output=tmp_path / "ds", **settings | own)
    page = Page(tmp_path / "ds", edits)
    assert page.levels(page.clips()[B, 1]) == pytest.approx([90] * 4, abs=3)


def test_the_shown_command_applies_the_edits(cli, dataset, tmp_path, edits):
    copy = shutil.copytree(dataset, tmp_path / "it's a copy")
    page, caption = Page(copy, edits), '=1+1, "so"\nhe says 好'
    clips = page.clips()
    assert clips[B, 0]["caption"] == "A red Boat"  # or the template would be applied twice
    page.edit(clips[A, 2], drop=True)
    page.edit(clips[B, 0], caption=caption)
    assert list(page.clips(view="edited")) == [(A, 2), (B, 0)]
    assert list(page.clips(search="says")) == [(B, 0)]
    with open(edits, encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file)) == [
            ["source", "start", "end", "drop", "caption"],
            [f"'{A}", "2.0", "3.0", "yes", ""],
            [B, "0.0", "1.0", "", f"'{caption}"],
        ]

    assert cli(*shlex.split(page.get()["summary"]["command"])[1:])[0] == 0
    built = {(m["source"], m["pts_seconds"][0]): m for m in map(meta, samples(copy).values())}
    assert set(built) == set(clips) - {(A, 2)}
    assert built[B, 0]["caption"] == f"ohwx, {caption}"

    page.edit(page.clips(view="rejected")[A, 2], drop=False)
    page.edit(clips[B, 0], caption="")
    assert read_edits(str(edits)).rows == []


def test_a_persons_rows_are_kept(page, edits):
    clips = page.clips()
    rows = ["Source;Start;End;Drop;Why", "b.mp4;0,25;0:03;x;shaky é", "gone.mp4;;;x;"]
    edits.write_bytes("\r\n".join([*rows, "b.mp4;2;3;x;twice"]).encode("utf-16"))  # meanwhile
    assert all(clip["edit"]["drop"] for clip in page.clips(search="boat").values())
    page.edit(clips[B, 2], drop=False, caption="mine")
    assert edits.read_text("utf-8-sig").splitlines() == [
        f"{rows[0]};caption", f"{rows[1]};", f"{rows[2]};", "b.mp4;2,0;3,0;no;twice;mine",
    ]  # fmt: skip
    assert [clip["edit"]["drop"] for clip in page.clips(search="b.mp4").values()] == [1, 1, 0]
    assert [path.name for path in edits.parent.iterdir()] == [edits.name]


def test_a_file_that_cannot_be_read_is_not_written(dataset, page, edits):
    clip, text = page.clips()[B, 0], "source,drop\nb.mp4,perhaps\n"
    edits.write_text(text)
    assert "edits.csv:2: The drop is 'perhaps'" in page.edit(clip, drop=True).json()["detail"]
    assert edits.read_text() == text
    with pytest.raises(UsageError, match=r"Name a \.csv file"):
        Page(dataset, edits.with_suffix(".xlsx"))


def test_a_caption_spares_overlapping_clips_and_needs_the_current_ones(
    build, settings, dataset, tmp_path, edits
):
    output = shutil.copytree(dataset, tmp_path / "ds")
    page = Page(output, edits)
    stale = page.clips()[B, 1]
    build(output=output, **settings | {"sampling": {"name": "tile", "num_frames": 4, "overlap": 3}})
    assert "other clips now" in page.edit(stale, drop=True).json()["detail"]
    page.edit(page.clips()[B, 1], caption="mine")
    assert list(page.clips(view="edited")) == [(B, 1)]


def test_a_released_dataset_is_edited_by_time(edits, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    dataset = DATA / "released" / "analysed"
    page = Page(dataset, edits)
    clip = page.get()["clips"][1]
    page.edit(clip, drop=True)
    (row,), times = read_edits(str(edits)).rows, meta(samples(dataset)[clip["key"]])["pts_seconds"]
    assert row.start == pytest.approx(times[0], abs=1e-3) and times[-1] < row.end < times[-1] + 0.1


@pytest.mark.slow
@needs_real
def test_a_search_by_meaning_needs_no_captions(build, tmp_path, edits):
    asked = {"01_dog.mp4": "a puppy", "test.mp4": "a swimming pool", "test.avi": "doing make-up"}
    rows = [(REAL / "videos" / name, "a video") for name in asked]
    build(
        input=write_csv(tmp_path / "clips.csv", rows), output=tmp_path / "ds",
        embedding__model="google/siglip-base-patch16-224", sampling__start="first",
    )  # fmt: skip
    page = Page(tmp_path / "ds", edits)
    for name, text in asked.items():
        assert page.get(search=text, meaning=True)["clips"][0]["source"].endswith(name)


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
def test_other_pages_can_neither_read_nor_write(page, edits, headers):
    clip = page.clips()[B, 0]
    page.client.headers.update(headers)
    paths = ["/api/clips", f"/api/clips/{clip['key']}/video"]
    for answer in (*map(page.client.get, paths), page.edit(clip, drop=True)):
        assert answer.status_code in (400, 403) and B not in answer.text
        assert "access-control-allow-origin" not in answer.headers
    assert not edits.exists()
