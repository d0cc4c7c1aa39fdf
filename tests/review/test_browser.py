"""The installed command, used in headless Chromium."""

import shutil
import signal
import subprocess

import pytest
from helpers import CLIPKILN, write_csv

from clipkiln.annotations.edits import read_edits

playwright = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
expect = playwright.expect
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")


@pytest.fixture
def tab(dataset):
    expect.set_options(timeout=30_000)
    command = [*CLIPKILN, "review", dataset]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server,
        playwright.sync_playwright() as driver,
    ):
        try:
            tab, errors = driver.chromium.launch(executable_path=CHROMIUM).new_page(), []
            tab.on("pageerror", lambda error: errors.append(error))
            tab.on("dialog", lambda question: question.accept())
            tab.goto(server.stdout.readline().split()[-1])
            yield tab
        finally:
            server.send_signal(signal.SIGINT)
        assert "To apply the edits" in server.communicate()[0]
    assert server.returncode == 0 and errors == []


def test_a_dataset_is_reviewed_with_the_keyboard(tab, dataset):
    """One test takes all steps, since starting a browser costs more than they do."""
    cards, status, keys = tab.locator("#clips article"), tab.get_by_role("status"), tab.keyboard

    def press(*names):
        for name in names:
            keys.press(name)

    def rows():
        return [row.cells[:5] for row in read_edits(str(dataset / "edits.csv")).rows]

    expect(cards.first).to_be_focused()
    expect(cards.first.locator(".caption")).to_contain_text("<img src=x onerror=")
    expect(cards.first.locator("video")).not_to_have_js_property("currentTime", 0)
    assert tab.locator("img").count() == 0

    press("d", "ArrowRight", "d", "r", "ArrowRight", "e", "Control+a")
    keys.type("a dry dock\n")
    expect(cards.locator(".badge")).to_have_text(["dropped", "recaptioned"])
    assert rows() == [(0, 1, True, None, None), (0, 1, None, "a dry dock", None)]

    # Letters in the Sort list pick an entry, and a reload keeps the query and a half-typed caption.
    tab.get_by_label("Sort").focus()
    keys.type("brightness", delay=20)
    expect(cards.locator(".marked b")).to_have_text(["60", "90", "120", "160", "200"])
    press("Escape")
    keys.type("/b.mp4\n")
    expect(cards).to_have_count(3)
    expect(cards.first).to_be_focused()
    keys.type("e sinks")
    tab.reload()
    expect(cards.locator(".marked b")).to_have_text(["90", "160", "200"])
    expect(cards.first.get_by_label("Caption")).to_have_value("A red Boat sinks")
    assert len(rows()) == 2
    tab.get_by_label("Search").clear()
    tab.get_by_role("button", name="Edited").click()
    expect(cards.locator(".caption.own")).to_have_text(["A red Boat sinks", "a dry dock"])

    # A spreadsheet changes the caption that is being typed.
    expect(cards.first).to_be_focused()
    keys.type("e fast")
    write_csv(
        dataset / "edits.csv", [("b.mp4", 1, 2, "theirs")], ("source", "start", "end", "caption")
    )
    press("Enter")
    expect(tab.get_by_role("alert")).to_contain_text("Yours: A red Boat sinks fast Now: theirs")
    tab.get_by_role("button", name="Save mine").press("Enter")
    expect(cards.first.locator(".caption")).to_have_text("A red Boat sinks fast")

    press("1")
    expect(cards).to_have_count(5)
    tab.get_by_label("Lowest brightness").fill("150")
    press("Enter")
    expect(tab.get_by_label("This limit")).to_contain_text("keeps 2 clips, 2.0 s of 5 clips")
    press("Escape", "a", "d")
    expect(status).to_have_text("Dropped 2 clips.")
    press("u", "Escape")
    expect(status).to_have_text("Undone: Dropped 2 clips.")

    press("g", " ")
    picture = tab.get_by_role("figure", name="Source").locator(".picture")
    size = picture.bounding_box()
    corners = {"x": size["width"] / 2, "y": size["height"] / 2}, {"x": 1, "y": 1}
    picture.drag_to(picture, source_position=corners[0], target_position=corners[1])
    expect(status).to_have_text("Cropped 1 clip.")
    tab.get_by_role("slider", name="Start").press("PageUp")
    expect(status).to_have_text("Trimmed 1 clip.")
    _, cropped, trimmed = rows()
    assert cropped[:2] == (2, 3) and cropped[4] == pytest.approx((0, 0, 0.5, 0.5), abs=0.01)
    assert trimmed == (2, 2.1, True, None, None)
    press("Escape")
    expect(cards.first).to_be_focused()
