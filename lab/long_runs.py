"""The sections of lab/bench that run `serve` for many sweeps of a simulated fabric."""

import http.client
import os
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from monitor import LEAN, Server, monitor
from rig import IBSCOPE, LAB, SELENE, corpus, ibsim

USED = 'uptime = "30d"\nfec_age = "30d"\nload = 0.3\nber = 1e-8\n'
HOUR = 3600
SELENE_PORT = "luna-0541 mlx5_9:1"


@contextmanager
def stepped(scenario: str, *options: str) -> Iterator[tuple[Server, Callable[[], None], Path]]:
    """Serves a scenario with a history. Yields also what makes one sweep, and the history."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        path, library, signal = folder / "fabric.toml", folder / "step.so", folder / "next"
        path.write_text(scenario)
        compiler = ["cc", "-O2", "-Wall", "-Werror", "-shared", "-fPIC", "-o", str(library)]
        subprocess.run([*compiler, LAB / "step_sweeps.c"], check=True)
        program = ["env", f"LD_PRELOAD={library}", f"NEXT_SWEEP={signal}", str(IBSCOPE)]
        source = [f"--sim={path}", f"--state={folder}/state"]
        with monitor(None, *source, *options, program=program) as server:

            def sweep() -> None:
                done = server.status()["sweeps_total"]
                signal.touch()
                began = time.monotonic()
                while server.status()["sweeps_total"] == done:
                    waited = time.monotonic() - began
                    assert waited < 900, "the sweep does not end"
                    time.sleep(0.005 + waited / 10)

            yield server, sweep, folder / "state"


def download(server: Server, path: str, compressed: bool) -> tuple[int, int]:
    """The bytes of a reply as it came, and its lines if it is not compressed."""
    size = lines = 0
    with closing(http.client.HTTPConnection(server.address, timeout=600)) as connection:
        connection.request("GET", path, headers={"Accept-Encoding": "gzip"} if compressed else {})
        reply = connection.getresponse()
        assert reply.status == 200, reply.read()
        while piece := reply.read(1 << 20):
            size += len(piece)
            lines += piece.count(b"\n")
    return size, lines


def peak_memory(
    where: str, server: Server, sweep: Callable[[], object], port: str, limit: int | None
) -> bool:
    """After five sweeps, 64 clients read nothing, and others fetch four scrapes, the map and a
    link's history, all at once and during a sweep."""
    paths = [(path, packed) for path in ["/metrics", LEAN] for packed in [False, True]]
    paths += [("/", True), (f"/api/v1/events?target={quote(port)}", True)]
    with ThreadPoolExecutor(len(paths)) as pool, ExitStack() as clients:
        for _ in range(5):
            sweep()
        for _ in range(64):
            clients.enter_context(server.request_and_never_read("/metrics"))
        replies = [pool.submit(download, server, *it) for it in paths]
        sweep()
        sizes = [reply.result() for reply in replies]
    peak, discoveries = server.megabytes("VmHWM"), server.status()["discoveries_total"]
    (bare, bare_lines), _, (lean, lean_lines), (packed, _) = sizes[:4]
    print(
        f"| {where} | {peak:.0f} MB | {limit or ''} | {discoveries:.0f}"
        f" | {bare_lines:,} lines, {bare / 1e6:.0f} MB"
        f" | {lean_lines:,} lines, {lean / 1e6:.0f} MB, {packed / 1e6:.1f} MB with gzip |",
        flush=True,
    )
    return limit is None or peak < limit


def simulated_peak(where: str, scenario: str, port: str, limit: int | None) -> bool:
    """Sweeps every 80 s fill the window sooner than the default, and no less. Then the link at
    `port` is lost, which causes a discovery."""
    lost = f'[[fault]]\nkind = "unplugged"\nat = "{port}"\nafter = "380s"\n'
    with stepped(scenario + lost, "--interval=80s") as (server, sweep, _):
        return peak_memory(where, server, sweep, port, limit)


def ibsim_peak() -> bool:
    """The short window is full after five sweeps, and every sweep is a discovery."""
    options = ["--state=state", "--interval=1s", "--window=4s", "--rediscover=1ms"]
    with ibsim(corpus(SELENE)) as fabric, monitor(fabric, *options) as server:
        return peak_memory("Selene under ibsim", server, lambda: server.sweep(1), SELENE_PORT, 150)


def memory() -> bool:
    """The peak memory of `serve` with a history. With --sim, that includes the simulator."""
    print("| Fabric | Peak memory | Limit | Discoveries | Bare | Lean |\n" + "|---" * 6 + "|")
    selene = f'topology = "{corpus(SELENE)}"\n'
    tree = "fat_tree = { radix = 64, pods = 40 }\n"
    passed = [
        ibsim_peak(),
        simulated_peak("The used Selene, simulated", selene + USED, SELENE_PORT, None),
        simulated_peak("40,960 hosts, simulated", tree, "leaf01-01:40", 700),
    ]
    return all(passed)


@dataclass
class Fault:
    """`lines` are its keys in a scenario. Times are in seconds."""

    lines: str
    #: The ports at which it may cause findings start with one of these.
    places: tuple[str, ...]
    start: int
    end: int
    #: The finding that must be there from `start` to `end`.
    code: str


def soak_faults() -> list[Fault]:
    """They come and go for 36 hours. In the 30 hours after that, every finding must clear."""

    def unplugged(at: str, start: int, length: int) -> Fault:
        lines = f'kind = "unplugged"\nat = "{at}"\nafter = "{start}s"\nuntil = "{start + length}s"'
        # An outage changes how many uplinks or ports its switches have.
        return Fault(lines, (at.partition(":")[0],), start, start + length, "link-lost")

    def burst(at: str, start: int, counter: str, count: int, code: str) -> Fault:
        lines = f'kind = "burst"\nat = "{at}"\nafter = "{start}s"\ncounts.{counter} = {count}'
        return Fault(lines, (at,), start, start + 4 * HOUR, code)

    # With many more symbol errors, their average since the start would rightly stay a warning.
    faults = [unplugged("leaf00-00:5", hour * HOUR + 50, 1200) for hour in range(1, 36, 5)]
    faults += [unplugged("node20", hour * HOUR + 70, 600) for hour in range(2, 36, 11)]
    return [
        *faults,
        unplugged("spine01-01:6", 3 * HOUR + 30, 26 * HOUR),
        unplugged("leaf01-03", 9 * HOUR + 30, 2 * HOUR),
        burst("leaf00-02:1", 2 * HOUR + 10, "symbol_error", 300, "link-errors"),
        burst("leaf00-02:1", 33 * HOUR + 10, "symbol_error", 300, "link-errors"),
        burst("leaf00-03:2", 7 * HOUR + 10, "link_downed", 9, "link-flapping"),
    ]


def wrong_findings(findings: list[Any], faults: list[Fault], now: int, lag: int) -> list[str]:
    """A finding may come `lag` late. A lost link's must end with its fault. The others stay for
    the window of 24 hours, which can be a quarter longer."""

    def is_at(finding: Any, fault: Fault) -> bool:
        names = [f"{port['name']}:{port['port']}" for port in finding["ports"]]
        return any(name.startswith(fault.places) for name in names)

    def explains(fault: Fault, finding: Any) -> bool:
        last = fault.end if fault.code == "link-lost" else fault.start
        stays = 0 if finding["code"] == "link-lost" else 30 * HOUR
        return is_at(finding, fault) and fault.start <= now <= last + stays + lag

    serious = [it for it in findings if it["severity"] != "notice"]
    wrong = [
        f"needless {it['id']}" for it in serious if not any(explains(fault, it) for fault in faults)
    ]
    return wrong + [
        f"no {fault.code} at {fault.places[0]}"
        for fault in faults
        if fault.start + lag <= now < fault.end
        and not any(it["code"] == fault.code and is_at(it, fault) for it in serious)
    ]


def soak() -> bool:
    """2,000 sweeps, two minutes apart, of an old and busy fabric of 32 hosts."""
    faults, interval = soak_faults(), 120
    scenario = USED + "fat_tree = { radix = 8, pods = 2 }\n"
    scenario += "".join(f"[[fault]]\n{fault.lines}\n" for fault in faults)
    scenario += '[[fault]]\nkind = "swapped-lids"\nat = "node03"\nwith = "node14"\nafter = "20h"\n'
    wrong: dict[str, list[int]] = {}
    sizes, stored, descriptors = [], [], []
    with stepped(scenario, f"--interval={interval}s") as (server, sweep, state):
        for number in range(1, 2001):
            sweep()
            findings = server.json("/api/v1/findings")["findings"]
            for problem in wrong_findings(findings, faults, number * interval, lag=interval):
                wrong.setdefault(problem, []).append(number)
            if number % 20 == 0:
                for path in ["/metrics", "/", "/api/v1/events?target=leaf00-00:5"]:
                    download(server, path, compressed=True)
                sizes.append(server.megabytes())
                stored.append((state / "history.sqlite").stat().st_size / 1e6)
                descriptors.append(len(os.listdir(f"/proc/{server.pid}/fd")))
        events = Counter(it["kind"] for it in server.json("/api/v1/events?last=10000")["events"])
        status, log = server.status(), (state / "history.sqlite-wal").stat().st_size / 1e6
    early, late = statistics.median(sizes[25:50]), statistics.median(sizes[75:])
    print(
        f"Over {status['sweeps_total']:.0f} sweeps and {status['discoveries_total']:.0f}"
        f" discoveries, `serve` holds {early:.1f} MB in the second quarter and {late:.1f} MB in the"
        f" last, and has {min(descriptors)} to {max(descriptors)} descriptors. The history has"
        f" {stored[49]:.1f} MB halfway and {stored[-1]:.1f} MB at the end; its log {log:.1f} MB."
        f" {events['finding-opened']} findings opened and {events['finding-closed']} closed."
    )
    for problem, sweeps in wrong.items():
        print(f"{problem}, in {len(sweeps)} sweeps from {sweeps[0]} to {sweeps[-1]}")
    if warnings := [line for line in server.final_log.splitlines() if line.startswith("warning")]:
        print(*warnings, sep="\n")
    return (
        not (wrong or warnings or status["sweep_failures_total"])
        and late < 1.1 * early
        and min(descriptors[75:]) <= max(descriptors[:25])
        and stored[-1] < 2 * stored[49]
        and events["finding-opened"] == events["finding-closed"] + len(findings)
    )


SECTIONS = [memory, soak]
