import itertools
import json
import pickle
import shutil
from multiprocessing.reduction import ForkingPickler

import helpers
import pytest
import torch
from torch.utils.data import DataLoader, get_worker_info
from torchvision import tv_tensors
from torchvision.transforms import v2

import clipkiln
from clipkiln import ClipkilnError, Dataset, UsageError
from clipkiln.store.storage import LocalStorage

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


def load(path, batch_size, **options):
    return clipkiln.Loader(Dataset(path, split="all"), batch_size, **{"num_workers": 0} | options)


def ranks(path, batch_size, world, **options):
    return [load(path, batch_size, rank=r, world_size=world, **options) for r in range(world)]


def content(batch):
    """Each sample's key and pixels."""
    return [(k, v.numpy().tobytes()) for k, v in zip(batch["key"], batch["video"], strict=True)]


def steps(loaders):
    together = zip(*loaders, strict=True)
    return [[one for batch in step for one in content(batch)] for step in together]


def keys(found):
    return [key for step in found for key, _ in step]


@pytest.fixture
def reads(monkeypatch):
    """The bytes read from shards, and the hints, as they happen."""
    events, read = [], LocalStorage.read

    def noted(self, path, offset=0, size=-1):
        events.extend([("read", path, size)] if path.endswith(".tar") else [])
        return read(self, path, offset, size)

    monkeypatch.setattr(LocalStorage, "read", noted)
    monkeypatch.setattr(
        LocalStorage, "prefetch", lambda _, paths: events.extend(("hint", p, 0) for p in paths)
    )
    return events


@pytest.mark.parametrize(("cores", "workers"), [(1, 1), (2, 2), (64, 4)])
def test_the_default_workers_fit_the_cores(drawn, monkeypatch, cores, workers):
    monkeypatch.setattr("clipkiln.reading.loading.loader.usable_cores", lambda: cores)
    loader = clipkiln.Loader(Dataset(drawn), 2, collate_fn=lambda _: get_worker_info().num_workers)
    assert next(iter(loader)) == workers


def test_steps_depend_on_the_global_batch_alone(drawn):
    alone = load(drawn, 6)
    expected = steps([alone])
    assert (len(alone), len(expected), alone.dropped) == (3, 3, 5)
    assert len(set(keys(expected))) == 18
    assert steps(ranks(drawn, 1, 6)) == expected  # more ranks than shards
    assert steps(ranks(drawn, 3, 2, num_workers=1)) == expected
    assert steps([load(drawn, 6, num_workers=7)]) == expected
    assert keys(steps([load(drawn, 6, seed=1)])) != keys(expected)


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_persistent_workers_draw_by_the_loaders_seed_and_epoch(drawn, context):
    options = {"persistent_workers": True, "multiprocessing_context": context}
    loader, data = load(drawn, 4, seed=5, num_workers=1, **options), Dataset(drawn, seed=5)
    next(iter(loader))  # a pass that is left early
    epochs = []
    for epoch in (0, 1):
        loader.set_epoch(epoch)
        data.set_epoch(epoch)
        epochs.append({one for step in steps([loader]) for one in step})
        assert len(epochs[-1]) == 20 and epochs[-1] < set(content(data.collate(list(data))))
    assert len(epochs[0] & epochs[1]) < 2
    assert dict(epochs[0]).keys() != dict(epochs[1]).keys()


def test_a_spawned_worker_shares_the_table(drawn):
    data = Dataset(drawn)
    ForkingPickler.loads(ForkingPickler.dumps(data))._reader.places._checksums[0] = 7
    assert data._reader.places.place(0).checksum == 7


@pytest.mark.parametrize("world", [1, 4, 30])
def test_evaluation_sees_each_sample_once(drawn, world):
    loaders = ranks(drawn, 2, world, shuffle=False)
    passes = [list(loader) for loader in loaders]
    assert {len(one) for one in [*loaders, *passes]} == {-(-23 // (2 * world))}
    batches = [batch for step in zip(*passes, strict=True) for batch in step]
    marked = [pair for b in batches for pair in zip(b["key"], b["padding"].tolist(), strict=True)]
    assert [key for key, padding in marked if not padding] == list(helpers.samples(drawn))
    assert len(marked) == {1: 23, 4: 24, 30: 30}[world] and loaders[0].dropped == 0


def test_resuming_counts_what_was_handed_over_and_reads_nothing_twice(drawn, reads):
    first = load(drawn, 4, seed=3, num_workers=2, prefetch_factor=4)
    first.set_epoch(2)
    whole = steps([first])
    first.set_epoch(2)
    batches = iter(first)
    next(batches), next(batches)
    state = first.state_dict()
    next(batches)
    resumed = ranks(drawn, 2, 2)
    for loader in resumed:
        loader.load_state_dict(json.loads(json.dumps(state)))
        assert loader.epoch == 2
        loader.set_epoch(2)
    reads.clear()
    assert steps(resumed) == whole[2:]
    data = Dataset(drawn)
    sizes = {
        key: data._reader.places.place(row).size for row, key in enumerate(helpers.samples(drawn))
    }
    assert sum(size for *_, size in reads) == sum(sizes[key] for key in keys(whole[2:]))
    first.set_epoch(3)
    assert steps(resumed) == steps([first])


def test_resuming_under_other_global_batches_repeats_nothing(drawn):
    seen, state = [], None
    for batch_size, count in ((4, 2), (3, 1), (3, 1), (2, None)):
        loader = load(drawn, batch_size)
        if state:
            loader.load_state_dict(state)
        seen += [key for batch in itertools.islice(loader, count) for key in batch["key"]]
        state = loader.state_dict()
    assert len(seen) == len(set(seen)) == 22


@pytest.mark.parametrize(("stop", "passes"), [(1, 3), (2, 3), (3, 2), ("after the loop", 2)])
def test_a_plain_loop_resumes_exactly(drawn, stop, passes):
    loader, whole, states = load(drawn, 8), [], {}
    for _ in range(3):
        for batch in loader:
            whole.append(content(batch))
            states[len(whole)] = loader.state_dict()
        states.setdefault("after the loop", loader.state_dict())
    resumed = load(drawn, 8)
    resumed.load_state_dict(states[stop])
    done = 2 if stop == "after the loop" else stop
    assert [content(batch) for _ in range(passes) for batch in resumed] == whole[done:]


def test_a_finished_epoch_that_is_set_again_resumes_at_its_end(drawn):
    loader, resumed = load(drawn, 8), load(drawn, 8)
    list(loader)
    resumed.load_state_dict(loader.state_dict())
    resumed.set_epoch(resumed.epoch)
    assert list(resumed) == []
    assert (len(list(resumed)), resumed.epoch) == (2, 1)


def test_a_pass_leaves_torchs_generator_alone(drawn):
    before = torch.get_rng_state()
    list(load(drawn, 8))
    assert torch.equal(before, torch.get_rng_state())


def test_foreign_state_is_refused(drawn, mixed):
    state = load(drawn, 2).state_dict()
    with pytest.raises(UsageError, match="drop_last=True, but"):
        load(drawn, 2, drop_last=False).load_state_dict(state)
    with pytest.raises(UsageError, match="another dataset version"):
        load(mixed, 2).load_state_dict(state)
    with pytest.raises(UsageError, match="shuffle=True, but"):
        load(drawn, 2, shuffle=False).load_state_dict(state)
    with pytest.raises(UsageError, match="not a Loader's state"):
        load(drawn, 2).load_state_dict({"loader": state})


def test_shards_are_hinted_before_they_are_read(drawn, reads):
    list(load(drawn, 2, shuffle=False))
    order = [event[:2] for event in reads]
    for shard in helpers.shards(drawn):
        assert order.index(("hint", shard)) < order.index(("read", shard))
    first_read = [kind for kind, _ in order].index("read")
    assert 1 < first_read <= 5


def test_the_environment_gives_the_rank(drawn, monkeypatch):
    expected = steps([load(drawn, 2, rank=2, world_size=3)])
    with pytest.raises(UsageError, match="rank is unknown"):
        load(drawn, 2, world_size=3)
    monkeypatch.setenv("RANK", "2")
    monkeypatch.setenv("WORLD_SIZE", "3")
    assert steps([load(drawn, 2)]) == expected
    assert len(load(drawn, 2, world_size=1)) == 11
    with pytest.raises(UsageError, match="rank is 2, but world_size is 2"):
        load(drawn, 2, world_size=2)
    with pytest.raises(UsageError, match="batch_size is 0"):
        load(drawn, 0)


@pytest.mark.parametrize("fault", ["is missing", "is cut short", "fails its checksum"])
def test_a_damaged_shard_is_named(drawn, tmp_path, fault):
    copy = shutil.copytree(drawn, tmp_path / "ds")
    shard = copy / helpers.shards(copy)[2]
    data = shard.read_bytes()
    shard.write_bytes(data[:9000] if "cut" in fault else data[:900] + b"\xff" + data[901:])
    if "missing" in fault:
        shard.unlink()
    message = f"{shard.name} .*{fault}.*clipkiln verify"
    for workers in (0, 2):
        with pytest.raises(ClipkilnError, match=message):
            list(load(copy, 4, shuffle=False, num_workers=workers))
    plain = iter(DataLoader(Dataset(copy), None, sampler=range(10, 15), num_workers=1))
    with pytest.raises(ClipkilnError, match=message):
        list(plain)
    plain._shutdown_workers()  # left to the garbage collector, this takes five seconds


def test_a_trainer_may_set_the_samplers_epoch_after_iter(drawn):
    loader, expected = load(drawn, 8), load(drawn, 8)
    batches = iter(loader)
    loader.sampler.set_epoch(3)
    expected.set_epoch(3)
    assert content(next(batches)) == content(next(iter(expected)))
    assert loader.state_dict()["progress"] == [[8, 1]]


def test_each_pass_is_the_next_epoch(drawn):
    loader, told, ordered = load(drawn, 8), load(drawn, 8), load(drawn, 8, shuffle=False)
    next(iter(loader))  # a look is no pass
    passes = [steps([loader]), steps([loader]), steps([itertools.islice(loader, 2)])]
    for epoch, found in enumerate([*passes, steps([loader])]):
        told.set_epoch(epoch)
        assert found == steps([told])
    assert keys(passes[0]) != keys(passes[1])
    assert steps([ordered]) == steps([ordered])


def test_a_collate_fn_gets_finished_samples_with_their_padding(drawn):
    def collate(samples):
        return [(sample["key"], sample["padding"], sample["video"].sum()) for sample in samples]

    options = {"shuffle": False, "rank": 1, "world_size": 2}
    *_, own = load(drawn, 3, collate_fn=collate, **options)
    *_, usual = load(drawn, 3, **options)
    keys, padding, sums = map(list, zip(*own, strict=True))
    assert (keys, padding) == (usual["key"], [False, False, True])
    torch.testing.assert_close(torch.stack(sums), usual["video"].sum((1, 2, 3, 4)))


def test_a_plain_dataloaders_persistent_workers_follow_set_epoch(drawn):
    data = pickle.loads(pickle.dumps(Dataset(drawn)))
    options = {"num_workers": 1, "persistent_workers": True, "collate_fn": data.collate}
    plain = DataLoader(data, 4, sampler=range(4), **options)
    epochs = []
    for epoch in (0, 1):
        data.set_epoch(epoch)
        epochs += map(content, plain)
        assert epochs[-1] == content(data.collate([data[index] for index in range(4)]))
    assert epochs[0] != epochs[1]


def test_a_batch_moves_and_is_a_dict_to_torchvision(drawn):
    batch = next(iter(load(drawn, 2)))
    moved = batch.to("meta")
    assert moved["video"].is_meta and moved["padding"].is_meta and moved["key"] == batch["key"]
    batch["video"] = tv_tensors.Video(batch["video"])
    assert torch.equal(v2.RandomHorizontalFlip(1)(batch)["video"], batch["video"].flip(-1))
