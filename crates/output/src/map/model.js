// The data that data.rs writes, and the graph that is built from that data.
/* exported buildFabric, hasBox, isLine, otherEnd, partsOf, portOf */

/**
 * @typedef {"error" | "warning" | "notice"} Severity
 * @typedef {[value: number, isSeen: boolean]} Ratio
 * @typedef {{mode?: string, ber?: Ratio, why?: string, lanes: Ratio[], lost?: number,
 *   newly_lost?: number, effective?: Ratio, symbol?: Ratio, resent?: Ratio}} Fec
 * @typedef {{make: string, serial?: string, metres?: number, celsius?: number, receives?: number[],
 *   sends?: number[]}} Module
 * @typedef {{number: number, label?: string, lid?: number, peer?: [number, number], rate?: string,
 *   state?: string, lost?: boolean, silent?: string, unread?: string, values?: (number | null)[],
 *   changes?: (number | null)[], saturated?: number[], seconds?: number, sent?: number,
 *   received?: number, wait?: [share: number, isExact: boolean], fec?: Fec, last_down?: string,
 *   module?: Module, plane?: number, planes?: PortData[]}} PortData
 * @typedef {{port: number, guid?: string, lid?: number, lmc?: number, name?: string}} Address
 * @typedef {{guid: string, name: string, host: string | null, kind: string, tier: number,
 *   internal: boolean, firmware?: string, hardware?: [name: string, value: string][], ports: PortData[],
 *   down_ports?: PortData[], port_count: number, aliases?: string[], addresses: Address[],
 *   label_table?: number}} NodeData
 * @typedef {{node_guid: string, name: string, port: number, lid: number | null}} PortName
 * @typedef {{id: string, code: string, severity: Severity, subject: {kind: string},
 *   related: string[], ports: PortName[], message: string,
 *   evidence: string[], action: string, target: string | null, on_cable: boolean, until?: string,
 *   reason?: string | null, first_seen: string | null}} FindingData
 * @typedef {{name: string, meaning: string, words: boolean, error: boolean}} Counter
 * @typedef {{what: string, why: string | null, remedy: string | null}} Unchecked
 * @typedef {{source: string, scope: string | null, taken: string | null, refresh: number | null,
 *   has_history: boolean, counters: Counter[], summary: {switches: number, adapters: number, routers: number, links: number},
 *   findings: FindingData[], silenced: FindingData[], unchecked: Unchecked[], nodes: NodeData[],
 *   origin: [node: number, port: number] | null, label_tables: Record<string, number>[]}} Data
 */

/**
 * A node. `x` and `room` are its position and width in its row, in the layout's units. `hostLinks` are its links
 * to hosts and to nodes that are unknown. Those hosts are listed under `column`.
 * @typedef {NodeData & {type: "node", key: string, links: Link[], hostLinks: Link[],
 *   findings: Finding[], sharesGuid: boolean, isGone: boolean, x: number, room: number,
 *   column?: Place}} Device
 *
 * `anchor` is where on its node's box the link is drawn, from -0.5 to 0.5.
 * @typedef {{node: Device, port: PortData, anchor: number}} End
 *
 * A switch's end comes first. There is only one end if the other is silent. A link is skipped if
 * no end has counters. A link is checked if both ends have counters and a bit error rate. A port
 * that has no link is a `Link` with one end and `isDown`. It can be selected, but is not drawn.
 * @typedef {{type: "link", key: string, ends: End[], findings: Finding[], isLost: boolean, isDown?: boolean,
 *   isSkipped: boolean, isChecked: boolean, utilisation: number | null, errorRate: number | null}} Link
 * @typedef {FindingData & {type: "finding", key: string, number: number, links: Link[],
 *   nodes: Device[]}} Finding
 *
 * The adapters of a host, or the nodes that an ambiguous name fits.
 * @typedef {{type: "group", key: string, isHost: boolean, links: Link[], nodes: Device[],
 *   findings: Finding[]}} Group
 * @typedef {Device | Link | Finding | Group} Selectable
 * @typedef {{data: Data, nodes: Device[], links: Link[], findings: Finding[], silenced: Finding[],
 *   byKey: Map<string, Selectable>}} Fabric
 */

const MAX_PLANES = 4;

/** @param {Data} data @returns {Fabric} */
function buildFabric(data) {
  /** @type {Device[]} */
  const nodes = data.nodes.map((node) => ({
    ...node, type: "node", key: node.guid, links: [], hostLinks: [], findings: [], sharesGuid: false, isGone: false, x: 0, room: 1,
  }));
  for (const sharing of Map.groupBy(nodes, (node) => node.guid).values()) {
    if (sharing.length < 2) continue;
    sharing.sort(byName).forEach((node, index) => Object.assign(node, { key: `${node.guid}~${index + 1}`, sharesGuid: true }));
  }
  const links = nodes.flatMap((node, index) => node.ports.flatMap((port) => {
    const [peer, number] = port.peer ?? [Infinity, 0];
    if (peer < index || (peer === index && number < port.number)) return [];
    const far = nodes[peer]?.ports.find((other) => other.number === number);
    const ends = [{ node, port, anchor: 0 }, ...(far ? [{ node: nodes[peer], port: far, anchor: 0 }] : [])];
    return [buildLink(ends.sort((a, b) => b.node.tier - a.node.tier), data.counters)];
  }));

  /** @type {Map<string, Selectable>} */
  const byKey = new Map(nodes.map((node) => [node.key, node]));
  for (const link of links) {
    for (const { node, port } of link.ends) {
      byKey.set(`${node.key}:${port.number}`, link);
      if (node.links.at(-1) !== link) node.links.push(link);
    }
  }
  for (const node of nodes) {
    const number = (/** @type {Link} */ link) => link.ends[link.ends[0].node === node ? 0 : 1].port.number;
    node.links.sort((a, b) => number(a) - number(b));
    node.hostLinks = node.links.filter((link) =>
      link.ends[0].node === node && isOnHost(link) && !link.ends[1]?.node.internal);
    node.isGone = node.links.length > 0 && node.links.every((link) => link.isLost);
  }

  const fabric = { data, nodes, links, findings: [], silenced: [], byKey };
  placeFindings(fabric);
  return fabric;
}

/** @param {End[]} ends @param {Counter[]} counters @returns {Link} */
function buildLink(ends, counters) {
  const ports = ends.map((end) => end.port);
  const shares = ports.flatMap((port) => [port.sent ?? [], port.received ?? []].flat());
  const rates = ports.flatMap((port) => (port.changes && port.seconds ? [newErrors(port, counters) / port.seconds] : []));
  const errorRate = rates.reduce((sum, rate) => sum + rate, 0);
  // A link inside a switch has no cable, and so no bit error rate.
  const isInternal = ends.some((end) => end.node.internal);
  return {
    type: "link",
    key: `${ends[0].node.key}:${ports[0].number}`,
    ends,
    findings: [],
    isLost: ports.every((port) => port.lost),
    isSkipped: ports.every((port) => !port.values),
    isChecked: ports.length === 2 && ports.every((port) => port.values && (isInternal || port.fec?.ber)),
    utilisation: shares.length ? Math.max(...shares) : null,
    // One end can show that a link has errors, but not that it has none.
    errorRate: errorRate > 0 || rates.length === 2 ? errorRate : null,
  };
}

/** The errors, drops and uncorrectable blocks of the interval. @param {PortData} port @param {Counter[]} counters */
function newErrors({ changes = [], fec }, counters) {
  const errors = changes.filter((_, index) => counters[index].error);
  return errors.map(Number).reduce((sum, count) => sum + count, fec?.newly_lost ?? 0);
}

/** The link on a port, or else the port alone. @param {Device} node @param {number} number @param {Fabric} fabric @returns {Link} */
function portOf(node, number, fabric) {
  const { byKey, data } = fabric;
  const known = byKey.get(`${node.key}:${number}`);
  if (known?.type === "link") return known;
  // The planes of an XDR adapter have consecutive numbers, and the map has only the first number.
  const whole = !node.tier && node.ports.find((port) =>
    (port.planes || port.rate === "1xXDR") && number > port.number && number < port.number + MAX_PLANES);
  if (whole) return portOf(node, whole.number, fabric);
  const port = node.down_ports?.find((other) => other.number === number) ?? { number };
  const link = { ...buildLink([{ node, port, anchor: 0 }], data.counters), isLost: false, isDown: true };
  byKey.set(link.key, link);
  return link;
}

/** The nodes and the links that stand for `item` on the map. @param {Selectable} item @returns {{nodes: Device[], links: Link[]}} */
function partsOf(item) {
  if (item.type === "link") return item.isDown ? { nodes: [item.ends[0].node], links: [] } : { nodes: [], links: [item] };
  const nodes = item.type === "node" ? [item] : item.nodes;
  const links = item.links.length ? item.links : nodes.flatMap((node) => (node.tier ? [] : node.links));
  return { nodes, links: links.filter((link) => !link.isDown) };
}

/** Whether the link is drawn as a host in its first node's list. @param {Link} link */
function isOnHost(link) {
  return !link.ends[1]?.node.tier;
}

/** Whether the link is drawn as a line. A host on a spine or a core has both a line and a place in a list. @param {Link} link */
function isLine(link) {
  return !isOnHost(link) || (link.ends[0].node.tier > 1 && !link.ends[1]?.node.internal);
}

/** Adapters that are cabled to each other have no leaf, so they get boxes as switches do. @param {Device} node */
function hasBox(node) {
  return node.tier > 0 || node.hostLinks.length > 0;
}

/** @param {Link} link @param {Device} node @returns {End | undefined} */
function otherEnd(link, node) {
  return link.ends[link.ends[0].node === node ? 1 : 0];
}
