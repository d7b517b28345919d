"""The manual's set-up of TLS and a password, and Prometheus with the shipped scrape job."""

import json
import re
import shutil
import socket
import ssl
import subprocess
from contextlib import contextmanager, suppress
from urllib.parse import urlencode

from monitor import Login, fetch
from rig import LAB

DIST = LAB.parent / "dist"


def secure(directory):
    """Runs the manual's commands, with `directory` for /etc. Returns the options and the login."""
    manual = (LAB.parent / "docs/monitoring.md").read_text()
    blocks = re.findall(r"```sh\n(.*?)```", manual, re.S)
    [commands] = [it for it in blocks if "openssl req" in it]
    script = commands.replace("/etc/", f"{directory}/")
    subprocess.run(["bash", "-eo", "pipefail", "-c", script], check=True, capture_output=True)
    folder = directory / "ibscope-serve"
    context = ssl.create_default_context(cafile=folder / "ibscope.crt")
    password = (folder / "ibscope.password").read_text().strip()
    return ["--web.config.file", folder / "web.yml"], Login(context, "prometheus", password)


@contextmanager
def running(*command, **options):
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options
    ) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def prometheus(directory, target):
    """Runs the shipped example with another target and 1 s intervals. Yields an API client.
    `secure` must have been given the same directory."""
    for name in ["ibscope.crt", "ibscope.password"]:
        shutil.copy(directory / "ibscope-serve" / name, directory)
    shutil.copy(DIST / "prometheus/ibscope.rules.yml", directory)
    example = (DIST / "prometheus/prometheus.yml").read_text().replace("127.0.0.1:9315", target)
    quick = (
        re.sub(r"(scrape_\w+): \d+s", r"\1: 1s", example) + "global: {evaluation_interval: 1s}\n"
    )
    (directory / "prometheus.yml").write_text(quick)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"

    def ask(path, **query):
        with suppress(ConnectionError):
            status, body = fetch(address, f"/api/v1/{path}?{urlencode(query)}", compressed=False)
            return json.loads(body)["data"] if status == 200 else {}
        return {}

    options = [
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        f"--web.listen-address={address}",
    ]
    with running("prometheus", *options, cwd=directory):
        yield ask
