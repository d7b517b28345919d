// Draws the switches, cables and hosts, and records where each one is.
/* exported Painter */

const COLOURS = ["page", "stage", "pod", "raised", "rule", "text", "muted", "line", "selection", "error", "warning", "notice", "step1", "step2", "step3", "step4"];
/** With more links of one kind than this, they are drawn straight, which is much faster. */
const MAX_CURVES = 1200;
/** A name may be this much wider than its space before it is shortened. */
const MAX_SQUEEZE = 1.3;

class Painter {
  /** What was drawn, bottom first. @type {{item: Selectable, box: Box}[]} */
  boxes = [];
  /** @type {{link: Link, curve: Point[]}[]} */
  lines = [];
  /** @type {Record<string, string>} */
  colours = {};
  /** @type {Set<Selectable>} */
  chosen = new Set();
  isSwitchChosen = false;

  /** @param {HTMLCanvasElement} canvas @param {View} view */
  constructor(canvas, view) {
    this.canvas = canvas;
    this.view = view;
    this.context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    this.readColours();
  }

  /** The style sheet's colours, as the present theme resolves them. */
  readColours() {
    for (const name of COLOURS) {
      this.canvas.style.color = `var(--${name})`;
      this.colours[name] = getComputedStyle(this.canvas).color;
    }
    this.family = getComputedStyle(this.canvas).fontFamily;
  }

  /** @param {Fabric} fabric @param {Mode} mode @param {Selectable | undefined} selected */
  paint(fabric, mode, selected) {
    const { canvas, view, context } = this;
    canvas.width = view.width * devicePixelRatio;
    canvas.height = view.height * devicePixelRatio;
    context.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(context, { textAlign: "center", textBaseline: "middle" });
    [this.boxes, this.lines] = [[], []];
    const { nodes, links } = selected ? partsOf(selected) : { nodes: [], links: [] };
    this.isSwitchChosen = selected?.type === "node" && selected.tier > 0;
    this.chosen = new Set([...links, ...nodes, ...(links.length === 1 ? links[0].ends.map((end) => end.node) : [])]);

    const bottom = view.bottom - 12;
    view.layout.pods.forEach((pod) => this.pod(pod, bottom));
    this.cables(fabric.links.filter(isLine), mode);
    for (const node of view.layout.rows.flat()) if (view.isVisible(node)) this.node(node);
    for (const node of view.layout.withHosts) {
      if (!node.column || !view.isVisible(node.column)) continue;
      if (node.column !== node) this.columnHeading(node, node.column);
      node.hostLinks.forEach((link, index) => this.host(link, view.hostBox(node, index), mode));
    }
    if (nodes.length === 1 && hasBox(nodes[0])) this.nameTag(nodes[0]);
    if (mode === MODES.health) drawMarkers(this, fabric.findings, selected);
    this.tierNames();
  }

  /** @param {Box} box @param {number} radius @param {string} fill @param {string} [stroke] */
  rectangle({ x, y, width, height }, radius, fill, stroke) {
    const { context, colours } = this;
    context.beginPath();
    context.roundRect(x, y, width, height, radius);
    context.fillStyle = colours[fill];
    context.fill();
    context.strokeStyle = colours[stroke ?? fill];
    if (stroke) context.stroke();
  }

  /**
   * Draws a name. A long name is shortened in the middle, because names differ mostly at their ends.
   * @param {string} text @param {Point} at @param {number} room @param {string} colour @param {string} font
   */
  label(text, [x, y], room, colour, font) {
    const { context } = this;
    context.font = `${font} ${this.family}`;
    context.fillStyle = this.colours[colour];
    const letters = [...text];
    const fit = Math.floor((letters.length * room * MAX_SQUEEZE) / context.measureText(text).width);
    const head = Math.max(Math.floor((fit - 2) / 4), 1);
    const tail = Math.max(fit - 2 - head, 1);
    context.fillText(fit < letters.length ? [...letters.slice(0, head), "…", ...letters.slice(-tail)].join("") : text, x, y + 0.5, room);
  }

  /** @param {string} text @param {Point} at @param {number} room @param {string} colour @param {string} font */
  verticalLabel(text, at, room, colour, font) {
    this.context.save();
    this.context.translate(...at);
    this.context.rotate(-Math.PI / 2);
    this.label(text, [0, 0], room, colour, font);
    this.context.restore();
  }

  /** @param {Pod} pod @param {number} bottom */
  pod({ from, to, name }, bottom) {
    const { view } = this;
    const pad = Math.min(view.scale * 0.08, 6);
    const [x, width] = [view.left + from * view.scale - pad, (to - from) * view.scale + 2 * pad];
    const y = view.rowY(2) - 46;
    this.rectangle({ x, y, width, height: bottom - y }, Math.min(10, width / 5), "pod");
    const [left, right] = [Math.max(x, 30), Math.min(x + width, view.width)];
    if (right - left > 70) this.label(name, [(left + right) / 2, bottom - 13], right - left - 8, "muted", "500 11px");
    else if (width > 14 && width <= 70) this.verticalLabel(name, [x + width / 2, bottom - 41], 72, "muted", "500 10px");
  }

  /** @param {Link[]} links @param {Mode} mode */
  cables(links, mode) {
    const { context, view, chosen } = this;
    const shown = links
      .map((link) => ({ link, pen: mode.pen(link) }))
      .filter(({ link, pen }) => pen.rank > 2 || chosen.has(link) || view.isVisible(link.ends[0].node) || view.isVisible(farPlace(link)))
      .sort((a, b) => Number(chosen.has(a.link)) - Number(chosen.has(b.link)) || a.pen.rank - b.pen.rank);
    // The more lines of a kind run between two rows, the fainter each is.
    const kind = (/** @type {Link} */ link, /** @type {Pen} */ pen) => link.ends[0].node.tier * 10 + mode.pens.indexOf(pen);
    /** @type {number[]} */
    const uses = [];
    shown.forEach(({ link, pen }) => (uses[kind(link, pen)] = (uses[kind(link, pen)] ?? 0) + 1));

    for (const { link, pen } of shown) {
      const [isChosen, lineCount] = [chosen.has(link), uses[kind(link, pen)]];
      const isStraight = lineCount > MAX_CURVES && !isChosen;
      const curve = view.curve(link);
      const [start, bend0, bend1, end] = curve;
      context.beginPath();
      context.moveTo(...start);
      if (isStraight && start[1] !== end[1]) {
        context.lineTo(...end);
        this.lines.push({ link, curve: [start, start, end, end] });
      } else {
        context.bezierCurveTo(...bend0, ...bend1, ...end);
        this.lines.push({ link, curve });
      }
      // A line with a colour of its own keeps that colour, and gets a border.
      if (isChosen && (chosen.size <= 3 || pen.rank)) {
        Object.assign(context, { strokeStyle: this.colours.selection, globalAlpha: 0.3, lineWidth: pen.width + (chosen.size <= 3 ? 8 : 4) });
        context.setLineDash([]);
        context.stroke();
      }
      context.globalAlpha = isChosen ? 1 : Math.min(pen.rank ? 1 : 0.5, Math.max((pen.rank > 1 ? 12 : 4.2) / Math.sqrt(lineCount), 0.03));
      context.strokeStyle = this.colours[isChosen && !pen.rank ? "selection" : pen.colour];
      context.lineWidth = isStraight ? Math.min(pen.width, 1) : Math.max(pen.width, isChosen ? 1.4 : 0);
      context.lineCap = pen.dash[0] < 1 ? "round" : "butt";
      context.setLineDash(isStraight ? [] : pen.dash);
      context.stroke();
    }
    Object.assign(context, { globalAlpha: 1, lineCap: "butt" });
    context.setLineDash([]);
  }

  /** Marks a box as selected. @param {Box} box */
  halo({ x, y, width, height }) {
    this.context.globalAlpha = 0.4;
    this.rectangle({ x: x - 4, y: y - 3, width: width + 8, height: height + 6 }, 7, "selection");
    this.context.globalAlpha = 1;
  }

  /** The name of a selected switch whose box is too small for it. @param {Device} node */
  nameTag(node) {
    const { context, view } = this;
    const box = view.box(node);
    if (box.height >= 26 || !view.isVisible(node)) return;
    context.font = `600 11px ${this.family}`;
    const width = Math.min(context.measureText(node.name).width + 14, 240);
    const x = Math.min(Math.max(box.x + box.width / 2 - width / 2, 32), view.width - width - 2);
    const y = box.y + box.height + 5;
    this.rectangle({ x, y, width, height: 20 }, 5, "selection");
    this.label(node.name, [x + width / 2, y + 10], width - 10, "page", "600 11px");
  }

  /** The heading over the hosts of a spine or a core. @param {Device} node @param {Place} column */
  columnHeading(node, column) {
    const box = this.view.box(column);
    const centre = /** @type {Point} */ ([box.x + box.width / 2, box.y + box.height / 2]);
    this.boxes.push({ item: node, box });
    if (box.height > 26) this.verticalLabel(`on ${node.name}`, centre, box.height - 6, "muted", "500 10px");
    else if (box.height === 26) this.label(`on ${node.name}`, centre, box.width, "muted", "500 10px");
  }

  /** @param {Device} node */
  node(node) {
    const { context } = this;
    const box = this.view.box(node);
    const fault = node.findings.find((finding) => finding.severity !== "notice")?.severity;
    const isChosen = this.chosen.has(node);
    const tone = node.isGone ? "error" : (fault ?? (isChosen ? "selection" : undefined));
    const centre = /** @type {Point} */ ([box.x + box.width / 2, box.y + box.height / 2]);
    this.boxes.push({ item: node, box });
    if (isChosen) this.halo(box);
    if (box.height < 26) return this.rectangle(box, 1, tone ?? "muted");

    context.lineWidth = tone ? 2 : 1;
    context.setLineDash(node.isGone ? [3, 3] : []);
    this.rectangle(box, 5, "raised", tone ?? "line");
    context.setLineDash([]);
    if (box.height > box.width) this.verticalLabel(node.name, centre, box.height - 6, "text", "600 10px");
    else this.label(node.name, centre, box.width - 6, "text", `600 ${box.width > 90 ? 11.5 : box.width > 68 ? 10 : 9.5}px`);
  }

  /** @param {Link} link @param {Box} box @param {Mode} mode */
  host(link, box, mode) {
    const { context } = this;
    const pen = mode.pen(link);
    const isChosen = this.chosen.has(link) && !this.isSwitchChosen;
    this.boxes.push({ item: link, box });
    if (box.width < 40) {
      // A small box cannot show line width or dashes, so a worse state makes the box wider.
      const grow = isChosen ? 3 : Math.max(pen.rank - 1, 0);
      context.globalAlpha = pen.rank || isChosen ? 1 : pen.dash.length ? 0.2 : 0.5;
      this.rectangle({ ...box, x: box.x - grow, width: box.width + 2 * grow }, box.width > 6 ? 2 : 0, isChosen && !pen.rank ? "selection" : pen.colour);
      context.globalAlpha = 1;
      return;
    }
    if (isChosen) this.halo(box);
    context.lineWidth = Math.max(pen.width * 0.65, 1);
    context.setLineDash(pen.dash.map((length) => Math.max(length / 2, 2)));
    const far = link.ends[1]?.node;
    const severity = mode === MODES.health ? (far?.findings[0] ?? link.findings[0])?.severity : undefined;
    this.rectangle(box, 4, "page", pen.rank ? pen.colour : isChosen ? "selection" : (severity ?? "rule"));
    context.setLineDash([]);
    const name = far ? (box.width < 100 && far.host) || far.name : "unknown";
    const isNotable = pen.rank > 1 || isChosen || severity;
    this.label(name, [box.x + box.width / 2, box.y + box.height / 2], box.width - 7, isNotable ? "text" : "muted", `${isNotable ? 600 : 400} 10px`);
  }

  tierNames() {
    const { view } = this;
    const rows = view.layout.rows;
    this.rectangle({ x: 0, y: 0, width: 30, height: view.height }, 0, "stage");
    const names = rows.length === 1 ? ["SWITCHES"] : ["LEAF", "SPINE", "CORE"];
    const places = rows.map((_, row) => ({ name: names[row] ?? `T${row + 1}`, y: view.rowY(row + 1) }));
    for (const { name, y } of [...places, { name: "HOSTS", y: view.rowY(1) + 72 }]) {
      this.verticalLabel(name, [17, y], 100, "muted", "600 10px");
    }
  }
}
