"""The manual's set-up of TLS and a password."""

import re
import ssl
import subprocess
from contextlib import contextmanager

from monitor import Login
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
