// The table of a link's two ends: states, counters, lanes and modules.
/* exported bothEnds */

/** @param {number} share @param {string} [className] */
function meter(share, className = "") {
  const bar = element("i", "");
  bar.style.width = `${Math.min(Math.max(share, 0), 1) * 100}%`;
  return element("span", `meter ${className}`, bar);
}

/** Two tables: what shows a fault at a glance, and the details. @param {Link} link @param {Counter[]} counters */
function bothEnds({ ends, isLost, isDown }, counters) {
  /** A row, if either end has something for it. @type {(name: string, cell: (port: PortData) => Child | Child[], hint?: string) => HTMLElement[]} */
  const row = (name, cell, hint = "") => {
    const cells = ends.map(({ port }) => [cell(port)].flat().filter(Boolean));
    const heading = Object.assign(element("th", "", name), { title: hint });
    return cells.flat().length ? [withId(name, element("tr", "", heading, ...cells.map((cell) => element("td", "", ...(cell.length ? cell : ["–"])))))] : [];
  };
  /** @type {(name: string, rows: HTMLElement[][]) => HTMLElement[]} */
  const section = (name, rows) => {
    const heading = Object.assign(element("th", "", element("h3", "", name)), { colSpan: ends.length + 1 });
    return rows.flat().length ? [element("tr", "", heading), ...rows.flat()] : [];
  };
  /** @type {(value: number | undefined, bound?: string) => Child | Child[]} */
  const share = (value, bound = "") => value !== undefined && [bound + percent(value), meter(value)];
  const seconds = Math.max(...ends.map(({ port }) => port.seconds ?? 0));
  const hasPlanes = ends.some(({ port }) => port.planes);
  const planes = hasPlanes ? Array.from({ length: MAX_PLANES }, (_, index) => index + 1) : [];
  const laneCount = hasPlanes ? 0 : Math.max(...ends.map(({ port }) => port.fec?.lanes.length ?? 0));
  const lanes = Array.from({ length: laneCount }, (_, lane) => lane);
  const hasCounted = (/** @type {number} */ index) => ends.some(({ port }) => port.values?.[index]);
  /** @type {(test: (counter: Counter, index: number) => boolean) => HTMLElement[][]} */
  const counterRows = (test) => counters.map((counter, index) => {
    const name = counter.name.replace(/^port_/, "").replaceAll("_", " ");
    return test(counter, index) ? row(name, (port) => reading(port, counter, index), `${counter.name}: ${counter.meaning}`) : [];
  });

  /** @type {(id: string, rows: HTMLElement[]) => HTMLElement} */
  const table = (id, rows) => {
    const names = ends.map((end) => element("th", "", selectButton(end.node, "link", endName(end))));
    const head = element("thead", "", element("tr", "", element("th", ""), ...names));
    return withId(id, element("table", "", rows.length > 0 && head, element("tbody", "", ...rows)));
  };
  return [
    table("overview", [
      ...row("State", (port) => port.state ?? (isDown ? "no link is known" : port.lost && "gone")),
      ...row(isLost ? "Last rate" : "Rate", (port) => !isDown && port.rate),
      ...row("LID", (port) => port.lid?.toString()),
      ...row("Last went down", (port) => port.last_down),
      ...row("Other end", (port) => port.silent),
      ...row("Counters", (port) => (port.unread ? `unknown (${port.unread})` : !port.values && !port.lost && "not read")),
      ...section(seconds ? `Errors, and ▲ new in ${durationText(seconds)}` : "Errors", counterRows((counter, index) => counter.error && hasCounted(index))),
      ...section("Planes, with raw bit error rates", planes.map((plane) => row(`Plane ${plane}`, (port) => port.planes && planeCell(port.planes, plane, counters)))),
      ...section(`Load over ${durationText(seconds)}`, [
        row("Sending", (port) => share(port.sent)),
        row("Receiving", (port) => share(port.received)),
        row("Waiting to send", (port) => share(port.wait?.[0], port.wait?.[1] ? "" : "≥ ")),
      ]),
    ]),
    table("details", [
      ...section("Lanes, as received", [
        row("FEC mode", (port) => port.fec?.mode),
        row("Raw bit error rate", ({ fec, lost }) => (fec?.ber ? ratioText(fec.ber) : !lost && element("span", "muted", fec?.why ?? "not measured"))),
        ...lanes.map((lane) => row(`Lane ${lane}`, ({ fec }) => laneCell(fec?.lanes ?? [], lane))),
        row("Effective bit error rate", ({ fec }) => fec?.effective && ratioText(fec.effective), "after FEC"),
        row("Symbol bit error rate", ({ fec }) => fec?.symbol && ratioText(fec.symbol), "after FEC and retransmission"),
        row("Blocks sent again", ({ fec }) => fec?.resent && ratioText(fec.resent)),
        row("Uncorrectable blocks", ({ fec }) => fec?.lost !== undefined && count(fec.lost, fec.newly_lost)),
      ]),
      ...section("Cable", [
        row("Module", ({ module }) => module?.make),
        row("Serial", ({ module }) => module?.serial),
        row("Length", ({ module }) => module?.metres !== undefined && `${module.metres} m`),
        row("Temperature", ({ module }) => module?.celsius !== undefined && `${module.celsius.toFixed(1)} °C`),
        row("Light received", ({ module }) => opticalPowerText(module?.receives)),
        row("Light sent", ({ module }) => opticalPowerText(module?.sends)),
      ]),
      ...section("Traffic", counterRows((counter) => !counter.error)),
      ...section("Errors at zero", counterRows((counter, index) => counter.error && !hasCounted(index))),
    ]),
  ];
}

/** @param {number[]} [lanes] */
function opticalPowerText(lanes) {
  return lanes && `${lanes.map((dbm) => dbm.toFixed(1)).join(", ")} dBm`;
}

/** The bar spans error rates from 1e-15 to 1e-3. @param {Ratio[]} lanes @param {number} lane @returns {Child | Child[]} */
function laneCell(lanes, lane) {
  if (!lanes[lane]) return false;
  const [value, isSeen] = lanes[lane];
  const standsOut = isSeen && lanes.length > 1 && lanes.every(([other], index) => index === lane || value >= 100 * other);
  return [
    element("span", standsOut ? "rising" : "", `${standsOut ? "▲ " : ""}${ratioText(lanes[lane])}`),
    meter(isSeen ? (Math.log10(value) + 15) / 12 : 0, standsOut ? "error" : ""),
  ];
}

/** @param {PortData[]} planes @param {number} number @param {Counter[]} counters @returns {Child | Child[]} */
function planeCell(planes, number, counters) {
  const plane = planes.find((other) => other.plane === number);
  if (!plane) return element("span", "muted", "no link");
  if (plane.lost) return element("span", "rising", "lost");
  const measured = planes.filter((other) => !other.lost && other.fec?.ber);
  const rates = measured.flatMap(({ fec }) => (fec?.ber ? [fec.ber] : []));
  const errors = newErrors(plane, counters);
  return [
    ...[laneCell(rates, measured.indexOf(plane)) || element("span", "muted", "not measured")].flat(),
    errors > 0 && element("small", "rising", `▲ ${counted(errors, "error")}`),
  ];
}

/** @param {number} value @param {number | null} [rise] @returns {Child[]} */
function count(value, rise) {
  return [
    element("span", value ? "" : "muted", value.toLocaleString("en")),
    rise ? element("small", "rising", `▲ ${rise.toLocaleString("en")}`) : false,
  ];
}

/** @param {PortData} port @param {Counter} counter @param {number} index @returns {Child | Child[]} */
function reading({ values, changes, saturated, seconds }, counter, index) {
  const [value, change] = [values?.[index] ?? null, changes?.[index] ?? null];
  if (value === null) return false;
  const isSaturated = saturated?.includes(index);
  const note = isSaturated && element("small", "muted", "saturated");
  if (counter.error) return [...count(value, change), note];
  const rate = change !== null && seconds && !isSaturated && (counter.words ? scaled((change * 32) / seconds, "b/s") : scaled(change / seconds, "/s"));
  return [counter.words ? scaled(value * 4, "B") : scaled(value, ""), note, rate ? element("small", "muted", rate) : false];
}
