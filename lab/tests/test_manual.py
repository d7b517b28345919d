"""The commands and links in the manual and in --help work."""

import os
import pty
import re
import subprocess
import tarfile
from pathlib import Path

import pytest

from rig import IBSCOPE, LAB

PAGES = [LAB.parent / "README.md", *sorted((LAB.parent / "docs").glob("*.md"))]

# The examples' `ibscope`. It gives them the demo cluster or a copied sysfs tree in place of
# hardware, and ends those that would run for ever. What names another host or would listen on
# every address is only parsed.
PRELUDE = r"""
set -o pipefail
dmesg() { cat "$IBSCOPE_CORPUS/mlx5-logs/kernel-odp-umr.txt"; }
ibscope() {
    local place=() status=0
    case " $* " in
    " probe "* | *" --listen "* | *" -C mlx5_2 "*) "$IBSCOPE" "$@" --help; return ;;
    " ports "* | *" --local "*) place=(--sysfs sys) ;;
    " demo "* | " decode "* | " sim "* | " compat "* | " completions "*) ;;
    *" --sim "* | *" --from "* | *" --replay "* | *" --list "* | " diff "*.*.*.*.*) ;;
    " diff "*.topo*.topo*) ;;
    *) place=(--sim site.toml) ;;
    esac
    case " $* " in
    " serve "*) place+=(--listen 127.0.0.1:0) ;;&
    " serve "* | " top "* | " srp daemon "* | *" --no-sm "*)
        timeout --foreground 0.7 "$IBSCOPE" "$@" "${place[@]}"
        (($? == 124)) || return 2 ;;
    *) "$IBSCOPE" "$@" "${place[@]}" || status=$? ;;
    esac
    # Findings and differences are what the demo cluster is for.
    [[ $status == 1 && $1 =~ ^(check|diff|compat)$ ]] || return "$status"
}
"""
SITE = """
[[fault]]
kind = "description"
at = "leaf00-02"
text = "leaf07"
"""
#: What the examples name, and what the demo cluster has in its place.
STAND_INS = {"leaf07:12": "leaf07:2", "0x0002c90300a1b2c0": "0x0002c90300000670", "/etc/": "./"}


def helps(*path):
    """The --help of each command below `path`, by its name."""
    text = subprocess.check_output([IBSCOPE, *path, "--help"], text=True)
    listed = re.search(r"^Commands:\n(.*?)\n\n", text, re.M | re.S)
    found = {" ".join(path): text} if path else {}
    for name in re.findall(r"^  (\w+)", listed[1] if listed else "", re.M):
        found |= {} if name == "help" else helps(*path, name)
    return found


def commands(block):
    """The lines that run ibscope, without the remarks beside them."""
    lines = (re.split(r" {2,}| # ", line.strip())[0] for line in block.splitlines())
    return [line for line in lines if re.match(r"(\w+=\w+ |dmesg.* \| )?ibscope ", line)]


@pytest.fixture
def shell(tmp_path):
    variables = {
        "IBSCOPE": str(IBSCOPE),
        "IBSCOPE_SIM": "site.toml",
        "IBSIM_SOCKNAME": f"manual{os.getpid()}",
        "TERM": "xterm",
    }

    def run(line):
        line = line.removesuffix(" &")
        for shown, here in STAND_INS.items():
            line = line.replace(shown, here)
        master, terminal = pty.openpty()
        with open(master), open(terminal), (tmp_path / "out").open("w") as out:
            is_top = line.startswith("ibscope top")
            done = subprocess.run(
                ["bash", "-c", PRELUDE + line],
                cwd=tmp_path,
                env=os.environ | variables,
                stdin=terminal,
                stdout=terminal if is_top else out,
                stderr=subprocess.PIPE,
                text=True,
                timeout=120,
            )
        assert done.returncode == 0, f"{line}: {done.stderr}"

    demo = (LAB.parent / "crates/sim/src/demo.toml").read_text()
    with tarfile.open(Path(os.environ["IBSCOPE_CORPUS"]) / "sysfs/procfs.tar.gz") as archive:
        archive.extractall(tmp_path / "sys")
    for name, text in {
        "site.toml": demo + SITE,
        "cluster.toml": demo,
        "srp_daemon.conf": "a\n",
        "silences.toml": "",
        "cables.csv": "From,Port,To,Port\nleaf00-00,1,gpu01 mlx5_0,1\n",
        "sq.bin": "\0" * 1024,
    }.items():
        (tmp_path / name).write_text(text)
    run("dmesg >job.err; cp $IBSCOPE_CORPUS/kernel-captures/dm.pcap sniffer.pcap")
    run("ibscope snapshot --routes --phy monday.json.gz")
    run("for name in friday.json.gz s.json; do cp monday.json.gz $name; done")
    run("ibscope discover --format ibnetdiscover | tee old.topo new.topo >fabric.topo")
    return run


def test_the_commands_in_the_manual_run(shell):
    text = "".join(page.read_text() for page in PAGES)
    lines = commands("".join(re.findall(r"^```sh\n(.*?)^```", text, re.M | re.S)))
    assert len(lines) > 50
    for line in lines:
        shell(line)


def test_each_command_s_help_has_examples_that_run(shell):
    for name, text in helps().items():
        lines = commands(text.partition("\nExamples:\n")[2])
        assert lines, name
        for line in lines:
            shell(line)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_to_a_file_and_a_heading(page):
    for link in re.findall(r'(?:\]\(|src(?:set)?=")(?!http)([^)"]+)', page.read_text()):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", it).replace(" ", "-") for it in headings], link
