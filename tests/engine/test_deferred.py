"""Most new sources become jobs only in their batch, and the result is the same."""

import shutil

import pyarrow.parquet as pq
import pytest
from helpers import by_source, corpus, index, rejected, write_csv

from clipkiln.engine.compare import changes
from clipkiln.engine.compare.ledger import Ledger

SMALL = {"transform__size": 16, "sampling__num_frames": 2, "max_failed": 0.5}
ROWS = [(f"v{number}.mp4", f"clip {number}") for number in range(10)]


@pytest.fixture
def queued(monkeypatch):
    """Defers all but one new source. Lists the jobs that the comparison itself has made."""
    jobs, add_job = [], Ledger.add_job
    monkeypatch.setattr(changes, "EAGER_SOURCES", 1)
    monkeypatch.setattr(Ledger, "add_job", lambda *both: jobs.append(both[1]) or add_job(*both))
    return jobs


def test_the_tables_are_those_of_looking_first(build, cli, tmp_path, monkeypatch, queued):
    manifest = corpus(tmp_path, 10, frames=4)
    shutil.copy(tmp_path / "v1.mp4", tmp_path / "z.mp4")
    odd = [("gone.mp4", "missing"), ("v2.mp4", "x"), ("z.mp4", "a copy"), *ROWS[3:6]]
    write_csv(manifest, ROWS + odd)
    settings = SMALL | {"filter__caption_length__min": 2, "filter__duplicates": "exact"}
    late = build(input=manifest, output=tmp_path / "late", **settings)
    assert len(queued) <= 1
    monkeypatch.setattr(changes, "EAGER_SOURCES", 100)
    assert build(input=manifest, output=tmp_path / "early", **settings) == late

    reasons = sorted(one["reason"] for one in rejected(cli, tmp_path / "late"))
    assert reasons == ["caption_length", "duplicate", *["duplicate_row"] * 3, "missing"]
    assert sorted(by_source(tmp_path / "late")) == [name for name, _ in ROWS]
    for name in ("records", "samples", "rejected"):
        path = f"{index(tmp_path / 'late')['folder']}/{name}.parquet"
        assert pq.read_table(tmp_path / "late" / path) == pq.read_table(tmp_path / "early" / path)


def test_moved_sources_are_not_taken_for_new_ones(build, tmp_path, queued):
    manifest = corpus(tmp_path, 10, frames=4)
    build(input=write_csv(manifest, ROWS[:6]), output=tmp_path / "ds", **SMALL)
    (tmp_path / "moved").mkdir()
    for name, _ in ROWS[:3]:
        (tmp_path / name).rename(tmp_path / "moved" / name)
    write_csv(manifest, [(f"moved/{name}", caption) for name, caption in ROWS[:3]] + ROWS[3:])
    queued.clear()
    result = build(None, output=tmp_path / "ds")
    assert (result["samples"], result["decoded_frames"], len(queued)) == (10, 4 * 2, 3 + 1)


def test_videos_among_the_deferred_are_opened_in_a_flow_run(build, tmp_path, queued, monkeypatch):
    monkeypatch.setattr(changes, "EAGER_SOURCES", 0)
    monkeypatch.setattr("clipkiln.flows.build.finish_in_flow", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        build(input=corpus(tmp_path, 2, frames=4), output=tmp_path / "ds", **SMALL)
    assert not queued
