"""Datasets built by the release 5d999e0, with every kind of field. Never rebuild them."""

import json
import shutil

import pyarrow.parquet as pq
import pytest
from helpers import by_source, index, pictures, samples
from places import DATA

NAMES = ["own", "models", "latents", "masks"]


@pytest.fixture
def released(tmp_path, monkeypatch):
    folder = shutil.copytree(DATA / "released", tmp_path / "released")
    monkeypatch.chdir(folder / "inputs")
    monkeypatch.syspath_prepend(folder / "inputs")
    return folder


def fingerprints(dataset):
    """Everything by which a refresh finds the samples that it can keep."""
    table = pq.read_table(dataset / index(dataset)["folder"] / "records.parquet")
    found = {}
    for outcome in map(json.loads, table["outcome"].to_pylist()):
        own = [outcome.get(name) for name in ("span", "reason")]
        own.append(list(outcome.get("files", {}).values()))
        for clip in outcome.get("clips", []):
            sample = clip.get("sample", {})
            fields = sample.get("fields", {})
            # A user's RecordField is now fingerprinted with the record's span and path too.
            same = {name: kinds for name, kinds in fields.items() if kinds != ["words.json"]}
            own.append((clip["content"], same == fields and sample.get("fingerprint"), same))
        found[outcome["key"]] = own
    return found


@pytest.mark.parametrize("name", NAMES)
def test_a_refresh_decodes_and_writes_nothing(build, released, name):
    before = index(released / name)
    result = build(None, config=f"{name}.yaml", output=released / name, workers=1)
    assert result["decoded_frames"] == 0
    if name == "own":  # the user's record field is made again, and comes out the same
        assert index(released / name)["shardlist"] == before["shardlist"]
    else:
        assert result["shards"] == {"written": 0, "reused": 1}
        assert index(released / name) == before


def test_scenes_are_planned_again_once_and_keep_their_samples(build, released):
    """Two letterboxed clips come back: only with their bars were they darker than the limit."""
    before, settings = samples(released / "analysed"), {"config": "analysed.yaml", "workers": 1}
    first, second = (build(None, output=released / "analysed", **settings) for _ in range(2))
    assert first["decoded_frames"] > 0 and second["decoded_frames"] == 0
    after = samples(released / "analysed")
    assert len(after) == len(before) + 2 and all(after[key] == before[key] for key in before)
    build(None, output=released / "fresh", **settings)
    assert samples(released / "fresh").keys() == after.keys()


@pytest.mark.parametrize("name", NAMES)
def test_a_fresh_build_has_the_same_fingerprints(build, released, name):
    build(None, config=f"{name}.yaml", output=released / "fresh", workers=1)
    assert fingerprints(released / "fresh") == fingerprints(released / name)


def test_only_samples_with_unblended_alpha_are_made_again(build, released):
    """Their transparent pixels are red underneath. The video's first frame is opaque."""

    def colours():
        found = by_source(released / "alpha").items()
        return {source: pictures(sample)[:, 0, 0].tolist() for source, sample in found}

    red, white, blue = [255, 0, 0], [255, 255, 255], [0, 0, 255]
    assert colours()["alpha/clear"] == colours()["alpha/fading.mov"] == [red, red]
    assert build(None, config="alpha.yaml", output=released / "alpha")["decoded_frames"] == 4
    mended = {"alpha/clear": [white, white], "alpha/fading.mov": [red, white]}
    assert colours() == mended | {"alpha/opaque": [blue, blue]}
