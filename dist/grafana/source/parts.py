"""The panels and variables that several dashboards share."""

from collections.abc import Sequence

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.models import dashboard as model

from panels import CONTEXT, Label, Panel, Style, Value, cell, graph, number, rows, url, variable
from queries import SUBNET, Ports, by_severity, choices, either, exporters, metric

BITS = Style("bps")
SHARE = Style("percentunit")
WAITING = Style("percentunit", {0.1: "orange"})
BER = Style("sci")
COUNT = Style("none", {1: "orange"})
#: The limits of Quantum and Quantum-2 chips. The findings use each switch's own limits.
CELSIUS = Style("celsius", {95: "orange", 105: "red"})
ERRORS = Style("none", {0: "green", 1: "red"})
WARNINGS = Style("none", {0: "green", 1: "orange"})
STATE = Style(words={0: ("Down", "red"), 1: ("Blind", "red"), 2: ("Up", "green")})
SEVERITY = Style(words={1: ("error", "red"), 2: ("warning", "orange"), 3: ("notice", "text")})

WINDOW = "over ibscope's window, which is 5 minutes by default"
STATE_HELP = "Down: Prometheus cannot scrape ibscope. Blind: ibscope cannot read the fabric."
USE_HELP = "The share of the link's rate."
WAITING_HELP = f"The share of time in which a port had data and could not send it, {WINDOW}."
BER_HELP = f"Bit errors before correction, for each bit received, {WINDOW}."
ERROR_KINDS = {"cable": "Cable errors", "link_down": "Link-downs", "drop": "Drops"}

PORT_COLUMNS = [
    Label("name", "Node", url(cell("page"), f"var-{cell('page')}={cell('key')}")),
    Label("port", "Port", url("link", f"var-node={cell('guid')}&var-port={cell('port')}"), True),
    Label("peer", "Peer", url(cell("peer_page"), f"var-{cell('peer_page')}={cell('peer_key')}")),
]
PORT_KEYS = ["guid", "page", "key", "peer_page", "peer_key"]


def board(
    page: str,
    description: str,
    variables: Sequence[dashboard.QueryVariable],
    panels: Sequence[Panel],
) -> dashboard.Dashboard:
    built = dashboard.Dashboard(f"InfiniBand {page}").uid(f"ibscope-{page}").tags(["ibscope"])
    built.description(description).time("now-1h", "now").refresh("1m")
    built.tooltip(model.DashboardCursorSync.CROSSHAIR)
    source = dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus")
    subnets = f"group by (subnet) ({exporters()})"
    instances = f"group by (instance) ({exporters(SUBNET)})"
    built.with_variable(source)
    built.with_variable(variable("subnet", "Subnet", subnets, 'subnet="(?<value>.+)"'))
    built.with_variable(variable("instance", "Exporter", instances, 'instance="(?<value>.+)"'))
    for own in variables:
        built.with_variable(own)
    for other in ["fabric", "switch", "link", "host"]:
        if other != page:
            link = dashboard.DashboardLink(other.title()).type(model.DashboardLinkType.LINK)
            built.link(link.url(f"/d/ibscope-{other}?{CONTEXT}").icon("dashboard").keep_time(True))
    for index, panel in enumerate(panels, 1):
        built.with_panel(panel.id(index))
    return built


def picker(name: str, nodes: str) -> dashboard.QueryVariable:
    """A variable that shows the label `name` of `nodes`, and has their label `key` as its value."""
    pattern = 'key="(?<value>[\\w.-]+)",name="(?<text>.*)"'
    return variable(name, name.title(), choices(nodes), pattern)


def exporter_state(width: int = 3) -> Panel:
    state = f"max({metric('ibscope_up')}) + 1 or 0 * max({metric('up')})"
    return number("ibscope", STATE_HELP, state, STATE, width)


def findings_at(*matchers: str) -> str:
    return by_severity("ibscope_port_finding_info", "node_guid, port, at, peer", *matchers)


def findings_of(nodes: str, *matchers: str) -> str:
    """The findings at the ports of `nodes`, which are series of ibscope_node_info."""
    return f"({findings_at(*matchers)} and on (node_guid) {nodes})"


def finding_counts(findings: str, was_checked: str, width: int = 3) -> list[Panel]:
    def count(rank: int) -> str:
        return f"count(group by (code, target) ({findings} == {rank})) or 0 * ({was_checked})"

    description = "The findings of this severity. Unknown if there is none, and nothing was read."
    return [
        number("Errors", description, count(1), ERRORS, width),
        number("Warnings", description, count(2), WARNINGS, width),
    ]


def finding_table(
    findings: str, *more: Label, hidden: Sequence[str] = (), height: int = 6
) -> Panel:
    on_the_map = (
        "${__data.fields.scheme}://${__data.fields.instance:raw}/#"
        "${__data.fields.code}@${__data.fields.target}"
    )
    columns: list[Label | Value] = [
        Value("Severity", findings, SEVERITY),
        Label("code", "Finding", on_the_map),
        Label("at", "At"),
        Label("peer", "Peer"),
        *more,
    ]
    description = "Click a finding to see its evidence, and what to do, on ibscope's map."
    keys = ["scheme", "instance", "target", *hidden]
    return rows("Findings", description, columns, keys, "Severity", (24, height))


def port_table(title: str, ports: Ports, sort: str, height: int) -> Panel:
    """The first query gives the rows and their names. The others are matched by GUID and port."""
    unknown = f"NaN * group by (guid, port) {ports.links()}"
    columns: list[Label | Value] = [
        *PORT_COLUMNS,
        Label("uplink_port", "Peer's port"),
        Value("Rate", ports.rows(either(ports.link_bits(), unknown)), BITS),
    ]
    values = [
        ("Sent", ports.use("transmit"), SHARE),
        ("Received", ports.use("receive"), SHARE),
        ("Waiting", ports.waiting(), WAITING),
        *((name, ports.errors(kind), COUNT) for kind, name in ERROR_KINDS.items()),
        ("Raw BER", ports.ber(), BER),
    ]
    columns += [Value(name, either(query, unknown), style) for name, query, style in values]
    description = f"Click a port to see its link. Waiting, errors and the BER are {WINDOW}."
    return rows(title, description, columns, PORT_KEYS, sort, (24, height))


def port_graphs(ports: Ports, legend: str) -> list[Panel]:
    def each(title: str, description: str, unit: str, query: str) -> Panel:
        return graph(title, description, unit, {legend: ports.named(query)})

    counts = {f"{legend}: {{{{counter}}}}": ports.named(ports.counts("|".join(ERROR_KINDS)))}
    return [
        each("Sent", "What each port sent.", "bps", ports.bits("transmit")),
        each("Received", "What each port received.", "bps", ports.bits("receive")),
        each("Waiting to send", WAITING_HELP, "percentunit", ports.waiting()),
        each("Raw BER", f"{BER_HELP} A port with no bit error has no line.", "sci", ports.ber()),
        graph("New errors and drops", f"Each counter that rose, {WINDOW}.", "short", counts),
        each(
            "Effective BER",
            "Bit errors after FEC, from NVIDIA's registers. A good link has no line.",
            "sci",
            ports.ber("effective"),
        ),
    ]
