"""What a refresh may redo, and that it ends where a fresh build would."""

import os
import random
import shutil

import pytest
from helpers import (
    by_source,
    corpus,
    index,
    meta,
    rejected,
    samples,
    shards,
    write_csv,
    write_video,
)

import clipkiln

FRAMES = 4
SMALL = {"transform__size": 32, "sampling__num_frames": FRAMES, "shard__max_samples": 4}
HEADER = ("path", "caption")


def counts(**changed):
    return dict.fromkeys(("built", "reused", "filtered", "failed", "removed"), 0) | changed


@pytest.fixture
def rows():
    return [(f"v{number}.mp4", f"clip number {number}") for number in range(9)]


@pytest.fixture
def refresh(build, tmp_path, rows):
    """Builds nine videos into shards of 4, 4 and 1; each call then refreshes from `rows`."""
    build(input=corpus(tmp_path / "in", 9), output=tmp_path / "ds", **SMALL)

    def refresh(**settings):
        if (tmp_path / "in").exists():
            write_csv(tmp_path / "in" / "clips.csv", rows)
        return build(None, output=tmp_path / "ds", workers=1, **settings)

    return refresh


def test_no_change_and_reordering_start_no_flow(refresh, rows, monkeypatch):
    monkeypatch.setattr("clipkiln.flows.launch.prefect_api", None)
    rows.reverse()
    result = refresh()
    assert sum(result.pop("footage").values()) == pytest.approx(9)  # a second each
    assert result == {
        "version": 1,
        "samples": 9,
        "records": counts(reused=9),
        "decoded_frames": 0,
        "shards": {"written": 0, "reused": 3},
    }


def test_added_videos_leave_full_shards_alone(refresh, rows, tmp_path):
    before = shards(tmp_path / "ds")
    for day in range(4):
        write_video(tmp_path / "in" / f"new{day}.mp4", first_id=500 + day)
        rows.append((f"new{day}.mp4", "new"))
        result = refresh()
        assert result["records"] == counts(built=1, reused=9 + day)
        assert result["decoded_frames"] == FRAMES
    assert set(before[:2]) < set(shards(tmp_path / "ds"))
    assert sorted(shard["nsamples"] for shard in index(tmp_path / "ds")["shardlist"]) == [
        2,
        3,
        4,
        4,
    ]


def test_text_changes_decode_nothing(refresh, rows, tmp_path):
    before = by_source(tmp_path / "ds")
    rows[3] = ("v3.mp4", "edited")
    result = refresh()
    assert (result["records"], result["decoded_frames"]) == (counts(built=1, reused=8), 0)
    assert result["shards"] == {"written": 1, "reused": 2}

    result = refresh(text__max_length=8)
    assert (result["records"], result["decoded_frames"]) == (counts(built=9), 0)
    after = by_source(tmp_path / "ds")
    assert after["v3.mp4"]["txt"] == b"edited"
    assert all(after[name]["mp4"] == before[name]["mp4"] for name in before)


def test_a_replaced_video_is_noticed_even_with_its_old_time(refresh, tmp_path):
    path = tmp_path / "in" / "v2.mp4"
    old = path.stat()
    write_video(path, first_id=700)
    os.utime(path, ns=(old.st_atime_ns, old.st_mtime_ns))
    result = refresh()
    assert (result["records"], result["decoded_frames"]) == (counts(built=1, reused=8), FRAMES)


def test_touching_and_moving_decode_nothing(refresh, build, rows, tmp_path, monkeypatch):
    (tmp_path / "in" / "v1.mp4").touch()
    assert [refresh()[key] for key in ("version", "decoded_frames")] == [1, 0]
    shutil.move(tmp_path / "in", tmp_path / "moved")
    assert [
        refresh(input=tmp_path / "moved" / "clips.csv")[key]
        for key in ("version", "decoded_frames")
    ] == [1, 0]
    with monkeypatch.context() as patch:
        patch.setattr("clipkiln.flows.launch.prefect_api", None)  # the new place is remembered
        assert refresh()["records"] == counts(reused=9)

    absolute = [(tmp_path / "moved" / name, caption) for name, caption in rows]
    result = refresh(input=write_csv(tmp_path / "absolute.csv", absolute))
    assert (result["records"], result["decoded_frames"]) == (counts(built=9, removed=9), 0)


def test_removal_rewrites_only_the_shard_that_held_the_row(refresh, rows, tmp_path):
    before = shards(tmp_path / "ds")
    first = meta(next(iter(samples(tmp_path / "ds").values())))["source"]
    rows[:] = [row for row in rows if row[0] != first]
    result = refresh()
    assert (result["records"], result["decoded_frames"]) == (counts(reused=8, removed=1), 0)
    assert shards(tmp_path / "ds")[1:] == before[1:] and first not in by_source(tmp_path / "ds")


def test_the_summary_names_the_changed_key(refresh, cli, tmp_path):
    status, out, _ = cli("build", f"output={tmp_path / 'ds'}", "transform.size=16")
    assert status == 0 and "changed  transform.size=16\n" in out and "9 built" in out


def test_losing_most_records_needs_a_flag(refresh, rows):
    del rows[4:]
    with pytest.raises(
        clipkiln.ClipkilnError, match=r"only 4 would be left(.|\n)*allow_removal=true"
    ):
        refresh()
    assert refresh(allow_removal=True)["records"] == counts(reused=4, removed=5)


def test_failures_are_tried_again_only_when_that_may_help(
    refresh, cli, rows, tmp_path, monkeypatch
):
    (tmp_path / "in" / "junk.mp4").write_bytes(b"junk" * 100)
    rows += [("junk.mp4", "x"), ("late.mp4", "x")]
    assert refresh(max_failed=0.5)["records"] == counts(reused=9, failed=2)
    with monkeypatch.context() as patch:
        patch.setattr("clipkiln.flows.launch.prefect_api", None)
        rows.reverse()
        assert refresh()["version"] == 2
        assert [(r["line"], r["source"]) for r in rejected(cli, tmp_path / "ds")] == [
            (2, "late.mp4"),
            (3, "junk.mp4"),
        ]
        with pytest.raises(TypeError, match=r"not callable"):  # on request, a flow does start
            refresh(retry_failed=True)
    write_video(tmp_path / "in" / "junk.mp4")
    write_video(tmp_path / "in" / "late.mp4")
    assert refresh()["records"] == counts(built=2, reused=9)


def test_class_ids_keep_their_history(build, tmp_path):
    corpus(tmp_path, 3)
    rows = [("v0.mp4", "surf"), ("v1.mp4", "dance")]
    for _ in range(2):
        build(
            input=write_csv(tmp_path / "labels.csv", rows, ("path", "label")),
            output=tmp_path / "ds",
            **SMALL,
        )
        rows.append(("v2.mp4", "archery"))
    data = clipkiln.Dataset(tmp_path / "ds")
    assert data.classes == {"dance": 0, "surf": 1, "archery": 2}
    assert {item["meta"]["source"]: item["label"] for item in data} == {
        "v0.mp4": 1,
        "v1.mp4": 0,
        "v2.mp4": 2,
    }


CHOICES = {
    "transform__size": [16, 32],
    "sampling": ["window", "tile"],
    "sampling__num_frames": [4, 9, 16],
    "frames": ["mp4", "jpg", "npy"],
    "text__tokenizer": ["bytes", None],
    "text__clean": ["basic", "none"],
    "seed": [0, 1],
    "split__shares": [{}, {"val": 0.4}],
    "filter__duration__min": [None, 0.7],
    "shard__max_samples": [3, 5],
}


@pytest.mark.parametrize("seed", range(3))
def test_any_edits_end_where_a_fresh_build_would(build, tmp_path, seed):
    draws = random.Random(seed)
    settings = {key: options[0] for key, options in CHOICES.items()}
    settings |= {"input": tmp_path / "clips.csv", "max_failed": 1, "allow_removal": True}

    def video(name):
        write_video(
            tmp_path / name, frames=draws.choice([8, 14, 24]), first_id=draws.randrange(900)
        )

    def row(name):
        return [
            name,
            f"caption  {draws.randrange(99)}",
            draws.choice(["", "", 0.25]),
            draws.randrange(9),
        ]

    write_video(tmp_path / "anchor.mp4")
    rows = [row(f"v{number}.mp4") for number in range(6)]
    for name, *_ in rows:
        video(name)
    for step in range(7):
        for _ in range(draws.randint(1, 3)):
            chosen = draws.choice(rows)
            match draws.randrange(10):
                case 0:
                    rows.append(row(f"new{draws.randrange(5)}.mp4"))
                    video(rows[-1][0])
                case 1:
                    rows.append(draws.choice([row(chosen[0]), list(chosen)]))
                case 2 if len(rows) > 2:
                    rows.remove(chosen)
                case 3:
                    chosen[1:] = row("")[1:]
                case 4:
                    video(chosen[0])
                case 5:
                    (tmp_path / chosen[0]).write_bytes(b"broken")
                case 6:
                    (tmp_path / chosen[0]).unlink(missing_ok=True)
                case _:
                    key = draws.choice(sorted(CHOICES))
                    settings[key] = draws.choice(
                        [one for one in CHOICES[key] if one != settings[key]]
                    )
        draws.shuffle(rows)
        write_csv(
            settings["input"], [*rows, ["anchor.mp4", "", "", 0]], (*HEADER, "start", "score")
        )
        refreshed = build(output=tmp_path / "ds", **settings)
        if step % 3 == 0:
            # A replaced video keeps its split, so the fresh build is given that history.
            (tmp_path / f"fresh{step}").mkdir()
            for path in (tmp_path / "ds" / name for name in (".clipkiln", "splits.parquet")):
                if path.exists():
                    shutil.copy(path, tmp_path / f"fresh{step}")
            fresh = build(output=tmp_path / f"fresh{step}", **settings)
            assert samples(tmp_path / "ds") == samples(tmp_path / f"fresh{step}")
            assert all(
                refreshed["records"][k] == fresh["records"][k] for k in ("failed", "filtered")
            )


def test_a_pixel_field_that_reads_the_record_gets_each_ones_own(build, tmp_path):
    write_video(tmp_path / "a.mp4")
    for captions in (["one", "two"], ["one", "three"]):
        manifest = write_csv(tmp_path / "clips.csv", [("a.mp4", text) for text in captions])
        fields = [{"_target_": "plugins.OwnCaption"}]
        build(input=manifest, output=tmp_path / "ds", fields=fields, **SMALL)
        stored = {(each["txt"], each["own.txt"]) for each in samples(tmp_path / "ds").values()}
        assert stored == {(text.encode(), text.encode()) for text in captions}


def test_a_changed_root_reaches_a_record_field(build, tmp_path):
    settings = {"input": write_csv(tmp_path / "clips.csv", [("a.mp4", "x")]), "frames": None}
    for root in (tmp_path / "first", tmp_path / "second"):
        root.mkdir()
        build(**settings, output=tmp_path / "ds", root=root, fields=[{"_target_": "plugins.Start"}])
        assert str(root / "a.mp4").encode() in by_source(tmp_path / "ds")["a.mp4"]["start.json"]
