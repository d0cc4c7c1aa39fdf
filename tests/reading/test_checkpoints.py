"""Checkpoints that the last release saved go on where they stopped."""

import json

import pytest
from places import DATA

from clipkiln import Dataset, Loader, Mix, UsageError

CASES = json.loads((DATA / "checkpoints" / "saved.json").read_text())


def loader_of(case, **options):
    sets = [
        Dataset(**given | {"path": DATA / given["path"]} | options) for given in case["datasets"]
    ]
    data = Mix(sets, case["weights"], length=case["length"]) if "weights" in case else sets[0]
    return Loader(data, case["batch_size"], seed=5, num_workers=0)


@pytest.mark.parametrize("name", CASES)
def test_the_epoch_goes_on_with_the_same_batches(name):
    case, options = CASES[name], {"split": "all"} if name == "every split" else {}
    loader, fresh = loader_of(case, **options), loader_of(case, **options)
    loader.load_state_dict(case["state"])
    batches = list(loader)
    assert len(batches) == len(loader) - 1 == len(case["rest"]) + (name == "train")  # a rare shape
    for batch, (keys, sums) in zip(batches, case["rest"], strict=False):
        assert batch["key"] == keys
        if name != "val":  # which is no longer augmented
            found = batch["video"][..., :8].double().sum((1, 2, 3, 4)).tolist()
            assert found == pytest.approx(sums, abs=1)
    loader.set_epoch(4)
    fresh.set_epoch(4)
    assert [batch["key"] for batch in loader] == [batch["key"] for batch in fresh]


def test_a_run_over_every_split_is_not_taken_for_one_over_train():
    with pytest.raises(UsageError, match="saved with split='all', but this loader has split='tr"):
        loader_of(CASES["every split"]).load_state_dict(CASES["every split"]["state"])
