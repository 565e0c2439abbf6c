"""The pages in Chromium. Screenshots are left in pytest's temporary folder."""

import shutil

import pytest

from tests.monitor.records import MONDAY, evidence, frame, monitor_on, opened, passages, query, send, stretch

playwright = pytest.importorskip("playwright.sync_api")
CHROMIUM = shutil.which("chromium")
TOKEN = "correct horse battery"
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium")


@pytest.fixture(scope="module")
def browser():
    playwright.expect.set_options(timeout=60_000)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM)


@pytest.mark.parametrize("width", [1280, 375])
def test_a_vet_signs_in_watches_reviews_and_reads_the_report(browser, tmp_path, width, monkeypatch):
    monkeypatch.setattr("edgefish.monitor.web.live.WATCHING_SECONDS", 600)
    expect, page, errors = playwright.expect, browser.new_page(viewport={"width": width, "height": 800}), []
    page.set_default_timeout(60_000)
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: "Security Policy" in message.text and errors.append(message.text))

    def look(name):
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        page.screenshot(path=tmp_path / f"{name}.png", full_page=True)

    with monitor_on(tmp_path, serve=True, serving={"port": 0, "token": TOKEN}) as monitor:
        send(monitor, opened(tank="<b>", synthetic=True), frame(0), *passages(3, 17, pictures=True), stretch(MONDAY))
        send(monitor, opened("<i>"), stretch(MONDAY, 5, "offline", "<i>", "<u>refused"))
        send(monitor, frame(1, state="blurred"))  # whoever cleans the lens needs its picture
        monitor.viewer.show("cam", 0, evidence().rgb)
        page.goto(monitor.url)
        page.get_by_label("token").fill(TOKEN)
        page.get_by_role("button").click()
        expect(page.locator("img").first).to_have_js_property("naturalWidth", 320)
        for text in ("3 of 20 passages", "<b> · model edge", "Not seen: <u>refused", "Synthetic model."):
            expect(page.get_by_text(text)).to_be_visible()
        look("live")

        page.get_by_role("link", name="Review").click()
        page.get_by_role("link", name="<b>").click()
        for answered in range(1, 4):
            page.get_by_role("button", name="No lesion").click()
            expect(page.get_by_text(f"{answered} reviewed")).to_be_visible()
        expect(page.locator(".outlined")).to_be_hidden()
        page.get_by_label("outlines").check()
        expect(page.locator(".outlined")).to_be_visible()
        look("review")
        page.get_by_role("link", name="Change it").click()
        page.get_by_role("button", name="Can't tell").click(trial=True)
        page.keyboard.press("3")
        expect(page.get_by_text("Your last answer was “Can't tell”")).to_be_visible()
        assert query(tmp_path, "SELECT answer FROM reviews ORDER BY time") == [("healthy",), ("healthy",), ("unsure",)]

        page.get_by_role("link", name="Report").click()
        expect(page.locator(".figure").first).to_have_text("15.0%")
        expect(page.locator("figure img").first).to_have_js_property("naturalWidth", 64)
        look("report")
        page.emulate_media(media="print")
        page.set_viewport_size({"width": 718, "height": 800})  # A4 with margins of 1 cm
        assert page.evaluate("[...document.querySelectorAll('.scroll')].every((t) => t.scrollWidth <= t.clientWidth)")
        page.emulate_media(media="screen")
        page.get_by_role("link", name="Live").click()
        expect(page.get_by_text("3 of 20 passages")).to_be_visible()
        del monitor.viewer.status.cameras["<i>"]  # as after a restart without it
        expect(page.locator("#cameras .card")).to_have_count(1)
    expect(page.get_by_text("The device does not answer.")).to_be_visible()
    page.close()
    assert errors == []


def test_a_new_question_takes_no_answer_at_first(browser, tmp_path):
    with monitor_on(tmp_path, serve=True, serving={"port": 0}) as monitor, browser.new_page() as page:
        send(monitor, opened(), *passages(1, 1, pictures=True))
        animation = page.context.new_cdp_session(page)
        animation.send("Animation.enable")
        animation.send("Animation.setPlaybackRate", {"playbackRate": 0})
        page.goto(f"{monitor.url}review?tank=Tank+1&week=2026-03-02")
        page.get_by_role("button", name="Can't tell").click(force=True)
        page.keyboard.press("3")
        animation.send("Animation.setPlaybackRate", {"playbackRate": 1})
        page.get_by_role("button", name="No lesion").click()
        playwright.expect(page.get_by_text("Your last answer was “No lesion”")).to_be_visible()
        assert query(tmp_path, "SELECT answer FROM reviews") == [("healthy",)]
