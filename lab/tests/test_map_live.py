"""The map that `serve` shows, in Chromium, while sweeps come, fail and hang."""

import os
import re
import signal
from contextlib import contextmanager

import pytest

from monitor import monitor
from rig import eventually
from screens import alert_targets, go_to, one, text

#: Every link has errors, but at different rates, and so the findings keep their order.
NOISY = "fat_tree = { radix = 16, pods = 2 }\n" + "".join(
    f"[[fault]]\nkind = 'counts'\nat = 'leaf0{pod}-0{leaf}:{port}'\n"
    f"per_second = {{ symbol_error = {1000 + 100 * (pod * 128 + leaf * 16 + port)} }}\n"
    for pod in range(2)
    for leaf in range(8)
    for port in range(1, 17)
)
SMALL = "fat_tree = { radix = 4, pods = 2 }\n"


@contextmanager
def served(page, folder, scenario, *options):
    (folder / "fabric.toml").write_text(scenario)
    with monitor(None, "--sim", folder / "fabric.toml", *options) as server:
        page.get(f"http://{server.address}/")
        yield server


@contextmanager
def stopped(server):
    os.kill(server.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(server.pid, signal.SIGCONT)


def poll(page):
    """Makes the page ask the server at once, as it does when its tab returns."""
    page.execute_script("document.dispatchEvent(new Event('visibilitychange'))")


def wait_for(page, selector, holds):
    eventually(lambda: poll(page) or holds(text(page, selector)), pause=0.2)


def age(page):
    return int(re.fullmatch(r"Read (\d+) s ago", text(page, "#age"))[1])


@pytest.mark.slow
def test_the_page_says_that_a_hung_or_ended_server_cannot_be_reached(page, tmp_path):
    with served(page, tmp_path, SMALL, "--interval=1s") as server:
        assert not one(page, "#stale").is_displayed()
        with stopped(server):
            eventually(lambda: text(page, "#stale"), 15)
            assert "the server cannot be reached (no answer in 5 s)" in text(page, "#stale")
            assert age(page) >= 4 and page.title == "ibscope: out of date"
        eventually(lambda: not text(page, "#stale") and age(page) < 4, 15)
    eventually(lambda: text(page, "#stale").endswith("the server cannot be reached."), 15)


def test_a_tab_that_returns_says_at_once_how_old_its_figures_are(page, tmp_path):
    with served(page, tmp_path, SMALL, "--interval=1s") as server:
        with stopped(server):
            page.execute_script("const now = Date.now; Date.now = () => now() + 3600e3")
            poll(page)
            assert text(page, "#age") == "Read 60 min ago"
            assert text(page, "#stale").startswith("These figures are out of date")
        wait_for(page, "#stale", lambda warning: not warning)
        assert age(page) < 10


@pytest.mark.slow
def test_the_age_is_that_of_the_sweep_and_a_hidden_tab_catches_up(page, tmp_path):
    with served(page, tmp_path, SMALL, "--interval=1h"):
        eventually(lambda: age(page) >= 3)
        page.refresh()
        eventually(lambda: age(page) >= 3, 1.5)
    with served(page, tmp_path, SMALL, "--interval=1s"):
        page.execute_script("Object.defineProperty(document, 'hidden', { get: () => self.away })")
        page.execute_script("self.away = true")
        eventually(lambda: age(page) >= 5)
        page.execute_script("self.away = false")
        wait_for(page, "#age", lambda _: age(page) < 3)


@pytest.mark.slow
def test_a_page_that_is_opened_during_the_first_sweep_waits_for_it(page, small):
    with monitor(small, tap=["-w", "40000"], waits=False) as server:
        page.get(f"http://{server.address}/#leaf01-02")
        eventually(lambda: "the first sweep has not ended yet" in text(page, "#waiting"), 5)
        status, reason = server.get("/")
        assert status == 503 and reason.startswith("the first sweep has not ended yet")
        eventually(lambda: text(page, "#details h2") == "leaf01-02")


def test_a_sweep_keeps_the_list_the_focus_and_the_selected_text(page, tmp_path):
    def cards():
        return page.execute_script("return list.querySelectorAll('.finding').length")

    with served(page, tmp_path, NOISY, "--interval=500ms", "--no-phy"):
        wait_for(page, "#list", lambda listed: "rising" in listed)
        assert cards() == 200
        one(page, "#list > .link").click()
        card = page.find_elements("css selector", ".finding")[230]
        card.click()
        page.execute_script(
            "const message = details.querySelector('.place').firstChild;"
            "getSelection().setBaseAndExtent(message, 0, message, message.length);"
            "details.scrollTop = 50"
        )
        message = text(page, "#details .place")
        wait_for(page, "#details .place", lambda now: now != message)
        assert cards() == 256 and page.switch_to.active_element == card
        selected, shown, top = page.execute_script(
            "return [String(getSelection()), details.querySelector('.place').innerText,"
            " details.scrollTop]"
        )
        assert selected.strip() == shown and top > 0


def test_an_alerts_address_opens_the_cable_after_the_finding_has_cleared(page, tmp_path):
    fault = "fault = [{ kind = 'degraded', at = 'node03', width = '1x' }]"
    with served(page, tmp_path, SMALL + fault) as server:
        [(_, target)] = alert_targets(server.get("/metrics")[1], "link-narrow")
        cable = go_to(page, f"link-narrow@{target}")
        assert "node03" in cable and "1x" in text(page, "#details .advice")
    (tmp_path / "fabric.toml").write_text(SMALL)
    with monitor(None, "--sim", tmp_path / "fabric.toml", address=server.address):
        wait_for(page, ".note", bool)
        for _ in "the open page", "a new page":
            assert text(page, ".note") == "The link-narrow finding is no longer reported."
            assert text(page, "#details h2") == cable and "4xHDR" in text(page, "#details")
            page.refresh()
