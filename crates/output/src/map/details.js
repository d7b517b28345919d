// The panel that describes what is selected.
/* exported detailsOf */

const MAX_LISTED = 100;
const SENSOR_CODES = new Map([["Chip", "switch-hot"], ["Fans", "fan-failed"], ["Supplies", "supply-failed"]]);

/** @param {Found} found @param {Fabric} fabric */
function detailsOf({ item, note }, fabric) {
  const close = Object.assign(selectButton({ key: "" }, "close", "×"), { ariaLabel: "Close" });
  const heading = element("div", "heading", element("h2", "", item ? titleOf(item) : "Not found"), close);
  const notes = note ? [withId("note", element("p", "note", note))] : [];
  return [heading, withId("body", element("div", "body", ...notes, ...(item ? bodyOf(item, fabric) : [])))];
}

/** @param {Selectable} item @param {Fabric} fabric @returns {Child[]} */
function bodyOf(item, { data }) {
  if (item.type === "group" && !item.isHost) return [nodeList(item.nodes)];
  const isSwitch = item.type === "node" && item.tier > 0;
  const links = item.type === "link" ? [item] : item.links;
  const onLinks = isSwitch ? [] : links.flatMap((link) => link.findings);
  const findings = item.type === "finding" ? [item] : [...new Set([...item.findings, ...onLinks])];
  /** @type {Child[]} */
  const parts = findings.slice(0, MAX_LISTED).map(isSwitch && !item.isGone ? shortAdvice : advice);
  if (item.type === "node") parts.push(identity(item), hardwareList(item));
  if (item.type === "finding" && item.nodes.length) parts.push(nodeList(item.nodes));
  if (isSwitch) parts.push(...switchLinks(item));
  else if (links.length === 1) {
    const [overview, details] = bothEnds(links[0], data.counters);
    parts.push(overview, data.has_history && historyOf(links[0]), details);
  } else if (links.length) parts.push(linkList("Links", links, item.type === "node" ? item : undefined));
  if (item.type === "node") parts.push(downPortList(item));
  return parts;
}

/** @param {Finding} finding */
function advice({ key, number, severity, code, message, evidence, action, first_seen: firstSeen, until }) {
  return withId(key, element("div", `advice ${severity}`,
    element("p", "kind", `${until ? `silenced until ${until}` : number} · ${severity} · ${code}`),
    element("p", "place", message),
    withId("evidence", element("div", "evidence",
      ...evidence.slice(0, MAX_LISTED).map((line) => element("p", "", line)),
      firstSeen !== null && withId("first seen", element("p", "", `first seen ${timeText(firstSeen)}`)))),
    element("p", "", `→ ${action}`)));
}

/** A finding in two lines, which leaves room for a switch's links. A click opens it. @param {Finding} finding */
function shortAdvice(finding) {
  const { number, severity, code, message } = finding;
  return selectButton(finding, `advice ${severity}`, element("span", "kind", `${number} · ${severity} · ${code}`), element("span", "", message));
}

/** @param {Device} node */
function identity(node) {
  const lids = [...new Set(node.ports.flatMap((port) => port.lid ?? []))];
  const facts = [
    node.isGone && "gone",
    node.tier ? `${node.kind} in tier ${node.tier}` : node.kind,
    node.guid + (node.sharesGuid ? " (not unique)" : ""),
    lids.length > 0 && `LID ${lids.join(", ")}`,
    node.firmware && `firmware ${node.firmware}`,
  ];
  return withId("identity", element("p", "muted", facts.filter(Boolean).join(" · ")));
}

/** The model and the sensors. A value that has a finding stands out. @param {Device} node */
function hardwareList({ hardware, findings, tier, isGone }) {
  if (!hardware) return tier > 0 && !isGone && withId("hardware", element("p", "hardware muted", "Its sensors were not read."));
  const codes = findings.flatMap(({ code, related }) => [code, ...related]);
  const missing = [...SENSOR_CODES.keys()].filter((name) => tier > 0 && !hardware.some(([known]) => known === name));
  const entries = [...hardware, ...missing.map((name) => [name, "unknown"])].map(([name, value]) => {
    const isBad = codes.includes(SENSOR_CODES.get(name) ?? "");
    return withId(name, element("div", "", element("dt", "muted", name), element("dd", isBad ? "rising" : "", value)));
  });
  return element("dl", "hardware", ...entries);
}

/** @param {Device[]} nodes */
function nodeList(nodes) {
  const lines = nodes.slice(0, MAX_LISTED).map((node) =>
    withId(node.key, element("p", "", selectButton(node, "link", node.name), " ", element("span", "muted", resultFacts(node)))));
  const rest = nodes.length - lines.length;
  return withId("nodes", element("div", "nodes", ...lines, rest > 0 && element("p", "muted", `and ${rest.toLocaleString("en")} more`)));
}

/** A switch's links under a heading for each kind. The uplinks come first. @param {Device} node */
function switchLinks(node) {
  const headings = ["Uplinks", "Links in the same tier", "Downlinks", "Hosts", "Other end unknown", "Inside the switch"];
  /** @type {Map<string, Link[]>} */
  const byHeading = Map.groupBy(node.links, (link) => {
    const far = otherEnd(link, node)?.node;
    if (!far) return "Other end unknown";
    if (!far.tier) return far.internal ? "Inside the switch" : "Hosts";
    return far.tier > node.tier ? "Uplinks" : far.tier < node.tier ? "Downlinks" : "Links in the same tier";
  });
  return headings.map((heading) => byHeading.has(heading) && linkList(heading, byHeading.get(heading) ?? [], node));
}

/** @param {string} heading @param {Link[]} links @param {Device} [node] the node whose links these are */
function linkList(heading, links, node) {
  const rows = links.slice(0, node ? undefined : MAX_LISTED).map((link) => {
    const far = node && otherEnd(link, node);
    const own = link.ends.find((end) => end !== far)?.port;
    const [worst] = link.findings;
    const state = link.isLost ? "lost" : worst && worst.severity !== "notice" && worst.code;
    return withId(link.key, element("tr", link.isLost ? "error" : (worst?.severity ?? ""),
      node && element("th", "", String(own?.number)),
      element("td", "peer",
        node ? oneLineButton(link, far ? endName(far) : "unknown") : selectButton(link, "link", linkName(link)),
        state && element("span", "kind", state)),
      element("td", "rate muted", link.isDown ? "down" : (own?.rate ?? "")),
      element("td", "use", link.utilisation === null ? "" : `${percent(link.utilisation)} used`)));
  });
  const count = (rows.length < links.length ? `the first ${rows.length} of ` : "") + links.length.toLocaleString("en");
  return withId(heading, element("div", "", element("h3", "", `${heading} (${count})`), element("table", "ports", ...rows)));
}

/** A name that is too long loses its start, because names differ mostly at their ends. @param {Link} link @param {string} name */
function oneLineButton(link, name) {
  const text = Object.assign(element("span", "", name), { dir: "ltr" });
  return Object.assign(selectButton(link, "link one-line", text), { title: name });
}

/** @param {Device} node */
function downPortList({ key, down_ports: ports = [] }) {
  const buttons = ports.map(({ number }) => selectButton({ key: `${key}:${number}` }, "link", String(number)));
  const heading = element("h3", "", `Ports without a link (${ports.length})`);
  return ports.length > 0 && withId("down", element("div", "", heading, element("p", "numbers", ...buttons)));
}
