"""Every variable and every panel of dist/grafana, against Prometheus and planted faults."""

import os
import socket
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pytest
from pytest import approx
from scraper import free_address, scraper, shipped_job, simulated

from grafana import FOLDER, Ask, Dashboard, load
from rig import eventually

SDK = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "ibscope-grafana-sdk"
PAGES = ["fabric", "switch", "link", "host"]
#: Names that would end a string, match other names, or be taken for a variable.
LEAF, HOST = '"} or a\\b.*`$instance[', 'x"\\|.+$host'
SUBNET = 'store "b" \\(.*'
COMPUTE = f"""
uptime = "30d"
fec_age = "30d"
load = 0.2
ber = 1e-9
flow = [{{ from = "node05", to = "node06", gbps = 50 }}]
fault = [
  {{ kind = "sensors", at = "leaf00-01", temperature = 99, dead_fans = [3], dead_supplies = [1] }},
  {{ kind = "counts", at = "leaf00-01:1", per_second = {{ symbol_error = 40 }} }},
  {{ kind = "counts", at = "node05", per_second = {{ port_xmit_discards = 20 }} }},
  {{ kind = "fec", at = "leaf00-01:1", ber = 3e-7 }},
  {{ kind = "congested", at = "node05", share = 0.3 }},
  {{ kind = "flapping", at = "node07", every = "500ms" }},
  {{ kind = "unplugged", at = "node13", after = "100ms" }},
  {{ kind = "unplugged", at = "core00-00", after = "3s" }},
  {{ kind = "silent-pma", at = "node20" }},
  {{ kind = "firmware", at = "leaf01-01", no_registers = true }},
  {{ kind = "description", at = "node09", text = "node05 mlx5_1" }},
  {{ kind = "description", at = "node13", text = "node05 mlx5_2" }},
  {{ kind = "description", at = "node06", text = '{HOST} mlx5_0' }},
  {{ kind = "description", at = "node10", text = '{HOST} mlx5_1' }},
  {{ kind = "description", at = "leaf00-01", text = '{LEAF}' }},
  {{ kind = "description", at = "spine00-00", text = "MF0;spine-a:MQM8700/U1" }},
  {{ kind = "description", at = "leaf01-02", text = "twin" }},
  {{ kind = "description", at = "leaf01-03", text = "twin" }},
]
"""
#: This fabric has the same GUIDs.
STORAGE = """
load = 0.1
fault = [{ kind = "counts", at = "leaf00-01:1", old = { link_error_recovery = 255 } }]
"""


@dataclass
class Site:
    ask: Ask
    #: When everything ran, and when the exporter of `compute` had just stopped.
    running: float
    stopped: float
    addresses: dict[str, str]
    #: The simulator's seconds in a real second. A busy machine slows its clock.
    pace: float = 1

    def open(self, page, **chosen):
        return Dashboard(self.ask, self.running, page, **{"subnet": "compute"} | chosen)

    def traffic(self, amount):
        return approx(amount * self.pace, rel=0.02)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    directory = tmp_path_factory.mktemp("dashboards")
    with ExitStack() as stack, ExitStack() as first:
        # This address is bound, and refuses connections.
        closed = stack.enter_context(socket.socket())
        closed.bind(("127.0.0.1", 0))
        addresses = {"compute": free_address(), SUBNET: free_address()}
        addresses["gone"] = f"127.0.0.1:{closed.getsockname()[1]}"
        targets = {address: {"subnet": subnet} for subnet, address in addresses.items()}
        again = shipped_job({addresses["compute"]: {"subnet": "compute"}}, job_name="again")
        ask = stack.enter_context(scraper(directory, shipped_job(targets), again))

        def time_when(query):
            return eventually(lambda: ask("query", query=query).get("result"))[0]["value"][0]

        time_when("up")
        compute = simulated(directory, "a", COMPUTE, "--window=2s", address=addresses["compute"])
        first.enter_context(compute)
        stack.enter_context(simulated(directory, "b", STORAGE, address=addresses[SUBNET]))
        # Every scrape of the last 4 s has worked, and the lost switch has left the window. The
        # time is a second ago, so that no scrape that began before it is still under way.
        running = time_when(
            'count(min_over_time(up{subnet!="gone"}[5s]) == 1) == 3'
            ' and on () min(ibscope_sweeps_total{subnet="compute"} offset 1s) > 24'
        )
        first.close()
        stopped = time_when('max(up{subnet="compute"}) == 0')
        site = Site(ask, running - 1, stopped, addresses)
        [sent] = site.open("host", host="node32")["Sent"].values()
        site.pace = sent / 40e9
        assert 0.05 < site.pace < 1.5
        yield site


def columns(rows, *names):
    return sorted(tuple(row[name] for name in names) for row in rows)


def check(board, expected):
    """`expected` must name every panel. A function takes a part of the panel's content."""
    assert expected.keys() == board.panels.keys()
    for title, wanted in expected.items():
        part, wanted = wanted if isinstance(wanted, tuple) else (lambda it: it, wanted)
        assert part(board[title]) == wanted, title


def findings(*rows):
    return lambda table: columns(table, "Severity", "Finding", "At", "Peer"), sorted(rows)


def worst(column, node, port, peer, value):
    row = {"Node": node, "Port": port, "Peer": peer, column: value}
    return lambda table: max(table, key=lambda it: (it[column], it["Node"])), row


def in_window(per_second):
    """The window of 2 s slides in steps, so it is up to a sweep or two longer."""
    return approx(2.4 * per_second, rel=0.3)


def ber(rate):
    return approx(rate, rel=0.05, abs=0)


def port_row(site, node, port, peer, peer_port, **changes):
    row = {"Node": node, "Port": port, "Peer": peer, "Peer's port": peer_port, "Rate": 200e9}
    row |= {"Sent": site.traffic(0.2), "Received": site.traffic(0.2), "Waiting": 0}
    row |= {"Cable errors": 0, "Link-downs": 0, "Drops": 0, "Raw BER": ber(1e-9)}
    return row | {name.replace("_", " "): value for name, value in changes.items()}


def bad_link(site):
    """The rows of both ends of the link on which node05 sends to node06."""
    flow = site.traffic(0.45)
    errors = {"Cable_errors": in_window(40), "Raw_BER": ber(3e-7)}
    waits = {"Waiting": approx(0.3), "Drops": in_window(20)}
    return [
        port_row(site, LEAF, "1", RAIL, "1", Received=flow, **errors),
        port_row(site, RAIL, "1", LEAF, "1", Sent=flow, **waits),
    ]


RAIL = "node05 mlx5_0"
BAD_LINK = ("error", "link-errors", f"{LEAF}:1", f"{RAIL}:1")
FLAPPING = ("error", "link-flapping", f"{LEAF}:3", "node07 mlx5_0:1")
SENSORS = [("warning", it, f"{LEAF}:0", "") for it in ["fan-failed", "supply-failed", "switch-hot"]]


def test_the_fabric(site):
    others = [
        ("error", "link-lost", "core00-00:1", ""),
        ("error", "link-lost", "leaf00-03:1", "node05 mlx5_2:1"),
        ("warning", "counters-unreadable", "leaf01-00:4", "node20 mlx5_0:1"),
    ]
    subnets = [("compute", "Up", 4, 4), ("gone", "Down", None, None), (SUBNET, "Up", 0, 1)]
    expected = {
        "ibscope": "Up",
        "Errors": 4,
        "Warnings": 4,
        # Of 96 links, 9 are lost. One port does not answer, and one link flaps.
        "Ports read": approx(173 / 174),
        "Links measured": approx(85 / 87),
        "Switches": 19,
        "Hosts": 29,
        "Last sweep": (lambda age: 0 <= age < 30, True),
        "Findings": findings(BAD_LINK, FLAPPING, *SENSORS, *others),
        "Errors and warnings": {"Errors": 4, "Warnings": 4},
        "Traffic": {"Sent": site.traffic(30 * 40e9 + 50e9)},
        "Ports with new errors": {"Cable errors": 1, "Link-downs": 2, "Drops": 1},
        "Most cable errors": worst("Errors", LEAF, "1", RAIL, in_window(40)),
        "Highest BER": worst("Raw BER", LEAF, "1", RAIL, ber(3e-7)),
        "Busiest ports": (
            lambda table: columns(sorted(table, key=lambda it: it["Sent"])[-2:], "Node", "Sent"),
            [(LEAF, site.traffic(0.45)), (RAIL, site.traffic(0.45))],
        ),
        "Most congested ports": worst("Waiting", RAIL, "1", LEAF, approx(0.3)),
        "Most drops": worst("Drops", RAIL, "1", LEAF, in_window(20)),
        "Hottest switches": (lambda table: max(columns(table, "Chip", "Switch")), (99, LEAF)),
        "All subnets": (
            lambda table: columns(table, "Subnet", "ibscope", "Errors", "Warnings"),
            subnets,
        ),
    }
    check(site.open("fabric"), expected)


def test_one_switch(site):
    peers = [RAIL, f"{HOST} mlx5_0", "node07 mlx5_0", "node08 mlx5_0", "spine-a"]
    peers += ["spine00-01", "spine00-02", "spine00-03"]
    lines = [f"{port} {peer}" for port, peer in enumerate(peers, 1)]
    usual = dict.fromkeys(lines, site.traffic(40e9))
    # A link-down leaves no span over which to measure the BER.
    measured = [line for line in lines if "node07" not in line]
    speeds = {f"Fan {fan}": 5500 if fan % 2 else 6200 for fan in range(1, 13)}
    expected = {
        "ibscope": "Up",
        "Errors": 2,
        "Warnings": 3,
        "Links": 8,
        "Chip": 99,
        "Fans": "Failed",
        "Supplies": "Failed",
        "Findings": findings(BAD_LINK, FLAPPING, *SENSORS),
        "Ports": (
            lambda table: ([row["Peer"] for row in table], table[0], table[2]["Link-downs"]),
            (peers, bad_link(site)[0], in_window(2)),
        ),
        "Sent": usual | {lines[1]: site.traffic(90e9)},
        "Received": usual | {lines[0]: site.traffic(90e9)},
        "Waiting to send": dict.fromkeys(lines, 0),
        "Raw BER": dict.fromkeys(measured, ber(1e-9)) | {lines[0]: ber(3e-7)},
        "Effective BER": dict.fromkeys(measured, 0) | {lines[0]: ber(40 / 212.5e9)},
        "New errors and drops": {
            f"{lines[0]}: symbol_error": in_window(40),
            f"{lines[2]}: link_downed": in_window(2),
        },
        "Temperature": {"Chip": 99},
        "Fan speeds": speeds | {"Fan 3": 0},
        "Power": {"Supply 0": 280},
        "Hardware": (
            lambda table: columns(table, "Model", "Serial", "Firmware", "Uptime"),
            [("SIM-D2F0", "SIM0000A0", "27.40.1000", approx(30 * 86400, abs=60))],
        ),
    }
    check(site.open("switch", switch=LEAF), expected)


@pytest.mark.parametrize("node", [LEAF, RAIL])
def test_one_link_from_either_end(site, node):
    leaf, rail = f"{LEAF}:1", f"{RAIL}:1"
    expected = {
        "ibscope": "Up",
        "Errors": 1,
        "Warnings": 0,
        "Rate": 200e9,
        "Both ends": (lambda table: sorted(table, key=lambda it: it["Node"]), bad_link(site)),
        "Findings": (
            lambda table: [(row["Finding"], {row["At"], row["Peer"]}) for row in table],
            [("link-errors", {leaf, rail})],
        ),
        "Sent": {leaf: site.traffic(40e9), rail: site.traffic(90e9)},
        "Received": {leaf: site.traffic(90e9), rail: site.traffic(40e9)},
        "Waiting to send": {leaf: 0, rail: approx(0.3)},
        "Raw BER": {leaf: ber(3e-7), rail: ber(1e-9)},
        "Effective BER": {leaf: ber(40 / 212.5e9), rail: 0},
        "New errors and drops": {
            f"{leaf}: symbol_error": in_window(40),
            f"{rail}: transmit_discards": in_window(20),
        },
    }
    check(site.open("link", node=node, port="1"), expected)


def test_one_host_with_a_lost_rail(site):
    first, second = f"{RAIL}:1", "node05 mlx5_1:1"
    expected = {
        "ibscope": "Up",
        "Errors": 2,
        "Warnings": 0,
        "Links": 2,
        "Rate": 400e9,
        "Findings": findings(
            ("error", "link-errors", first, f"{LEAF}:1"),
            ("error", "link-lost", "node05 mlx5_2:1", "leaf00-03:1"),
        ),
        "Links of the host": (
            lambda table: sorted(table, key=lambda it: it["Node"]),
            [bad_link(site)[1], port_row(site, "node05 mlx5_1", "1", "leaf00-02", "1")],
        ),
        "Sent": {first: site.traffic(90e9), second: site.traffic(40e9)},
        "Received": dict.fromkeys([first, second], site.traffic(40e9)),
        "Waiting to send": {first: approx(0.3), second: 0},
        "Raw BER": dict.fromkeys([first, second], ber(1e-9)),
        "Effective BER": {first: 0, second: 0},
        "New errors and drops": {f"{first}: transmit_discards": in_window(20)},
    }
    check(site.open("host", host="node05"), expected)


def test_variables_show_names_and_put_no_name_of_the_fabric_into_a_query(site):
    switch, link, host = site.open("switch"), site.open("link", node=LEAF), site.open("host")
    assert switch.options["subnet"].keys() == site.addresses.keys()
    assert list(switch.options["instance"]) == [site.addresses["compute"]]
    switches = list(switch.options["switch"].values())
    assert len(set(switches)) == 20 and {LEAF, "spine-a", "core00-00"} < set(switches)
    assert {LEAF, RAIL, f"{HOST} mlx5_1"} < set(link.options["node"].values())
    assert len(link.options["port"]) == 8 and link.options["port"]["2"] == f"2 {HOST} mlx5_0"
    assert {"node05", "node32"} < set(host.options["host"].values())
    values = [*switch.options["switch"], *link.options["node"], *host.options["host"]]
    assert all(value.isalnum() for value in values)

    odd = site.open("host", host=f"{HOST} mlx5_1")
    assert columns(odd["Links of the host"], "Node") == [(f"{HOST} mlx5_{n}",) for n in [0, 1]]


def test_the_links_lead_to_the_right_dashboard(site):
    fabric = site.open("fabric")
    switch = fabric.click("Hottest switches", "Switch", Switch=LEAF)
    assert (switch.page, switch["Chip"]) == ("switch", 99)
    assert fabric.click("Findings", "Dashboard", Finding="fan-failed")["Fans"] == "Failed"
    assert fabric.click("Most cable errors", "Node", Node=LEAF)["Chip"] == 99
    assert fabric.click("Most drops", "Node", Node=RAIL)["Rate"] == 400e9
    for link in [
        fabric.click("Findings", "Dashboard", Finding="link-errors"),
        fabric.click("Most drops", "Port", Node=RAIL),
        switch.click("Ports", "Port", Port="1"),
    ]:
        assert columns(link["Both ends"], "Node") == [(LEAF,), (RAIL,)]
    assert switch.click("Ports", "Peer", Port="2")["Links"] == 2
    assert switch.click("Ports", "Peer", Port="5")["Fans"] == "OK"
    assert fabric.click("All subnets", "Exporter", Subnet=SUBNET)["Errors"] == 0
    on_the_map = f"http://{site.addresses['compute']}/#link-errors@{switch.values['switch']}:1"
    assert fabric.address("Findings", "Finding", Finding="link-errors") == on_the_map
    for page in PAGES:
        targets = {link["url"].split("?")[0] for link in load(page)["links"]}
        assert targets == {f"/d/{load(other)['uid']}" for other in PAGES if other != page}


def test_what_was_not_read_is_unknown(site):
    silent = site.open("host", host="node20")
    [row] = silent["Links of the host"]
    assert (silent["Errors"], silent["Warnings"], silent["Sent"]) == (None, 1, {})
    assert [row[it] for it in ["Sent", "Waiting", "Cable errors", "Drops"]] == [None] * 4

    no_sensors = site.open("switch", switch="leaf01-01")
    assert [no_sensors[it] for it in ["Errors", "Chip", "Fans", "Supplies"]] == [0, *[None] * 3]
    lost = site.open("switch", switch="core00-00")
    assert [lost[it] for it in ["Errors", "Warnings", "Chip", "Ports"]] == [1, None, None, []]
    down = site.open("link", node="spine-a", port="5")
    assert (down["Errors"], down["Rate"]) == (1, None)
    assert columns(down["Both ends"], "Node", "Port", "Peer", "Rate") == [
        ("spine-a", "5", "", None)
    ]

    # The other subnet has the same GUIDs. One of its counters is full.
    [full, *others] = site.open("switch", subnet=SUBNET, switch="leaf00-01")["Ports"]
    assert (full["Cable errors"], full["Drops"], full["Peer"]) == (None, 0, "node05 mlx5_0")
    assert {row["Cable errors"] for row in others} == {0}


@pytest.mark.parametrize("subnet", ["compute", "gone"])
@pytest.mark.parametrize("page", PAGES)
def test_an_exporter_that_is_down_leaves_no_value(site, page, subnet):
    board = Dashboard(site.ask, site.stopped, page, subnet=subnet)
    assert board["ibscope"] == "Down"
    for title in board.panels.keys() - {"ibscope", "All subnets"}:
        assert board[title] in (None, [], {}), title


def test_the_json_is_what_the_generator_makes(tmp_path):
    subprocess.run([SDK / "bin/python", FOLDER / "source/generate.py", tmp_path], check=True)
    made, kept = (
        {it.name: it.read_text() for it in at.glob("*.json")} for at in [tmp_path, FOLDER]
    )
    assert made == kept and len(made) == len(PAGES), "run dist/grafana/source/generate.py"
