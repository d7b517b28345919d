"""`ibscope serve` under ibsim and OpenSM, checked with Prometheus and promtool."""

import json
import os
import re
import socket
import subprocess
import tarfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from scraper import prometheus
from stock_output import node_id, perfquery
from web_setup import DIST, running, secure

from monitor import fetch, monitor
from rig import IBSCOPE, eventually, fat_tree, ibsim

HOST, LEAF = ("node00006 mlx5_0", 1), ("leaf00-01", 2)
CABLE = [LEAF, HOST]
#: ibsim reports a lost MAD at once, so a long time-out costs nothing, and suits a busy machine.
QUICK = ["--interval", "100ms", "--timeout", "5s"]


def set_counter(fabric, port, counter, count):
    fabric.console(
        f"PerformanceSet {node_id(fabric, port[0])}[{port[1]}] PortCounters.{counter}={count}"
    )


def guid_of(fabric, port):
    """ibsim gives an adapter's port the node's GUID plus its number."""
    name = node_id(fabric, port[0])
    return f"0x{int(name[3:-1], 16) + (port[1] if name[1] == 'H' else 0):016x}"


def series(fabric, port, name):
    kind = "hca" if node_id(fabric, port[0])[1] == "H" else "switch"
    return f'infiniband_{kind}_port_{name}{{guid="{guid_of(fabric, port)}",port="{port[1]}"}}'


def assert_promtool_accepts(server):
    text = server.get("/metrics")[1]
    done = subprocess.run(
        ["promtool", "check", "metrics"], input=text, text=True, capture_output=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    names = [line.rpartition(" ")[0] for line in text.splitlines() if line[0] != "#"]
    assert len(names) == len(set(names))


def test_the_shipped_files_pass_their_checkers(tmp_path):
    for check in ["test rules ibscope.rules.test.yml", "check config prometheus.yml"]:
        subprocess.run(["promtool", *check.split()], cwd=DIST / "prometheus", check=True)


@pytest.mark.parametrize(("name", "exposure"), [("serve", 25), ("srp", 40), ("host", 30)])
def test_the_units_are_valid_and_confined(tmp_path, name, exposure):
    unit = tmp_path / f"ibscope-{name}.service"
    unit.write_text(
        (DIST / "systemd" / unit.name).read_text().replace("/usr/local/bin/ibscope", str(IBSCOPE))
    )
    done = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert (done.returncode, unit.name in done.stderr) == (0, False), done.stderr
    subprocess.run(
        ["systemd-analyze", "security", "--offline=true", f"--threshold={exposure}", unit],
        check=True,
    )


def test_prometheus_scrapes_it_and_an_injected_fault_fires_the_alert(small, tmp_path):
    web, login = secure(tmp_path)
    with (
        monitor(small, *QUICK, *web, login=login) as server,
        prometheus(tmp_path / "ibscope-serve", server.address) as ask,
    ):
        # The recording rules of treydock/infiniband_exporter join in this way.
        joined = (
            "count(infiniband_switch_port_transmit_data_bytes_total"
            " * on(guid,port) group_left(switch, uplink) infiniband_switch_uplink_info)"
        )
        [ports] = eventually(lambda: ask("query", query=joined).get("result"))

        def alerts():
            """On a busy machine, sweeps take longer than this test's interval."""
            return [
                it for it in ask("alerts")["alerts"] if it["labels"]["alertname"] != "IbscopeSlow"
            ]

        assert (ports["value"][1], alerts()) == ("160", [])

        set_counter(small, LEAF, "SymbolErrorCounter", 500)
        [alert] = eventually(lambda: [it for it in alerts() if it["state"] == "firing"])
        assert (alert["labels"]["alertname"], alert["state"]) == ("InfinibandFault", "firing")
        assert (
            alert["annotations"]["summary"] == "link-errors at leaf00-01:2 <-> node00006 mlx5_0:1"
        )
        assert f"see https://{server.address}/#link-errors@" in alert["annotations"]["description"]
        assert_promtool_accepts(server)


def test_an_alert_for_a_lost_link_still_fires_after_a_restart(small, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    web, login = secure(tmp_path)
    options = [*QUICK, *web, "--state", tmp_path / "state"]
    port = f"{node_id(small, 'leaf01-02')}[6]"
    with prometheus(tmp_path / "ibscope-serve", address) as ask:

        def alerts():
            return [(it["labels"]["code"], it["state"]) for it in ask("alerts").get("alerts", [])
                    if "code" in it["labels"]]  # fmt: skip

        with monitor(small, *options, address=address, login=login) as server:
            small.console(f"Unlink {port}")
            eventually(lambda: ("link-lost", "firing") in alerts())
            [before] = [it for it in server.json("/api/v1/findings")["findings"]
                        if it["code"] == "link-lost"]  # fmt: skip
        assert re.search(r"link-down .*leaf01-02:6.*: the link went down", server.final_log)
        eventually(lambda: alerts() == [])

        with monitor(small, *options, address=address, login=login) as server:
            eventually(lambda: ("link-lost", "firing") in alerts())
            # A check from cron shares the history with the server.
            check = small.ibscope("check", "--json", "--state", tmp_path / "state")
            for report in [check.json(), server.json("/api/v1/findings")]:
                [after] = [it for it in report["findings"] if it["code"] == "link-lost"]
                assert (after["id"], after["first_seen"]) == (before["id"], before["first_seen"])
            small.console(f"ReLink {port}")
            eventually(lambda: ("link-lost", "firing") not in alerts())
            events = server.json("/api/v1/events?target=leaf01-02:6&kind=link-down,link-up")
            assert [event["kind"] for event in events["events"]] == ["link-down", "link-up"]
            assert server.get("/api/v1/events?kind=nonsense")[0] == 400
            assert server.get("/api/v1/events?target=nobody")[0] == 404


def test_values_and_labels_agree_with_the_stock_tools_and_nothing_is_set(small):
    set_counter(small, HOST, "PortXmitDiscards", 7)
    with monitor(small, "--interval", "1h", tap=["-o", "tap.json"]) as server:
        metrics = server.metrics()
        assert server.metrics().keys() == metrics.keys() and server.status()["sweeps_total"] == 1
    assert json.loads((small.directory / "tap.json").read_text())["sets"] == 0

    line = r"(\w\w) +(\d+) +(\d+) (\w+) 4x HDR - (\w\w) +(\d+) +(\d+) (\w+) \( '(.+)' - '(.+)' \)"
    links = re.findall(line, small.stock("ibnetdiscover", "-p").out)
    assert len(links) == 192
    for kind, lid, port, guid, far_kind, far_lid, far_port, far_guid, name, far_name in links:
        kind = {"SW": "switch", "CA": "hca"}[kind]
        assert f'infiniband_{kind}_info{{guid="{guid}",{kind}="{name}",lid="{lid}"}}' in metrics
        assert (
            f'infiniband_{kind}_uplink_info{{guid="{guid}",port="{port}",{kind}="{name}",'
            f'uplink="{far_name}",uplink_guid="{far_guid}",uplink_lid="{far_lid}",'
            f'uplink_port="{far_port}",uplink_type="{far_kind}"}}'
        ) in metrics
        assert (
            metrics[f'infiniband_{kind}_port_symbol_error_total{{guid="{guid}",port="{port}"}}']
            == 0
        )

    stock = perfquery(small, next(link[1] for link in links if link[8] == HOST[0]), 1)
    assert (
        metrics[series(small, HOST, "transmit_discards_total")] == stock["port_xmit_discards"] == 7
    )
    # Every MAD has the same size, and the stock tools have sent a few more.
    sent, packets = (
        metrics[series(small, HOST, f"transmit_{unit}_total")] for unit in ["data_bytes", "packets"]
    )
    assert sent / packets == 4 * stock["port_xmit_data"] / stock["port_xmit_packets"]
    assert metrics[series(small, LEAF, "rate_bytes_per_second")] == 200e9 / 8


def test_a_flap_between_sweeps_is_caught_and_then_clears(small):
    with monitor(small, *QUICK, "--window", "2s") as server:
        # ibsim does not count link-downs by itself.
        set_counter(small, LEAF, "LinkDownedCounter", 1)
        eventually(lambda: server.faults() == [("link-flapping", CABLE)])
        eventually(lambda: server.faults() == [])


def test_a_steady_fabric_is_discovered_only_as_often_as_asked(small):
    with monitor(small, *QUICK) as server:
        assert server.sweep(10)["discoveries_total"] == 1
    with monitor(small, *QUICK, "--rediscover", "300ms") as server:
        eventually(lambda: server.status()["discoveries_total"] >= 3)


@pytest.mark.parametrize("cable", [CABLE, [("leaf01-02", 6), ("spine01-01", 3)]])
def test_a_dead_link_stays_lost_until_it_is_silenced_or_returns(small, cable):
    config, port = small.directory / "config.toml", f"{node_id(small, cable[0][0])}[{cable[0][1]}]"
    config.write_text("")
    with monitor(small, *QUICK, "--window", "300ms", "--config", config) as server:
        small.console(f"Unlink {port}")
        eventually(lambda: server.faults() == [("link-lost", cable)])
        server.sweep(10)
        assert server.faults() == [("link-lost", cable)]
        metrics = server.metrics()
        assert (
            metrics[
                f'ibscope_port_state_id{{guid="{guid_of(small, cable[0])}",port="{cable[0][1]}"}}'
            ]
            == 1
        )
        assert series(small, cable[0], "link_downed_total") in metrics
        assert (series(small, HOST, "link_downed_total") in metrics) == (HOST not in cable)

        # MADs sent before OpenSM reroutes count as discards at the dead port. That notice outlasts
        # the fault, so the silence must not match it.
        silence = f'code = "link-lost"\nat = "{cable[1][0]}"\nuntil = 2999-01-01\n'
        config.write_text(f"[[silence]]\n{silence}")
        eventually(lambda: server.faults() == [])
        config.write_text("[[silence")
        eventually(lambda: "old settings stay" in server.log.read_text())
        assert server.metrics()["ibscope_findings_silenced"] == 1

        small.console(f"ReLink {port}")
        eventually(
            lambda: (server.metrics()["ibscope_findings_silenced"], server.faults()) == (0, [])
        )


def test_each_sweep_is_checked_against_the_plan_which_is_reloaded(small):
    plan, port = small.directory / "plan.csv", f"{node_id(small, LEAF[0])}[{LEAF[1]}]"
    rows = small.ibscope("links", "--format=csv").out.splitlines(keepends=True)
    plan.write_text("".join(rows))
    # The link is removed before the first sweep, so only the plan lists it.
    small.console(f"Unlink {port}")
    with monitor(small, *QUICK, "--expect", plan) as server:
        checked = small.ibscope("check", "--json", "--expect", plan).json()["findings"]
        assert server.faults() == [("link-missing", CABLE)]
        assert server.json("/api/v1/findings")["findings"][0] == checked[0]
        assert server.metrics()['ibscope_findings{code="link-missing",severity="error"}'] == 1

        small.console(f"ReLink {port}")
        eventually(lambda: server.faults() == [])
        plan.with_name("new").write_text("".join(row for row in rows if HOST[0] not in row))
        plan.with_name("new").replace(plan)
        eventually(lambda: server.faults() == [("link-unexpected", CABLE)])


def test_a_silent_node_has_no_metrics(small):
    with monitor(small, *QUICK) as server:
        small.console(f"Error {node_id(small, HOST[0])} 100")
        server.sweep()
        metrics = server.metrics()
        assert series(small, HOST, "symbol_error_total") not in metrics
        assert series(small, LEAF, "symbol_error_total") in metrics
        eventually(lambda: server.faults() == [("node-unresponsive", CABLE)])


def test_it_survives_its_own_port_going_down(small):
    own = f"{node_id(small, 'node00032 mlx5_0')}"
    small.environment["SIM_HOST"] = own.strip('"')
    with monitor(small, *QUICK) as server:
        small.console(f"Unlink {own}[1]")
        eventually(lambda: server.get("/healthz")[0] == 503)
        metrics = server.metrics()
        assert metrics["ibscope_up"] == 0 < metrics["ibscope_sweep_failures_total"]
        assert not any("port" in name or "finding" in name for name in metrics)
        assert "the local port is down" in server.get("/api/v1/snapshot")[1]

        small.console(f"ReLink {own}[1]")
        eventually(lambda: server.faults() == [])
        assert series(small, HOST, "symbol_error_total") in server.metrics()


@contextmanager
def opensm(fabric, host, priority, lids=""):
    home = fabric.directory / f"{host}-{priority}"
    home.mkdir()
    (home / "guid2lid").write_text(lids)
    (home / "conf").write_text(
        "sminfo_polling_timeout 300\npolling_retry_number 2\nhonor_guid2lid_file TRUE\n"
    )
    place = {
        "SIM_HOST": node_id(fabric, f"{host} mlx5_0").strip('"'),
        "OSM_TMP_DIR": ".",
        "OSM_CACHE_DIR": ".",
    }
    command = ["ibsim-run", "opensm", "-F", "conf", "-d2", "-s0", "-f", "log", "-p", str(priority)]
    with running(
        *command, cwd=home, env=fabric.environment | place, stdin=subprocess.DEVNULL
    ) as process:
        yield process, home


def test_counters_stay_with_their_ports_when_a_failover_moves_lids():
    other = ("node00020 mlx5_0", 1)
    with ibsim(fat_tree(8, 2), subnet_manager=False) as fabric, ExitStack() as stack:
        guids = [guid_of(fabric, port) for port in [HOST, other]]
        errors = [series(fabric, port, "symbol_error_total") for port in [HOST, other]]
        set_counter(fabric, HOST, "SymbolErrorCounter", 500)
        server = stack.enter_context(monitor(fabric, *QUICK))
        assert server.faults()[0][0] == "no-subnet-manager"

        def has(lids, states):
            metrics = server.metrics()
            assert metrics.get(errors[0], 500) == 500 and metrics.get(errors[1], 0) == 0
            managers = server.json("/api/v1/snapshot")["managers"]
            return (
                all(name in metrics for name in errors)
                and all(
                    f'infiniband_hca_info{{guid="{guid}",hca="{port[0]}",lid="{lid}"}}' in metrics
                    for guid, port, lid in zip(guids, [HOST, other], lids, strict=True)
                )
                # The state is the last digit of SMInfo: 2 is standby, and 3 master.
                and sorted(found["info"][-1] for found in managers if found.get("info")) == states
                and server.faults() == [("link-errors", CABLE)]
            )

        def start(host, priority, lids):
            table = "".join(
                f"{guid} {lid:#06x} {lid:#06x}\n\n" for guid, lid in zip(guids, lids, strict=True)
            )
            return stack.enter_context(opensm(fabric, host, priority, table))[0]

        master = start("node00001", 9, [100, 101])
        eventually(lambda: has([100, 101], ["3"]))
        start("node00030", 1, [101, 100])
        eventually(lambda: has([100, 101], ["2", "3"]))
        master.kill()
        eventually(lambda: has([101, 100], ["3"]))
        assert server.status()["sweep_failures_total"] == 0


@pytest.mark.slow
def test_twenty_scrapes_of_selene_at_once_are_complete(selene):
    with monitor(selene, "--interval", "5s") as server:
        assert server.scrape_at_once(20) == [25_704] * 20
        assert server.megabytes("VmHWM") < 150


def test_http_is_read_only_and_idle_clients_do_not_block_it(tmp_path):
    with monitor(None, "--sim", "demo", *QUICK) as server, ExitStack() as stack:
        server.sweep(10)
        assert_promtool_accepts(server)
        metrics = server.metrics()
        worst = max((name for name in metrics if "fec_lane_errors" in name), key=metrics.get)
        assert 'port="6",lane="2"' in worst

        (tmp_path / "now.json").write_text(server.get("/api/v1/snapshot")[1])
        check = subprocess.run(
            [IBSCOPE, "check", "--json", "--from", tmp_path / "now.json"], capture_output=True
        )
        assert {"link-narrow", "cable-low-power"} <= {
            found["code"] for found in json.loads(check.stdout)["findings"]
        }

        assert [
            fetch(server.address, "/metrics", method)[0] for method in ["POST", "PUT", "DELETE"]
        ] == [405] * 3
        assert fetch(server.address, "/metrics", "HEAD") == (200, b"")
        assert server.get("/nothing")[0] == 404

        host, port = server.address.split(":")
        idle = [stack.enter_context(socket.create_connection((host, port), 30)) for _ in range(70)]
        assert server.get("/healthz") == (200, "ok\n")
        assert idle[0].recv(100) == b""

        taken = subprocess.run(
            [IBSCOPE, "serve", "--sim", "demo", "--listen", server.address],
            capture_output=True,
            text=True,
        )
        assert (taken.returncode, "cannot listen" in taken.stderr) == (2, True)


def test_local_metrics_have_the_names_of_node_exporter(tmp_path):
    with tarfile.open(Path(os.environ["IBSCOPE_CORPUS"]) / "sysfs/node_exporter.tar.gz") as archive:
        archive.extractall(tmp_path)
    with monitor(None, "--local", "--sysfs", tmp_path, "--exclude=i40iw*", *QUICK) as server:
        assert_promtool_accepts(server)
        metrics, port = server.metrics(), '{device="mlx4_0",port="1"}'
        assert (tmp_path / "class/infiniband/i40iw0").is_dir()
        assert not any("i40iw0" in name for name in metrics)
        # These are in node_exporter's own expected output for this tree.
        assert metrics[f"node_infiniband_port_data_received_bytes_total{port}"] == 1.8527668e07
        assert metrics[f"node_infiniband_rate_bytes_per_second{port}"] == 5e09
        assert metrics[f"node_infiniband_state_id{port}"] == 4
        assert server.get("/")[0] == 404
        own = server.metrics("/metrics?collect[]=findings&collect[]=driver")
        assert own.keys() == {name for name in metrics if not name.startswith("node_")}
        assert server.get("/metrics?collect[]=traffic")[0] == 400

        (tmp_path / "class/infiniband/mlx4_0/ports/1/counters/link_downed").write_text(
            "N/A (no PMA)\n"
        )
        server.sweep()
        assert metrics.keys() - server.metrics().keys() == {
            f"node_infiniband_link_downed_total{port}"
        }
