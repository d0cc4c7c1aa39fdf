import io
import shutil

import av
import numpy as np
import pytest
from fastapi.testclient import TestClient
from helpers import write_csv, write_frames

from clipkiln.review.server import make_app
from clipkiln.review.session import Session
from clipkiln.store.opening import open_storage

MARKUP = '<img src=x onerror="document.title=1"> &amp; dog'


class Page:
    """Makes the requests that the page's script makes, to a server of its own."""

    def __init__(self, dataset, edits=None):
        self.session = Session(open_storage(dataset), edits and str(edits))
        self.client = TestClient(make_app(self.session, "secret"), "http://127.0.0.1:8000")
        self.client.headers["Authorization"] = "Bearer secret"

    def post(self, path, **body):
        return self.client.post(f"/api/{path}", json=body).json()

    def get(self, **query):
        return self.post("clips", **query)

    def clips(self, **query):
        return {(clip["source"], clip["start"]): clip for clip in self.get(**query)["clips"]}

    def edit(self, clip, **edits):
        seen = {"span": [clip["start"], clip["end"]], "seen": clip["edit"]}
        return self.post(f"clips/{clip['key']}/edit", **seen | edits)

    def edit_all(self, **change):
        return self.post("edits", revision=self.get()["summary"]["revision"], **change)

    def undo(self, answer):
        return self.post(f"undo/{answer['undo']}")

    def video(self, clip, **options):
        answer = self.client.get(f"/api/clips/{clip['key']}/video", params=options)
        assert answer.status_code == 200, answer.text
        return av.open(io.BytesIO(answer.content))

    def frames(self, clip, **options):
        with self.video(clip, **options) as container:
            codec = container.streams.video[0].codec_context
            assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
            return np.stack([f.to_ndarray(format="rgb24") for f in container.decode(video=0)])


@pytest.fixture(scope="session")
def open_page():
    return Page


@pytest.fixture(scope="session")
def settings(tmp_path_factory):
    """Two videos of three one-second clips, whose grey levels are known, and two bad rows."""
    folder = tmp_path_factory.mktemp("review")
    for name, levels in (("-a é.mp4", (120, 5, 60)), ("b.mp4", (200, 90, 160))):
        frames = [np.full((32, 48, 3), level, np.uint8) for level in levels for _ in range(4)]
        write_frames(folder / name, frames, fps=4, lossless=True)
    (folder / "broken.mp4").write_text("no video")
    rows = [("-a é.mp4", MARKUP, 7, "o'clock", "", ""), ("b.mp4", "A red Boat", 3, "<b>", "", "")]
    rows += [("broken.mp4", "x", 1, "<b>", 4, 6), ("", "no path", 1, "<b>", "", "")]
    header = ("path", "caption", "rating", "label", "start", "end")
    return {
        "input": write_csv(folder / "clips.csv", rows, header),
        "sampling": {"name": "tile", "num_frames": 4, "short": "keep"},
        "transform": "none",
        "filter.brightness.min": 10,
        "text.template": "ohwx, {caption}",
        "max_failed": 0.5,
    }


@pytest.fixture(scope="session")
def built(build, settings):
    output = settings["input"].with_name("built")
    build(output=output, **settings)
    return output


@pytest.fixture
def dataset(built, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(built, tmp_path / "it's a copy")


@pytest.fixture
def page(dataset):
    return Page(dataset)
