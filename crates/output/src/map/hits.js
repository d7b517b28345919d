// Finds what was drawn under the pointer.
/* exported itemAt */

/** @param {Painter} painter @param {number} x @param {number} y @returns {Selectable | undefined} */
function itemAt({ boxes, lines }, x, y) {
  const hit = boxes.findLast(({ box }) =>
    x >= box.x - 1 && x <= box.x + box.width + 1 && y >= box.y - 1 && y <= box.y + box.height + 1);
  if (hit) return hit.item;
  // Among lines at about the same distance, the top line is chosen.
  let [best, nearest] = [/** @type {Link | undefined} */ (undefined), 5];
  for (const { link, curve } of lines) {
    const isBeside = (/** @type {number} */ axis, /** @type {number} */ at) =>
      curve.every((point) => point[axis] < at - 5) || curve.every((point) => point[axis] > at + 5);
    if (isBeside(1, y) || isBeside(0, x)) continue;
    const distance = distanceTo(curve, x, y);
    if (distance < Math.max(nearest, link.findings.length ? 4 : 0)) [best, nearest] = [link, distance];
  }
  return best;
}

/** @param {Point[]} curve @param {number} x @param {number} y */
function distanceTo(curve, x, y) {
  const steps = curve[0] === curve[1] ? 1 : 16;
  let least = Infinity;
  for (let step = 1, [x0, y0] = curve[0]; step <= steps; step++) {
    const [x1, y1] = View.along(curve, step / steps);
    const [dx, dy] = [x1 - x0, y1 - y0];
    const t = Math.min(Math.max(((x - x0) * dx + (y - y0) * dy) / (dx * dx + dy * dy || 1), 0), 1);
    least = Math.min(least, Math.hypot(x0 + t * dx - x, y0 + t * dy - y));
    [x0, y0] = [x1, y1];
  }
  return least;
}
