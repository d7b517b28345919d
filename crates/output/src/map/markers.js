// Draws each finding's number on the map, in the shape of its severity.
/* exported drawMarkers */

const MAX_MARKERS = 99;
/** The least distance between the centres of two markers. */
const MARKER_PITCH = 26;

/** Marks the first findings, and the selected one. @param {Painter} painter @param {Finding[]} findings @param {Selectable} [selected] */
function drawMarkers(painter, findings, selected) {
  const marked = findings.slice(0, MAX_MARKERS);
  if (selected?.type === "finding" && selected.number > MAX_MARKERS) marked.unshift(selected);
  /** @type {Point[]} */
  const taken = [];
  const isFree = (/** @type {Point} */ [x, y]) => taken.every((other) => Math.hypot(x - other[0], y - other[1]) > MARKER_PITCH - 3);
  const placed = marked.map((finding) => {
    const { spots, stem, isStemOptional } = spotsFor(finding, painter.view);
    const spot = spots.find(isFree) ?? spots[0];
    taken.push(spot);
    return { finding, spot, stem: isStemOptional && stem?.[0] === spot[0] ? undefined : stem };
  });
  const { context, colours } = painter;
  for (const { finding, spot, stem } of placed) {
    if (!stem) continue;
    Object.assign(context, { strokeStyle: colours[finding.severity], lineWidth: 1 });
    context.beginPath();
    context.moveTo(...stem);
    context.lineTo(...spot);
    context.stroke();
  }
  // Where markers overlap, the most urgent one is on top.
  for (const { finding, spot } of placed.reverse()) drawMarker(painter, finding, spot, finding === selected);
}

/**
 * The places where a marker may go, the best first. `stem` is where a line to the marker starts.
 * An optional line is left out if the marker is straight below its start.
 * @param {Finding} finding @param {View} view @returns {{spots: Point[], stem?: Point, isStemOptional?: boolean}}
 */
function spotsFor({ nodes, links }, view) {
  const link = nodes.length ? nodes[0].links[0] : links[0];
  const node = nodes.find(hasBox) ?? link?.ends[0].node;
  // A finding about the whole subnet goes in the corner.
  if (!node) return { spots: Array.from({ length: 20 }, (_, step) => [50 + MARKER_PITCH * step, 15]) };

  const isOnNode = nodes.includes(node);
  if (!isOnNode && !isOnHost(link)) {
    return { spots: [0.5, 0.35, 0.65, 0.2, 0.8].map((share) => View.along(view.curve(link), share)) };
  }
  const index = isOnNode ? -1 : node.hostLinks.indexOf(link);
  if (index < 0) {
    const box = view.box(node);
    const middle = box.x + box.width / 2;
    return { spots: spotsFrom(middle, box.y - 16, -1).filter(([, y], step) => step < 3 || y > 12), stem: [middle, box.y] };
  }
  const box = view.hostBox(node, index);
  const last = view.hostBox(node, node.hostLinks.length - 1);
  const middle = box.x + box.width / 2;
  const top = Math.min(last.y + last.height + 19, view.height - 16);
  const spots = spotsFrom(middle, top, 1);
  // A host that is wide enough for its name has a coloured border. A line then shows only the list.
  const isNamed = box.width >= 40;
  const above = isNamed ? last : box;
  return { spots: spots.filter(([, y]) => y <= top || y <= view.height - 12), stem: [middle, above.y + above.height], isStemOptional: isNamed };
}

/** Rows of three spots, from (`x`, `y`) upwards or downwards. @param {number} x @param {number} y @param {1 | -1} direction @returns {Point[]} */
function spotsFrom(x, y, direction) {
  return [0, 1, 2, 3].flatMap((row) => [0, 1, -1].map((side) => /** @type {Point} */ ([x + MARKER_PITCH * side, y + MARKER_PITCH * row * direction])));
}

/** @param {Painter} painter @param {Finding} finding @param {Point} spot @param {boolean} isSelected */
function drawMarker(painter, finding, [x, y], isSelected) {
  const { context, colours } = painter;
  const isNotice = finding.severity === "notice";
  context.beginPath();
  if (isNotice) context.arc(x, y, 10, 0, 2 * Math.PI);
  else {
    const [corners, radius, turn] = finding.severity === "error" ? [8, 12, 0.5] : [4, 14, 0];
    for (let corner = 0; corner < corners; corner++) {
      const angle = ((corner + turn) / corners) * 2 * Math.PI;
      context.lineTo(x + radius * Math.cos(angle), y + radius * Math.sin(angle));
    }
  }
  context.closePath();
  context.strokeStyle = colours[isSelected ? "selection" : isNotice ? "notice" : "stage"];
  context.fillStyle = colours[isNotice ? "page" : finding.severity];
  context.lineWidth = isSelected ? 5 : 3;
  context.stroke();
  context.fill();
  painter.label(String(finding.number), [x, y], 20, isNotice ? "notice" : "page", "700 11px");
  painter.boxes.push({ item: finding, box: { x: x - 12, y: y - 12, width: 24, height: 24 } });
}
