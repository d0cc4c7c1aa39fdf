"""Cuts, scores, annotators and the encoder share a decode, and give what separate passes give."""

import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import corpus, index, meta, pictures, samples, write_csv, write_frames

from clipkiln.engine.worker.pool import WorkerPool
from clipkiln.errors import BadInput
from clipkiln.video.analysis import lookahead

LENGTHS = (70, 9, 41, 100, 23)
FRAMES = sum(LENGTHS)
SCENES = {"sampling": "scenes", "sampling__num_frames": 6, "sampling__stride": 2}
SCENES |= {"transform__size": 32, "text__tokenizer": None}
WHOLE = SCENES | {"sample_on_read": True}
TWO_PASSES = {"filter__where": "frames > 0"}  # it drops nothing, but that cannot be known


@pytest.fixture
def shots(shot):
    return [shot(seed, length, speed=0.5) for seed, length in enumerate(LENGTHS)]


@pytest.fixture
def film(shots, tmp_path):
    write_frames(tmp_path / "film.mp4", [frame for each in shots for frame in each])
    return write_csv(tmp_path / "clips.csv", [("film.mp4", "a film")])


@pytest.fixture
def here(monkeypatch):
    """Runs the workers' calls in this process, where patches reach them."""

    def call(pool, function, *arguments, listen=None):
        channel = SimpleNamespace(context=pickle.loads(pool._context))
        return function(channel, *pickle.loads(pickle.dumps(arguments)))

    monkeypatch.setattr(WorkerPool, "call", call)


def decoded_by_both(build, manifest, sparing=TWO_PASSES, **settings):
    """Builds with and without a filter that keeps the passes apart, and compares the shards."""
    outputs = manifest.with_name("shared"), manifest.with_name("apart")
    shared = build(input=manifest, output=outputs[0], **settings)
    apart = build(input=manifest, output=outputs[1], **settings, **sparing)
    assert index(outputs[0])["shardlist"] == index(outputs[1])["shardlist"]
    return shared["decoded_frames"], apart["decoded_frames"]


@pytest.mark.parametrize(
    "settings",
    [
        WHOLE,
        SCENES | {"sampling__short": "keep", "sampling__num_frames": 9999},
        SCENES | {"frames": "jpg", "sampling__overlap": 2, "sampling__short": "pad"},
        SCENES | {"sampling__fps": 10, "before_transform": ["remove_borders"]},
        {"recipe": "wan", "sampling": "scenes", "transform__sizes": [[32, 48]]},
        {"recipe": "kinetics", "text__store": False, "sample_on_read": False}
        | {"transform_on_read": False, "sampling": "scenes", "sampling__num_frames": 4},
    ],
    ids=["whole", "a clip a scene", "overlap and padding", "rate and bars", "buckets", "random"],
)
def test_a_film_is_decoded_once(build, film, settings):
    shared, apart = decoded_by_both(build, film, **settings)
    assert shared == FRAMES < apart


@pytest.mark.parametrize(
    "settings",
    [
        WHOLE,
        SCENES,
        SCENES | {"sampling__short": "keep", "sampling__num_frames": 9999},
        SCENES | {"sampling__short": "keep", "sampling__fps": 30, "sampling__slower": "repeat"},
    ],
)
def test_a_scene_may_outlast_what_was_foreseen(build, film, here, monkeypatch, settings):
    monkeypatch.setattr("clipkiln.engine.worker.drafting._HORIZON_FRAMES", 16)
    assert decoded_by_both(build, film, **settings)[0] == FRAMES


def test_frames_too_large_to_hold_are_decoded_twice(build, film, here, monkeypatch):
    monkeypatch.setattr(lookahead, "HELD_BYTES", 60 * 48 * 80 * 3 // 2)
    shared, apart = decoded_by_both(build, film, **WHOLE)
    assert shared == apart > FRAMES


def test_held_frames_are_bounded_and_still_exact(build, shots, tmp_path, here, monkeypatch):
    room, held, foreseen = 64, [], lookahead.foreseen_frames
    monkeypatch.setattr(lookahead, "HELD_BYTES", room * 48 * 80 * 3)

    def counting(analyst, *arguments):
        for seen in foreseen(analyst, *arguments):
            held.append(analyst.thumbnails._known.sum() - seen.number)
            yield seen

    monkeypatch.setattr(lookahead, "foreseen_frames", counting)
    frames = [frame for each in shots for frame in each]
    write_frames(tmp_path / "film.mp4", frames, lossless=True)
    manifest = write_csv(tmp_path / "clips.csv", [("film.mp4", "a film")])
    settings = {"sampling": "scenes", "sampling__num_frames": 8, "transform": "none"}
    result = build(input=manifest, output=tmp_path / "ds", frames="npy", **settings)

    assert (result["decoded_frames"], max(held)) == (FRAMES, room)
    found = {meta(one)["frame_indices"][0]: one for one in samples(tmp_path / "ds").values()}
    ends = np.cumsum(LENGTHS)
    scenes = zip(ends - LENGTHS, ends, strict=True)
    assert sorted(found) == [first for start, end in scenes for first in range(start, end - 7, 8)]
    for first, sample in found.items():
        assert np.array_equal(pictures(sample), frames[first : first + 8])


@pytest.mark.parametrize("settings", [SCENES, WHOLE])
def test_a_wrong_forecast_changes_no_sample(build, film, here, monkeypatch, settings):
    foreseen = lookahead.foreseen_frames

    def mistaken(*arguments):  # it misses the cut at 79, and sees one at 150
        for seen in foreseen(*arguments):
            yield seen._replace(opens_scene=seen.opens_scene ^ (seen.number in (79, 150)))

    monkeypatch.setattr(lookahead, "foreseen_frames", mistaken)
    shared, apart = decoded_by_both(build, film, **settings)
    assert FRAMES < shared < apart


@pytest.mark.parametrize("fault", [SystemExit, MemoryError])
def test_without_the_memory_no_frames_are_held(build, film, tmp_path, here, monkeypatch, fault):
    def killed(*_):
        raise fault
        yield

    def call(pool, *arguments, **named):
        try:
            return run(pool, *arguments, **named)
        except SystemExit:
            raise BadInput("killed", "its worker was killed.") from None

    run = WorkerPool.call
    monkeypatch.setattr(WorkerPool, "call", call)
    monkeypatch.setattr(lookahead, "foreseen_frames", killed)
    result = build(input=film, output=tmp_path / "ds", **WHOLE)
    assert (result["samples"], result["decoded_frames"]) == (4, 2 * FRAMES - LENGTHS[1])


def test_bars_are_still_removed(build, shots, tmp_path):
    framed = [np.pad(frame, [(12, 12), (0, 0), (0, 0)]) for frame in shots[0]]
    full = [np.pad(frame, [(12, 12), (0, 0), (0, 0)], "reflect") for frame in shots[2]]
    write_frames(tmp_path / "film.mp4", framed + full)
    manifest = write_csv(tmp_path / "clips.csv", [("film.mp4", "a film")])
    settings = {"sampling": "scenes", "sampling__num_frames": 30, "transform": "remove_borders"}
    decoded_by_both(build, manifest, **settings)
    sizes = sorted(meta(one)["size"] for one in samples(tmp_path / "shared").values())
    assert sizes == [[48, 80], [48, 80], [72, 80]]


@pytest.mark.parametrize("scores", [[], ["motion"]])
def test_annotators_share_the_encoders_decode(build, tmp_path, scores):
    log = tmp_path / "log"
    annotators = [
        {"_target_": "annotators.ShownId", "log": str(log)},
        {"_target_": "annotators.Redness", "log": str(tmp_path / "other log")},
    ]
    settings = {"sampling": "tile", "sampling__num_frames": 8, "transform": "none"}
    settings |= {"annotators": annotators, "scores": scores}
    sparing = {"filter__where": "shown >= 0 OR red >= 0"}
    shared, apart = decoded_by_both(build, corpus(tmp_path, 1), sparing, **settings)
    assert shared == 24 < apart
    shown = [line for line in log.read_text().splitlines() if line.isdigit()]
    assert sorted(map(int, shown)) == [4, 4, 12, 12, 20, 20]


def test_scenes_and_their_annotators_share_one_decode(build, film, tmp_path):
    annotators = [{"_target_": "annotators.Redness", "log": str(tmp_path / "log")}]
    settings = SCENES | {"annotators": annotators, "scores": ["motion", "sharpness"]}
    assert decoded_by_both(build, film, **settings)[0] == FRAMES


def test_the_long_passes_show_their_progress(cli, film, tmp_path):
    words = ["sampling=scenes", "scores=[motion]", "text.tokenizer=null", "transform.size=32"]
    status, _, err = cli("build", f"input={film}", f"output={tmp_path / 'ds'}", *words)
    assert status == 0 and "0/1 records, videos cut 1/1, videos measured 0/1" in err


def test_a_filter_spares_the_encoding(build, film, tmp_path):
    settings = {"sampling": "scenes", "sampling__num_frames": 10, "transform": "none"}
    result = build(input=film, output=tmp_path / "ds", filter__where="start < 0.1", **settings)
    assert (result["samples"], result["decoded_frames"]) == (1, FRAMES + 10)


def test_more_clips_or_other_cuts_decode_only_the_new_clips(build, film, tmp_path):
    def refresh(**settings):
        result = build(input=film, output=tmp_path / "ds", **SCENES | settings)
        starts = {meta(one)["frame_indices"][0] for one in samples(tmp_path / "ds").values()}
        return starts, result["decoded_frames"]

    few, _ = refresh(sampling__max_clips=2)
    more, decoded = refresh(sampling__max_clips=6)
    assert few < more and decoded == 6 * 4
    uncut, decoded = refresh(sampling__max_clips=None, sampling__cut_threshold=100)
    assert decoded == 6 * len(uncut - more) > 0
