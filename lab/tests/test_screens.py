"""The map in Chromium and `top` in tmux, and node descriptions that contain markup or escapes."""

import csv
import io
import json
import os
import re
import signal
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from selenium.webdriver import ActionChains
from stock_output import node_id

from monitor import monitor
from rig import IBSCOPE, SELENE, corpus, eventually, interruptible_ibsim_run
from screens import alert_targets, one, open_report, picture, terminal, text

#: Descriptions, and how each is to be shown.
HOSTILE = {
    "</script><img src=x onerror=console.error(1)><!--": None,
    'a"} 1\nevil{b="\\': r'a"} 1\nevil{b="' + "\\",
    "\x1b]2;owned\x07\x1b[2J\u009b31m": r"\u{1b}]2;owned\u{7}\u{1b}[2J\u{9b}31m",
    "=cmd|' /C calc'!A0": None,
}
SHOWN = [shown or text for text, shown in HOSTILE.items()]


@pytest.fixture
def hostile(tmp_path):
    scenario = "fat_tree = { radix = 8, pods = 2 }\n"
    for host, description in enumerate(HOSTILE, 2):
        fault = f"[[fault]]\nat = 'node0{host}'\nkind = "
        scenario += fault + "'counts'\nper_second = { symbol_error = 50 }\n"
        scenario += fault + f"'description'\ntext = {json.dumps(description)}\n"
    (tmp_path / "hostile.toml").write_text(scenario)
    return tmp_path / "hostile.toml"


def test_the_selene_report_finds_a_host_and_opens_a_finding(page, tmp_path):
    (tmp_path / "selene.toml").write_text(
        f"topology = '{corpus(SELENE)}'\nber = 2e-9\n"
        "fault = [{ kind = 'fec', at = 'CCORE2-046:6', ber = [3e-9, 1e-9, 4e-5, 2e-9] }]"
    )
    open_report(page, tmp_path / "selene.html", "--sim", tmp_path / "selene.toml", "--interval=10s")
    assert "666 switches · 4,341 adapters · 12,852 links" in text(page, "#summary")
    whole = picture(page)

    one(page, "#search").send_keys("LUNA-0100")
    assert text(page, "#results button").split("\n") == ["luna-0100", "host · 8 adapters"]
    assert len(page.find_elements("css selector", "#results button")) == 9
    one(page, "#search").send_keys(" mlx5_2\n")
    assert text(page, "#details h2") == "luna-0100 mlx5_2"
    assert "LG04-03:20" in text(page, "#details thead")
    assert picture(page) != whole

    one(page, ".finding").click()
    assert re.fullmatch(r"CCORE2-046:6 ↔ CSPINE1-54:23", text(page, "#details h2"))
    assert re.search(
        r"Lane 2\s+▲ 4.0e-5.*Lane 3\s+2.0e-9.*symbol error\s+0\s+0", text(page, "#details"), re.S
    )
    assert page.execute_script("return performance.getEntriesByType('resource')") == []


def test_every_control_of_the_demo_map_works(page, tmp_path):
    open_report(page, tmp_path / "demo.html", "--sim=demo", "--interval=10s")
    seen = [picture(page)]
    for control in ["[value=utilisation]", "[value=errors]", "#theme", "#zoom-in"]:
        one(page, control).click()
        seen.append(picture(page))
    ActionChains(page, duration=0).drag_and_drop_by_offset(one(page, "#map"), 200, 0).perform()
    assert len({*seen, picture(page)}) == 6
    one(page, "#zoom-fit").click()
    assert picture(page) == seen[3]

    for x in range(-100, 100, 4):
        ActionChains(page, duration=0).move_to_element_with_offset(
            one(page, "#map"), x, 50
        ).perform()
        if one(page, "#tip").is_displayed():
            break
    link = text(page, "#tip b")
    ActionChains(page, duration=0).click().perform()
    assert re.fullmatch(r"spine\S+ ↔ leaf\S+", link) and text(page, "#details h2") == link
    page.refresh()
    assert text(page, "#details h2") == link


@pytest.mark.parametrize("is_complete", [True, False])
def test_the_map_says_what_was_not_checked(page, tmp_path, is_complete):
    """Without registers, the links of one leaf have a rate in one direction only."""
    scenario = "uptime = '30d'\nfec_age = '30d'\nber = 1e-8\n"
    scenario += "fat_tree = { radix = 4, pods = 2, rate = '4xNDR' }\n"
    if not is_complete:
        scenario += "fault = [{ kind = 'firmware', at = 'leaf01-01', no_registers = true }]\n"
    (tmp_path / "s.toml").write_text(scenario)
    (tmp_path / "quiet.toml").write_text(
        "silence = [{ code = 'counter-saturated', until = 2999-01-01 }]"
    )
    options = ["--sim", tmp_path / "s.toml", "--config", tmp_path / "quiet.toml"]
    open_report(page, tmp_path / "map.html", *options)
    listed = text(page, "#list")
    assert "routes (use --routes)" in listed
    assert ("Nothing wrong" in listed) == is_complete
    assert ("the bit error rate of 4 links" in listed) != is_complete
    assert ("Not fully checked" in text(page, "#legend")) != is_complete


def test_the_live_map_updates_and_opens_an_alert_url(page, small):
    with monitor(small, "--interval", "100ms") as server:
        page.get(f"http://{server.address}/")
        # ibsim has no bit error counters.
        assert "No fault was found, but the check is incomplete" in text(page, "#list")
        small.console(f"Unlink {node_id(small, 'leaf00-01')}[2]")
        eventually(lambda: "link-lost" in text(page, "#list"))
        [(_, target)] = alert_targets(server.get("/metrics")[1], "link-lost")
        page.get(f"http://{server.address}/#link-lost@{target}")
        eventually(lambda: text(page, "#details h2") == "leaf00-01:2 ↔ node00006 mlx5_0:1")
        assert re.search(r"State\s+Down, Polling\s+gone", text(page, "#details"))
        page.get("about:blank")


def three_days(folder):
    """Options for a fabric with a history of one link's errors and another's loss."""
    options = ["--sim", folder / "fabric.toml", "--state", folder / "state"]
    errors = 'kind = "counts", at = "leaf00-01:2", old = {symbol_error = %d}'
    for day in 1, 2, 3:
        lost = ', {kind = "unplugged", at = "leaf01-02:6"}' if day > 1 else ""
        (folder / "fabric.toml").write_text(
            f'uptime = "{day}d"\nber = 1e-8\nfat_tree = {{radix = 8, pods = 2}}\n'
            f"fault = [{{{errors % (day * day * 1000)}}}{lost}]"
        )
        subprocess.run([IBSCOPE, "check", *options], stdout=subprocess.DEVNULL)
    return options


def test_the_map_shows_a_links_history_and_top_a_lost_link(page, tmp_path):
    options = three_days(tmp_path)
    with monitor(None, *options) as server:
        [port, _] = server.json("/api/v1/events?kind=error-burst")["events"][0]["ports"]
        page.get(f"http://{server.address}/#{port['node_guid']}:{port['port']}")
        eventually(lambda: "counted 5000 physical errors" in text(page, "#details .history"))
        bars = page.find_elements("css selector", ".history .trend:first-of-type i")
        assert [bar.get_attribute("style") for bar in bars] == [
            f"height: {percent}%;" for percent in (0, 60, 100)
        ]
        page.get("about:blank")
    with terminal(IBSCOPE, "top", "--filter", "leaf01-02", *options) as screen:
        screen.press(until="(lost: spine01")


def test_each_alert_url_opens_its_own_finding(page, tmp_path):
    """Ports 9 and 10 sort differently as text, and hosts that a sheet only names share a GUID."""
    scenario, plan = tmp_path / "scenario.toml", tmp_path / "plan.csv"
    tree = "fat_tree = { radix = 24, pods = 1 }\n"
    scenario.write_text(tree)
    cables = subprocess.check_output([IBSCOPE, "links", "--sim", scenario, "--json"])
    rows = [
        ",".join(f"{end['node']},{end['port']}" for end in link["ends"])
        for link in json.loads(cables)["links"]
    ]
    plan.write_text("\n".join(["Source,Source port,Destination,Destination port", *rows]))
    faults = [f"{{ kind = 'unplugged', at = 'leaf00-01:{port}' }}" for port in [3, 4]]
    faults.append("{ kind = 'moved', at = 'leaf00-02:9', to = 'leaf00-02:10' }")
    scenario.write_text(tree + f"fault = [{', '.join(faults)}]")

    with monitor(None, "--sim", scenario, "--expect", plan) as server:
        alerts = alert_targets(server.get("/metrics")[1], r"link-mis\w+")
    open_report(page, tmp_path / "report.html", "--sim", scenario, "--expect", plan)
    titles = []
    for code, target in alerts:
        page.get("about:blank")
        page.get(f"{(tmp_path / 'report.html').as_uri()}#{code}@{target}")
        titles.append((code, re.search(r"leaf00-0\d:\d+", text(page, "#details"))[0]))
    assert titles[:2] == [("link-missing", "leaf00-01:3"), ("link-missing", "leaf00-01:4")]
    assert [code for code, _ in titles[2:]] == ["link-miswired"]


def assert_restored(screen, *keys):
    lines = screen.press(*keys, until="over")
    left = [line for line in lines if line and not line.startswith("ibwarn:")]
    assert left == ["before", "status 0", "restored", "over"]
    assert (screen.state("alternate_on"), screen.state("cursor_flag")) == ("0", "1")


def test_top_sorts_filters_and_drills_down_at_80_by_24():
    with terminal(IBSCOPE, "top", "--sim", "demo", "--interval", "200ms") as screen:
        lines = screen.press(until="███")
        assert re.match(r">\S+ +\S+ +194G 24.0G +97% +0% +0 ███", lines[3]) and "quit" in lines[23]
        assert re.match(
            r">leaf02-00:1 +gpu33 .* 31% ", screen.press("c", until="most congested")[3]
        )
        assert screen.press("e", until="most errors")[3].startswith(">spine01-02:3")
        assert "symbol_error +" in screen.lines()[21]

        assert screen.press("Enter", until="8 ports of spine01-02")[5].startswith(">3 ")
        assert screen.press("Enter", until="8 ports of leaf01-02")[9].startswith(">7 ")
        screen.press("Left", "Left", "/", "GPU4", "Enter", until='10 links that match "GPU4"')
        screen.press("Escape", until="191 links and 1 port, most errors")
        screen.press("p", until="PAUSED")
        screen.tmux("resize-window", "-x130", "-y30")
        assert "4xHDR" in screen.press(until="RATE")[3]


def test_top_watches_a_fabric_and_a_signal_restores_the_terminal(small):
    command = [*interruptible_ibsim_run(), IBSCOPE, "top", "--interval=200ms", "--sort=errors"]
    with terminal(*command, fabric=small) as screen:
        screen.press(until="no new errors")
        small.console(
            f"PerformanceSet {node_id(small, 'leaf01-02')}[3] PortCounters.SymbolErrorCounter=77"
        )
        assert screen.press(until="77 in all")[3].startswith(">leaf01-02:3")
        shell = screen.state("pane_pid")
        os.kill(int(Path(f"/proc/{shell}/task/{shell}/children").read_text()), signal.SIGTERM)
        assert_restored(screen)


def test_top_ends_when_its_terminal_hangs_up():
    with terminal(IBSCOPE, "top", "--sim", "demo") as screen:
        screen.press(until="quit")
        shell = screen.state("pane_pid")
        top = int(Path(f"/proc/{shell}/task/{shell}/children").read_text())
    eventually(lambda: not Path(f"/proc/{top}/exe").exists())


def test_top_watches_this_host(tmp_path):
    sysfs = Path(os.environ["IBSCOPE_CORPUS"]) / "sysfs/procfs.tar.gz"
    subprocess.run(["tar", "xf", sysfs, "-C", tmp_path], check=True)
    command = [IBSCOPE, "top", "--local", "--sysfs", tmp_path, "--interval=100ms", "--sort=errors"]
    with terminal(*command) as screen:
        screen.press(until="no new errors")
        for device, file, rise in [
            ("mlx4_0:2", "counters/link_downed", 12),
            ("mlx5_0:1", "hw_counters/out_of_buffer", 34),
        ]:
            counter = tmp_path / "class/infiniband" / device.replace(":", "/ports/") / file
            (tmp_path / "new").write_text(f"{int(counter.read_text()) + rise}\n")
            (tmp_path / "new").replace(counter)
            assert screen.press(until=f"{rise} in all")[3].startswith(f">{device}")
        assert_restored(screen, "C-c")


def test_hostile_descriptions_stay_text_in_the_page(page, hostile):
    open_report(page, hostile.with_name("hostile.html"), "--sim", hostile, "--interval=1s")
    for shown in SHOWN:
        assert shown in text(page, "#list")
        one(page, "#search").clear()
        one(page, "#search").send_keys(shown + "\n")
        assert text(page, "#details h2") == shown
    assert page.execute_script("return [document.images.length, document.scripts.length]") == [0, 2]


def test_hostile_descriptions_stay_text_in_labels(hostile):
    with monitor(None, "--sim", hostile, "--interval", "100ms") as server:
        server.sweep()
        metrics = server.get("/metrics")[1]
    subprocess.run(["promtool", "check", "metrics"], input=metrics, text=True, check=True)
    names = re.findall(r'^infiniband_hca_info.*,hca=(".*"),lid', metrics, re.M)
    assert set(SHOWN) < {json.loads(name) for name in names}
    assert all(line.isprintable() and not line.startswith("evil") for line in metrics.split("\n"))


def test_hostile_descriptions_stay_text_in_the_terminal(hostile):
    with terminal(IBSCOPE, "top", "--sim", hostile, "--interval=100ms", "--sort=errors") as screen:
        title = screen.state("pane_title")
        screen.press(until="links, most errors")
        for shown in SHOWN:
            screen.press("/", *["BSpace"] * 5, *shown[:5], "Enter", until=f"<-> {shown}:1")
        assert screen.state("pane_title") == title != "owned"
        assert_restored(screen, "q")


def test_hostile_descriptions_stay_text_in_csv_and_dot(hostile):
    def run(command, form):
        line = [IBSCOPE, command, "--sim", hostile, "--format", form]
        done = subprocess.run(line, capture_output=True, text=True)
        assert done.returncode == (1 if command == "check" else 0), done.stderr
        return done.stdout

    for command in ["check", "discover", "links", "counters"]:
        cells = {cell for row in csv.reader(io.StringIO(run(command, "csv"))) for cell in row}
        assert {"'" * shown.startswith("=") + shown for shown in SHOWN} <= cells
        assert all(cell.isprintable() and not cell.startswith("=") for cell in cells)
        assert run(command, "text").replace("\n", "").isprintable()
    svg = subprocess.check_output(["dot", "-Tsvg"], input=run("discover", "dot"), text=True)
    assert set(SHOWN) < {label.text for label in ElementTree.fromstring(svg).findall(".//{*}text")}
