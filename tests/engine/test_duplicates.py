"""Which copy stays, whatever the order and the history."""

import random
import shutil

import numpy as np
import pytest
from helpers import by_source, rejected, samples, write_csv, write_frames

from clipkiln.engine.compare import duplicates
from clipkiln.filters import Filters
from clipkiln.store.outcomes import Facts, Outcome

SMALL = {"transform__size": 32, "sampling__num_frames": 4, "allow_removal": True, "max_failed": 1}
SIMILAR = SMALL | {"filter__duplicates": "similar"}


@pytest.fixture
def folder(shot, tmp_path):
    """`large`, `renamed` and `small` show the same; `other` and `reversed` do not."""
    write_frames(tmp_path / "large.mp4", shot(1, size=(96, 160)))
    shutil.copy(tmp_path / "large.mp4", tmp_path / "renamed.mp4")
    write_frames(tmp_path / "a_small.mkv", shot(1))
    write_frames(tmp_path / "reversed.mp4", shot(1)[::-1])
    write_frames(tmp_path / "other.mp4", shot(2))
    return tmp_path


def listing(folder, *names):
    return write_csv(folder / "clips.csv", [(name, "a caption") for name in names])


def test_copies_go_and_come_back_as_their_betters_come_and_go(build, cli, folder, monkeypatch):
    def refresh(*names, **settings):
        manifest = listing(folder, *names, "other.mp4", "reversed.mp4")
        result = build(input=manifest, output=folder / "ds", **SIMILAR | settings)
        return sorted(by_source(folder / "ds").keys() - {"other.mp4", "reversed.mp4"}), result

    everything = ("renamed.mp4", "a_small.mkv", "large.mp4")
    assert refresh("a_small.mkv")[0] == ["a_small.mkv"]
    alone = samples(folder / "ds")
    assert len(alone) == 3
    assert refresh(*everything)[0] == ["large.mp4"]
    messages = {one["source"]: one["message"] for one in rejected(cli, folder / "ds")}
    assert "it is the same as large.mp4" in messages["renamed.mp4"]
    assert "it looks the same as large.mp4" in messages["a_small.mkv"]

    with monkeypatch.context() as patch:
        patch.setattr("clipkiln.flows.launch.prefect_api", None)
        result = refresh(*reversed(everything))[1]
    assert (result["version"], result["decoded_frames"]) == (2, 0)
    for tighter in ({"filter__duplicate_distance": 0.12}, {"filter__duration__min": 0.1}):
        assert refresh(*everything, **tighter)[1]["decoded_frames"] == 0

    (folder / "large.mp4").write_bytes(b"broken")  # known only after a first round
    kept, result = refresh(*everything)
    assert (kept, result["decoded_frames"]) == (["renamed.mp4"], 4)
    refresh("a_small.mkv")
    assert samples(folder / "ds") == alone


def test_one_source_never_repeats_itself_and_exact_means_exact(build, folder):
    rows = [
        ("large.mp4", "one", ""), ("large.mp4", "two", ""), ("large.mp4", "part", 0.1),
        ("renamed.mp4", "copy", ""), ("renamed.mp4", "another part", 0.2),
        ("a_small.mkv", "near", ""),
    ]  # fmt: skip
    manifest = write_csv(folder / "clips.csv", rows, ("path", "caption", "start"))
    build(input=manifest, output=folder / "ds", filter__duplicates="exact", **SMALL)
    captions = {one["txt"].decode() for one in samples(folder / "ds").values()}
    assert captions == {"one", "two", "part", "another part", "near"}


def test_verify_names_copies_in_different_splits(build, cli, folder):
    rows = [
        ("large.mp4", "train"),
        ("renamed.mp4", "val"),
        ("a_small.mkv", "test"),
        ("other.mp4", "val"),
    ]
    manifest = write_csv(folder / "clips.csv", rows, ("path", "split"))
    build(input=manifest, output=folder / "ds", **SMALL)
    status, out, _ = cli("verify", folder / "ds")
    assert status == 0 and "renamed.mp4 (val) is the same as large.mp4 (train)." in out
    assert "straddle splits: 1." in out

    assert build(None, output=folder / "ds", filter__duplicates="mark")["samples"] == 4
    out = cli("verify", folder / "ds")[1]
    assert "a_small.mkv (test) looks the same as large.mp4 (train)." in out
    assert "straddle splits: 2." in out


def test_random_edits_end_where_a_fresh_build_would(build, folder):
    draws = random.Random(1)
    names = sorted(path.name for path in folder.iterdir())
    filtered = 0
    for step in range(4):
        settings = SMALL | {
            "input": listing(folder, *draws.sample(names, 4)),
            "filter__duplicates": draws.choice(["similar", "similar", "exact"]),
            "filter__resolution__max": draws.choice([None, 60]),
            "transform__size": draws.choice([16, 32]),
        }
        refreshed = build(output=folder / "ds", **settings)
        if step >= 2:
            fresh = build(output=folder / f"fresh{step}", **settings)
            assert samples(folder / "ds") == samples(folder / f"fresh{step}")
            assert refreshed["records"]["filtered"] == fresh["records"]["filtered"]
            filtered += fresh["records"]["filtered"]
    assert filtered


def test_the_index_finds_noisy_copies_without_comparing_all_pairs(monkeypatch):
    rng = np.random.default_rng(0)
    originals = rng.integers(20, 236, (1000, duplicates.signature.SIZE))
    noisy = originals + rng.integers(-6, 7, originals.shape)
    outcomes = [
        Outcome(
            key=f"{kind}{n}", source=f"{kind}{n}", manifest="", line=0, split="",
            fingerprint="",
            facts=Facts(24, 1, 48, 80, 24), signature=values.astype(np.uint8).tobytes(),
            files={"stamp": f"{kind}{n}"},
        )
        for kind, group in (("a", originals), ("b", noisy))
        for n, values in enumerate(group)
    ]  # fmt: skip
    compared, distance = [], duplicates.signature.distance
    monkeypatch.setattr(
        duplicates.signature, "distance", lambda *pair: compared.append(1) or distance(*pair)
    )
    verdicts = duplicates.match(outcomes, Filters(duplicates="similar"))
    assert {one.source: why.split()[5] for one, why in verdicts if why} == {
        f"b{n}": f"a{n}," for n in range(1000)
    }
    assert len(compared) < 2000
