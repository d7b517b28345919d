"""`check --local` on the PCI tree of a real H100 host, and the files in dist/ that call it."""

import json
import os
import shlex
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
import yaml
from scraper import LOGIN, free_address, prometheus
from web_setup import DIST, running

import host_tree
from monitor import fetch
from rig import IBSCOPE, LAB, eventually

LISTING = (Path(os.environ["IBSCOPE_CORPUS"]) / "hosts/gpud-h100.lspci").read_text()
DOWN = "ERROR: port-down mlx5_3:1: the port is disabled or has no carrier"


class Host:
    def __init__(self, root):
        self.root, self.functions = root, host_tree.build(LISTING, root)

    def run(self, *arguments, **options):
        line = [IBSCOPE, *arguments, "--sysfs", self.root]
        return subprocess.run(line, capture_output=True, text=True, timeout=60, **options)

    def findings(self, *arguments, **options):
        report = json.loads(self.run("check", "--local", "--json", *arguments, **options).stdout)
        return [(it["code"], it["ports"][0]["name"]) for it in report["findings"]]

    def lose_a_rail(self):
        port = self.root / "class/infiniband/mlx5_3/ports/1"
        host_tree.write(port, phys_state="3: Disabled", state="1: DOWN")


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path / "sys")


def page(address, path):
    with suppress(ConnectionError):
        status, body = fetch(address, path, compressed=False)
        return body.decode() if status == 200 else None


def test_the_real_host_is_quiet_and_faults_planted_in_it_are_found(host):
    texts = host_tree.functions(LISTING)
    assert sum("(downgraded)" in text and "PCI bridge" in text for text in texts.values()) == 13
    assert host.findings() == host.findings("--expect-ports=8", "--expect-rate=400") == []

    ports = json.loads(host.run("ports", "--json").stdout)["ports"]
    rails = [port for port in ports if port["role"] == "rail"]
    assert (len(ports), len(rails)) == (12, 8)
    assert all("ConnectX-7" in texts[rail["pci"]] for rail in rails)
    assert len({rail["nearest_gpu"]["pci"] for rail in rails}) == 8
    assert {rail["nearest_gpu"]["path"] for rail in rails} == {"PIX"}

    for end in "0000:37:01.0", "0000:38:00.0":
        host_tree.write(host.functions[end], current_link_speed="16.0 GT/s PCIe")
    host_tree.set_acs(host.functions["0000:4a:01.0"], 0x1D)
    assert host.findings() == [("pcie-degraded", "mlx5_3"), ("acs-redirect", "mlx5_4")]


def test_a_hung_read_costs_that_value_and_a_hung_device_costs_only_itself(host, tmp_path):
    library = tmp_path / "hanging_open.so"
    source = LAB / "tests/hanging_open.c"
    subprocess.run(
        ["cc", "-Wall", "-Werror", "-shared", "-fPIC", "-o", library, source], check=True
    )

    def hanging(path):
        return {"env": {"LD_PRELOAD": str(library), "HANG": path}}

    one_file = hanging("mlx5_3/ports/1/counters/link_downed")
    [port] = json.loads(host.run("counters", "--local", "-Cmlx5_3", "--json", **one_file).stdout)[
        "ports"
    ]
    assert port["unread"] == {"counters/link_downed": "no answer came in time"}
    assert port["counters"]["symbol_error"] == 0
    assert host.findings(**hanging("/mlx5_3/")) == [("port-down", "mlx5_3")]


def test_prometheus_fires_for_a_planted_host_fault(host, tmp_path):
    """The server runs with the DaemonSet's arguments, which are also the image's."""
    manifest = yaml.safe_load((DIST / "kubernetes/daemonset.yaml").read_text())
    [container] = manifest["spec"]["template"]["spec"]["containers"]
    assert f"CMD {json.dumps(container['args'])}" in (DIST / "Containerfile").read_text()
    address = free_address()
    arguments = [address if word == ":9315" else word for word in container["args"]]
    server = running(IBSCOPE, *arguments, "--interval=100ms", "--sysfs", host.root)
    with server, prometheus(tmp_path, address, without=(*LOGIN, "params")) as ask:

        def faults():
            """On a busy machine, a sweep can also take longer than this short interval."""
            return [it for it in ask("alerts")["alerts"] if "code" in it["labels"]]

        query = 'ibscope_local_ports_active{role="rail"}'
        [rails] = eventually(lambda: ask("query", query=query).get("result"))
        assert (rails["value"][1], faults()) == ("8", [])
        assert page(address, container["readinessProbe"]["httpGet"]["path"])

        host_tree.write(host.functions["0000:3c:00.0"], current_link_width=8)
        [alert] = eventually(lambda: [it for it in faults() if it["state"] == "firing"])
        assert (alert["labels"]["alertname"], alert["state"]) == ("InfinibandFault", "firing")
        assert alert["annotations"]["summary"] == "pcie-degraded at mlx5_3:1"
        assert "run ibscope check --local on" in alert["annotations"]["description"]
        metrics = page(address, "/metrics")
        subprocess.run(["promtool", "check", "metrics"], input=metrics, text=True, check=True)


def test_node_exporter_serves_the_textfile_beside_its_own_metrics(host, tmp_path):
    host.lose_a_rail()
    assert host.run("check", "--local", "--textfile", tmp_path / "ibscope.prom").returncode == 1
    address = free_address()
    options = ["--collector.disable-defaults", "--collector.textfile", "--collector.infiniband"]
    options += [f"--collector.textfile.directory={tmp_path}", f"--path.sysfs={host.root}"]
    with running("prometheus-node-exporter", f"--web.listen-address={address}", *options):
        metrics = eventually(lambda: page(address, "/metrics"))
    assert "node_textfile_scrape_error 0" in metrics
    assert 'ibscope_finding_info{at="mlx5_3:1",code="port-down"' in metrics


def test_the_nhc_check_and_the_node_problem_detector_rule_give_the_reason(host):
    plugin = json.loads((DIST / "kubernetes/node-problem-detector.json").read_text())
    [rule] = plugin["rules"]
    assert [rule["condition"]] == [condition["type"] for condition in plugin["conditions"]]

    def nhc():
        script = 'die() { echo "$2"; }; . "$0"; check_ibscope --sysfs "$1"'
        line = ["bash", "-c", script, DIST / "nhc/ibscope.nhc", host.root]
        done = subprocess.run(line, env={"IBSCOPE": IBSCOPE}, capture_output=True, text=True)
        return done.returncode, done.stdout.strip()

    assert (nhc(), host.run(*rule["args"]).returncode) == ((0, ""), 0)
    host.lose_a_rail()
    done = host.run(*rule["args"])
    assert (done.returncode, done.stdout.strip()) == (1, DOWN)
    assert len(DOWN) <= plugin["pluginConfig"]["max_output_length"]
    assert nhc() == (1, f"check_ibscope:  {DOWN}")


SLURM = """
ip link set lo up
ip address add 127.0.0.2/8 dev lo  # getaddrinfo wants one besides 127.0.0.1
slurmctld -D -i >slurmctld.log 2>&1 &
slurmd -D -N gpu01 >slurmd.log 2>&1 &
wait_for() { until sinfo -h -o %T 2>/dev/null | grep -qx "$1"; do sleep 0.1; done; }
wait_for idle
srun echo the job ran
wait_for idle
echo "1: DOWN" >"$1/state"; echo "3: Disabled" >"$1/phys_state"
[ "$2" = HealthCheckProgram ] || timeout 20 srun echo the second job ran &
wait_for 'drain.*'
sinfo -h -o %E
"""


@pytest.mark.slow
@pytest.mark.parametrize("hook", ["Prolog", "HealthCheckProgram"])
def test_slurm_drains_the_node_with_ibscopes_reason(host, tmp_path, hook):
    script = tmp_path / "ibscope-health"
    shipped = (DIST / "slurm/ibscope-health").read_text()
    script.write_text(shipped.replace("/etc/default/ibscope-health", str(tmp_path / "settings")))
    script.chmod(0o755)
    (tmp_path / "settings").write_text(
        f"PATH={shlex.quote(str(IBSCOPE.parent))}:$PATH IBSCOPE_OPTIONS='--sysfs {host.root}'\n"
        f"export SLURM_CONF={tmp_path}/slurm.conf\n"
    )
    (tmp_path / "slurm.conf").write_text(
        "ClusterName=lab\nSlurmctldHost=localhost(127.0.0.1)\nSlurmUser=root\n"
        "AuthType=auth/none\nCredType=cred/none\nMailProg=/bin/true\nMpiDefault=none\n"
        "ProctrackType=proctrack/linuxproc\nSlurmdParameters=config_overrides\n"
        f"StateSaveLocation={tmp_path}\nSlurmdSpoolDir={tmp_path}/spool\n"
        f"SlurmctldPidFile={tmp_path}/slurmctld.pid\nSlurmdPidFile={tmp_path}/slurmd.pid\n"
        f"{hook}={script}\nHealthCheckInterval=1\n"
        "NodeName=gpu01 NodeAddr=127.0.0.1\nPartitionName=all Nodes=ALL Default=yes\n"
    )
    isolated = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    port = host.root / "class/infiniband/mlx5_3/ports/1"
    done = subprocess.run(
        [*isolated, "sh", "-c", SLURM, "sh", port, hook],
        cwd=tmp_path,
        env={"SLURM_CONF": tmp_path / "slurm.conf", "PATH": "/usr/sbin:/usr/bin:/sbin:/bin"},
        capture_output=True,
        text=True,
        timeout=90,
    )
    assert done.stdout.splitlines() == ["the job ran", f"ibscope: {DOWN}"], done.stderr


@pytest.mark.parametrize(
    ("check", "state", "status", "reason"),
    [
        ("echo OK: fine", "IDLE", 0, None),
        ("echo ERROR: bad; exit 1", "IDLE", 1, "ERROR: bad"),
        ("echo ERROR: bad; exit 1", "IDLE+DRAIN", 1, None),
        ("echo UNKNOWN: no RDMA device; exit 3", "IDLE", 1, "UNKNOWN: no RDMA device"),
        ("echo UNKNOWN: bad option; exit 2", "IDLE", 0, None),
        ("exec sleep 60", "IDLE", 1, "the check hangs"),
    ],
)
def test_the_slurm_script_drains_only_for_the_hosts_own_faults(
    tmp_path, check, state, status, reason
):
    shipped = (DIST / "slurm/ibscope-health").read_text()
    for name, text in {
        "health": shipped.replace("/etc/default/ibscope-health", str(tmp_path / "settings")),
        "settings": f"PATH={tmp_path}:$PATH IBSCOPE_SECONDS={1 if 'sleep' in check else 30}",
        "ibscope": f"#!/bin/sh\n{check}",
        "scontrol": f'#!/bin/sh\nif [ "$1" = update ]; then echo "$4"; else echo State={state}; fi',
        "logger": "#!/bin/sh",
    }.items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    done = subprocess.run([tmp_path / "health"], env={}, capture_output=True, text=True, timeout=50)
    assert (done.returncode, done.stdout) == (
        status,
        f"Reason=ibscope: {reason}\n" if reason else "",
    )
