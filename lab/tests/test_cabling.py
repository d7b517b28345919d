"""Faults injected into real clusters' cabling, and their topology.conf as slurmctld reads it."""

import csv
import io
import json
import re
import subprocess

import pytest
import yaml
from test_routes import ring

from rig import IBSCOPE, SELENE, corpus, ibsim

HEADER = ["Source device", "Source port", "Destination device", "Destination port"]


def offline(*arguments):
    return subprocess.run([IBSCOPE, *arguments], capture_output=True, text=True)


def read(text):
    """Each node's description and each port's peer, by the listing's IDs."""
    names, peers = {}, {}
    for line in text.splitlines():
        if node := re.match(r'(?:Switch|Ca)\s+\d+ "(\S+)"\s+# "(.*)"', line):
            own = node[1]
            names[own] = node[2].strip()
        elif link := re.match(r'\[(\d+)\].*?"(\S+)"\[(\d+)\]', line):
            peers[own, int(link[1])] = (link[2], int(link[3]))
    return names, peers


def with_cables_moved(text, plugs):
    """The listing with the plug in each port of `plugs` put in another port, or pulled."""
    _, peers = read(text)
    cables = {plugs.get(a, a): plugs.get(b, b) for a, b in peers.items()}
    lines = []
    for line in text.splitlines():
        if not line.startswith("["):
            lines.append(line)
        if node := re.match(r'(?:Switch|Ca)\s+(\d+) "(\S+)"', line):
            ports = [(port, cables.get((node[2], port))) for port in range(1, int(node[1]) + 1)]
            lines += [f'[{port}]\t"{peer[0]}"[{peer[1]}]' for port, peer in ports if peer]
    return "\n".join(lines) + "\n"


def test_swapped_moved_and_missing_cables_are_each_reported_once():
    path = corpus("topograph-example.topo")
    names, peers = read(path.read_text())
    leaves = sorted(node for node in names if "IBLEAF" in names[node])[:4]
    hosts, uplinks = (
        [
            [end for end, peer in peers.items() if end[0] == leaf and word in names[peer[0]]]
            for leaf in leaves
        ]
        for word in ("dgx", "IBSPINE")
    )
    free = next((leaves[2], port) for port in range(1, 65) if (leaves[2], port) not in peers)
    swaps = [(hosts[0][0], hosts[0][1]), (uplinks[0][0], uplinks[1][-1])]
    plugs = {a: b for pair in swaps for a, b in (pair, pair[::-1])}
    plugs |= {hosts[2][0]: free, uplinks[3][0]: None, hosts[3][0]: None}

    def ends(*ports):
        return sorted((names[node].lower(), port) for node, port in ports)

    def place(port):
        """A sheet gives either the name or the GUID of the host whose cable was pulled."""
        return ((port["node"] or names[f"H-{port['node_guid'][2:]}"]).strip().lower(), port["port"])

    expected = sorted(
        [("link-miswired", ends(a, b, peers[a], peers[b])) for a, b in swaps]
        + [("link-miswired", ends(free, peers[hosts[2][0]]))]
        + [("link-missing", ends(end, peers[end])) for end in (uplinks[3][0], hosts[3][0])]
    )

    def label(node, port):
        return f"1/{(port + 1) // 2}/{2 - port % 2}" if node[0] == "S" and port < 65 else port

    cables = [(a, b) for a, b in peers.items() if a < b]
    rows = [HEADER] + [[names[a], p, names[b], q] for (a, p), (b, q) in cables]
    guids = [[f"0x{a[2:]}", label(a, p), f"0x{b[2:]}", label(b, q)] for (a, p), (b, q) in cables]

    def sheet(rows, delimiter=","):
        csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(rows)
        return text.getvalue()

    plans = {
        "plan.topo": path.read_text(),
        "plan.csv": sheet(rows),
        "semicolons.csv": sheet(rows, ";"),
        "title.csv": sheet([["Cabling of hall 2", "", "", ""], [""] * 4, *rows]),
        "bom.csv": "\ufeff" + sheet(rows),
        "upper.csv": sheet(rows).upper(),
        "lower.csv": sheet(rows).lower(),
        "guids-and-labels.csv": sheet([HEADER, *guids]),
    }
    with ibsim(with_cables_moved(path.read_text(), plugs)) as fabric:
        for name, text in plans.items():
            (fabric.directory / name).write_text(text)
            run = fabric.ibscope("check", "--json", "--expect", name)
            assert run.status == 1 and "warning" not in run.err, name
            found = [(it["code"], sorted(map(place, it["ports"]))) for it in run.json()["findings"]]
            assert sorted(found) == expected, name
            messages = [finding["message"] for finding in run.json()["findings"]]
            old, new = (f"port {end[1]} [{label(*end)}]" for end in (hosts[2][0], free))
            assert any(message.endswith(f"{new} to {old}") for message in messages), name

        run = fabric.ibscope("diff", "plan.topo", "--json")
        kinds = [difference["kind"] for difference in run.json()["differences"]]
        counts = [kinds.count(kind) for kind in ("node-removed", "link-removed", "link-moved")]
        assert (run.status, counts, kinds.count("link-added")) == (1, [1, 2, 5], 0)


@pytest.mark.parametrize("name", [SELENE, "loginoff.topo", "hwloc-plafrim.ports"])
def test_a_real_cluster_matches_its_own_list_of_links(name, tmp_path):
    sheet = tmp_path / "links.csv"
    sheet.write_text(offline("links", "--format", "csv", "--from", corpus(name)).stdout)
    for plan in [corpus(name), sheet]:
        report = json.loads(
            offline("check", "--json", "--from", corpus(name), "--expect", plan).stdout
        )
        assert report["plan"]["as_planned"] == report["plan"]["cables"] > 100
    assert offline("diff", corpus(name), corpus(name)).returncode == 0


def test_with_no_plan_real_clusters_show_their_tiers_and_their_faults():
    def check(name):
        return json.loads(offline("check", "--json", "--from", corpus(name)).stdout)

    assert [tier["switches"] for tier in check(SELENE)["tiers"]] == [204, 322, 140]
    # One of its two spines has three hosts, and one leaf has seven uplinks.
    small = check("loginoff.topo")
    assert [tier["switches"] for tier in small["tiers"]] == [6, 2]
    assert [it["code"] for it in small["findings"] if it["severity"] == "notice"] == [
        "uplinks-fewer"
    ]
    # One host has its HCA-5 and HCA-6 crossed.
    rails = [it for it in check("topograph-example.topo")["findings"] if it["code"] == "wrong-rail"]
    assert len(rails) == 1 and rails[0]["action"].startswith("Swap the cables of HCA-")


def slurm_tree(directory, topology, hosts):
    """Each switch's level and hosts, by slurmctld in a network that has only its own loopback."""
    (directory / "topology.conf").write_text(topology)
    nodes = "".join(f"NodeName={host} NodeAddr=127.0.0.1 State=DOWN\n" for host in hosts)
    (directory / "slurm.conf").write_text(
        "ClusterName=lab\nSlurmctldHost=localhost(127.0.0.1)\nSlurmUser=root\n"
        "AuthType=auth/none\nCredType=cred/none\nMailProg=/bin/true\n"
        "TopologyPlugin=topology/tree\nSelectType=select/cons_tres\n"
        f"StateSaveLocation={directory}\nSlurmctldPidFile={directory}/pid\n"
        f"{nodes}PartitionName=all Nodes=ALL\n"
    )
    script = """
        ip link set lo up
        ip address add 127.0.0.2/8 dev lo  # getaddrinfo wants one besides 127.0.0.1
        slurmctld -D -i >log 2>&1 &
        until scontrol show topology >shown 2>/dev/null; do kill -0 $! || exit; sleep 0.1; done
        awk '{ print $1, $2, $4 }' shown | while read -r name level nodes; do
            echo "${name#*=} ${level#*=} $(scontrol show hostnames "${nodes#*=}" | xargs)"
        done
    """
    run = subprocess.run(
        ["unshare", "--net", "--pid", "--fork", "--kill-child", "sh", "-c", script],
        cwd=directory,
        env={"SLURM_CONF": directory / "slurm.conf", "PATH": "/usr/sbin:/usr/bin:/sbin:/bin"},
        capture_output=True,
        text=True,
        timeout=120,
    )
    log = (directory / "log").read_text()
    assert run.returncode == 0, log + run.stderr
    complaints = [
        line for line in log.splitlines() if re.search("topology|switch|fatal", line, re.I)
    ]
    expected = "plugin loaded"
    assert all(re.search(expected, line) for line in complaints), log
    lines = [line.split() for line in run.stdout.splitlines()]
    return {name: (int(level), set(hosts)) for name, level, *hosts in lines}


@pytest.mark.parametrize(
    ("name", "pattern", "wanted"),
    [
        (SELENE, "luna-*", "luna-.*"),
        ("topograph-example.topo", None, "(?!localhost).*"),
        ("loginoff.topo", None, ".*"),
        ("loginoff.topo", "stage[110-119],tank*", r"stage11\d|tank.*"),
        ("ring", None, ".*"),
    ],
)
def test_slurm_reads_a_tree_with_each_host_in_one_group_of_leaves(name, pattern, wanted, tmp_path):
    (tmp_path / "listing").write_text(ring(5) if name == "ring" else corpus(name).read_text())
    names, peers = read((tmp_path / "listing").read_text())
    leaves = {}
    for (switch, _), (adapter, _) in peers.items():
        host = names[adapter].split()[0]
        is_named = "Mellanox" not in names[adapter]
        if switch[0] + adapter[0] == "SH" and is_named and re.fullmatch(wanted, host):
            leaves.setdefault(re.sub("MF0;|:.*", "", names[switch]), set()).add(host)
    hosts = set().union(*leaves.values())

    options = ["--hosts", pattern] if pattern else []
    run = offline("discover", "--format", "slurm", "--from", tmp_path / "listing", *options)
    assert run.returncode == 0 and ("[" in run.stdout)
    tree = slurm_tree(tmp_path, run.stdout, hosts)
    found = {name.removesuffix("-hosts"): own for name, (level, own) in tree.items() if level == 0}
    assert sum(map(len, found.values())) == len(hosts)
    assert all(leaves[leaf] <= own for leaf, own in found.items())
    assert all(any(served <= own for own in found.values()) for served in leaves.values())
    assert any(own == hosts for _, own in tree.values())


def test_the_groups_are_those_that_topograph_publishes_for_its_example():
    """The hosts and the groups are from TestGenerateTopologyConfigValid in NVIDIA/topograph."""
    hosts = "a05-p1-dgx-01-c[03-04],a06-p1-dgx-02-c[01-18],b05-p1-dgx-05-c[01-18]"
    groups = [
        "a05-p1-dgx-01-c[03-04]",
        "a06-p1-dgx-02-c[01-04,07,10-12,14,16,18]",
        "b05-p1-dgx-05-c[01-18]",
    ]
    source = ["--from", corpus("topograph-example.topo"), "--hosts", hosts]
    run = offline("discover", "--format", "slurm-yaml", *source)
    assert "a06-p1-dgx-02-c[05-06,08-09,13,15,17]" in run.stderr
    tree, block = yaml.safe_load(run.stdout)
    *leaves, spines = tree["tree"]["switches"]
    assert [leaf["nodes"] for leaf in leaves] == groups
    assert spines.keys() == {"switch", "children"}
    assert [it["nodes"] for it in block["block"]["blocks"]] == groups
    assert block["block"]["block_sizes"] == [2, 4]
