// Positions on the screen. Zooming widens the rows and keeps every row visible. When a
// switch is wide enough, its name and the names of its hosts appear.
/* exported View */

/**
 * @typedef {{x: number, y: number, width: number, height: number}} Box
 * @typedef {[x: number, y: number]} Point
 * @typedef {{scale: number, left: number, top: number, isFitted: boolean, isHeld: boolean}} Position
 */

/** The width in pixels that a switch needs for a horizontal name, and for a vertical name. */
const HORIZONTAL_NAME_WIDTH = 54;
const VERTICAL_NAME_WIDTH = 13;
const MAX_SCALE = 140;
/** The share of the height that lists of hosts may take, if names show without zooming. */
const MAX_HOSTS_SHARE = 0.76;
const SPARSE_ROW_GAP = 44;
const SIDE_MARGINS = [44, 18];

class View {
  /** Pixels for each of the layout's units. */
  scale = 1;
  /** Where the layout's corner is. */
  left = 0;
  top = 0;
  width = 0;
  height = 0;
  /** The width that the panel on the right has taken from the map. */
  covered = 0;
  /** The map stays where it was before the panel opened, until it is zoomed. */
  isHeld = false;
  isFitted = true;
  hostsShare = 0;

  /** @param {Layout} layout */
  constructor(layout) {
    this.layout = layout;
  }

  get freeWidth() {
    return Math.max(this.width - SIDE_MARGINS[0] - SIDE_MARGINS[1], 50);
  }

  get middle() {
    return SIDE_MARGINS[0] + this.freeWidth / 2;
  }

  get minScale() {
    return this.scaleToFit(this.freeWidth);
  }

  /** @param {number} width */
  scaleToFit(width) {
    return Math.min(width / this.layout.width, MAX_SCALE);
  }

  /** @returns {Position} */
  get position() {
    const { scale, left, top, isFitted, isHeld } = this;
    return { scale, left, top, isFitted, isHeld };
  }

  set position(position) {
    Object.assign(this, position);
    this.clamp();
  }

  /** A panel that opens or closes covers or uncovers the map, and does not move it. @param {number} width @param {number} height @param {number} covered */
  resize(width, height, covered) {
    const change = covered - this.covered;
    if (!change) this.left += (width - this.width) / 2;
    Object.assign(this, { width, height, covered });
    if (change) Object.assign(this, { isFitted: change < 0 && this.scale <= this.minScale, isHeld: change > 0 });
    this.clamp();
  }

  /** The height of a host's line in a list with names. */
  get hostPitch() {
    const { maxHostLinks } = this.layout;
    return Math.min(Math.max((this.height * MAX_HOSTS_SHARE - 100) / maxHostLinks, 13.5), maxHostLinks > 12 ? 16 : 23);
  }

  /** Whether any leaf lists its hosts by name. @param {number} scale */
  isUnfoldedAt(scale) {
    return this.layout.withHosts.some((node) => (node.column ?? node).room * scale >= HORIZONTAL_NAME_WIDTH);
  }

  get hostsHeight() {
    return this.layout.maxHostLinks * this.hostPitch + 100;
  }

  /** @param {number} tier */
  rowY(tier) {
    const { rows, mainRows } = this.layout;
    const [gaps, sparseRows] = [mainRows - 1, rows.length - mainRows];
    const hosts = Math.min(this.hostsHeight, this.height * this.hostsShare);
    const above = (rows.length > 1 ? 44 : Math.min(this.height * 0.4, this.height - hosts)) + sparseRows * SPARSE_ROW_GAP;
    const free = this.height - above - hosts;
    const gap = Math.min(Math.max(free / (gaps || 1), 110), 300);
    const below = mainRows - Math.max(tier, 1);
    const slack = gaps ? Math.max(0, free - gap * gaps) / 2 : 0;
    return this.top + above + slack + below * (below < 0 ? SPARSE_ROW_GAP : gap);
  }

  /** Where the longest list of hosts ends. */
  get bottom() {
    const foot = this.rowY(1) + this.hostsHeight;
    return this.isUnfoldedAt(this.scale) ? foot : Math.min(foot, this.rowY(1) + this.height * 0.24 + 136);
  }

  /** Brings the scale and the position back within bounds. */
  clamp() {
    this.hostsShare = this.isUnfoldedAt(this.scaleToFit(this.freeWidth + this.covered)) ? MAX_HOSTS_SHARE : 0.42;
    this.scale = this.isFitted ? this.minScale : Math.min(Math.max(this.scale, this.minScale), MAX_SCALE);
    const spare = this.freeWidth - this.layout.width * this.scale;
    const least = Math.min(spare, spare / 2);
    const most = Math.max(0, (spare + (this.isHeld ? this.covered : 0)) / 2);
    this.left = Math.min(Math.max(this.left, SIDE_MARGINS[0] + least), SIDE_MARGINS[0] + most);
    this.top = Math.min(Math.max(this.top, this.height - (this.bottom - this.top)), 0);
  }

  /** @param {number} factor @param {number} [x] the point that stays where it is */
  zoom(factor, x = this.width / 2) {
    const scale = Math.min(Math.max(this.scale * factor, this.minScale), MAX_SCALE);
    this.left = x - ((x - this.left) * scale) / this.scale;
    this.scale = scale;
    this.isFitted = scale === this.minScale;
    this.isHeld = false;
    this.clamp();
  }

  /** @param {number} dx @param {number} dy */
  pan(dx, dy) {
    this.left += dx;
    this.top += dy;
    this.clamp();
  }

  /** @param {Place} node @returns {Box} */
  box(node) {
    const room = node.room * this.scale;
    const width = room >= HORIZONTAL_NAME_WIDTH ? Math.min(room - 4, 60 + room * 0.4, 170) : Math.min(room * 0.8, 22);
    const height = room >= HORIZONTAL_NAME_WIDTH ? 26 : room >= VERTICAL_NAME_WIDTH ? 76 : 22;
    return { x: this.left + node.x * this.scale - width / 2, y: this.rowY(node.tier) - height / 2, width, height };
  }

  /** @param {Place} node */
  isVisible(node) {
    const x = this.left + node.x * this.scale;
    return x > -70 && x < this.width + 70;
  }

  /** The box of the host at `index` in the switch's `hostLinks`. @param {Device} node @param {number} index */
  hostBox(node, index) {
    const column = node.column ?? node;
    const { x, y, width, height } = this.box(column);
    const top = y + height + 7;
    if (column.room * this.scale >= HORIZONTAL_NAME_WIDTH) {
      return { x, y: top + index * this.hostPitch, width, height: this.hostPitch - 2.5 };
    }
    const columns = node.hostLinks.length > 24 && width > 12 ? 2 : 1;
    const pitch = Math.min(this.hostPitch, (this.height * 0.24 * columns) / this.layout.maxHostLinks, 14);
    return {
      x: x + ((index % columns) * width) / columns,
      y: top + Math.floor(index / columns) * pitch,
      width: width / columns - (columns - 1),
      height: pitch * 0.78,
    };
  }

  /** The four control points of a link that is drawn as a line. @param {Link} link @returns {Point[]} */
  curve(link) {
    const places = [link.ends[0].node, farPlace(link)];
    const isLevel = places[0].tier === places[1].tier;
    const [[x0, y0], [x1, y1]] = places.map((place, index) => {
      const { x, y, width, height } = this.box(place);
      const anchor = index && isOnHost(link) ? 0 : link.ends[index].anchor;
      return [x + width * (0.5 + anchor * 0.8), index || isLevel ? y : y + height];
    });
    const rise = Math.min(24 + Math.abs(x1 - x0) / 3, this.layout.rows.length > 1 ? 70 : this.height * 0.42);
    const [bend0, bend1] = isLevel ? [-rise, -rise] : [(y1 - y0) * 0.4, (y0 - y1) * 0.4];
    return [[x0, y0], [x0, y0 + bend0], [x1, y1 + bend1], [x1, y1]];
  }

  /** @param {Point[]} curve @param {number} t from 0 to 1 @returns {Point} */
  static along(curve, t) {
    const weights = [(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t * t * (1 - t), t ** 3];
    const mix = (/** @type {number} */ axis) => curve.reduce((sum, point, index) => sum + point[axis] * weights[index], 0);
    return [mix(0), mix(1)];
  }
}
