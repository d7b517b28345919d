"""Runs `ibscope serve` on a loopback port that the kernel chooses, and reads it."""

import base64
import gzip
import http.client
import json
import os
import re
import signal
import socket
import ssl
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from rig import IBSCOPE, LAB, Argument, Fabric, eventually, interruptible_ibsim_run

_JOB = (LAB.parent / "dist/prometheus/prometheus.yml").read_text()
_COLLECTORS = re.findall(r"collect\[\]: \[(.+)\]", _JOB)[0].split(", ")
#: What the shipped scrape job asks for.
LEAN = "/metrics?" + urlencode([("collect[]", name) for name in _COLLECTORS])


@dataclass
class Login:
    """How to reach a server that has TLS. Without a user, no password is sent."""

    context: ssl.SSLContext
    user: str | None
    password: str


def fetch(
    address: str,
    path: str,
    method: str = "GET",
    compressed: bool = True,
    login: Login | None = None,
) -> tuple[int, bytes]:
    """The status and the body as it came. A body shorter than announced is an error."""
    headers = {"Accept-Encoding": "gzip"} if compressed else {}
    connection = http.client.HTTPConnection(address, timeout=90)
    if login:
        connection = http.client.HTTPSConnection(address, timeout=90, context=login.context)
    if login and login.user:
        secret = base64.b64encode(f"{login.user}:{login.password}".encode()).decode()
        headers["Authorization"] = f"Basic {secret}"
    with closing(connection):
        connection.request(method, path, headers=headers)
        reply = connection.getresponse()
        return reply.status, reply.read()


@dataclass
class Server:
    address: str
    pid: int
    log: Path
    login: Login | None = None
    #: The whole log, once the process has ended.
    final_log: str = ""

    def get(self, path: str) -> tuple[int, str]:
        status, body = fetch(self.address, path, login=self.login)
        return status, gzip.decompress(body).decode()

    def json(self, path: str) -> Any:
        return json.loads(self.get(path)[1])

    def metrics(self, path: str = "/metrics") -> dict[str, float]:
        lines = (line.rpartition(" ") for line in self.get(path)[1].splitlines())
        return {series: float(value) for series, _, value in lines if series[0] != "#"}

    def status(self) -> dict[str, float]:
        """The metrics of the sweeps themselves, which come last."""
        tail = self.get("/metrics?collect[]=findings")[1][-2000:]
        return {
            name: float(value) for name, value in re.findall(r"^ibscope_(\w+) (.+)$", tail, re.M)
        }

    def sweep(self, count: int = 2) -> dict[str, float]:
        """Waits for `count` more sweeps to end. The second began after this call."""
        goal = self.status()["sweeps_total"] + count
        return eventually(lambda: now if (now := self.status())["sweeps_total"] >= goal else None)

    def wait_for_next_sweep(self, pause: float = 0.05) -> None:
        """Polls the findings, because they cost far less than a scrape."""
        taken = self.json("/api/v1/findings")["taken"]
        eventually(lambda: self.json("/api/v1/findings")["taken"] != taken, pause=pause)

    def faults(self) -> list[tuple[str, list[tuple[str, int]]]] | None:
        """The findings that are more than notices, each with its ports; None if sweeps fail."""
        status, text = self.get("/api/v1/findings")
        if status != 200:
            return None
        return [
            (found["code"], sorted((port["node"], port["port"]) for port in found["ports"]))
            for found in json.loads(text)["findings"]
            if found["severity"] != "notice"
        ]

    def megabytes(self, key: str = "VmRSS") -> float:
        """VmRSS is the memory now, and VmHWM its peak."""
        return (
            int(Path(f"/proc/{self.pid}/status").read_text().split(f"{key}:")[1].split()[0]) / 1024
        )

    def cpu_seconds(self) -> float:
        # The ID that clock_getcpuclockid(3) gives on Linux. Python lacks that function.
        return time.clock_gettime(~self.pid << 3 | 2)

    def request_and_never_read(self, path: str) -> socket.socket:
        host, port = self.address.split(":")
        client = socket.create_connection((host, int(port)), 90)
        client.sendall(f"GET {path} HTTP/1.1\r\nHost: {host}\r\n\r\n".encode())
        return client

    def scrape_at_once(self, clients: int) -> list[int]:
        """The number of ports in each client's reply. Every fifth client asks for plain text."""

        def scrape(client: int) -> int:
            is_compressed = client % 5 > 0
            status, body = fetch(self.address, "/metrics", compressed=is_compressed)
            text = gzip.decompress(body) if is_compressed else body
            assert status == 200 and text.splitlines()[-1].startswith(b"ibscope_build_info{")
            return text.count(b"_port_transmit_data_bytes_total{")

        with ThreadPoolExecutor(clients) as pool:
            return list(pool.map(scrape, range(clients)))


@contextmanager
def monitor(
    fabric: Fabric | None,
    *arguments: Argument,
    tap: Sequence[Argument] | None = None,
    program: Sequence[Argument] = (IBSCOPE,),
    address: str = "127.0.0.1:0",
    waits: bool = True,
    login: Login | None = None,
) -> Iterator[Server]:
    """Yields once the first sweep is served, if it `waits`. Checks that SIGTERM ends it cleanly."""
    line: list[Argument] = [*program, "serve", "--listen", address, *arguments]
    if fabric:
        line = [*interruptible_ibsim_run(), *line]
    if tap is not None:
        line = [LAB / "madtap", *tap, *line]
    with (
        tempfile.NamedTemporaryFile() as file,
        subprocess.Popen(
            [str(word) for word in line],
            cwd=fabric.directory if fabric else None,
            env=fabric.environment if fabric else None,
            stderr=file,
        ) as process,
    ):
        log, pid = Path(file.name), process.pid
        try:
            eventually(lambda: "Listening" in log.read_text() or process.poll() is not None)
            listening = re.search(r"https?://(.+)/", log.read_text())
            assert listening, log.read_text()
            if tap is not None:
                pid = int(Path(f"/proc/{pid}/task/{pid}/children").read_text())
            server = Server(listening[1], pid, log, login)
            eventually(lambda: not waits or server.get("/healthz")[0] == 200, 180)
            yield server
        finally:
            if process.poll() is None:
                os.kill(pid, signal.SIGTERM)
            try:
                process.wait(30)
            except subprocess.TimeoutExpired:
                os.kill(pid, signal.SIGKILL)
                raise
        assert process.returncode == 0, log.read_text()
        server.final_log = log.read_text()
