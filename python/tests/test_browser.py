"""The server's pages, in headless Chromium."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

EXAMPLES = Path(__file__).parents[2] / "examples"
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if chromium is None:
        assert os.environ.get("CI") != "true", "chromium is not installed"
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """Opens a new server's home page. A script error, an alert or a cross-origin request fails the test."""
    command = [sys.executable, "-m", "rowgate", "serve", "--port=0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = json.loads(server.stdout.readline())["link"]
            origin = url.split("/?")[0]
            errors = []
            with browser.new_context() as context:
                page = context.new_page()
                page.on("pageerror", errors.append)
                page.on(
                    "dialog",
                    lambda event: (
                        event.accept() if event.type == "confirm" else errors.append(event)
                    ),
                )
                page.on("request", lambda event: origin in event.url or errors.append(event.url))
                page.goto(url)
                yield page
            assert not errors
        finally:
            server.kill()


def activate_by_keyboard(page, text):
    """Presses Tab until the element with `text` has focus, then presses Enter."""
    for _ in range(60):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.textContent") == text:
            return page.keyboard.press("Enter")
    pytest.fail(f"{text!r} is not reachable by keyboard")


def test_validation_is_created_previewed_updated_and_deleted(page, run_command):
    expect(page.get_by_text("No runs yet")).to_be_visible()
    assert "token" not in page.url
    page.get_by_role("link", name="Validations").click()
    page.get_by_role("link", name="New validation").click()
    page.get_by_label("Name", exact=True).fill("Sane age")
    page.get_by_label("Rule type").select_option("range")
    page.get_by_label("Field", exact=True).fill("age")
    page.get_by_label("Greatest").fill("120")
    page.get_by_label("Threshold").fill("75%")
    page.get_by_label("Records, as JSON or CSV").fill('{"age": 7}\n{"age": 700}')
    page.get_by_role("button", name="Try").click()
    expect(page.get_by_text("pasted.json failed: 2 records, 1 invalid")).to_be_visible()
    expect(page.frame_locator("iframe").locator("mark")).to_have_text("700")
    page.get_by_role("button", name="Save").click()
    page.get_by_role("link", name="sane-age").click()
    Path("in.csv").write_text("age\n7\n700\n")
    assert run_command("check", "in.csv", "-c", "sane-age").returncode == 1

    page.get_by_label("Threshold").fill("50%")
    page.get_by_role("button", name="Save").click()
    page.get_by_role("link", name="sane-age").click()
    assert run_command("check", "in.csv", "-c", "sane-age").returncode == 0
    page.get_by_role("button", name="Delete").click()
    expect(page.get_by_text("No validations yet")).to_be_visible()


def test_upload_returns_report_and_downloads_with_escaped_markup(page, run_command):
    Path("c.yaml").write_text(f"name: people\ndescription: {MARKUP}\nfields: {{age: int}}")
    assert run_command("apply", "c.yaml").returncode == 0
    Path("in.csv").write_text(f"age,{MARKUP}\n7,a\n{MARKUP},b\n")
    page.get_by_role("link", name="Contracts").click()
    page.get_by_role("link", name="people").click()
    page.get_by_label("Drop a file here").set_input_files("in.csv")
    expect(page.frame_locator("iframe").locator("mark")).to_have_text(MARKUP)
    page.get_by_role("button", name="Let the valid records through").click()
    for text, start in [
        ("1 clean record", "7,a"),
        ("1 reject", f"{MARKUP},b,age not convertible"),
    ]:
        expect(page.get_by_text("in.csv split regardless")).to_be_visible()
        with page.expect_download() as download:
            page.get_by_role("button", name=f"Download {text}").click()
        assert Path(download.value.path()).read_text().splitlines()[1].startswith(start)

    page.get_by_role("link", name="Runs").click()
    page.locator("td a").first.click()
    expect(page.get_by_text(f"Not in the contract: {MARKUP}")).to_be_visible()
    expect(page.locator("main img")).to_have_count(0)


def test_workflow_runs_by_keyboard_and_renders_its_graph(page, run_command):
    assert run_command("apply", EXAMPLES / "signups/workflow.yaml").returncode == 0
    activate_by_keyboard(page, "Workflows")
    expect(page.get_by_role("link", name="signups")).to_be_visible()
    activate_by_keyboard(page, "signups")
    page.get_by_label("Input for").fill((EXAMPLES / "signups/monday.json").read_text())
    activate_by_keyboard(page, "Run now")
    expect(page.locator(".graph g.passed .name")).to_have_text(["unpack", "gate", "count"])
    expect(page.locator(".graph g.skipped .name")).to_have_text("alert")
    expect(page.locator("pre")).to_contain_text("reachable")


def test_a_reconciliation_shows_both_sides_and_its_actions(page, run_command):
    Path("a.csv").write_text("k,n\na,1\nb,9007199254740993\n")
    Path("b.csv").write_text("k,n\nb,9007199254740992\n")
    Path("etl.yaml").write_text(
        "validations: [{code: SUM, kind: aggregate, left: a.csv, right: b.csv,"
        " measures: [sum(n)], group_by: [k], on_fail: MARK}]\nactions: [{code: MARK, command: [touch, marked]}]"
    )
    assert run_command("apply", "etl.yaml").returncode == 0
    page.get_by_role("link", name="Reconciliation").click()
    page.get_by_role("link", name="SUM").click()
    page.get_by_label("with its actions").check()
    page.get_by_role("button", name="Run now").click()
    expect(
        page.get_by_role("row", name='"b" · sum(n) 9007199254740993 9007199254740992')
    ).to_be_visible()
    expect(page.get_by_role("row", name="MARK command passed")).to_be_visible()
    page.get_by_role("link", name="Overview").click()
    expect(page.locator(".alarm")).to_contain_text("SUM")
