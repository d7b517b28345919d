"""The `costs` section of lab/bench: what the main commands cost on Selene.

Counts of MADs and of allocations do not depend on the machine, so they have limits. Times do
depend on it, so they are only printed, or compared with the times of another binary.
"""

import json
import re
import resource
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from monitor import fetch, monitor
from offline import write_kernel_log
from rig import IBSCOPE, LAB, SELENE, Argument, Fabric, corpus, ibsim

#: A count may be this many times its baseline. A busy machine can cause a few retries of MADs.
MAD_MARGIN = 1.02
ALLOCATION_MARGIN = 1.10
#: The MADs and the allocations of each workload. After a deliberate change, copy the new counts
#: from the output of `lab/bench costs`.
BASELINE: dict[str, tuple[int, int]] = {
    "check": (88_164, 1_022_700),
    "discover": (51_796, 754_700),
    "counters-json": (40_726, 616_400),
    "snapshot-write": (88_164, 1_000_700),
    "snapshot-read": (0, 325_800),
    "report": (0, 603_000),
    "decode-log": (0, 59_200),
    "decode-trace": (0, 4_588_000),
    "check-phy": (0, 1_251_800),
    "serve-sweep": (130_222, 1_827_000),
    "serve-scrape": (93_835, 2_974_100),
}

#: The command line that starts ibscope.
Program = Sequence[Argument]


@dataclass
class Cost:
    #: The elapsed time, where the workload can measure it.
    seconds: float | None
    cpu_seconds: float
    mads: int
    #: Standard error, where lab/count-allocations writes its counts.
    log: str

    @property
    def allocations(self) -> int:
        counts = re.findall(r"(?:malloc|realloc|calloc)\|\S* +(\d+)", self.log)
        if len(counts) != 3:
            raise SystemExit(f"no count of allocations in:\n{self.log}")
        return sum(map(int, counts))


Workload = Callable[[Fabric, Program], Cost]


def on_fabric(line: str, fabric: Fabric, program: Program) -> Cost:
    """The CPU time is ibscope's alone, without that of ibsim and madtap."""
    run = fabric.run(*program, *line.split(), tap=[])
    if run.status != 0:
        raise SystemExit(f"`{line}` failed:\n{run.err}")
    return Cost(run.tap["seconds"], run.tap["cpu_seconds"], int(run.tap["mads"]), run.err)


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def on_files(line: str, fabric: Fabric, program: Program) -> Cost:
    start, cpu_start = time.perf_counter(), children_cpu_seconds()
    done = subprocess.run(
        [*map(str, program), *line.split()],
        cwd=fabric.directory,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )
    if done.returncode not in (0, 1):
        raise SystemExit(f"`{line}` failed:\n{done.stderr}")
    return Cost(time.perf_counter() - start, children_cpu_seconds() - cpu_start, 0, done.stderr)


def sent_mads(fabric: Fabric) -> int:
    return int(json.loads((fabric.directory / "tap.json").read_text())["mads"])


def serve_sweep(fabric: Fabric, program: Program) -> Cost:
    """The time is that of the second sweep. The counts include the start and the first sweep.

    The interval is long enough to stop `serve` before a third sweep, even on a busy machine.
    """
    with monitor(fabric, "--interval=6s", tap=["-o", "tap.json"], program=program) as server:
        cpu_start = server.cpu_seconds()
        server.wait_for_next_sweep(pause=0.25)
        cpu_seconds = server.cpu_seconds() - cpu_start
    return Cost(None, cpu_seconds, sent_mads(fabric), server.final_log)


def serve_scrape(fabric: Fabric, program: Program) -> Cost:
    """The times are those of one bare scrape.

    The counts include the start and the sweep.
    """
    with monitor(fabric, "--interval=1h", tap=["-o", "tap.json"], program=program) as server:
        start, cpu_start = time.perf_counter(), server.cpu_seconds()
        if fetch(server.address, "/metrics")[0] != 200:
            raise SystemExit("a scrape failed")
        seconds = time.perf_counter() - start
        cpu_seconds = server.cpu_seconds() - cpu_start
    return Cost(seconds, cpu_seconds, sent_mads(fabric), server.final_log)


WORKLOADS: dict[str, Workload] = {
    "check": partial(on_fabric, "check"),
    "discover": partial(on_fabric, "discover"),
    "counters-json": partial(on_fabric, "counters --topology selene.topo --json"),
    "snapshot-write": partial(on_fabric, "snapshot written.json.gz"),
    "snapshot-read": partial(on_files, "check --from selene.json.gz"),
    "report": partial(on_files, "report map.html --from selene.json.gz"),
    "decode-log": partial(on_files, "decode --json kernel.log"),
    "decode-trace": partial(on_files, "decode --brief trace.pcapng"),
    # ibsim has no FEC counters and no registers, so this one uses ibscope's own simulator.
    "check-phy": partial(on_files, "check --phy --interval 10s --sim tree.toml"),
    "serve-sweep": serve_sweep,
    "serve-scrape": serve_scrape,
}


def write_inputs(fabric: Fabric, binary: Path) -> None:
    (fabric.directory / "selene.topo").write_text(fabric.stock("ibnetdiscover", "-o", 8).out)
    (fabric.directory / "tree.toml").write_text("ber = 2e-9\nfat_tree = { radix = 32, pods = 4 }")
    write_kernel_log(fabric.directory / "kernel.log")
    on_fabric("snapshot selene.json.gz --trace trace.pcapng", fabric, [binary])


def count_cell(count: int, limit: int) -> str:
    verdict = "" if count <= limit else " **over**"
    return f"{count:,} of {limit:,}{verdict}" if count or limit else ""


def time_cell(runs: list[list[float]]) -> str:
    """The median of one binary's runs; or the medians of two binaries' runs, and their ratio."""
    if not all(runs):
        return ""
    medians = [statistics.median(seconds) for seconds in runs]
    if len(runs) == 1:
        return f"{medians[0]:.3f} s"
    return f"{medians[0]:.3f} / {medians[1]:.3f} s = {medians[0] / medians[1]:.2f}"


def measure(fabric: Fabric, name: str, binaries: list[Path], rounds: int) -> bool:
    """Prints one row of the table. The limits apply to the first binary."""
    workload = WORKLOADS[name]
    # Counting slows a run, so these runs are not timed. They also warm the caches.
    counted = [workload(fabric, [LAB / "count-allocations", binary]) for binary in binaries]
    timed: list[list[Cost]] = [[] for _ in binaries]
    turns = list(zip(binaries, timed, strict=True))
    for _ in range(rounds):
        for binary, runs in turns:
            runs.append(workload(fabric, [binary]))
        turns.reverse()

    new = counted[0]
    mads, allocations = BASELINE[name]
    mad_limit = int(mads * MAD_MARGIN)
    allocation_limit = int(allocations * ALLOCATION_MARGIN)
    cells = [
        name,
        count_cell(new.mads, mad_limit),
        count_cell(new.allocations, allocation_limit),
        time_cell([[run.cpu_seconds for run in runs] for runs in timed]),
        time_cell([[run.seconds for run in runs if run.seconds] for runs in timed]),
    ]
    for old in counted[1:]:
        ratios = [a.cpu_seconds / b.cpu_seconds for a, b in zip(*timed, strict=True)]
        cells.append(f"{min(ratios):.2f} to {max(ratios):.2f}")
        cells.append(f"{new.mads / old.mads:.2f}" if old.mads else "")
        cells.append(f"{new.allocations / old.allocations:.2f}")
    print(f"| {' | '.join(cells)} |", flush=True)
    return new.mads <= mad_limit and new.allocations <= allocation_limit


def costs(names: list[str], old_binary: Path | None, rounds: int) -> bool:
    binaries = [IBSCOPE, old_binary] if old_binary else [IBSCOPE]
    columns = ["Workload", "MADs, of limit", "Allocations, of limit", "CPU time", "Elapsed time"]
    print(f"Times are medians of {rounds} runs.")
    if old_binary:
        print(f"Each ratio is {IBSCOPE} / {old_binary}.")
        columns += ["CPU ratios of single rounds", "MAD ratio", "Allocation ratio"]
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|", flush=True)
    with ibsim(corpus(SELENE)) as fabric:
        # The old binary writes the input files, because the new one can read older formats.
        write_inputs(fabric, binaries[-1])
        return all([measure(fabric, name, binaries, rounds) for name in names])
