"""What the review server writes, and that it loses no one's edit."""

import csv
import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openpyxl
import pytest
from helpers import meta, samples, write_csv
from places import DATA

from clipkiln.annotations.edits import read_edits
from clipkiln.errors import UsageError

A, B = "-a é.mp4", "b.mp4"


def edits_of(page):
    return {place: clip["edit"] for place, clip in page.clips().items()}


def test_a_build_follows_the_edits_and_each_can_be_taken_back(build, page, dataset):
    clips, caption = page.clips(), '=1+1, "so"\nhe says 好'
    assert clips[B, 0]["caption"] == "A red Boat"  # or the template would be applied twice
    dropping = page.edit(clips[A, 2], drop=True)
    page.edit(clips[B, 0], caption=caption)
    page.edit(clips[B, 1], crop=[0, 0, 0.5, 1])
    trimming = page.edit(clips[B, 2], trim=[2.25, 2.75])
    assert list(page.clips(search="says")) == [(B, 0)]
    with open(dataset / "edits.csv", encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file)) == [
            ["source", "start", "end", "drop", "caption", "crop"],
            [f"'{A}", "2.0", "3.0", "yes", "", ""],
            [B, "0.0", "1.0", "", f"'{caption}", ""],
            [B, "1.0", "2.0", "", "", "0 0 0.5 1"],
            [B, "2.0", "2.25", "yes", "", ""],
            [B, "2.75", "3.0", "yes", "", ""],
        ]
    assert page.get()["summary"]["is_pending"]

    build(None, output=dataset)
    built = {(m["source"], m["pts_seconds"][0]): m for m in map(meta, samples(dataset).values())}
    assert set(built) == {(A, 0), (B, 0), (B, 1), (B, 2.25)}
    assert built[B, 0]["caption"] == f"ohwx, {caption}" and built[B, 1]["size"] == [32, 24]
    assert built[B, 2.25]["pts_seconds"] == [2.25, 2.5]
    assert not page.get()["summary"]["is_pending"]

    page.undo(dropping), page.undo(trimming)
    page.edit(page.clips()[B, 0], caption="")
    page.edit(page.clips()[B, 1], crop=None)
    assert page.clips()[B, 0]["caption"] == "A red Boat" and not page.clips(search="says")
    assert read_edits(str(dataset / "edits.csv")).rows == []


def test_a_stale_tab_adds_to_an_edit_or_is_told_of_the_conflict(open_page, page, dataset):
    stale = page.clips()[B, 0]
    open_page(dataset).edit(stale, caption="theirs")
    done = page.edit(stale, drop=True)
    assert "changed meanwhile" in page.edit(stale, caption="mine")["detail"]
    assert edits_of(page)[B, 0] == {"drop": True, "trim": None, "caption": "theirs", "crop": None}
    page.undo(done)
    assert edits_of(page)[B, 0] == {"drop": False, "trim": None, "caption": "theirs", "crop": None}
    assert "changed meanwhile" in page.post("edits", edits={"drop": True}, revision="old")["detail"]

    done = page.edit(page.clips()[B, 0], caption="mine")
    write_csv(dataset / "edits.csv", [(B, 0, 1, "by hand")], ("source", "start", "end", "caption"))
    assert "changed meanwhile" in page.undo(done)["detail"]
    assert page.clips()[B, 0]["caption"] == "by hand"


@pytest.mark.parametrize("place", ["folder", "bucket"])
def test_servers_that_save_at_once_lose_nothing(open_page, dataset, place, request):
    if place == "bucket":
        bucket = request.getfixturevalue("bucket")
        for path in filter(Path.is_file, dataset.rglob("*")):
            request.getfixturevalue("s3").put_file(path, f"{bucket}/{path.relative_to(dataset)}")
        dataset = bucket
    pages = [open_page(dataset) for _ in range(5)]
    clips = list(pages[0].clips().values())
    with ThreadPoolExecutor(5) as threads:
        list(threads.map(lambda page, clip: page.edit(clip, caption=clip["key"]), pages, clips))
    assert {row.caption for row in read_edits(f"{dataset}/edits.csv").rows} == {
        c["key"] for c in clips
    }
    assert pages[0].frames(clips[0]).mean() == pytest.approx(120, abs=3)


def test_a_persons_rows_and_columns_are_kept(page, dataset):
    rows = ["Source;Start;End;Drop;Why", "b.mp4;0,25;0:03;x;shaky é", "gone.mp4;;;x;"]
    (dataset / "edits.csv").write_bytes("\r\n".join([*rows, "b.mp4;2;3;x;twice"]).encode("utf-16"))
    page.edit(page.clips()[B, 2], drop=False, caption="mine")
    assert (dataset / "edits.csv").read_text("utf-8-sig").splitlines() == [
        f"{rows[0]};caption", f"{rows[1]};", f"{rows[2]};", "b.mp4;2;3;no;twice;mine",
    ]  # fmt: skip
    edits = edits_of(page)
    assert edits[B, 0]["trim"] == [0, 0.25] and edits[B, 1]["drop"] and not edits[B, 2]["drop"]


def test_a_workbook_keeps_its_rows_formulas_and_sheets(open_page, dataset, tmp_path):
    """LibreOffice saved it, with a title, two drops of b.mp4, and formulas on two sheets."""
    path = shutil.copy(Path(__file__).with_name("data") / "libreoffice.xlsx", tmp_path)
    page = open_page(dataset, path)
    page.edit(page.clips()[B, 2], drop=False)
    page.edit(page.clips()[B, 0], caption="=A1 <b>")
    page.edit(page.clips()[A, 2], trim=[2.5, 3])
    book = openpyxl.load_workbook(path, data_only=True)
    assert [row for row in book["Edits"].values if any(row)][1:] == [
        ("Source", "Start", "End", "Drop", "Why", "Seconds", "caption"),
        (B, 0, 1, "yes", "shaky", 1, "'=A1 <b>"),
        (f"'{A}", 2, 2.5, "yes", None, None, None),
    ]
    assert book["Totals"]["A1"].value == 1 and book["Edits"]["A2"].font.bold
    assert openpyxl.load_workbook(path)["Edits"]["F3"].value == "=C3-B3"


def test_no_file_is_written_that_cannot_be_read_or_would_hide_edits(open_page, page, dataset):
    clip, text = page.clips()[B, 0], "source,drop\nb.mp4,perhaps\n"
    page.edit(clip, drop=True)
    with pytest.raises(UsageError, match="would be lost"):
        open_page(dataset, "other.csv")
    (dataset / "edits.csv").write_text(text)
    assert "copy/edits.csv:2: The drop is 'perhaps'" in page.edit(clip, caption="x")["detail"]
    assert (dataset / "edits.csv").read_text() == text


def test_all_that_match_are_reworded_as_previewed(page):
    rewording = {"find": "boat", "text": r"\1 ship", "whole_words": True}
    change = {"query": {"where": "brightness > 100"}, "rewording": rewording}
    preview = page.post("edits/preview", **change)
    assert [row["new"] for row in preview["captions"]] == [r"A red \1 ship"] * 2
    assert page.clips(view="edited") == {}
    undone = page.undo(page.edit_all(**change))
    assert undone["changed"] == 2 and page.clips(view="edited") == {}
    page.undo(undone)
    assert list(page.clips(search="ship")) == [(B, 0), (B, 2)]


@pytest.fixture(scope="module")
def entangled(build, settings):
    """Overlapping clips, three records of one video, and an identical copy of another."""
    folder = settings["input"].parent
    shutil.copy(folder / A, folder / "copy.mp4")
    rows = [(B, "first"), (B, "second"), (B, ""), (A, "a"), ("copy.mp4", "c")]
    sampling = settings["sampling"] | {"overlap": 2}
    rows = [*((*row, "", "") for row in rows), (B, "too late", 8, 9)]
    manifest = write_csv(folder / "entangled.csv", rows, ("path", "caption", "start", "end"))
    build(
        input=manifest,
        output=folder / "entangled",
        sampling=sampling,
        transform="none",
        max_failed=0.5,
    )
    return folder / "entangled"


def test_a_caption_changes_one_sample_of_a_video(build, open_page, entangled, tmp_path):
    dataset = shutil.copytree(entangled, tmp_path / "ds")
    page = open_page(dataset)
    expected = {clip["key"]: clip["caption"] for clip in page.get()["clips"]}
    for old, start in (("second", 1), ("", 2)):
        clip = next(c for c in page.get()["clips"] if (c["caption"], c["start"]) == (old, start))
        page.edit(clip, caption=f"mended {start}")
        expected[clip["key"]] = f"mended {start}"
    build(None, output=dataset)
    assert {key: meta(sample)["caption"] for key, sample in samples(dataset).items()} == expected


def test_each_record_of_a_video_is_reworded_by_itself(open_page, entangled, tmp_path):
    page = open_page(shutil.copytree(entangled, tmp_path / "ds"))
    expected = [f"{clip['caption']}!" for clip in page.get()["clips"]]
    page.edit_all(rewording={"mode": "append", "text": "!"})
    assert [clip["caption"] for clip in page.get()["clips"]] == expected


def test_a_record_without_clips_drops_none_of_its_videos_others(open_page, entangled, tmp_path):
    page = open_page(shutil.copytree(entangled, tmp_path / "ds"))
    assert (
        "gave no clip" in page.edit_all(query={"view": "rejected"}, edits={"drop": True})["detail"]
    )
    assert page.clips(view="edited") == {}


def test_copies_lie_side_by_side_and_share_a_drop_at_once(open_page, entangled, tmp_path):
    page = open_page(shutil.copytree(entangled, tmp_path / "ds"))
    first, second, third = page.get(view="duplicates")["clips"][:3]
    assert (first["source"], second["source"]) == (A, "copy.mp4")
    assert first["group"] == second["group"] != third["group"] and first["start"] == second["start"]
    page.edit(second, drop=True)
    assert page.clips()[A, first["start"]]["dropped"]


def test_undoing_any_run_of_edits_retraces_it(open_page, entangled, tmp_path):
    page, rng = open_page(shutil.copytree(entangled, tmp_path / "ds")), random.Random(0)
    rows = [(B, 0.6, 1.2, "yes", ""), (A, "", "", "", "all of a")]
    write_csv(tmp_path / "ds" / "edits.csv", rows, ("source", "start", "end", "drop", "caption"))

    def shown():
        return [(c["caption"], c["edit"] | {"caption": 0}) for c in page.get()["clips"]]

    history = []
    for step in range(16):
        clip, before = rng.choice([c for c in page.get()["clips"] if c["caption"]]), shown()
        trim, crop = [clip["start"] + 0.25, clip["end"]], [0, 0, 1, 0.5 + step / 100]
        choices = [{"drop": True}, {"drop": False}, {"caption": f"new {step}"}, {"caption": ""}]
        answer = page.edit(clip, **rng.choice([*choices, {"trim": trim}, {"crop": crop}]))
        history += [(answer, before)] if answer["changed"] else []
    assert len(history) > 7
    for answer, before in reversed(history):
        assert "detail" not in page.undo(answer)
        assert shown() == before


def test_an_edit_needs_the_current_clips(page, dataset, entangled):
    stale = page.clips()[B, 1]
    shutil.rmtree(dataset)
    shutil.copytree(entangled, dataset)
    assert "other clips now" in page.edit(stale, drop=True)["detail"]


def test_a_released_dataset_is_edited_by_time(open_page, tmp_path):
    dataset, edits = DATA / "released" / "analysed", tmp_path / "edits.csv"
    page = open_page(dataset, edits)
    clip = page.get()["clips"][1]
    page.edit(clip, drop=True)
    (row,), stored = read_edits(str(edits)).rows, meta(samples(dataset)[clip["key"]])
    times = stored["pts_seconds"]
    assert row.start == pytest.approx(times[0], abs=1e-3) and times[-1] < row.end < times[-1] + 0.1
    assert clip["caption"] == stored["caption"]
