"""Overlays, repeats, the account of the footage and the data card, through whole builds."""

import shutil
from importlib.util import find_spec

import numpy as np
import pytest
from chat_server import chat_server
from helpers import index, meta, samples, write_csv, write_frames
from PIL import Image, ImageDraw, ImageFont

import clipkiln

SMALL = {"sampling": "scenes", "sampling__num_frames": 8, "transform__size": 16}


def starts(dataset):
    return sorted(
        (meta(s)["source"], meta(s)["frame_indices"][0]) for s in samples(dataset).values()
    )


def with_text(frames, text, row):
    pictures, font = list(map(Image.fromarray, frames)), ImageFont.load_default(15)
    for draw in map(ImageDraw.Draw, pictures):
        draw.text((160, row), text, "white", font, "mm", stroke_width=1, stroke_fill="black")
    return list(map(np.array, pictures))


@pytest.mark.skipif(not find_spec("rapidocr"), reason="needs the extra `overlays`")
def test_curating_keeps_the_clean_shots_and_a_refresh_equals_a_fresh_build(build, shot, tmp_path):
    first, second, still = (shot(seed, 8, size=(180, 320)) for seed in (1, 2, 3))
    card = with_text([np.full((180, 320, 3), 60, np.uint8)] * 8, "The harbour", 90)
    film = [*first, *card, *with_text(second, "We never saw the harbour again", 160)]
    film += [*[still[0]] * 8, *first, *[first[0] * 0] * 8]
    write_frames(tmp_path / "in/film.mp4", film, fps=8)
    settings = {"input": tmp_path / "in", "scores": ["overlay"], "sampling__num_frames": 8}
    ds, fresh = tmp_path / "ds", tmp_path / "fresh"

    build(output=ds, sampling="tile", transform="none", **settings)
    shares = clipkiln.clips(ds)["overlay"].to_pylist()
    assert 0.04 < shares[2] < 0.15 and shares[0] == shares[3] == 0  # the text has 200x15 pixels

    for output in (ds, fresh):
        result = build(output=output, curate="footage", transform="none", **settings)
    assert samples(ds) == samples(fresh)
    table = clipkiln.clips(ds).to_pydict()
    assert table["reason"] == [None, "graphic", None, "frozen", "duplicate", "brightness"]
    assert (table["height"][0], table["width"][2], table["overlay"][2]) == (180, 320, 0)
    assert 135 < table["height"][2] <= 153  # the text starts at row 153
    assert result["footage"] == {
        "kept": 2,
        "graphic": 1,
        "frozen": 1,
        "duplicate": 1,
        "brightness": 1,
    }


def test_a_repeat_stays_out_for_free_and_returns_when_its_twin_goes(build, shot, tmp_path):
    a, b, c = shot(1, 16, speed=2), shot(2, 8), shot(3, 8)
    large = [frame.repeat(2, 0).repeat(2, 1) for frame in a + b + a[3:11]]
    write_frames(tmp_path / "in/large.mp4", large)
    write_frames(tmp_path / "in/small.mp4", c + b)
    ds, settings = (
        tmp_path / "ds",
        SMALL | {"input": tmp_path / "in", "filter__duplicates": "clips"},
    )
    build(output=ds, **settings)
    assert starts(ds) == [("large.mp4", 0), ("large.mp4", 8), ("large.mp4", 16), ("small.mp4", 0)]
    assert build(None, output=ds, text__template="sks")["decoded_frames"] == 0
    assert len(starts(ds)) == 4

    (tmp_path / "in/large.mp4").unlink()
    build(output=ds, **settings)
    build(output=tmp_path / "fresh", **settings)
    assert starts(ds) == [("small.mp4", 0), ("small.mp4", 8)]
    assert samples(ds) == samples(tmp_path / "fresh")


def test_every_second_is_accounted_for_in_the_summary_and_the_cards(cli, shot, tmp_path):
    """At 10 frames a second: scenes of 19 and 5 frames, and in a second video 8 dark frames."""
    folder, ds = tmp_path / "private-folder", tmp_path / "ds"
    write_frames(folder / "in/a|b.mp4", shot(1, 19) + shot(2, 5), fps=10)
    write_frames(folder / "in/dark.mp4", [frame // 30 for frame in shot(3, 8)], fps=10)
    rows = [(folder / "in/a|b.mp4", "train"), ("dark.mp4", "val")]
    manifest = write_csv(folder / "in/clips.csv", rows, ("path", "split"))
    with chat_server() as server:
        status, out, log = cli(
            "build", f"input={manifest}", f"output={ds}", "sampling=scenes", "workers=1",
            "sampling.num_frames=8", "transform=none", "text.tokenizer=null",
            "captioner.model=seer", f"captioner.url={server.url}", "filter.brightness.min=16",
        )  # fmt: skip
    assert status == 0 and "caption 2/2" in log
    account = [
        "3.2 s, of which 1.6 s kept (50%)",
        "0.8 s brightness, 0.5 s short scenes or videos, 0.3 s outside any clip",
        "The split val is empty",
    ]
    assert all(line in out for line in account)
    status, again, _ = cli("build", f"output={ds}")
    assert "Nothing changed" in again and all(line in again for line in account)
    assert "Changing filter.brightness.min would bring back the most: up to 0.8 s" in again

    first = ds / index(ds)["folder"] / "DATA_CARD.md"
    clipkiln.export(ds, tmp_path / "shards")
    clipkiln.export(ds, tmp_path / "files", "folder")
    for card in (first, tmp_path / "shards/README.md", tmp_path / "files/DATA_CARD.md"):
        text = card.read_text()
        assert "| `caption` | `seer` | model-written captions" in text
        assert "| `a\\|b.mp4` | 2 |" in text and "| `brightness` | 0.8 s | 25% |" in text
        assert "num_frames: 8" in text
        assert "private-folder" not in text and "127.0.0.1" not in text

    assert cli("build", f"output={ds}", "text.template=sks {caption}")[0] == 0
    assert cli("gc", ds, "--keep", 1)[0] == 0 and not first.parent.exists()
    shutil.move(ds / index(ds)["folder"] / "DATA_CARD.md", tmp_path)
    assert cli("verify", ds)[0] == cli("recover", ds)[0] == 0
