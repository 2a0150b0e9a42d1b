"""`partita ui` in a real browser."""

import re
import shutil
from urllib.parse import urlsplit

import psutil
import pytest
lazy from playwright.sync_api import expect, sync_playwright

import partita
from support.processes import (
    PARTITA_COMMAND,
    TIMEOUT_SECONDS,
    has_exited,
    read_lines,
    start_process,
    wait_until,
)

pytestmark = pytest.mark.browser

DATASET_TITLE = "<b>iris</b>"


def run_study(optimizers):
    return partita.Study(
        name="it's mine",
        datasets=[{"name": "iris", "title": DATASET_TITLE}],
        objectives=["db"],
        optimizers=optimizers,
        seeds=1,
        budget=300,
    ).run(jobs=1, quiet=True)


def test_the_ui_opens_on_the_current_runs_and_compares_two():

    run_study(["ga", "gd"])
    table = run_study(["ga", "de"])
    command = [*PARTITA_COMMAND, "ui", "--no-browser", "--port", "0"]
    with start_process(command, "ui.log") as ui, sync_playwright() as playwright:
        (url,) = wait_until(
            lambda: [line for line in read_lines("ui.log") if line.startswith("http")]
        )
        servers = psutil.Process(ui.pid).children(recursive=True)
        connections = [connection for server in servers for connection in server.net_connections()]
        assert {
            connection.laddr.ip for connection in connections if connection.status == "LISTEN"
        } == {"127.0.0.1"}

        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1920, "height": 1000})
        page.set_default_timeout(TIMEOUT_SECONDS * 500)
        expect.set_options(timeout=TIMEOUT_SECONDS * 500)
        external_requests = []
        page.route(
            lambda request_url: urlsplit(request_url).hostname != "127.0.0.1",
            lambda route: (external_requests.append(route.request.url), route.abort()),
        )
        page.goto(url)
        names = [f"{DATASET_TITLE} k=3: {method}, seed 0" for method in table["method"]]
        for name in names:
            expect(page.get_by_role("link", name=name)).to_be_visible()
        expect(page.get_by_text("db + gd")).to_have_count(0)  # No longer part of the study.
        expect(page.get_by_role("columnheader", name="ari").first).to_be_visible()
        page.screenshot(path="runs.png")

        for name in names:
            page.get_by_role("row").filter(has_text=name).get_by_role("checkbox").first.check()
        page.get_by_role("button", name="Compare", exact=True).click()
        expect(page.get_by_text("Comparing 2 Runs")).to_be_visible()
        for run_id in table["run_id"]:
            expect(page.get_by_role("link", name=run_id).first).to_be_visible()
        optimizers = page.get_by_role("row", name=re.compile(r"^optimizer (ga de|de ga)$"))
        expect(optimizers).to_have_count(1)
        page.screenshot(path="compared.png", full_page=True)
        browser.close()
        assert not external_requests

        ui.terminate()
        assert ui.wait(TIMEOUT_SECONDS) == 0
        assert all(map(has_exited, servers))
