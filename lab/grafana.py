"""Runs a dashboard's variables and panels against Prometheus, as Grafana would.

The lab has no Grafana. What is here follows Grafana's variable syntax, its Prometheus data source,
and its transformation `merge`.
"""

import json
import math
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qsl, quote, urlsplit

from rig import LAB

FOLDER = LAB.parent / "dist/grafana"
VARIABLE = re.compile(r"\$(\w+)|\$\{([\w.]+)(?::(\w+))?\}")

Ask = Callable[..., Any]
Row = dict[str, Any]


def load(page: str) -> Any:
    return json.loads((FOLDER / f"ibscope-{page}.json").read_text())


def overrides(panel: Any) -> dict[str, dict[str, Any]]:
    return {
        it["matcher"]["options"]: {setting["id"]: setting["value"] for setting in it["properties"]}
        for it in panel["fieldConfig"]["overrides"]
    }


def shown(text: str, mappings: list[Any]) -> float | str | None:
    """A sample as its panel shows it. None stands for "Unknown"."""
    words = [it["options"][text]["text"] for it in mappings if text in it["options"]]
    return None if math.isnan(float(text)) else words[0] if words else float(text)


class Dashboard:
    """A dashboard at the time `now`. `chosen` has the text or the value of some variables."""

    def __init__(self, ask: Ask, now: float, page: str, **chosen: str) -> None:
        self.ask, self.now, self.page = ask, now, page
        model = load(page)
        self.panels = {panel["title"]: panel for panel in model["panels"]}
        assert len(self.panels) == len(model["panels"])
        self.values: dict[str, str | list[str]] = {
            "datasource": "lab",
            "__range": "600s",
            "__rate_interval": "4s",
            "__url_time_range": "from=now-1h&to=now",
        }
        #: For each variable, the text of each value.
        self.options: dict[str, dict[str, str]] = {}
        for variable in model["templating"]["list"]:
            if variable["type"] == "query":
                self.choose(variable, chosen.get(variable["name"]))

    def choose(self, variable: Any, wanted: str | None) -> None:
        query = re.fullmatch(r"query_result\((.+)\)", variable["query"])
        assert query
        pattern = variable["regex"].strip("/").replace("(?<", "(?P<")
        options: dict[str, str] = {}
        for series in self.query(query[1]):
            # Grafana does not escape the values here.
            labels = ",".join(f'{name}="{value}"' for name, value in series["metric"].items())
            if found := re.search(pattern, f"{{{labels}}} 1 {self.now}"):
                options.setdefault(found["value"], found.groupdict().get("text", found["value"]))
        name = variable["name"]
        self.options[name] = options
        if variable["includeAll"]:
            self.values[name] = list(options)
        elif wanted is None:
            self.values[name] = min(options, key=options.__getitem__, default="")
        else:
            [self.values[name]] = [it for it in options if wanted in (it, options[it])]

    def expand(self, text: str, row: Row | None = None) -> str:
        values = self.values | {f"__data.fields.{name}": it for name, it in (row or {}).items()}

        def replace(found: re.Match[str]) -> str:
            name, form = found[1] or found[2], found[3]
            value = values.get(name)
            if value is None:
                assert name.isdigit(), f"no variable {name}"
                return found[0]
            if isinstance(value, list):
                return f"({'|'.join(value)})"
            return {
                # The data source leaves double quotes as they are.
                None: value.replace("\\", "\\\\"),
                "raw": value,
                "regex": re.sub(r"[\\^$*+?.()|[\]{}/]", r"\\\g<0>", value),
                "percentencode": quote(value, safe=""),
                "queryparam": f"var-{name}={quote(value, safe='')}",
            }[form]

        return VARIABLE.sub(replace, text)

    def query(self, text: str, is_range: bool = False) -> list[Any]:
        # The data source replaces variables twice.
        query = self.expand(self.expand(text))
        if is_range:
            answer = self.ask("query_range", query=query, start=self.now - 4, end=self.now, step=2)
        else:
            answer = self.ask("query", query=query, time=self.now)
        assert "result" in answer, f"Prometheus refused {query}"
        return list(answer["result"])

    def __getitem__(self, title: str) -> Any:
        """A stat's value, a table's rows, or the present value of each line of a graph."""
        panel = self.panels[title]
        if panel["type"] == "table":
            settings = overrides(panel)
            titles = {
                name: it["displayName"] for name, it in settings.items() if "displayName" in it
            }
            return [{titles[it]: row.get(it, "") for it in titles} for row in self.rows(panel)]
        if panel["type"] == "timeseries":
            return self.lines(panel)
        [target] = panel["targets"]
        result = self.query(target["expr"])
        assert target["instant"] and len(result) <= 1
        mappings = panel["fieldConfig"]["defaults"]["mappings"]
        return shown(result[0]["value"][1], mappings) if result else None

    def lines(self, panel: Any) -> dict[str, float]:
        lines = {}
        for target in panel["targets"]:
            for series in self.query(target["expr"], is_range=True):
                legend = target["legendFormat"].split("{{")
                parts = (part.split("}}") for part in legend[1:])
                name = legend[0] + "".join(
                    series["metric"].get(it, "") + rest for it, rest in parts
                )
                time, value = series["values"][-1]
                if time > self.now - 1:
                    assert name not in lines
                    lines[name] = float(value)
        return lines

    def rows(self, panel: Any) -> list[Row]:
        """A series joins the row that has the same values for its labels."""
        rows: list[Row] = []
        for target in panel["targets"]:
            name = f"Value #{target['refId']}" if len(panel["targets"]) > 1 else "Value"
            mappings = overrides(panel)[name]["mappings"]
            for series in self.query(target["expr"]):
                labels = series["metric"]
                same = (row for row in rows if name not in row and labels.items() <= row.items())
                if (row := next(same, None)) is None:
                    rows.append(row := dict(labels))
                row[name] = shown(series["value"][1], mappings)
        return rows

    def address(self, title: str, column: str, **cells: str) -> str:
        """The link in `column`, in the one row of a table that has these `cells`."""
        panel = self.panels[title]
        settings = overrides(panel)
        names = {it.get("displayName"): name for name, it in settings.items()}
        [row] = [
            row for row in self.rows(panel) if all(row.get(names[it]) == cells[it] for it in cells)
        ]
        kept = {name: str(row.get(name, "")) for name in settings}
        return self.expand(settings[names[column]]["links"][0]["url"], kept)

    def click(self, title: str, column: str, **cells: str) -> "Dashboard":
        address = urlsplit(self.address(title, column, **cells))
        chosen = {name.removeprefix("var-"): value for name, value in parse_qsl(address.query)}
        return Dashboard(self.ask, self.now, address.path.removeprefix("/d/ibscope-"), **chosen)
