"""`check --audit` and `partitions`, on faults that a real OpenSM configures under ibsim."""

import re
import subprocess
from contextlib import contextmanager

import pytest

from rig import eventually, fat_tree, ibsim

TREE = fat_tree(4, 2)
DEFAULT = "Default=0x7fff, ipoib : ALL=full;\n"
QOS = "qos TRUE\n"


def guid(host):
    """ibsim gives a port the GUID after its node's."""
    return hex(int(re.search(rf'"H-(\w+)"\s+# "node0000{host} ', TREE)[1], 16) + 1)


@contextmanager
def opensm(fabric, name, state, *options):
    log = fabric.directory / f"{name}.log"
    host = {"SIM_HOST": re.findall(r'"(H-\w+)"', TREE)[-1]} if name == "standby" else {}
    with subprocess.Popen(
        ["ibsim-run", "opensm", "-d2", "-s0", "-f", log, *options],
        cwd=fabric.directory,
        env=fabric.environment | {"OSM_TMP_DIR": ".", "OSM_CACHE_DIR": name} | host,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    ) as process:
        try:
            eventually(lambda: log.exists() and state in log.read_text())
            yield
        finally:
            process.kill()


@contextmanager
def configured(partitions=DEFAULT, options=QOS, tree=TREE):
    with ibsim(tree, subnet_manager=False) as fabric:
        (fabric.directory / "partitions.conf").write_text(partitions)
        (fabric.directory / "opensm.conf").write_text(options)
        files = ["-F", "opensm.conf", "-P", "partitions.conf"]
        with opensm(fabric, "master", "SUBNET UP", *files, "-p", "9"):
            yield fabric


def audit(fabric):
    return fabric.ibscope("check", "--audit", "--no-phy", "--json").json()["findings"]


def test_a_default_opensm_lacks_only_a_standby():
    with configured(options="") as fabric:
        assert [finding["code"] for finding in audit(fabric)] == ["no-standby-manager"]
        with opensm(fabric, "standby", "STANDBY"):
            assert audit(fabric) == []


FAULTS = {
    "limited": (
        {"partitions": f"{DEFAULT}a=0x12 : {guid(2)}, {guid(3)};\n"},
        ["no-full-member", "warning", "2 limited members"],
    ),
    "vl15": (
        {"options": QOS + "qos_sl2vl 0,1,15,3,4,5,6,7,0,1,2,3,4,5,6,7\n"},
        ["sl-unusable", "notice", "service level 2 is mapped to VL 15"],
    ),
    "weight": (
        {"options": QOS + "qos_vlarb_low 0:0,1:4,2:4,3:0,4:4,5:4,6:4,7:4\n"},
        ["sl-unusable", "warning", "service levels 3 and 11 are mapped to a virtual lane"],
    ),
    "lanes": (
        {"options": "max_op_vls 2\n"},
        ["sl-unusable", "notice", "(VL) that the link does not run"],
    ),
    "mtu": (
        {"partitions": DEFAULT.replace("ipoib", "ipoib, mtu=5")},
        ["ipoib-cannot-join", "error", "8 ports cannot join"],
    ),
    "rate": (
        {"partitions": f"{DEFAULT}a=0x12, ipoib, rate=21 : SELF=full, {guid(2)};\n"},
        ["ipoib-cannot-join", "error", "2 ports cannot join the IPoIB group of partition 0x0012"],
    ),
    "name": (
        {"tree": TREE.replace("node00002", "node00003")},
        ["duplicate-description", "warning", "2 nodes"],
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_found_once(fault):
    configuration, (code, severity, words) = FAULTS[fault]
    with configured(**configuration) as fabric:
        found = [finding for finding in audit(fabric) if finding["code"] != "no-standby-manager"]
    assert [(finding["code"], finding["severity"]) for finding in found] == [(code, severity)]
    assert words in found[0]["message"]


@pytest.mark.parametrize(
    ("setting", "code", "words"),
    [(["smlid", 77], "wrong-manager", "77"), (["vls", 1], "sl-unusable", "levels 1-7")],
)
def test_a_setting_that_ibportstate_changes_is_found_once(setting, code, words):
    with configured("Default=0x7fff : ALL=full;\n") as fabric:
        changed = fabric.stock("ibportstate", "-G", guid(3), 1, *setting)
        assert changed.status == 0, changed.out + changed.err
        found = [finding for finding in audit(fabric) if finding["code"] != "no-standby-manager"]
    assert [finding["code"] for finding in found] == [code]
    assert words in found[0]["message"] and "node00003" in str(found[0])


def test_a_setting_that_differs_on_one_port_is_found_once():
    """Every SL is mapped to VL 0, so the port that runs only VL 0 loses no SL."""
    with configured(options=f"{QOS}qos_sl2vl {','.join('0' * 16)}\n") as fabric:
        assert fabric.stock("ibportstate", "-G", guid(3), 1, "vls", 1).status == 0
        found = [finding for finding in audit(fabric) if finding["code"] != "no-standby-manager"]
    assert [finding["code"] for finding in found] == ["settings-differ"]
    assert "OperVLs differs on 1 port" in found[0]["message"]


def test_partitions_are_those_of_opensms_file():
    members = f"{guid(2)}=full, {guid(3)}, {guid(4)}"
    with configured(f"Default=0x7fff : ALL, SELF=full;\na=0x12 : {members};\n") as fabric:
        first, default = fabric.ibscope("partitions", "--json").json()["partitions"]
        assert (first["pkey"], first["full"]) == (0x12, ["node00002"])
        assert first["limited"] == ["node00003", "node00004"]
        assert (default["pkey"], default["full_ports"], len(default["limited"])) == (0x7FFF, 1, 7)
        for other, status in ("node00002", 0), ("node00004", 1), ("node00007", 1):
            assert fabric.ibscope("partitions", "node00003", other).status == status
