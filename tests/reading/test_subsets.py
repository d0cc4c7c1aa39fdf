"""The sample table, conditions on it, and mixes."""

import json
import shutil
from collections import Counter

import helpers
import pytest
import torch
from places import DATA
from torch.utils.data import DataLoader

from clipkiln import Dataset, Loader, Mix, UsageError
from clipkiln.store import tars

ROWS = [
    ("v0.mp4", "it's a dog", "dog", "10", "1920", "a"),
    ("v1.mp4", "a cat", "cat", "9", "640", "7"),
    ("v2.mp4", "a Dog", "dog", "", "640", "b"),
    ("v3.mp4", "a bird", "bird", "2.5", "640", ""),
    ("v4.mp4", "no score", "cat", "NaN", "640", "c"),
]


@pytest.fixture(scope="module")
def scored(build, drawn):
    header = ("path", "caption", "label", "aesthetic", "Width", "my note")
    manifest = helpers.write_csv(drawn.parent / "scored.csv", ROWS, header)
    settings = {"sampling__num_frames": 3, "transform__size": 32, "shard__max_samples": 2}
    build(input=manifest, output=drawn.parent / "scored", **settings)
    return drawn.parent / "scored"


def sources(data):
    return sorted(sample["meta"]["source"][:-4] for sample in data)


def passes(loader, epochs):
    for epoch in range(epochs):
        loader.set_epoch(epoch)
        yield list(loader)


def content(batches):
    return [(b["key"], b["video"].numpy().tobytes()) for b in batches]


def test_the_table_has_a_row_for_each_sample_in_order(scored):
    data = Dataset(scored)
    rows = data.table().to_pylist()
    assert [row["key"] for row in rows] == list(helpers.samples(scored))
    (row,) = (row for row in rows if row["source"] == "v0.mp4")
    assert row == {
        **{"key": row["key"], "source": "v0.mp4", "split": "train", "caption": "it's a dog"},
        **{"frames": 3, "height": 32, "width": 32, "label": "dog", "labels": ["dog"]},
        **{"class_id": 2, "aesthetic": 10.0, "extra_Width": 1920, "my note": "a"},
    }
    assert data[row["key"]]["meta"]["source"] == "v0.mp4"
    with pytest.raises(KeyError, match="None of these 2 samples"):
        Dataset(scored, where="label = 'cat'")[row["key"]]


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("aesthetic > 5", ["v0", "v1"]),
        ("aesthetic IS NULL", ["v2", "v4"]),
        ("caption ILIKE '%dog' and extra_width < 1000 -- small", ["v2"]),
        ("caption = 'it''s a dog' OR \"my note\" = '7'", ["v0", "v1"]),
        ("frames >= 3 AND source IN ('v3.mp4')", ["v3"]),
    ],
)
def test_conditions(scored, where, expected):
    data = Dataset(scored, where=where)
    assert sources(data) == expected
    keys = [sample["key"] for sample in data]
    assert data.table()["key"].to_pylist() == keys
    assert [sample["__key__"] for sample in data.webdataset()] == keys


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("aesthetc > 5", "'aesthetc', which is not a column.*caption, label.*aesthetic"),
        ("frames >", "cannot be read"),
        ("true; SELECT 1", "more than one condition"),
        ("key IN (SELECT * FROM 'scored.csv')", "more than one condition"),
        ("random() < 0.5", "other clips each time"),
        ('"my note" > 5', "TRY_CAST"),
    ],
)
def test_wrong_conditions(scored, where, message):
    with pytest.raises(UsageError, match=message):
        Dataset(scored, where=where)


def test_columns_that_vary_and_splits(mixed):
    rows = {row["source"]: row for row in Dataset(mixed, split="all").table().to_pylist()}
    assert [rows[name]["score"] for name in ("wide3.mp4", "tall1.mp4")] == ["1", "high"]
    assert json.loads(rows["tall1.mp4"]["tags"]) == ["a", {"b": 0.5}]
    tall = Dataset(mixed, split="train", where="height > width")
    assert sources(tall) == ["tall0", "tall2", "tall3", "tall4"]
    with pytest.warns(UserWarning, match="No sample"):
        assert list(Loader(Dataset(mixed, where="frames > 99"), 2, num_workers=0)) == []


def test_a_released_datasets_shards_are_read_once(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    path = shutil.copytree(DATA / "released" / "own", tmp_path / "ds")
    assert sources(Dataset(path, where="caption LIKE '%cat%'")) == ["b"]
    monkeypatch.delattr(tars, "read_samples")
    assert Dataset(path, where="label = 'dog'").table()["source"].to_pylist() == ["a.mp4"]


def test_a_build_stores_the_tables_and_gc_deletes_only_unused_ones(
    scored, cli, tmp_path, monkeypatch
):
    path = shutil.copytree(scored, tmp_path / "ds")
    unused = path / "descriptions" / f"{'0' * 32}.parquet"
    unused.write_bytes(b"")
    assert cli("gc", path)[0] == 0 and not unused.exists()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "empty"))
    monkeypatch.delattr(tars, "read_samples")
    assert len(Dataset(path, where="aesthetic > 5")) == 2


def test_a_subset_keeps_the_draws_and_resumes(drawn):
    whole, data = Dataset(drawn), Dataset(drawn, where="caption LIKE '% 1%'")
    loader = Loader(data, 2, num_workers=0)
    batches = list(loader)
    assert (len(data), len(loader), len(batches)) == (11, 5, 5)
    for batch in batches:
        assert torch.equal(batch["video"][0], whole[batch["key"][0]]["video"])
    with pytest.raises(UsageError, match="other samples"):
        Loader(whole, 2, num_workers=0).load_state_dict(loader.state_dict())


def test_a_mix_keeps_its_shares_across_buckets(drawn, mixed):
    mix = Mix([Dataset(mixed, split="all"), Dataset(drawn)], weights=[3, 1], length=40)
    loader, seen = Loader(mix, 2, num_workers=0), Counter()
    for batches in passes(loader, 3):
        shapes = Counter(tuple(batch["video"].shape[1:]) for batch in batches)
        assert shapes == {
            (4, 3, 48, 80): 7,
            (4, 3, 80, 48): 5,
            (1, 3, 48, 80): 3,
            (3, 3, 32, 32): 5,
        }
        assert len(batches) == len(loader) == 20
        assert len({int(batch["dataset"][0]) for batch in batches[:12]}) == 2
        seen.update(key for batch in batches for key in batch["key"])
    assert {seen[key] for key in helpers.samples(mixed)} == {6}
    assert {seen[key] for key in helpers.samples(drawn)} == {1, 2}  # 30 turns among 23
    assert Counter(sample["dataset"] for sample in mix) == {0: 30, 1: 10}


def test_a_mix_shares_steps_draws_repeats_afresh_and_resumes(drawn):
    def loader(batch_size, weights=(1, 1), **options):
        few, rest = (Dataset(drawn, where=f"source {sign} 'v1.mp4'") for sign in ("=", "<>"))
        return Loader(Mix([few, rest], weights, length=24), batch_size, num_workers=0, **options)

    whole = list(loader(4))
    assert any(len(set(batch["dataset"].tolist())) == 2 for batch in whole)
    repeats = [v for b in whole for v in b["video"][b["dataset"] == 0]]
    assert len(repeats) == 12 and len({video.numpy().tobytes() for video in repeats}) > 9
    first = loader(4)
    next(iter(first))
    second_rank, smaller = loader(2, rank=1, world_size=2), loader(2)
    for resumed in (second_rank, smaller):
        resumed.load_state_dict(first.state_dict())
    halves = [{"key": b["key"][2:], "video": b["video"][2:]} for b in whole[1:]]
    assert content(second_rank) == content(halves)
    assert [key for b in smaller for key in b["key"]] == [k for b in whole[1:] for k in b["key"]]
    with pytest.raises(UsageError, match="other samples"):
        loader(4, weights=(1, 2)).load_state_dict(first.state_dict())


def test_a_mix_without_weights_is_every_sample_once(drawn, scored):
    mix = Mix([Dataset(drawn), Dataset(scored)])
    expected = [*helpers.samples(drawn), *helpers.samples(scored)]
    batches = list(Loader(mix, 4, shuffle=False, num_workers=1))
    assert sorted(key for batch in batches for key in batch["key"]) == sorted(expected)
    assert sum("label" in batch for batch in batches) == 2  # of one shape, but unlike keys
    plain = DataLoader(mix, 4, collate_fn=mix.collate)
    assert [key for batch in plain for key in batch["key"]] == expected
    for weights in ([1], [1, -1], [0, 0], [1, float("nan")]):
        with pytest.raises(UsageError, match="weights is"):
            Mix(mix.datasets, weights)
