import pytest
from chat_server import chat_server
from helpers import meta, samples, write_video


@pytest.fixture
def server(monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "CLIPKILN_CAPTIONER_KEY"):
        monkeypatch.delenv(name, raising=False)
    with chat_server() as running:
        yield running


@pytest.fixture
def footage(tmp_path):
    """Two videos without captions, of three clips each. They show 0 to 23, and 100 to 123."""
    for name, first in (("a.mp4", 0), ("b.mp4", 100)):
        write_video(tmp_path / "footage" / name, first_id=first, size=(96, 160), fps=8)
    return tmp_path / "footage"


@pytest.fixture
def settings(footage, tmp_path):
    sampling = {"name": "tile", "num_frames": 8}
    whole = {"name": "short_side", "size": 24}  # annotators see the crop, and the code needs all
    return {"input": footage, "output": tmp_path / "ds", "sampling": sampling, "transform": whole}


@pytest.fixture
def served(settings, server):
    return settings | {"captioner": {"url": server.url, "model": "seer", "frames": 2}}


@pytest.fixture(scope="session")
def clips():
    """Gives a dataset's `.json` members, by source and first frame."""

    def clips(dataset):
        metas = map(meta, samples(dataset).values())
        return {(one["source"], one["frame_indices"][0]): one for one in metas}

    return clips
