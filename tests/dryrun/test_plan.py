"""A plan is checked against the build that follows it."""

import json
import subprocess
import sys
from collections import Counter

import pytest
from helpers import index, meta, samples, write_csv, write_frames
from places import REAL, needs_real

SETTINGS = ["recipe=t2v", "text.tokenizer=bytes", "workers=1", "max_failed=0.5"]
SMALL = [
    *SETTINGS,
    "sampling=tile",
    "sampling.num_frames=4",
    "transform=buckets",
    "transform.size=48",
]


def state(folder):
    return {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in folder.rglob("*")}


@pytest.fixture
def plan_then_build(cli, tmp_path):
    def both(*words):
        words = (*words, f"output={tmp_path / 'ds'}", "--json")
        before = state(tmp_path)
        status, out, _ = cli("plan", *words)
        assert status == 0 and state(tmp_path) == before
        plan, built = json.loads(out), json.loads(cli("build", *words)[1])
        size = sum(shard["filesize"] for shard in index(tmp_path / "ds")["shardlist"])
        assert plan["bytes"] == pytest.approx(size, rel=0.25)
        return plan, built

    return both


def test_first_builds_and_refreshes_are_foreseen(plan_then_build, shot, tmp_path):
    for n in range(7):
        write_frames(tmp_path / f"v{n}.mp4", shot(n, 2 + 3 * n, (80, 48) if n % 3 else (48, 80)))
    (tmp_path / "junk.mp4").write_bytes(b"junk" * 99)
    rows = [(name, "x") for name in (*(f"v{n}.mp4" for n in range(6)), "junk.mp4", "gone.mp4")]
    words = [*SMALL, f"input={write_csv(tmp_path / 'clips.csv', rows)}"]
    plan, built = plan_then_build(*words)
    assert (plan["records"], plan["samples"]) == (built["records"], built["samples"])
    assert {one["reason"] for one in plan["reasons"]} == {"too_short", "not_a_video", "missing"}
    shapes = Counter(tuple(meta(one)["size"]) for one in samples(tmp_path / "ds").values())
    assert {(b["height"], b["width"]): b["samples"] for b in plan["buckets"]} == shapes
    assert plan["estimated"] == ["bytes", "seconds"] and plan["seconds"] >= 0

    rows[1:3] = [("v1.mp4", "edited"), ("v6.mp4", "x")]
    write_csv(tmp_path / "clips.csv", rows)
    write_frames(tmp_path / "v3.mp4", shot(30))
    (tmp_path / "v4.mp4").touch()
    plan, built = plan_then_build(*words)
    assert plan["records"] == built["records"]
    assert plan["records"] == {"built": 3, "reused": 2, "filtered": 1, "failed": 2, "removed": 1}
    assert plan["causes"] == {"new": 1, "with a changed row": 1, "with a changed file": 1}

    plan, built = plan_then_build(*words)
    assert (plan["records"], plan["estimated"]) == (built["records"], [])


def test_what_only_pixels_tell_is_estimated_from_a_part(plan_then_build, shot, tmp_path):
    for n in range(24):
        write_frames(tmp_path / "in" / f"v{n}.mp4", shot(n, 7) + shot(100 + n, 7))
    words = [*SMALL, f"input={tmp_path / 'in'}", "sampling=scenes"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("clipkiln.dryrun.estimating._MOST_PROBES", 12)
        patch.setattr("clipkiln.dryrun.estimating._MOST_TRIES", 4)
        plan, built = plan_then_build(*words)
    assert plan["sources"] == {"to_open": 24, "probed": 12, "tried": 4}
    assert plan["samples"] == built["samples"] == 48  # without the cuts there would be 72
    assert "samples" in plan["estimated"]


@needs_real
def test_size_is_foreseen_for_real_videos(plan_then_build, tmp_path):
    names = [
        "demo.mp4",
        "test.avi",
        "nasa_13013.mp4",
        "v_GGSY1Qvo990.mp4",
        "flipping_a_pancake.mkv",
    ]
    manifest = write_csv(tmp_path / "clips.csv", [(REAL / "videos" / name, "x") for name in names])
    words = ["sampling=tile", "sampling.num_frames=4", "transform.size=96", "frames=jpg"]
    plan, built = plan_then_build(*SETTINGS, f"input={manifest}", *words)
    assert plan["samples"] == built["samples"] > 300


def test_a_refusal_is_foreseen_without_prefect(shot, tmp_path):
    write_frames(tmp_path / "v.mp4", shot(1))
    manifest = write_csv(tmp_path / "clips.csv", [(n, "x") for n in ("v.mp4", "a.mp4", "b.mp4")])
    code = "import sys, clipkiln.cli as c; assert not c.main() and 'prefect' not in sys.modules"
    words = ["plan", *SMALL, f"input={manifest}", f"output={tmp_path / 'ds'}"]
    out = subprocess.check_output([sys.executable, "-c", code, *words], text=True)
    assert "1 to build" in out and "would be refused: 2 of 3 records failed" in out
    assert not (tmp_path / "ds").exists()
