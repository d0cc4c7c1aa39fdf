"""The report's numbers and pictures, and that users' text stays text."""

import base64
import io
import os
import re
import shutil
import subprocess
from collections import Counter

import numpy as np
import pytest
from bs4 import BeautifulSoup
from helpers import write_csv, write_frames
from PIL import Image

from clipkiln.cli import demo_data as demo
from clipkiln.report.charts import histogram, ranking

MARKUP = '<script>document.title="ran"</script><img src=x onerror="alert(1)"> {{ 7*7 }} &amp;'
NAME = "<i>a'b\".mp4"
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


def report(cli, dataset, page):
    assert cli("report", dataset, "--output", page)[:2] == (0, f"{page}\n")
    return BeautifulSoup(page.read_text(), "html.parser")


def picture(element):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(element["src"].split(",")[1]))), int)


@pytest.fixture(scope="module")
def dataset(build, shot, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    rows = [(NAME, MARKUP, "<u>cat"), ("b.mp4", "short", "dog"), ("c.mp4", "short", "dog")]
    rows += [("d.mp4", "added", "dog"), ("<s>brief.mp4", "x", "dog")]
    for n, (name, _, _) in enumerate(rows):
        write_frames(folder / name, shot(n, 2 if "brief" in name else 12), fps=12 if n else 24)
    for listed in (rows[:3], rows):
        manifest = write_csv(folder / "clips.csv", listed, ("path", "caption", "label"))
        build(input=manifest, output=folder / "ds", transform__size=32, sampling__num_frames=4)
    return folder / "ds"


def test_the_numbers_are_those_of_the_input(cli, dataset, tmp_path):
    page = report(cli, dataset, tmp_path / "page.html")
    totals = {one.dt.text: one.dd.text for one in page.select(".totals div")}
    assert (totals["samples"], totals["records filtered"], totals["records failed"]) == (
        "4",
        "1",
        "0",
    )
    charts = {one.h3.text: one for one in page.select("#charts figure")}

    def bars(title):
        return {li.span.text: int(li.b.text) for li in charts[title].select("li")}

    assert bars("Source frame rate") == {"12": 3, "24": 1}
    assert bars("Source duration") == {"0.5": 1, "1": 3}
    assert bars("Caption length") == {"6": 3, "32": 1}  # five bytes and the end mark
    assert "25.0% truncated at 32" in charts["Caption length"].text
    axes = {title: [p.text for p in chart.select(".axis")] for title, chart in charts.items()}
    assert axes["Source duration"] == ["records", "seconds"]
    assert axes["Caption length"] == ["samples", "tokens"]
    assert bars("Classes") == {"dog": 3, "<u>cat": 1}
    assert bars("Buckets") == {"4×32×32": 4}
    assert "<s>brief.mp4: it has 2 frames" in page.select_one("#rejected").text
    assert page.select_one("#change .entry").text.split() == ["1", "record", "added", "d.mp4"]


@pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not on PATH")
def test_a_browser_shows_markup_as_text(cli, dataset, tmp_path):
    report(cli, dataset, tmp_path / "page.html")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking "
    flags += "disable-component-update disable-sync dump-dom" + " no-sandbox" * (os.geteuid() == 0)
    command = [
        CHROMIUM,
        *(f"--{flag}" for flag in flags.split()),
        f"--user-data-dir={tmp_path}/user",
    ]
    shown = subprocess.run(
        [*command, (tmp_path / "page.html").as_uri()], capture_output=True, check=True
    )
    page = BeautifulSoup(shown.stdout, "html.parser")
    assert MARKUP in [one.text for one in page.select(".caption")]
    assert NAME in [one.text for one in page.select("bdi")]
    assert not page.select("script, link, u, s, [onerror], [href]")
    assert [one["src"][:11] for one in page.select("[src]")] == ["data:image/"] * 12


def test_the_page_goes_beside_the_user_and_never_into_the_dataset(
    cli, dataset, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    assert cli("report", dataset, "--version", 1)[0] == 0
    assert "No earlier version" in (tmp_path / "ds-report.html").read_text()
    monkeypatch.chdir(dataset)
    status, _, errors = cli("report", ".")
    assert status == 2 and "inside the dataset" in errors


def test_the_page_names_no_private_folder_and_no_secret(build, cli, tmp_path):
    home = tmp_path / "alice smith" / "acme"
    (home / "stills").mkdir(parents=True)
    exif = Image.Exif()
    exif[0x013B] = "alice"
    Image.new("RGB", (32, 32), "red").save(home / "stills" / "a.jpg", exif=exif)
    rows = [(home / "stills" / "a.jpg", "see https://example.test/a?ticket=DUMMYsecret now")]
    rows += [(home / "gone.mp4", "x"), (home.parent / "other job" / "gone too.mp4", "x")]
    (home / "skip.txt").write_text("nothing.mp4")
    for number, more in enumerate([{}, {"filter__exclude": home / "skip.txt"}], 2):
        manifest = write_csv(
            home / f"clips{number}.csv", rows[:number] + [(rows[0][0], "b")] * (number - 2)
        )
        build(input=manifest, output=home / "ds", transform__size=32, max_failed=0.9, **more)
    page = report(cli, home / "ds", tmp_path / "page.html")
    pictures = b"".join(base64.b64decode(img["src"].split(",")[1]) for img in page.select("img"))
    for private in ("alice", "smith", "acme", "other job", tmp_path.name, "DUMMY", "Exif"):
        assert (
            private not in re.sub('src="[^"]*"', "", str(page)) and private.encode() not in pictures
        )
    assert "stills/a.jpg" in page.select_one("#gallery").text
    assert "gone too.mp4" in page.select_one("#rejected").text
    assert "input=clips3.csv" in page.footer.text
    assert "filter.exclude=skip.txt" in page.select_one("#change").text


@pytest.fixture(scope="module")
def recipes(tmp_path_factory):
    return demo.generate(tmp_path_factory.mktemp("demo"))


@pytest.mark.parametrize("recipe", ["open_sora_plan", "kinetics", "sam2", "activitynet"])
def test_every_layout_has_its_gallery(build, cli, recipes, recipe, tmp_path):
    quick = {"kinetics": {"mode": "valid"}, "open_sora_plan": {"transform.size": 64}}
    build(recipe, output=tmp_path / "ds", **recipes[recipe] | quick.get(recipe, {}))
    cards = report(cli, tmp_path / "ds", tmp_path / "page.html").select("#gallery article")
    card = next(card for card in cards if "red_right" in card.bdi.text)
    if recipe == "activitynet":
        assert not card.select(".frames") and picture(card.select_one(".heat img")).shape[1] == 100
        return
    frame = picture(card.select(".frames img")[1])
    red = (np.abs(frame - (220, 60, 50)).max(axis=2) < 25).mean()
    coloured = (np.ptp(frame, axis=2) > 40).mean()
    assert coloured > 0.03  # the ball, which a mask's overlay gives another colour
    assert red < 0.003 if recipe == "sam2" else red > 0.03


@pytest.mark.parametrize("spread", [0.01, 0.5, 3])
def test_charts_stay_small_and_lose_no_count(spread):
    values = Counter(np.random.default_rng(0).lognormal(2, spread, 5000).round(2).tolist())
    bars = histogram("", values, "s").bars
    assert 5 < len(bars) < 40 and sum(bar.count for bar in bars) == 5000
    bars = ranking("", Counter({str(n): n for n in range(1, 701)}), "classes").bars
    assert (len(bars), bars[0].count, bars[-1].count) == (12, 700, 1)


def test_each_score_shows_the_clips_at_its_ends(build, cli, tmp_path):
    levels = [20 * n for n in (5, 1, 9, 3, 10, 2, 7, 4, 8, 6)]
    frames = [np.full((16, 16, 3), level + n, np.uint8) for level in levels for n in (-4, 4)]
    write_frames(tmp_path / NAME, frames, lossless=True)
    build(
        input=write_csv(tmp_path / "clips.csv", [(NAME, MARKUP)]), output=tmp_path / "ds",
        sampling="tile", sampling__num_frames=2, transform="none", filter__brightness__min=30,
    )  # fmt: skip
    page = report(cli, tmp_path / "ds", tmp_path / "page.html")
    panel = next(one for one in page.select(".score") if one.h3.text == "brightness")
    assert "median 120 of 255, from 40 to 200" in panel.text
    expected = [40, 60, 80, 100, 140, 160, 180, 200]
    assert [float(one.text) for one in panel.select(".ends b")] == expected
    shown = [picture(one)[..., :3].mean() + 4 for one in panel.select(".ends img")]
    assert shown == pytest.approx(expected, abs=3)
    assert {one.text for one in panel.select("bdi")} == {NAME} and not page.select("script")
