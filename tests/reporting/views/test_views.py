import html
import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright
from rich.cells import cell_len

import dataprep
from tests.helpers import SAMPLES, random_pairs, require, write_csv

HOSTILE = (
    "<script>document.title='x'</script><img src=//127.0.0.1:9/x>[red]\x1b[2J\x9b\u202e:smile:"
)
NAME = "<b onclick=x>[red]\x1b[2J.csv"


@pytest.fixture
def hostile():
    pairs = [*random_pairs(400), (HOSTILE + " word" * 900, HOSTILE), (HOSTILE, "")]
    write_csv(NAME, pairs, (f"q{HOSTILE[:20]}", "answer"))
    return "audit", NAME, "--tokenizer", "bytes", "--max-len", 512, "--response-column", "answer"


def test_users_text_does_nothing_in_a_terminal(cli, hostile):
    for view in ([], ["--details"], ["--json"]):
        run = cli(*hostile, *view)
        assert run.code == 0
        assert not set(run.out + run.err) & set("\x1b\x9b\u202e😄")
        assert "[red]" in run.out
    assert "\x1b" not in cli("audit", NAME + "x").err


@pytest.mark.parametrize("command", ["build", "audit"])
@pytest.mark.parametrize("task", ["causal", "seq2seq"])
def test_the_verdict_leads_and_the_rest_fits_a_screen(command, task, cli):
    shutil.copy(SAMPLES / "support_ru.csv", "data.csv")
    flags = command, "data.csv", "--tokenizer", "bytes", "--max-len", 1536, "--task", task
    lines = cli(*flags).out.splitlines()
    assert lines[0].startswith("Worst batch: ")
    assert len(lines) <= (36 if command == "build" else 48)
    for line in lines + cli(*flags, "--details").out.splitlines():
        assert cell_len(line) <= 80 or line.startswith("dataprep build")
        assert line == line.rstrip()


def test_no_color(cli, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    command = "audit", SAMPLES / "tasks.json", "--tokenizer", "bytes"
    assert "\x1b[36m" in cli(*command).out
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b[3" not in cli(*command).out


def test_a_notebook_shows_the_page():
    report = dataprep.audit(SAMPLES / "tasks.json", tokenizer="bytes")
    assert html.escape(report.to_html()) in report._repr_html_()
    assert str(report).startswith("Worst batch: ")


def test_the_page_in_a_browser(cli, hostile):
    browser_path = next(
        filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
    )
    require(browser_path, "no Chromium on PATH")
    cli(*hostile, "--html", "report.html")
    address, backgrounds = Path("report.html").resolve().as_uri(), set()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=os.path.realpath(browser_path))
        for scheme, width in (("light", 1200), ("dark", 360)):
            page = browser.new_page(color_scheme=scheme, viewport={"width": width, "height": 800})
            messages, requests = [], []
            for event, seen in (
                ("console", messages),
                ("pageerror", messages),
                ("request", requests),
            ):
                page.on(event, lambda happened, seen=seen: seen.append(happened))
            page.goto(address)
            assert (messages, [request.url for request in requests]) == ([], [address])
            drawn = page.evaluate(
                """[...document.querySelectorAll("svg")]
                .map(chart => [...chart.querySelectorAll("rect")]
                .map(bar => bar.getBoundingClientRect())
                .filter(box => box.width && box.height).length)"""
            )
            assert len(drawn) == 5
            assert min(drawn[:3]) > 10
            assert drawn[3:] == [2, 7]
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert page.locator("script, img, b").count() == 0
            assert "<script>document.title='x'</script>" in page.inner_text("body")
            backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        browser.close()
    assert len(backgrounds) == 2
