"""The four dashboards."""

from grafana_foundation_sdk.builders.dashboard import Dashboard
from grafana_foundation_sdk.models.dashboard import VariableOption

import parts
from panels import Label, Panel, Style, Value, cell, graph, hidden_variable, number, rows, url
from panels import variable as query_variable
from queries import (
    PLAIN,
    Ports,
    by_severity,
    either,
    exporters,
    join,
    metric,
    relabel,
    seen,
    with_page,
)

SWITCHES = metric("ibscope_node_info", 'kind="switch"')


def ratio(part: str, whole: str) -> str:
    return f"max({metric(part)}) / max({metric(whole)})"


def finding_total(severity: str) -> str:
    findings = metric("ibscope_findings", f'severity="{severity}"')
    return f"sum(max by (code) ({findings}))"


def fabric_findings() -> Panel:
    """Each finding leads to the dashboard of one of its switch ports, or of its switch."""
    ports = join(metric("ibscope_port_finding_info"), "node_guid", "guid", SWITCHES)
    ports = relabel(relabel(ports, "page", "port", ".*", "link"), "page", "port", "0", "switch")
    findings = by_severity("ibscope_finding_info", "at, peer")
    linked = join(findings, "code, severity, target", "guid, port, page", ports)
    choice = f"var-switch={cell('guid')}&var-node={cell('guid')}&var-port={cell('port')}"
    return parts.finding_table(
        f"{linked} or ignoring (guid, port, page) {findings}",
        Label("page", "Dashboard", url(cell("page"), choice)),
        hidden=["guid", "port"],
        height=9,
    )


def worst_ports(title: str, description: str, column: str, query: str, style: Style) -> Panel:
    value = Value(column, Ports().rows(f"topk(10, {query} > 0)"), style)
    return rows(
        title, description, [*parts.PORT_COLUMNS, value], parts.PORT_KEYS, f"-{column}", (12, 9)
    )


def hottest_switches() -> Panel:
    hottest = f"topk(10, max by (guid) ({metric('infiniband_switch_temperature_celsius')}))"
    columns: list[Label | Value] = [
        Label("name", "Switch", url("switch", f"var-switch={cell('guid')}")),
        Value("Chip", join(hottest, "guid", "name", SWITCHES), parts.CELSIUS),
    ]
    description = "Only NVIDIA's switches report their temperature."
    return rows("Hottest switches", description, columns, ["guid"], "-Chip", (12, 9))


def all_subnets() -> Panel:
    def count(severity: str) -> str:
        findings = f'max by (subnet, instance, code) (ibscope_findings{{severity="{severity}"}})'
        return f"(sum by (subnet, instance) ({findings}) and {exporters()}) or NaN * {exporters()}"

    state = f"(max by (subnet, instance) (ibscope_up) + 1 and {exporters()}) or 0 * {exporters()}"
    choice = f"var-subnet={cell('subnet')}&var-instance={cell('instance')}"
    address = f"/d/ibscope-fabric?${{datasource:queryparam}}&${{__url_time_range}}&{choice}"
    columns: list[Label | Value] = [
        Label("subnet", "Subnet"),
        Label("instance", "Exporter", address),
        Value("ibscope", state, parts.STATE),
        Value("Errors", count("error"), parts.ERRORS),
        Value("Warnings", count("warning"), parts.WARNINGS),
    ]
    description = "Every exporter in this data source. The other panels show the chosen one."
    return rows("All subnets", description, columns, sort="-Errors", size=(24, 6))


def fabric() -> Dashboard:
    ports, adapters = Ports(), Ports(kinds=("hca",))
    complete = Style("percentunit", {0: "orange", 1: "green"})
    hosts = metric("ibscope_node_info", 'host!=""')
    sweeps = metric("ibscope_sweeps_total")
    was_read = f"(0 * count({ports.read()}) and on () {sweeps} > 1)"
    cable_errors, drops = (f"sum by (guid, port) ({ports.counts(it)})" for it in ["cable", "drop"])
    panels = [
        parts.exporter_state(),
        number("Errors", "Faults that do harm now.", finding_total("error"), parts.ERRORS),
        number("Warnings", "Faults that may do harm.", finding_total("warning"), parts.WARNINGS),
        number(
            "Ports read",
            "The share of the ports with a link whose counters were read.",
            ratio("ibscope_ports_read", "ibscope_ports_in_scope"),
            complete,
        ),
        number(
            "Links measured",
            "The share of the links whose bit error rate is known in both directions.",
            ratio("ibscope_links_measured", "ibscope_links_in_scope"),
            complete,
        ),
        number("Switches", "The switches that answer.", f"count(group by (guid) ({SWITCHES}))"),
        number("Hosts", "The named hosts that answer.", f"count(group by (host) ({hosts}))"),
        number(
            "Last sweep",
            "The age of the last good sweep, when Prometheus scraped ibscope.",
            f"max({metric('ibscope_sweep_age_seconds')})",
            Style("s"),
        ),
        fabric_findings(),
        graph(
            "Errors and warnings",
            "A gap means that the fabric was not checked.",
            "short",
            {"Errors": finding_total("error"), "Warnings": finding_total("warning")},
            8,
        ),
        graph(
            "Traffic",
            "What all adapters sent.",
            "bps",
            {"Sent": f"sum({adapters.bits('transmit')})"},
            8,
        ),
        graph(
            "Ports with new errors",
            f"Of the ports that were read, how many counted each kind of error {parts.WINDOW}.",
            "short",
            {
                name: f"count(group by (guid, port) ({ports.counts(kind)})) or {was_read}"
                for kind, name in parts.ERROR_KINDS.items()
            },
            8,
        ),
        worst_ports(
            "Most cable errors", f"New errors {parts.WINDOW}.", "Errors", cable_errors, parts.COUNT
        ),
        worst_ports("Highest BER", parts.BER_HELP, "Raw BER", ports.ber(), parts.BER),
        worst_ports("Busiest ports", parts.USE_HELP, "Sent", ports.use("transmit"), parts.SHARE),
        worst_ports(
            "Most congested ports", parts.WAITING_HELP, "Waiting", ports.waiting(), parts.WAITING
        ),
        worst_ports("Most drops", f"Packets dropped {parts.WINDOW}.", "Drops", drops, parts.COUNT),
        hottest_switches(),
        all_subnets(),
    ]
    return parts.board("fabric", "One subnet: its findings, and its worst ports.", [], panels)


def switch() -> Dashboard:
    this = 'guid="$switch"'
    ports = Ports(((this, ""),), ("switch",))
    findings = parts.findings_of(seen(metric("ibscope_node_info", this)))
    good_or_failed = Style(words={0: ("OK", "green"), 1: ("Failed", "red")})

    def sensor(name: str, labels: str = "", *matchers: str) -> str:
        return f"max by ({labels}) ({metric(f'infiniband_switch_{name}', this, *matchers)})"

    def has_failed(main: str, *others: str) -> str:
        failed = (sensor(name, "", 'status="ERROR"') for name in [main, *others])
        return either(*failed, "0 * " + sensor(main, "", 'status="OK"'))

    supplies = (f"power_supply_{it}_info" for it in ["dc_power_status", "status", "fan_status"])
    hardware = sensor("hardware_info", "guid, part_number, serial_number, firmware_version, psid")
    identity: list[Label | Value] = [
        Label("part_number", "Model"),
        Label("serial_number", "Serial"),
        Label("firmware_version", "Firmware"),
        Label("psid", "Board"),
        Label("guid", "GUID"),
        Value(
            "Uptime",
            either(
                f"{hardware} * on (guid) group_left () {sensor('uptime_seconds', 'guid')}",
                f"NaN * {hardware}",
            ),
            Style("s"),
        ),
    ]
    panels = [
        parts.exporter_state(),
        *parts.finding_counts(findings, f"count({ports.read()})"),
        number(
            "Links", "The ports whose other end answers.", f"count({sensor('uplink_info', 'port')})"
        ),
        number("Chip", "The chip's temperature.", sensor("temperature_celsius"), parts.CELSIUS, 4),
        number(
            "Fans",
            "Unknown if the switch has none, or does not say.",
            has_failed("fan_status_info"),
            good_or_failed,
            4,
        ),
        number(
            "Supplies",
            "Unknown if the switch has none, or does not say.",
            has_failed(*supplies),
            good_or_failed,
            4,
        ),
        parts.finding_table(findings),
        parts.port_table("Ports", ports, "Port", 12),
        *parts.port_graphs(ports, "{{port}} {{peer}}"),
        graph(
            "Temperature",
            "The chip's temperature.",
            "celsius",
            {"Chip": sensor("temperature_celsius")},
            8,
        ),
        graph(
            "Fan speeds",
            "Speeds are read at each discovery.",
            "rotrpm",
            {"Fan {{fan}}": sensor("fan_rpm", "fan")},
            8,
        ),
        graph(
            "Power",
            "What each supply gives.",
            "watt",
            {"Supply {{psu}}": sensor("power_supply_watts", "psu")},
            8,
        ),
        rows("Hardware", "From NVIDIA's registers.", identity, size=(24, 4)),
    ]
    switches = parts.picker("switch", relabel(seen(SWITCHES), "key", "guid"))
    return parts.board("switch", "One switch: its ports and its sensors.", [switches], panels)


def link() -> Dashboard:
    here = ('guid="$node"', 'port="$port"')
    near, node = Ports((here,)), Ports((('guid="$node"', ""),))
    ends = Ports((here, ('guid="$peer_guid"', 'port="$peer_port"')))

    def latest_peers(ports: Ports) -> str:
        """The other ends now or, where a link is down, earlier in the dashboard's range."""
        now = ports.selectors("infiniband_KIND_uplink_info")
        both = f"{either(*now)} or on (guid, port) {either(*map(seen, now))}"
        return f"topk by (guid, port) (1, {both})"

    counters = node.selectors("infiniband_KIND_port_transmit_data_bytes_total")
    all_ports = f"{latest_peers(node)} or on (guid, port) {either(*map(seen, counters))}"
    all_ports = f'label_join({all_ports}, "name", " ", "port", "uplink")'
    variables = [
        parts.picker("node", relabel(seen(metric("ibscope_node_info")), "key", "guid")),
        query_variable(
            "port",
            "Port",
            f"group by (name, port) ({all_ports})",
            'name="(?<text>.*)",port="(?<value>\\d+)"',
        ),
        hidden_variable("peer_guid", latest_peers(near), "uplink_guid"),
        hidden_variable("peer_port", latest_peers(near), "uplink_port"),
    ]
    findings = either(
        *(
            parts.findings_of(seen(metric("ibscope_node_info", guid)), port)
            for guid, port in ends.groups
        )
    )
    # A finding about the cable has a series for each end.
    findings = f"topk by (code, severity, target) (1, {findings})"
    panels = [
        parts.exporter_state(6),
        *parts.finding_counts(findings, f"count({ends.read()}) == 2", 6),
        number(
            "Rate", "Unknown while the link is down.", f"max({near.link_bits()})", parts.BITS, 6
        ),
        parts.port_table("Both ends", ends, "Node", 5),
        parts.finding_table(findings, height=5),
        *parts.port_graphs(ends, "{{name}}:{{port}}"),
    ]
    return parts.board("link", "One link, from both of its ends.", variables, panels)


def host() -> Dashboard:
    def adapters(*matchers: str) -> str:
        return seen(metric("ibscope_node_info", 'kind="hca"', *matchers))

    # A host whose name is not PLAIN is chosen by one of its adapters.
    listed = relabel(adapters('name!~".*Aggregation Node.*"'), "name", "host", f"({PLAIN})")
    chosen, has_a_host = adapters('guid="$host"'), 'host!=""'
    members = either(
        adapters('host="$host"', has_a_host),
        chosen,
        f"({adapters(has_a_host)} and on (host) {chosen})",
    )
    guids = hidden_variable("guids", members, "guid").multi(True).include_all(True)
    guids.current(VariableOption(text="All", value="$__all"))
    these = 'guid=~"$guids"'
    ports = Ports(((these, ""),), ("hca",))
    # Only its name tells of an adapter that was lost before the dashboard's range.
    findings = either(
        parts.findings_of(adapters(these)), parts.findings_at("at=~`${host:regex}[ :].*`")
    )
    linked = ports.value("infiniband_KIND_uplink_info")
    panels = [
        parts.exporter_state(4),
        *parts.finding_counts(findings, f"count({ports.read()}) == count({linked})", 5),
        number("Links", "The host's links that are up.", f"count({linked})", width=5),
        number("Rate", "The sum of the links' rates.", f"sum({ports.link_bits()})", parts.BITS, 5),
        parts.finding_table(findings),
        parts.port_table("Links of the host", ports, "Node", 10),
        *parts.port_graphs(ports, "{{name}}:{{port}}"),
    ]
    description = "One host's adapters, as the fabric sees them."
    return parts.board(
        "host", description, [parts.picker("host", with_page(listed)), guids], panels
    )
