"""Runs Prometheus with the shipped scrape job and alert rules, on a faster clock."""

import json
import re
import socket
from contextlib import contextmanager, suppress
from urllib.parse import urlencode

import yaml
from web_setup import DIST, running

from monitor import fetch, monitor

SHIPPED = DIST / "prometheus"
#: How many seconds a minute of the rules takes.
MINUTE = 0.3
#: The keys of the job that `web_setup.secure` is needed for.
LOGIN = ("scheme", "tls_config", "basic_auth")


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return f"127.0.0.1:{free.getsockname()[1]}"


def quick_rules(minute):
    rules = (SHIPPED / "ibscope.rules.yml").read_text()
    return re.sub(
        r"(for: |\[)(\d+)m", lambda it: f"{it[1]}{int(it[2]) * minute * 1000:.0f}ms", rules
    )


def shipped_job(targets, interval="1s", without=LOGIN, **changes):
    """The job for `targets`, which has the labels of each address, less the keys in `without`."""
    [job] = yaml.safe_load((SHIPPED / "prometheus.yml").read_text())["scrape_configs"]
    job = {key: value for key, value in job.items() if key not in without}
    job["static_configs"] = [{"targets": [it], "labels": labels} for it, labels in targets.items()]
    return job | {"scrape_interval": interval, "scrape_timeout": interval} | changes


@contextmanager
def scraper(directory, *jobs, minute=MINUTE):
    """Yields a client of the API. It gives {} if Prometheus refuses, or has not started yet."""
    (directory / "rules.yml").write_text(quick_rules(minute))
    config = {
        "global": {"evaluation_interval": "250ms"},
        "rule_files": ["rules.yml"],
        "scrape_configs": list(jobs),
    }
    (directory / "prometheus.yml").write_text(yaml.safe_dump(config))
    address = free_address()

    def ask(path, **query):
        with suppress(ConnectionError):
            status, body = fetch(address, f"/api/v1/{path}?{urlencode(query)}", compressed=False)
            return json.loads(body)["data"] if status == 200 else {}
        return {}

    command = ["prometheus", f"--web.listen-address={address}"]
    command += ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    command += ["--scrape.discovery-reload-interval=100ms"]
    with running(*command, cwd=directory):
        yield ask


def prometheus(directory, target, without=()):
    """One target, and alerts that hardly wait. `directory` has the files that the job names."""
    job = shipped_job({target: {"subnet": "compute"}}, without=without)
    return scraper(directory, job, minute=0.02)


def simulated(directory, name, scenario, *options, **where):
    """`serve` on a fat tree of 32 hosts, with a history of its own."""
    file = directory / f"{name}.toml"
    file.write_text(f"fat_tree = {{ radix = 8, pods = 2 }}\n{scenario}")
    # A time-out takes no real time in the simulator, so a long one would make its clock jump.
    quick = ["--interval=250ms", "--timeout=10ms"]
    return monitor(None, "--sim", file, "--state", directory / name, *quick, *options, **where)
