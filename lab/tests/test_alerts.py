"""What pages and what does not: `serve` with its history, and the shipped rules in Prometheus."""

import time
from contextlib import suppress

from scraper import MINUTE, scraper, shipped_job, simulated

from rig import eventually

TWO_RAILS = '{ kind = "description", at = "node09", text = "node05 mlx5_1" }'
EVERYDAY = f"""
uptime = "30d"
load = 0.2
fault = [
  # A host with two rails loses one link after the other, and comes back.
  {{ kind = "unplugged", at = "node05", after = "2s", until = "4s" }},
  {{ kind = "unplugged", at = "node09", after = "3s", until = "5s" }},
  # A host with one link reboots.
  {{ kind = "unplugged", at = "node20", after = "4s", until = "5500ms" }},
  # One new error, of the kind that weighs most.
  {{ kind = "burst", at = "spine01-00:5", after = "2s", counts = {{ link_error_recovery = 1 }} }},
  # Old errors.
  {{ kind = "counts", at = "spine00-00:5", old = {{ symbol_error = 1 }} }},
  {{ kind = "counts", at = "spine00-01:5", old = {{ symbol_error = 5000 }} }},
  {{ kind = "counts", at = "spine00-02:5", old = {{ link_downed = 30 }} }},
  {TWO_RAILS},
]
"""
FAULTS = f"""
uptime = "30d"
load = 0.2
fault = [
  {{ kind = "unplugged", at = "spine01-01:6", after = "1s" }},
  {{ kind = "counts", at = "spine00-00:5", per_second = {{ symbol_error = 40 }} }},
  {{ kind = "sensors", at = "leaf00-00", temperature = 110 }},
  {{ kind = "sensors", at = "leaf00-01", dead_fans = [3], dead_supplies = [1] }},
  # One rail of a running host, a host's only link, a link that flaps, and a host that stays hung.
  {{ kind = "unplugged", at = "node09", after = "1s" }},
  {{ kind = "unplugged", at = "node20", after = "1s" }},
  {{ kind = "flapping", at = "node24", every = "500ms" }},
  {{ kind = "silent", at = "node28" }},
  {TWO_RAILS},
]
"""


def test_a_reboot_and_old_errors_fire_no_alert_and_real_faults_do(tmp_path):
    with (
        simulated(tmp_path, "everyday", EVERYDAY) as everyday,
        simulated(tmp_path, "faults", FAULTS) as faults,
    ):
        targets = {everyday.address: {"subnet": "everyday"}, faults.address: {"subnet": "faults"}}
        with scraper(tmp_path, shipped_job(targets, "500ms")) as ask:

            def ever(selector, *labels):
                found = ask("query", query=f"max_over_time({selector}[1h])").get("result", [])
                return {tuple(it["metric"].get(label, "") for label in labels) for it in found}

            def fired(subnet):
                alerts = (
                    f'ALERTS{{alertname=~"Infiniband.*",alertstate="firing",subnet="{subnet}"}}'
                )
                return ever(alerts, "severity", "part", "code", "at")

            eventually(lambda: everyday.log.read_text().count("the link is up again") == 3)
            # This is longer than any alert waits.
            time.sleep(18 * MINUTE)
            with suppress(TimeoutError):
                eventually(lambda: len(fired("faults")) >= 9, 30)
            assert fired("faults") == {
                ("critical", "fabric", "link-lost", "core01-00:6"),
                ("critical", "fabric", "link-errors", "core00-00:1"),
                ("critical", "fabric", "switch-hot", "leaf00-00:0"),
                ("warning", "", "fan-failed", "leaf00-01:0"),
                ("warning", "", "supply-failed", "leaf00-01:0"),
                ("critical", "host", "link-lost", "leaf00-02:1"),
                ("warning", "", "link-lost", "leaf01-00:4"),
                ("critical", "host", "link-flapping", "leaf01-01:4"),
                ("critical", "host", "node-unresponsive", "leaf01-02:4"),
            }
            assert fired("everyday") == set()
            seen = ever('ibscope_finding_info{subnet="everyday"}', "severity", "code")
            assert seen >= {
                ("error", "link-errors"),
                ("warning", "link-errors"),
                ("warning", "link-flapping"),
            }
            assert "error link-lost" in everyday.log.read_text()
