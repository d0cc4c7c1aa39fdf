"""The installed command, used with the keyboard in headless Chromium."""

import shutil
import signal
import subprocess

import pytest
from helpers import CLIPKILN

from clipkiln.annotations.edits import read_edits

playwright = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")


@pytest.fixture
def address(dataset, tmp_path):
    command = [*CLIPKILN, "review", dataset, "--edits", "edits.csv"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.send_signal(signal.SIGINT)
        assert f"edits={tmp_path / 'edits.csv'}" in server.communicate()[0]
    assert server.returncode == 0


def test_clips_play_and_are_edited_with_the_keyboard(address, tmp_path):
    expect = playwright.expect
    expect.set_options(timeout=60_000)
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=CHROMIUM).new_page()
        errors = []
        page.on("pageerror", errors.append)
        page.goto(address)
        cards = page.locator("article")
        expect(cards.first).to_be_focused()
        expect(cards.first.locator(".caption")).to_contain_text("<img src=x onerror=")
        expect(cards.first.locator("video")).not_to_have_js_property("currentTime", 0)
        assert page.locator("img").count() == 0

        for key in ("d", "ArrowRight", "d", "r", "ArrowRight", "e", "Control+a"):
            page.keyboard.press(key)
        page.keyboard.type("a dry dock\n")
        expect(cards.locator(".badge")).to_have_text(["dropped", "", "recaptioned", "", ""])
        rows = read_edits(str(tmp_path / "edits.csv")).rows
        assert [(row.start, row.drop, row.caption) for row in rows] == [
            (0, True, None),
            (0, None, "a dry dock"),
        ]

        page.keyboard.type("/dock\n")
        expect(cards.locator(".caption")).to_have_text(["a dry dock"])
        page.get_by_label("Search").clear()
        page.get_by_role("button", name="Left out").click()
        expect(cards.locator(".badge")).to_have_text(["brightness", "not_a_video"])
        assert errors == []
