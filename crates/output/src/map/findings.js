// Connects each finding to its links and nodes.
/* exported placeFindings */

/** Fills in `findings` and `silenced`, and the findings of each link and node. @param {Fabric} fabric */
function placeFindings(fabric) {
  const byGuid = Map.groupBy(fabric.nodes, (node) => node.guid);
  fabric.findings = fabric.data.findings.map((data, index) => locate(data, index + 1, fabric, byGuid));
  fabric.silenced = fabric.data.silenced.map((data) => locate(data, 0, fabric, byGuid));
  for (const finding of fabric.findings) {
    for (const item of [...finding.links, ...finding.nodes]) item.findings.push(finding);
  }
  for (const finding of [...fabric.findings, ...fabric.silenced]) {
    if (!fabric.byKey.has(finding.id)) fabric.byKey.set(finding.id, finding);
  }
  explainGoneNodes(fabric.nodes);
}

/**
 * Finds a finding's links and nodes, and stores the finding under a key that survives a refresh.
 * @param {FindingData} data @param {number} number @param {Fabric} fabric @param {Map<string, Device[]>} byGuid
 */
function locate(data, number, fabric, byGuid) {
  /** @type {Set<Device | Link>} */
  const items = new Set();
  for (const name of data.ports) {
    const item = itemNamed(name, byGuid.get(name.node_guid) ?? [], items, fabric);
    if (item) items.add(item);
  }
  const links = [...items].filter((item) => item.type === "link");
  const nodes = new Set([...items].filter((item) => item.type === "node"));
  for (const link of links) if (link.isDown) nodes.add(link.ends[0].node);
  if (data.code === "duplicate-guid") for (const { node } of links.flatMap((link) => link.ends)) if (node.sharesGuid) nodes.add(node);
  if (!nodes.size && links.length > 1 && data.subject.kind !== "link") subjectsOf(links).forEach((node) => nodes.add(node));

  /** @type {Finding} */
  const finding = { ...data, type: "finding", key: `${data.code}@${data.target ?? ""}`, number, links, nodes: [...nodes] };
  while (fabric.byKey.has(finding.key)) finding.key += "+";
  fabric.byKey.set(finding.key, finding);
  return finding;
}

/**
 * The port or node that a finding names. Nodes that share a GUID differ in their names or LIDs. If
 * they do not, each mention takes the next one.
 * @param {PortName} name @param {Device[]} nodes those that have the GUID
 * @param {Set<Device | Link>} taken @param {Fabric} fabric
 */
function itemNamed({ name, port, lid }, nodes, taken, fabric) {
  const itemOf = (/** @type {Device} */ node) => (port ? portOf(node, port, fabric) : node);
  if (nodes.length < 2) return nodes.map(itemOf).at(0);
  const named = nodes.filter((node) => node.name === name);
  const addressed = named.filter((node) => node.addresses.some((address) => address.lid === lid));
  const items = ([addressed, named].find((some) => some.length) ?? nodes).map(itemOf);
  return items.find((item) => taken.has(item) === (item.type === "link" && taken.size === 1)) ?? items[0];
}

/** The nodes that a finding on several links is about: those that are gone, or the one that has all of the links. @param {Link[]} links */
function subjectsOf(links) {
  const gone = links.flatMap((link) => link.ends.map((end) => end.node)).filter((node) => node.isGone);
  const shared = links[0].ends.map((end) => end.node).filter((node) => links.every((link) => link.ends.some((end) => end.node === node)));
  return gone.length ? gone : shared.length === 1 ? shared : [];
}

/** A finding names the switch that left, but it also explains the nodes that were behind that switch. @param {Device[]} nodes */
function explainGoneNodes(nodes) {
  const peersOf = (/** @type {Device} */ node) => node.links.flatMap((link) => otherEnd(link, node)?.node ?? []);
  for (const group of connected(nodes.filter((node) => node.isGone), peersOf)) {
    const all = new Set(group.flatMap((node) => [node, ...node.links]).flatMap((item) => item.findings));
    const shared = [...all].filter((finding) => !finding.on_cable);
    for (const node of group) {
      node.findings = [...new Set([...shared, ...node.links.flatMap((link) => link.findings)])];
      for (const link of node.links) if (!link.findings.length) link.findings = shared;
    }
  }
}
