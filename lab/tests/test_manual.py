"""Runs every example in the README, in docs/ and in --help, and follows every link.

An example is a command in an `sh` block, a line that starts with `$ ` in any other block, or a
`toml` block. A command runs in one of three places:

- in a scratch directory, with the simulator in place of hardware (see example_ibscope.py);
- on Debian's kernel under QEMU, if it needs an RDMA device (see examples_on_kernel.sh);
- in the checkout, if it is a cargo command.

A command that fits none of these fails the test, unless NOT_RUN gives a reason for it.
"""

import os
import re
import shlex
import subprocess
import sys
import tarfile
import tomllib
from collections.abc import Iterable
from pathlib import Path

import pytest

from rig import IBSCOPE, LAB, TARGET

ROOT = LAB.parent
CORPUS = Path(os.environ["IBSCOPE_CORPUS"]).resolve()
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

#: The commands that these tests do not run, each with the reason.
NOT_RUN = {
    r"systemctl ": "needs systemd as process 1; test_serve.py checks the units instead",
    r"(dnf|apt|modprobe) ": "would change the system that runs the tests",
    r"cargo test --workspace$": ".ci/run runs it",
    r"(\.ci/run|lab/run)\b": "would start these tests again",
    r"lab/bench\b": "takes up to half an hour, and prints measurements",
    r"fuzz/run\b": "needs cargo-fuzz, and a minute for each parser",
}
ON_KERNEL = r"ibscope (probe |srp .* --gid )"
IN_CHECKOUT = r"cargo (run|install) "
IN_SCRATCH = r"(ibscope|dmesg|echo|export|install|mkdir|openssl|iblinkinfo|ibqueryerrors|dump_fts) "
#: A block that a page tells the reader to save, with the file's name.
SAVED_FILE = r"[Ss]ave this as `([\w.-]+)`:\n\n```\w*\n(.*?)```"

#: What the examples name, and what the scratch directory and the demo cluster have instead.
REPLACEMENTS = {
    "leaf07:12": "leaf07:2",
    "0x0002c90300a1b2c0": "0x0002c90300000670",
    "/etc/": "./etc/",
    "/usr/local/": "./usr/local/",
    "/var/tmp/ibdiagnet2": "ibdiagnet2",
}
LEAF07 = """
[[fault]]
kind = "description"
at = "leaf00-02"
text = "leaf07"
"""


def blocks(page: Path) -> list[tuple[str, str]]:
    """The language and the text of each code block."""
    found = re.findall(r"^( *)```(\w*).*\n((?:.*\n)*?)\1```", page.read_text(), re.M)
    return [(language, re.sub(f"(?m)^{indent}", "", text)) for indent, language, text in found]


def without_comment(line: str) -> str:
    return re.sub(r"(^|\s+)# .*", "", line).strip()


def page_commands(page: Path) -> list[str]:
    commands = []
    for language, text in blocks(page):
        lines = text.replace("\\\n", "").splitlines()
        if prompted := [line[2:] for line in lines if line.startswith("$ ")]:
            commands += prompted
        elif language in ("sh", "bash", "shell"):
            commands += lines
    return [command for command in map(without_comment, commands) if command]


def help_texts(*path: str) -> dict[str, str]:
    """The --help of each command below `path`, by the command's name."""
    text = subprocess.check_output([IBSCOPE, *path, "--help"], text=True)
    listed = re.search(r"^Commands:\n(.*?)\n\n", text, re.M | re.S)
    found = {" ".join(path): text} if path else {}
    for name in re.findall(r"^  (\w+)", listed[1] if listed else "", re.M):
        found |= {} if name == "help" else help_texts(*path, name)
    return found


def help_commands(text: str) -> list[str]:
    """In --help, two or more spaces separate an example from its explanation."""
    lines = text.partition("\nExamples:\n")[2].splitlines()
    return [re.split(r" {2,}", line.strip())[0] for line in lines if re.match(r"  \S", line)]


def matches(pattern: str, command: str) -> bool:
    """Whether the command starts with `pattern`, after any variables that it sets."""
    return bool(re.match(rf"(\w+=\S* )*(?:{pattern})", command))


def all_commands(pattern: str) -> list[str]:
    commands = [command for page in PAGES for command in page_commands(page)]
    commands += [command for text in help_texts().values() for command in help_commands(text)]
    return [command for command in dict.fromkeys(commands) if matches(pattern, command)]


def write_script(path: Path, text: str) -> None:
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


class Scratch:
    """A directory that holds the files which the examples name."""

    def __init__(self, parent: Path) -> None:
        self.directory = parent / "work"
        programs = parent / "programs"
        programs.mkdir()
        wrapper = shlex.join([sys.executable, str(LAB / "tests/example_ibscope.py")])
        log = CORPUS / "mlx5-logs/kernel-odp-umr.txt"
        write_script(programs / "ibscope", f'exec {wrapper} "$@"')
        write_script(programs / "dmesg", f"cat {shlex.quote(str(log))}")
        for tool in "iblinkinfo", "ibqueryerrors", "dump_fts":
            # ibqueryerrors exits with status 1 if it finds errors.
            write_script(programs / tool, f'"$IBSCOPE_BINARY" compat {tool} "$@" || [ $? = 1 ]')
        with tarfile.open(CORPUS / "sysfs/procfs.tar.gz") as archive:
            archive.extractall(parent / "sys")

        demo = (ROOT / "crates/sim/src/demo.toml").read_text()
        (parent / "demo.toml").write_text(demo + LEAF07)
        self.environment = os.environ | {
            "PATH": f"{programs}:{os.environ['PATH']}",
            "PYTHONPATH": str(LAB),
            "IBSCOPE_BINARY": str(IBSCOPE),
            "IBSCOPE_SIM": str(parent / "demo.toml"),
            "EXAMPLE_SYSFS": str(parent / "sys"),
            "EXAMPLE_STATE": str(parent / "state"),
            "TERM": "xterm",
        }

        for name in [
            "etc/default",
            "etc/modules-load.d",
            "etc/systemd/system",
            "usr/local/bin",
            "target/release",
        ]:
            (self.directory / name).mkdir(parents=True)
        for name, target in {
            "target/release/ibscope": IBSCOPE,
            "dist": ROOT / "dist",
            "job.err": log,
            "ibdiagnet2": CORPUS / "ibdiagnet2",
            "sniffer.pcap": CORPUS / "kernel-captures/dm.pcap",
        }.items():
            (self.directory / name).symlink_to(target)
        for name, text in {
            "cluster.toml": demo,
            "etc/srp_daemon.conf": "a\n",
            "silences.toml": "",
            "cables.csv": "From,Port,To,Port\nleaf00-00,1,gpu01 mlx5_0,1\n",
            "kabel.csv": "Nr,Von,Buchse,Rack,Nach,Buchse,Karte\n1,leaf00-00,1,A,gpu01,1,mlx5_0\n",
            "sq.bin": "\0" * 1024,
        }.items():
            (self.directory / name).write_text(text)
        for folder in "logs", "pairs", "hosts":
            (self.directory / folder).mkdir(exist_ok=True)
        for name in "logs/rank0.log", "pairs/gpu01-gpu02.log", "slurm-4711.out":
            (self.directory / name).symlink_to(log)
        self.run("ibscope snapshot --local hosts/gpu01.json")
        self.run("for it in '' --local; do ibscope check $it --state $EXAMPLE_STATE; done")
        self.run("tar -czhf march.tgz ibdiagnet2")
        self.run("mkdir snapshots; ibscope snapshot --local gpu01.json; dmesg >dmesg.txt")
        self.run("cp gpu01.json gpu02.json; cp gpu01.json snapshots")
        self.run("ibscope snapshot --routes --phy monday.json.gz")
        self.run("cp monday.json.gz friday.json.gz; cp monday.json.gz s.json")
        self.run("ibscope discover --format ibnetdiscover | tee old.topo new.topo >fabric.topo")

    def run(self, command: str) -> None:
        """Each command has a network of its own, with only a loopback. So `serve` can use the
        port that the example names, and nothing outside can be reached."""
        line = command.removesuffix(" &")
        for shown, here in REPLACEMENTS.items():
            line = line.replace(shown, here)
        script = f"ip link set lo up\n{line}"
        done = subprocess.run(
            ["unshare", "--net", "bash", "-eo", "pipefail", "-c", script],
            cwd=self.directory,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            errors="replace",
            timeout=180,
        )
        assert done.returncode == 0, f"{command}: {done.stderr}"

    def run_examples(self, commands: Iterable[str]) -> None:
        for command in commands:
            if any(matches(pattern, command) for pattern in [*NOT_RUN, ON_KERNEL, IN_CHECKOUT]):
                continue
            assert matches(IN_SCRATCH, command), f"{command}: add it to IN_SCRATCH or NOT_RUN"
            self.run(command)

    def load_toml(self, text: str) -> None:
        """Gives a scenario to --sim, and anything else to --config."""
        (self.directory / "block.toml").write_text(text)
        keys = tomllib.loads(text).keys()
        if keys & {"fat_tree", "topology"}:
            self.run("ibscope check --sim block.toml")
        else:
            self.run("ibscope check --config block.toml")


@pytest.fixture
def scratch(tmp_path: Path) -> Scratch:
    return Scratch(tmp_path)


def test_the_examples_are_found() -> None:
    commands = [command for page in PAGES for command in page_commands(page)]
    assert sum(matches("ibscope ", command) for command in commands) > 50
    for pattern in NOT_RUN:
        assert any(matches(pattern, command) for command in commands), f"unused: {pattern}"


@pytest.mark.parametrize("page", filter(blocks, PAGES), ids=lambda page: page.name)
def test_the_examples_on_a_page_run(scratch: Scratch, page: Path) -> None:
    for name, text in re.findall(SAVED_FILE, page.read_text(), re.S):
        (scratch.directory / name).write_text(text)
    scratch.run_examples(page_commands(page))
    for language, text in blocks(page):
        if language == "toml":
            scratch.load_toml(text)


def test_each_command_has_examples_in_its_help_that_run(scratch: Scratch) -> None:
    for name, text in help_texts().items():
        assert help_commands(text), name
        scratch.run_examples(help_commands(text))


def test_the_examples_that_need_an_rdma_device_run_on_a_kernel(tmp_path: Path) -> None:
    commands = all_commands(ON_KERNEL)
    assert commands
    (tmp_path / "examples").write_text("".join(f"{command}\n" for command in commands))
    (tmp_path / "ibscope").symlink_to(IBSCOPE)
    files = [tmp_path / "examples", tmp_path / "ibscope", LAB / "srp-target.sh"]
    done = subprocess.run(
        [LAB / "kernel-lab", LAB / "tests/examples_on_kernel.sh", *files],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "all examples ran" in done.stdout, done.stdout + done.stderr


@pytest.mark.slow
def test_the_cargo_examples_run_in_the_checkout(tmp_path: Path) -> None:
    commands = all_commands(IN_CHECKOUT)
    assert commands
    variables = {"CARGO_INSTALL_ROOT": str(tmp_path), "CARGO_TARGET_DIR": str(TARGET.resolve())}
    for command in commands:
        subprocess.run(command, shell=True, cwd=ROOT, env=os.environ | variables, check=True)
    subprocess.run([tmp_path / "bin/ibscope", "demo"], check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_to_a_file_and_a_heading(page: Path) -> None:
    for link in re.findall(r'(?:\]\(|src(?:set)?=")(?!http)([^)"]+)', page.read_text()):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", it).replace(" ", "-") for it in headings], link
