"""The PromQL of the dashboards. It needs only the collectors of the shipped scrape job.

Three rules hold for every query:

- No name from the fabric is ever part of a query. A variable shows a name, and its value is a GUID
  or a host name made of PLAIN characters. Grafana does not escape all characters of a value.
- A value that was not read has no sample. A 0 is filled in only for what was read.
- Series are reduced with `max by`, so two jobs that scrape one exporter count once.
"""

from dataclasses import dataclass

#: An exporter that has no `subnet` label is listed in every subnet.
SUBNET = "subnet=~`${subnet:regex}|`"
EXPORTER = f'{SUBNET}, instance="$instance"'
PLAIN = "[A-Za-z0-9_.-]+"


def metric(name: str, *matchers: str) -> str:
    return f"{name}{{{', '.join([EXPORTER, *filter(None, matchers)])}}}"


def seen(selector: str) -> str:
    """The series at any time in the dashboard's range, so that a lost node can still be chosen."""
    return f"last_over_time({selector}[$__range])"


def either(*queries: str) -> str:
    return f"({' or '.join(queries)})"


def relabel(query: str, label: str, source: str, pattern: str = "(.*)", value: str = "$1") -> str:
    return f'label_replace({query}, "{label}", "{value}", "{source}", "{pattern}")'


def join(query: str, on: str, labels: str, info: str) -> str:
    """`query` with the `labels` of `info`, whose values are 1."""
    return f"({query} * on ({on}) group_left ({labels}) topk by ({on}) (1, {info}))"


def exporters(*matchers: str) -> str:
    """The exporters of fabrics, also those that are down or blind, but not `serve --local`."""
    only = ", ".join(matchers)
    also = "".join(f", {matcher}" for matcher in matchers)
    return "group by (subnet, instance) " + either(
        seen(f"ibscope_links_in_scope{{{only}}}"),
        f'up{{job="ibscope"{also}}} == 0',
        f"ibscope_up{{{only}}} == 0",
    )


def with_page(nodes: str, prefix: str = "", guid: str = "guid") -> str:
    """Adds the dashboard of each node as `page`, and the value that selects it there as `key`."""
    page, key = f"{prefix}page", f"{prefix}key"
    nodes = relabel(relabel(nodes, page, "kind"), page, "kind", "hca", "host")
    return relabel(relabel(nodes, key, guid), key, "host", f"({PLAIN})")


def choices(nodes: str) -> str:
    """The `name` and `key` of `nodes`. A name that several keys share gets the key appended."""
    named = f"group by (key, name) ({nodes})"
    is_shared = f"on (name) (count by (name) ({named}) > 1)"
    longer = f'label_join({named} and {is_shared}, "name", " ", "name", "key")'
    return either(f"{named} unless {is_shared}", longer)


def by_severity(name: str, labels: str, *matchers: str) -> str:
    """The findings, with the value 1 for an error, 2 for a warning and 3 for a notice."""
    ranked = (
        f"{rank} * " + metric(name, f'severity="{severity}"', *matchers)
        for rank, severity in enumerate(["error", "warning", "notice"], 1)
    )
    findings = f"max by (code, severity, target, instance, scheme, {labels}) {either(*ranked)}"
    return relabel(findings, "scheme", "scheme", "", "http")


@dataclass(frozen=True)
class Ports:
    """Some ports. Each query gives a value for each `guid` and `port`."""

    #: For each group of ports, the matcher of its GUID and that of its port number.
    groups: tuple[tuple[str, str], ...] = (("", ""),)
    kinds: tuple[str, ...] = ("switch", "hca")

    def selectors(self, name: str, *matchers: str) -> list[str]:
        names = dict.fromkeys(name.replace("KIND", kind) for kind in self.kinds)
        return [metric(it, *group, *matchers) for it in names for group in self.groups]

    def value(self, name: str, *matchers: str, labels: str = "guid, port") -> str:
        return f"max by ({labels}) {either(*self.selectors(name, *matchers))}"

    def of_nodes(self, name: str) -> str:
        return either(*(metric(name, guid) for guid, _ in self.groups))

    def read(self) -> str:
        """1 for each port whose counters were read."""
        return f"({self.value('infiniband_KIND_port_transmit_data_bytes_total')} ^ 0)"

    def bits(self, direction: str) -> str:
        """A rate ends with its counter, and is unknown while ibscope repeats an old sweep."""
        counters = self.selectors(f"infiniband_KIND_port_{direction}_data_bytes_total")
        rates = either(*(f"(rate({it}[$__rate_interval]) and {it})" for it in counters))
        sweeps = metric("ibscope_sweeps_total")
        is_sweeping = f"(changes({sweeps}[$__rate_interval]) > 0 and {sweeps} > 1)"
        return f"(8 * max by (guid, port) {rates} and on () {is_sweeping})"

    def link_bits(self) -> str:
        """The link's rate. The planes of an adapter's port share the rate of that port."""
        rates = []
        if "switch" in self.kinds:
            rates.append(self.value("infiniband_switch_port_rate_bytes_per_second"))
        if "hca" in self.kinds:
            total = f"max by (guid) {self.of_nodes('infiniband_hca_rate_bytes_per_second')}"
            planes = f"group by (guid, port) {self.of_nodes('infiniband_hca_uplink_info')}"
            each = f"({total} / count by (guid) ({planes}))"
            rates.append(
                f"{self.value('infiniband_hca_uplink_info')} * on (guid) group_left () {each}"
            )
        return f"(8 * {either(*rates)})"

    def use(self, direction: str) -> str:
        return f"({self.bits(direction)} / {self.link_bits()})"

    def waiting(self) -> str:
        return self.value("ibscope_port_transmit_wait_ratio")

    def ber(self, stage: str = "raw") -> str:
        return self.value(f"ibscope_port_{stage}_bit_error_ratio")

    def recent(self, kinds: str) -> str:
        """The counters that rose. A full counter is NaN."""
        labels = "guid, port, counter"
        return self.value("ibscope_port_recent_errors", f'kind=~"{kinds}"', labels=labels)

    def counts(self, kinds: str) -> str:
        """The counters that rose, with the label `counter`."""
        return f"({self.recent(kinds)} > 0)"

    def errors(self, kind: str) -> str:
        """0 needs two readings of the port, and no full counter."""
        none = f"(0 * {self.bits('transmit')} unless on (guid, port) {self.recent(kind)})"
        return either(f"sum by (guid, port) {self.counts(kind)}", none)

    def links(self) -> str:
        """1 for each port that has a link or counters, with the other end if that is known."""
        uplinks = either(*self.selectors("infiniband_KIND_uplink_info"))
        counters = either(*self.selectors("infiniband_KIND_port_transmit_data_bytes_total"))
        return f"({uplinks} or on (guid, port) {counters} ^ 0)"

    def with_peer(self, query: str) -> str:
        """`query` with the other end's GUID and port, and its description as `peer`."""
        query = join(query, "guid, port", "uplink, uplink_guid, uplink_port", self.links())
        # A managed switch calls itself MF0;NAME:MODEL/U1.
        return relabel(relabel(query, "peer", "uplink"), "peer", "uplink", "MF0;([^:]+):[^/]*/U1")

    def named(self, query: str) -> str:
        """`query` with the labels `name` and `peer`, for a graph's legend."""
        return self.with_peer(join(query, "guid", "name", self.of_nodes("ibscope_node_info")))

    def rows(self, query: str) -> str:
        """`query` with both ends' names and dashboards, for a table.

        Labels are changed after the joins, when few series are left.
        """
        query = join(query, "guid", "name, kind, host", self.of_nodes("ibscope_node_info"))
        query = relabel(self.with_peer(with_page(query)), "own_name", "name")
        # A port may have no peer, or a peer that ibscope does not read. Its row must stay.
        uplinks = either(*self.selectors("infiniband_KIND_uplink_info"))
        peers = relabel(metric("ibscope_node_info"), "uplink_guid", "guid")
        peers = f"{peers} or on (uplink_guid) group by (uplink_guid) {uplinks} or vector(1)"
        query = join(query, "uplink_guid", "name, kind, host", peers)
        query = relabel(with_page(query, "peer_", "uplink_guid"), "peer", "name", "(.+)")
        return relabel(query, "name", "own_name")
