"""Balanced datasets, the shares of a mix, and class ids."""

import itertools
import json
from collections import Counter

import helpers
import pytest
from places import DATA

from clipkiln import Dataset, Loader, Mix, UsageError

SPLIT = DATA / "checkpoints" / "ds"


@pytest.fixture(scope="module")
def pets(build, mixed_manifest):
    """12 clips in two shapes: 8 dogs, 3 cats, and a bird that is also a cat."""
    folder = mixed_manifest.parent
    names = [*(f"wide{n}.mp4" for n in range(7)), *(f"tall{n}.mp4" for n in range(5))]
    labels = [["cat"], ["cat"], *[["dog"]] * 8, ["cat"], ["bird", "cat"]]
    manifests = {
        "pets": zip(names, labels, strict=True),
        "others": [(names[0], ["ant"]), (names[1], ["dog"])],
    }
    for name, rows in manifests.items():
        lines = (json.dumps({"path": path, "label": label}) for path, label in rows)
        (folder / f"{name}.jsonl").write_text("\n".join(lines))
        build(
            input=folder / f"{name}.jsonl",
            output=folder / name,
            sampling={"num_frames": 2},
            sample_on_read=True,
            transform={"name": "none"},
        )
    return folder / "pets"


def first_labels(batches):
    return Counter(meta["label_names"][0] for batch in batches for meta in batch["meta"])


def content(batches):
    return [(batch["key"], [meta["frame_indices"] for meta in batch["meta"]]) for batch in batches]


def test_each_value_comes_equally_often_and_every_sample_gets_its_turn(pets):
    data = Dataset(pets, balance="Label")
    loader, seen = Loader(data, 2, num_workers=0, drop_last=False), set()
    for _ in range(3):
        batches = list(loader)
        assert first_labels(batches) == {"dog": 4, "cat": 4, "bird": 4}
        assert len(batches) == len(loader)
        seen.update(key for batch in batches for key in batch["key"])
    assert seen == set(helpers.samples(pets)) and all(data[key]["key"] == key for key in seen)
    data.set_epoch(1)
    assert data.table()["key"].to_pylist() == [sample["key"] for sample in data]
    birds = [sample["meta"]["frame_indices"][0] for sample in data if len(sample["labels"]) == 2]
    assert len(birds) == 4 and len(set(birds)) > 1


def test_a_balanced_run_has_equal_steps_and_resumes(pets):
    def loader(batch_size, balance="label", **options):
        return Loader(Dataset(pets, balance=balance), batch_size, num_workers=0, **options)

    first = loader(2)
    first.set_epoch(5)
    whole = content(first)
    first.set_epoch(5)
    list(itertools.islice(first, 2))
    ranks = [loader(1, rank=rank, world_size=2) for rank in (0, 1)]
    for rank in ranks:
        rank.load_state_dict(first.state_dict())
    halves = zip(*map(content, ranks), strict=True)
    assert [(a[0] + b[0], a[1] + b[1]) for a, b in halves] == whole[2:] != []
    for other in (None, "source"):
        with pytest.raises(UsageError, match="other samples"):
            loader(2, other).load_state_dict(first.state_dict())


def test_a_list_counts_under_each_item_and_a_wrong_column_is_named(pets):
    labels = Dataset(pets, balance="labels").table()["label"].to_pylist()
    assert Counter(labels) == {"dog": 4, "cat": 3, "bird": 5}  # the bird is one of the four cats
    with pytest.raises(UsageError, match="Did you mean label"):
        Dataset(pets, balance="lable")
    with pytest.raises(UsageError, match="has a value in that column"):
        Dataset(SPLIT, balance="label")


def test_a_balanced_dataset_in_a_mix_shows_every_sample(pets):
    mix = Mix([Dataset(pets, balance="label")], length=6)
    loader = Loader(mix, 1, num_workers=0)
    batches = [batch for _ in range(16) for batch in loader]
    assert first_labels(batches) == {"dog": 32, "cat": 32, "bird": 32}
    assert {key for batch in batches for key in batch["key"]} == set(helpers.samples(pets))


def test_a_mix_starves_no_dataset_and_no_shape():
    mix = Mix([Dataset(SPLIT), Dataset(SPLIT, split="val")], [1, 1000], length=8)
    assert Counter(sample["dataset"] for sample in mix) == {0: 1, 1: 7}
    loader, seen = Loader(mix, 2, num_workers=0), set()
    for _ in range(11):
        batches = list(loader)
        assert len(batches) == len(loader)
        seen.update(key for batch in batches for key in batch["key"])
    assert seen == set(helpers.samples(SPLIT))


def test_a_mix_gives_each_class_one_id_of_its_own(pets):
    others = Dataset(pets.with_name("others"))
    mix = Mix([Dataset(pets), others])
    assert others.classes == {"ant": 0, "dog": 1}
    assert mix.classes == {"bird": 0, "cat": 1, "dog": 2, "ant": 3}
    for batch in Loader(mix, 4, shuffle=False, num_workers=0):
        ids = [[mix.classes[name] for name in meta["label_names"]] for meta in batch["meta"]]
        assert [meta["labels"] for meta in batch["meta"]] == ids
        assert batch["label"].tolist() == [own[0] for own in ids]
        assert mix.multi_hot(batch["labels"]).tolist() == [
            [n in own for n in range(4)] for own in ids
        ]
