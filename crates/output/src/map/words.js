// Names and numbers as text.
/* exported byName, counted, linkName, placeOf, titleOf, timeText, scaled, percent, durationText, ratioText, sharedName */

const collator = new Intl.Collator("en", { numeric: true });

/** @param {{name: string}} a @param {{name: string}} b */
function byName(a, b) {
  return collator.compare(a.name, b.name);
}

/** @param {number} number @param {string} noun */
function counted(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : noun.endsWith("ch") ? "es" : "s"}`;
}

/** @param {End} end */
function endName({ node, port }) {
  const label = port.label && port.label !== String(port.number) ? ` [${port.label}]` : "";
  return `${node.name}:${port.number}${label}`;
}

/** @param {Link} link */
function linkName(link) {
  if (link.isDown) return endName(link.ends[0]);
  return [...link.ends.map(endName), "unknown"].slice(0, 2).join(" ↔ ");
}

/** @param {Finding} finding */
function placeOf({ ports, nodes, on_cable: isOnCable }) {
  // The ports of such a finding are mostly those of the neighbours.
  if (!isOnCable && nodes.length && nodes.every((node) => node.isGone || node.sharesGuid)) return someOf(nodes.map((node) => node.name));
  const names = ports.map((port) => (port.port ? `${port.name}:${port.port}` : port.name));
  const isOneNode = ports.every((port) => port.node_guid === ports[0].node_guid && port.name === ports[0].name);
  if (isOnCable) return names.join(" ↔ ");
  if (names.length > 1 && isOneNode) return `${ports[0].name}, ${counted(ports.length, "port")}`;
  return someOf(names);
}

/** @param {string[]} names */
function someOf(names) {
  return names.slice(0, 2).join(", ") + (names.length > 2 ? ` and ${names.length - 2} more` : "");
}

/** @param {Selectable} item */
function titleOf(item) {
  if (item.type === "finding") return placeOf(item) || "The whole subnet";
  if (item.type === "group") return (item.isHost && !splitPort(item.key)[1] && item.nodes[0].host) || item.key;
  return item.type === "link" ? linkName(item) : item.name;
}

/** @param {string} time in RFC 3339 */
function timeText(time) {
  return time.replace("T", " ").replace("Z", " UTC");
}

/** With a decimal prefix, as in "1.2 GB". @param {number} value @param {string} unit */
function scaled(value, unit) {
  const step = Math.min(6, Math.floor(Math.log10(Math.max(value, 1)) / 3));
  return `${Number((value / 1000 ** step).toPrecision(3))} ${["", ..."kMGTPE"][step]}${unit}`.trim();
}

/** @param {number} share */
function percent(share) {
  return `${(share * 100).toFixed(share > 0 && share < 0.1 ? 1 : 0)}%`;
}

/** @param {number} seconds */
function durationText(seconds) {
  if (seconds < 120) return `${Number(seconds.toFixed(seconds < 10 ? 1 : 0))} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}

/** @param {Ratio} ratio */
function ratioText([value, isSeen]) {
  return `${isSeen ? "" : "< "}${value.toExponential(1)}`;
}

/** The pattern that most of the nodes' names follow, as in "leaf02-[00-03]". @param {Device[]} nodes */
function sharedName(nodes) {
  const patterns = Map.groupBy(nodes, (node) => node.name.replace(/\d+/g, "0"));
  const most = [...patterns.values()].find((group) => group.length * 2 > nodes.length) ?? [];
  const names = most.map((node) => node.name.split(/(\d+)/));
  return (names[0] ?? []).map((_, index) => {
    const parts = [...new Set(names.map((name) => name[index]))].sort(collator.compare);
    return parts.length > 1 ? `[${parts[0]}-${parts.at(-1)}]` : parts[0];
  }).join("");
}
