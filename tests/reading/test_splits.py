import json
import tarfile
from collections import Counter

import helpers
import pytest

from clipkiln import BadInput, Dataset, UsageError
from clipkiln.records import Record
from clipkiln.splits import Splits

SHARES = {"val": 0.2, "test": 0.1}


def record(source, **more):
    return Record(source=source, path=f"/videos/{source}", manifest="clips.csv", line=1, **more)


def test_shares_are_met_and_the_manifest_wins():
    splits = Splits(shares=SHARES)
    counts = Counter(splits.of(record(f"v{number}.mp4")) for number in range(5000))
    assert counts == pytest.approx({"train": 3500, "val": 1000, "test": 500}, abs=100)
    assert {splits.of(record(f"v{n}.mp4", split="mine")) for n in range(50)} == {"mine"}
    with pytest.raises(ValueError, match="more than 1"):
        Splits(shares={"val": 0.6, "test": 0.6})


def test_a_video_or_a_group_stays_together():
    by_source, by_column = Splits(shares=SHARES), Splits(shares=SHARES, by="channel")
    for n in range(50):
        spellings = (f"a/{n}.mp4", f"./a//{n}.mp4", f"a\\{n}.mp4")
        assert len({by_source.of(record(s, start=len(s))) for s in spellings}) == 1
        members = [record(f"{v!r}.mp4", extra={"channel": v}) for v in (n, str(n), float(n))]
        assert len({by_column.of(one) for one in members}) == 1
    assert len({by_column.of(record("a.mp4", extra={"channel": n})) for n in range(50)}) == 3
    with pytest.raises(BadInput, match=r"'channel'.*its extra columns: chanel"):
        by_column.of(record("a.mp4", extra={"chanel": 1}))


def test_splits_share_no_shard_and_a_refresh_moves_nothing(build, tmp_path):
    def placed():
        found = {}
        for shard in helpers.index(output)["shardlist"]:
            with tarfile.open(output / shard["url"]) as tar:
                metas = [json.load(tar.extractfile(m)) for m in tar if m.name.endswith(".json")]
            for meta in metas:
                assert found.setdefault(meta["source"], meta["split"]) == meta["split"]
                assert meta["split"] == shard["split"]
        return found

    manifest, output = helpers.corpus(tmp_path, 16, frames=4), tmp_path / "ds"
    header, *rows = manifest.read_text().splitlines()
    manifest.write_text("\n".join([header, *rows[:10]]))
    settings = {"sampling": {"name": "tile", "num_frames": 2}, "transform__size": 16}
    build(input=manifest, output=output, split={"shares": {"val": 0.4}}, **settings)
    before = placed()
    manifest.write_text("\n".join([header, *reversed(rows)]))
    build(None, output=output)
    after = placed()

    assert set(before.values()) == {"train", "val"} and before.items() < after.items()
    for split in ("train", "val"):
        sources = Counter(one["meta"]["source"] for one in Dataset(output, split=split))
        assert sources == {source: 2 for source in after if after[source] == split}
    with pytest.raises(UsageError, match="Did you mean val"):
        Dataset(output, split="valid")
