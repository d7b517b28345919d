// Finds what a search or an address names. It takes the command line's targets, the names that the
// page prints, and the addresses in alerts.
/* exported lookUp, splitPort */

/**
 * @typedef {{node: Device, port?: number}} Match
 *
 * `note` says why there is no item, or why the item is not what was asked for.
 * @typedef {{item?: Selectable, note?: string}} Found
 */

/** @param {string} address @param {Fabric} fabric @returns {Found} */
function lookUp(address, fabric) {
  const text = address.trim();
  if (!text) return {};
  const item = fabric.byKey.get(text);
  if (item) return { item };
  const found = lookUpTarget(text, fabric);
  if (found.item) return found;

  const [, code, target] = /^([a-z][a-z\d-]*)@(.*?)\+*$/.exec(text) ?? [];
  if (code) return lookUpAlert(code, target, fabric);
  // A link's name has both ends, and some programs write a space in an address as a plus.
  const others = [...text.split(/↔|<->/), text.replaceAll("+", " ")].filter((other) => other !== text);
  return others.map((other) => lookUpTarget(other.trim(), fabric)).find((other) => other.item) ?? found;
}

/** The finding of an alert, or else the place where that finding was. @param {string} code @param {string} target @param {Fabric} fabric @returns {Found} */
function lookUpAlert(code, target, fabric) {
  const { item, note } = target ? lookUpTarget(target, fabric) : {};
  const here = item && item.type !== "finding" ? item.findings : [];
  const finding = here.find((other) => other.code === code);
  if (finding) return { item: finding };
  const merged = here.find((other) => other.related.includes(code));
  if (merged) return { item, note: `The ${code} finding is now part of finding ${merged.number}.` };
  return { item, note: [`The ${code} finding is no longer reported.`, note].filter(Boolean).join(" ") };
}

/** @param {string} text @param {Fabric} fabric @returns {Found} */
function lookUpTarget(text, fabric) {
  const [name, port] = splitPort(text);
  const nodes = matchNodes(name, fabric);
  const matches = port === undefined ? nodes : nodes.flatMap(({ node }) => {
    const number = portNumber(node, port, fabric.data);
    return number === undefined ? [] : [{ node, port: number }];
  });
  // A description may itself end like a port.
  const all = matches.length || port === undefined ? matches : matchNodes(text, fabric);
  const items = [...new Set(all.map(({ node, port }) => (port ? portOf(node, port, fabric) : node)))];
  if (items.length === 1) return { item: items[0] };
  if (items.length) return groupOf(text, items, [...new Set(all.map(({ node }) => node))]);
  if (nodes.length !== 1) return { note: `Nothing in this fabric matches “${text}”.` };
  return { note: `${nodes[0].node.name} has no port ${port}; its last is ${nodes[0].node.port_count}.` };
}

/** @param {string} text @param {(Device | Link)[]} items @param {Device[]} nodes @returns {Found} */
function groupOf(text, items, nodes) {
  const links = [...new Set(items.flatMap((item) => (item.type === "link" ? [item] : item.tier ? [] : item.links)))];
  const lastNode = (/** @type {Link} */ link) => link.ends[link.ends.length - 1].node;
  links.sort((a, b) => byName(lastNode(a), lastNode(b)));
  // Two cards with one adapter name are in different hosts.
  const adapters = nodes.filter((node) => !node.isGone).map((node) => node.name.replace(` (${node.guid})`, ""));
  const isHost = nodes.every((node) => node.host && node.host === nodes[0].host) && new Set(adapters).size === adapters.length;
  const findings = [...new Set([...nodes, ...links].flatMap((item) => item.findings))].sort((a, b) => a.number - b.number);
  return {
    item: { type: "group", key: text, isHost, nodes: nodes.sort(byName), links, findings },
    note: isHost ? undefined : `“${text}” fits ${counted(nodes.length, "node")}. Choose one.`,
  };
}

/** The node and the port in `leaf07:12`, `leaf07:12 [1/6/2]` or a metric's labels. @param {string} text @returns {[string, string?]} */
function splitPort(text) {
  const label = (/** @type {string} */ name) => new RegExp(`\\b${name}="([^"]+)"`).exec(text)?.[1];
  const guid = label("guid");
  if (guid) return [guid, label("port")];
  if (guidInGroups(text)) return [text];
  const [, name, port] = /^(.+):\s*(\d+|\d+(?:\s*\/\s*\d+)+|sw\d+p\d+(?:s\d+)?)(?: \[.*\])?$/i.exec(text) ?? [];
  return name ? [name.trim(), port] : [text];
}

/** The number of the port that has this number or label. @param {Device} node @param {string} port @param {Data} data */
function portNumber(node, port, data) {
  if (/^\d+$/.test(port)) return Number(port) <= node.port_count ? Number(port) : undefined;
  // NVOS writes the label 1/6/2 as sw6p2.
  const plain = (/** @type {string} */ label) => label.replace(/^sw/i, "1/").split(/[/ps]/i).map(Number).join("/");
  const labelled = [...node.ports, ...(node.down_ports ?? [])].find(({ label }) => label && plain(label) === plain(port));
  return labelled?.number ?? data.label_tables[node.label_table ?? -1]?.[plain(port)];
}

/** Tries each thing that `text` could be, and stops at the first that the fabric has. @param {string} text @param {Fabric} fabric @returns {Match[]} */
function matchNodes(text, fabric) {
  const { nodes } = fabric;
  const whole = (/** @type {(node: Device) => unknown} */ fits) => nodes.filter(fits).map((node) => ({ node }));
  const ports = (/** @type {(address: Address) => unknown} */ fits) =>
    nodes.flatMap((node) => node.addresses.filter(fits).map(({ port }) => ({ node, port })));
  const [lid, guid, name] = [parseLid(text), parseGuid(text), plainName(text)];
  const withLid = lid ? ports((address) => address.lid && lid >= address.lid && lid < address.lid + 2 ** (address.lmc ?? 0)) : [];
  const attempts = [
    () => walk(text, fabric),
    // The LID of a node that is gone may be another node's by now.
    () => withLid.filter(({ node }) => !node.isGone),
    () => withLid,
    () => whole((node) => node.guid === guid || node.key === text),
    () => (guid ? ports((address) => address.guid === guid) : []),
    () => whole((node) => namesOf(node).includes(name)),
    () => whole((node) => unitNamesOf(node).includes(name)),
    () => ports((address) => address.name && [plainName(address.name), plainName(address.name).split(" ")[0]].includes(name)),
  ];
  for (const attempt of attempts) {
    const matches = attempt();
    if (matches.length) return matches;
  }
  return [];
}

/** @param {string} name */
function plainName(name) {
  return name.trim().toLowerCase().replace(/\s+/g, " ");
}

/** @param {Device} node */
function namesOf(node) {
  return [node.name, ...(node.aliases ?? [])].map(plainName);
}

/** The names of the host or the managed switch that a node is part of. @param {Device} node */
function unitNamesOf(node) {
  return namesOf(node).flatMap((name) => (node.host ? [name.split(" ")[0], name.split(/[ .]/)[0]] : (/^mf0;(.+):/.exec(name)?.[1] ?? [])));
}

/** Reads `12`, `0xc` and `LID 12`. @param {string} text */
function parseLid(text) {
  const digits = /^(?:lid[ =]*)?(\d{1,5}|0x[\da-f]{1,4})$/i.exec(text)?.[1];
  return digits ? Number(digits) : undefined;
}

/**
 * Reads a GUID with or without `0x` and leading zeros, in groups, or as ibnetdiscover's `S-…`. Of a
 * GID, it reads the lower half. The result is spelled as in the data.
 * @param {string} text
 */
function parseGuid(text) {
  const bare = text.replace(/^g(u?)id[ =]*/i, "");
  const digits = guidInGroups(bare) ?? /^(?:0x|[shr]-)?(?:[\da-f]{16}(?=.{16}$))?([\da-f]{5,16})$/i.exec(bare)?.[1];
  return digits && `0x${digits.toLowerCase().padStart(16, "0")}`;
}

/** The 16 digits of `0002:c903:0000:0520`, `00:02:c9:…` or `[fe80::2:c903:0:520]`. @param {string} text */
function guidInGroups(text) {
  const bare = text.replace(/^\[(.*)\]$/, "$1").replace(/^0x/i, "");
  if (/^[\da-f]{2}([:-][\da-f]{2}){7}$/i.test(bare)) return bare.replace(/[:-]/g, "");
  const [head, tail, extra] = bare.split("::").map((half) => (half ? half.split(/[:-]/) : []));
  const zeros = tail ? Array(Math.max(8 - head.length - tail.length, 1)).fill("0") : [];
  const groups = [...head, ...zeros, ...(tail ?? [])];
  const isValid = !extra && [4, 8].includes(groups.length) && groups.every((group) => /^[\da-f]{1,4}$/i.test(group));
  return isValid ? groups.slice(-4).map((group) => group.padStart(4, "0")).join("") : undefined;
}

/** The end of a directed route such as `0,1,5`. @param {string} text @param {Fabric} fabric @returns {Match[]} */
function walk(text, { nodes, data }) {
  if (!/^(0|\d+(,\d+)+)$/.test(text) || !data.origin) return [];
  let [index, entry] = data.origin;
  const exits = text.replace(/^0,?/, "").split(",").filter(Boolean).map(Number);
  for (const [hop, exit] of exits.entries()) {
    const port = nodes[index].ports.find(({ number }) => number === exit);
    const forwards = nodes[index].tier > 0 || (hop === 0 && exit === entry);
    if (!port?.peer || port.lost || !forwards) return [];
    [index, entry] = port.peer;
  }
  return [{ node: nodes[index], port: nodes[index].tier ? undefined : entry }];
}
