// Puts each switch in its tier's row. One unit is the width that a switch gets in the fullest row.
/* exported layOut, farPlace */

/**
 * A position and a width in a tier's row.
 * @typedef {{tier: number, x: number, room: number}} Place
 *
 * A pod is a group of leaves and spines that connects to the rest of the fabric only through higher tiers.
 * @typedef {{from: number, to: number, name: string}} Pod
 *
 * `rows` starts with the leaves. The rows after the first `mainRows` have very few switches.
 * `withHosts` are the nodes that have a list of hosts.
 * @typedef {{rows: Device[][], mainRows: number, pods: Pod[], width: number, withHosts: Device[],
 *   maxHostLinks: number}} Layout
 */

/** @param {Fabric} fabric @returns {Layout} */
function layOut(fabric) {
  const boxes = fabric.nodes.filter(hasBox).sort(byName);
  /** @type {Device[][]} */
  const rows = [[]];
  for (const node of boxes) (rows[Math.max(node.tier, 1) - 1] ??= []).push(node);
  for (let tier = 0; tier < rows.length; tier++) rows[tier] ??= [];

  // The hosts of a spine or a core get a column beside the leaves, where they cover no cable.
  const withHosts = boxes.filter((node) => node.hostLinks.length);
  for (const node of withHosts) node.column = node.tier > 1 ? { tier: 1, x: 0, room: 1 } : node;
  const columnsOf = (/** @type {Device[]} */ nodes) => nodes.flatMap((node) => node.column ?? []);
  const groups = connected([rows[0], rows[1] ?? []].flat(), neighbours).map((members) => {
    const [leaves, spines] = [members.filter((node) => node.tier < 2), members.filter((node) => node.tier === 2)];
    return { name: leaves.length ? sharedName(leaves) : "", lower: [...leaves, ...columnsOf(spines)], spines };
  });
  const podCount = groups.length;
  const coreColumns = columnsOf(rows.slice(2).flat());
  if (coreColumns.length) groups.push({ name: "", lower: coreColumns, spines: [] });
  const sizes = groups.map(({ lower, spines }) => Math.max(lower.length, spines.length));
  const needed = sizes.reduce((sum, size) => sum + size, 0);
  const gap = Math.max(0.3, needed / 250);
  const natural = needed + gap * Math.max(groups.length - 1, 0);
  const width = Math.max(natural, ...rows.map((row) => row.length), 1);

  let from = 0;
  const pods = groups.map((group, index) => {
    const pod = { from, to: from + (sizes[index] * width) / natural, name: group.name };
    for (const places of [group.lower, group.spines]) spread(places, pod.from, pod.to);
    from = pod.to + (gap * width) / natural;
    return pod;
  });
  for (const row of rows.slice(2)) {
    for (const node of row) {
      const below = neighbours(node).filter((peer) => peer.tier < node.tier);
      node.x = Math.round((100 * below.reduce((sum, peer) => sum + peer.x, 0)) / (below.length || 1));
    }
    const margin = Math.max(0, width - row.length * Math.max(2.5, width / 12)) / 2;
    spread(row.sort((a, b) => a.x - b.x), margin, width - margin);
  }
  boxes.forEach(fanOut);
  const maxHostLinks = withHosts.reduce((most, node) => Math.max(most, node.hostLinks.length), 0);
  const mainRows = rows.findLastIndex((row, index) => index < 3 || row.length * 50 > width) + 1;
  return { rows, mainRows, pods: podCount > 1 ? pods.slice(0, podCount) : [], width, withHosts, maxHostLinks };
}

/** @param {Device} node */
function neighbours(node) {
  return node.links.flatMap((link) => (isOnHost(link) ? [] : (otherEnd(link, node)?.node ?? [])));
}

/** The connected groups of `nodes`, in the order of their first members. @param {Device[]} nodes @param {(node: Device) => Device[]} peersOf */
function connected(nodes, peersOf) {
  const left = new Set(nodes);
  const groups = [];
  for (const first of left) {
    const group = [first];
    left.delete(first);
    for (const node of group) group.push(...peersOf(node).filter((peer) => left.delete(peer)));
    groups.push(group.sort(byName));
  }
  return groups;
}

/** @param {Place[]} places @param {number} from @param {number} to */
function spread(places, from, to) {
  const room = (to - from) / places.length;
  places.forEach((place, index) => Object.assign(place, { room, x: from + room * (index + 0.5) }));
}

/** Where a line ends, seen from its first end. @param {Link} link @returns {Place} */
function farPlace(link) {
  return (isOnHost(link) && link.ends[0].node.column) || link.ends[1].node;
}

/** Spreads a switch's cables along its box, so that parallel cables stay apart. @param {Device} node */
function fanOut(node) {
  const cables = node.links.filter(isLine).flatMap((link) =>
    link.ends.flatMap((near, index) => (near.node === node ? [{ near, far: index ? link.ends[0].node : farPlace(link) }] : [])));
  for (const goesDown of [true, false]) {
    const side = cables.filter(({ far }) => far.tier < node.tier === goesDown);
    side.sort((a, b) => a.far.x - b.far.x);
    side.forEach(({ near }, index) => (near.anchor = (index + 0.5) / side.length - 0.5));
  }
}
