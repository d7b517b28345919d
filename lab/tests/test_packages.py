"""Each way to install gives a program that runs outside the checkout."""

import hashlib
import json
import re
import shutil
import subprocess

import pytest

from rig import LAB, STOCK, TARGET

ROOT = LAB.parent


def output(*command, **options):
    return subprocess.check_output(command, text=True, **options)


def assert_runs_the_demo(program, directory):
    document = json.loads(output(program, "demo", "--json", cwd=directory, env={}))
    assert "link-narrow" in [finding["code"] for finding in document["findings"]]


def old_system(root):
    """A root folder with nothing but glibc 2.28, as RHEL 8 has it."""
    glibc = STOCK.parent.parent / "glibc-2.28"
    if not glibc.exists():
        package = "sysroot_linux-64=2.28"
        output("micromamba", "create", "-qy", "-p", glibc, "-c", "conda-forge", package)
    shutil.copytree(glibc / "x86_64-conda-linux-gnu/sysroot/lib64", root / "lib64", symlinks=True)
    assert "version 2.28" in output("chroot", root, "/lib64/libc.so.6")
    return root


def install_deb(root):
    package = output(ROOT / "dist/build-deb").strip()
    fields = output("dpkg-deb", "--field", package, "Depends", "Conflicts", "Breaks", "Replaces")
    assert fields == "Depends: libc6 (>= 2.28)\n"
    (root / "var/lib/dpkg").mkdir(parents=True)
    output("dpkg", "--root", root, "--log=/dev/null", "--force-depends", "--install", package)
    # With no maintainer script, nothing enables a unit.
    assert {it.suffix for it in root.glob("var/lib/dpkg/info/ibscope*")} <= {".list", ".md5sums"}
    return "usr"


def install_rpm(root):
    package = output(ROOT / "dist/build-rpm").strip()
    assert output("rpm", "--query", "--scripts", "--package", package) == ""
    needs = output("rpm", "--query", "--requires", "--package", package)
    assert "libc.so.6" in needs
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", needs))) <= 28
    output("rpm", "--root", root, "--dbpath", "/var/lib/rpm", "--nodeps", "--install", package)
    return "usr"


def install_tarball(root):
    package = output(ROOT / "dist/build-tarball").strip()
    (root / "usr/local").mkdir(parents=True)
    output("tar", "-xzf", package, "-C", root / "usr/local", "--strip-components=1")
    return "usr/local"


@pytest.mark.slow
def test_the_packages_have_the_same_files_and_run_with_the_glibc_of_rhel_8(tmp_path):
    contents = []
    for install in install_deb, install_rpm, install_tarball:
        root = old_system(tmp_path / install.__name__)
        prefix = install(root)
        usr, program = root / prefix, f"/{prefix}/bin/ibscope"
        document = json.loads(output("chroot", root, program, "demo", "--json"))
        assert "link-narrow" in [finding["code"] for finding in document["findings"]]
        replacement = ["chroot", root, f"/{prefix}/lib/ibscope/compat/ibswitches"]
        assert output("env", "IBSCOPE_SIM=demo", *replacement).count("Switch\t") == 40

        files = {str(it.relative_to(usr)): it.read_bytes() for it in usr.rglob("*") if it.is_file()}
        for unit in "serve", "host", "srp":
            name = f"lib/systemd/system/ibscope-{unit}.service"
            assert f"ExecStart={program} ".encode() in files[name]
            files[name] = files[name].replace(program.encode(), b"ibscope")
        contents.append({name: hashlib.sha256(data).digest() for name, data in files.items()})
    assert contents[0] == contents[1] == contents[2]

    names = {f"/usr/{name}" for name in contents[0]}
    assert names >= {
        "/usr/share/man/man1/ibscope-srp-list.1.gz",
        "/usr/share/ibscope/prometheus/ibscope.rules.yml",
        "/usr/share/ibscope/slurm/ibscope-health",
    }
    assert len([name for name in names if "/grafana/" in name]) == 4
    assert names.isdisjoint(output("dpkg", "--listfiles", "infiniband-diags").split())
    assert not [name for name in names if ".wants/" in name]

    page = output("man", "--local-file", usr / "share/man/man1/ibscope-check.1.gz")
    assert "ibscope check --interval 60s" in " ".join(page.split())
    complete = 'source "$0"; COMP_WORDS=(ibscope sna) COMP_CWORD=1; _ibscope ibscope sna ibscope'
    script = usr / "share/bash-completion/completions/ibscope"
    assert output("bash", "-c", complete + '; echo "${COMPREPLY[@]}"', script) == "snapshot\n"


@pytest.mark.slow
def test_cargo_installs_it_from_a_repository(tmp_path):
    """The repository is made of the tracked files as they are now, committed or not."""
    source = tmp_path / "source"
    for name in output("git", "ls-files", cwd=ROOT).splitlines():
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, source / name, follow_symlinks=False)
    git = ["git", "-C", source, "-c", "user.name=lab", "-c", "user.email=lab@localhost"]
    for step in ["init --quiet", "add --all", "commit --quiet --message=all"]:
        output(*git, *step.split())
    # A debug build can use the dependencies that `cargo test` has built.
    options = ["--quiet", "--locked", "--debug", "--target-dir", TARGET, "--root", tmp_path]
    output("cargo", "install", *options, "--git", source.as_uri(), "ibscope", cwd=tmp_path)
    assert_runs_the_demo(tmp_path / "bin/ibscope", tmp_path)


def test_each_crate_packs_with_its_licences():
    crates = [crate.parent for crate in ROOT.glob("crates/*/Cargo.toml")]
    assert crates
    for crate in crates:
        files = output("cargo", "package", "--list", "--allow-dirty", cwd=crate).split()
        assert {"LICENSE-MIT", "LICENSE-APACHE", "README.md"} <= set(files), crate
