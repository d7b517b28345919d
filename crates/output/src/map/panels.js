// What surrounds the map: the heading, the list of findings, the legend and the tooltip.
/* exported FINDINGS_AT_ONCE, summaryOf, severityCountsOf, findingsOf, legendOf, tipOf */

const FINDINGS_AT_ONCE = 200;

/** @param {Data} data */
function summaryOf({ summary, source, scope, taken }) {
  const routers = summary.routers ? [counted(summary.routers, "router")] : [];
  const parts = [counted(summary.switches, "switch"), counted(summary.adapters, "adapter"), ...routers, counted(summary.links, "link")];
  const time = taken ? `, read ${timeText(taken)}` : "";
  const checked = scope ? [element("b", "", `Scope: ${scope}.`), " Whole fabric: "] : [];
  return [...checked, element("b", "", parts.join(" · ")), ` ${source}${time}`];
}

/** @param {Fabric} fabric */
function severityCountsOf({ findings }) {
  return ["error", "warning", "notice"].flatMap((severity) => {
    const count = findings.filter((finding) => finding.severity === severity).length;
    return count ? element("span", severity, counted(count, severity)) : [];
  });
}

/** @param {Finding} finding @param {Selectable} [selected] */
function card(finding, selected) {
  const isSilenced = finding.until !== undefined;
  const reason = finding.reason ? `: ${finding.reason}` : "";
  const button = selectButton(finding, `finding ${isSilenced ? "notice" : finding.severity}`,
    element("span", "badge", isSilenced ? "–" : finding.number < 1000 ? String(finding.number) : ""),
    element("span", "kind", `${finding.severity} · ${finding.code}`),
    element("span", "place", titleOf(finding)),
    element("span", "muted", isSilenced ? `silenced until ${finding.until}${reason}` : finding.message));
  button.ariaCurrent = finding === selected ? "true" : null;
  return button;
}

/** @param {Unchecked} unchecked */
function uncheckedLine({ what, why, remedy }) {
  return element("p", why === null ? "remark muted" : "remark", `${what} (${[why, remedy].filter(Boolean).join("; ")})`);
}

/** @param {Fabric} fabric @param {Record<string, number>} lengths how many cards each list shows @param {Selectable} [selected] */
function findingsOf({ findings, silenced, data: { unchecked } }, lengths, selected) {
  /** @type {(list: string, all: Finding[]) => HTMLElement[]} */
  const cards = (list, all) => {
    const shown = all.slice(0, lengths[list]).map((finding) => card(finding, selected));
    const more = withId(list, element("button", "link", `Show more (${(all.length - shown.length).toLocaleString("en")} left)`));
    more.dataset.more = list;
    return shown.length < all.length ? [...shown, more] : shown;
  };
  const verdict = unchecked.some(({ why }) => why !== null)
    ? element("p", "clear incomplete", "No fault was found, but the check is incomplete.")
    : element("p", "clear", "✓ Nothing wrong was found.");
  return [
    ...(findings.length ? cards("findings", findings) : [withId("verdict", verdict)]),
    ...(unchecked.length ? [element("h3", "", "Not checked"), ...unchecked.map(uncheckedLine)] : []),
    ...(silenced.length ? [element("h3", "", "Silenced"), ...cards("silenced", silenced)] : []),
  ];
}

/** @param {Mode} mode @param {Fabric} fabric @param {boolean} hasSelection */
function legendOf(mode, { links, data }, hasSelection) {
  const used = new Set(links.map((link) => mode.pen(link)));
  const pens = mode.pens.filter((pen, index) => index === 0 || pen.rank || used.has(pen));
  const keys = [...pens, ...(hasSelection ? [pen("Selected", "selection", 2, 0)] : [])].map(({ label, colour, width, dash }) => {
    const sample = element("i", "");
    sample.style.borderTop = `${Math.ceil(width)}px ${dash.length ? (dash[0] < 3 ? "dotted" : "dashed") : "solid"} var(--${colour})`;
    return element("span", "", sample, label);
  });
  // Without an interval, only the suspect links have rates.
  const read = links.filter((link) => !link.isSkipped);
  const withRates = read.filter((link) => link.ends.some((end) => end.port.seconds));
  const lacksRates = mode !== MODES.health && withRates.length * 2 <= read.length;
  const remedy = data.refresh ? "Rates appear after the second sweep." : "For the rates of all links, use --interval or --since.";
  const hint = lacksRates ? remedy : !hasSelection && "Drag to pan · scroll to zoom";
  return hint ? [...keys, element("span", "hint", hint)] : keys;
}

/** @param {Selectable} item */
function tipOf(item) {
  const facts = item.type !== "link" ? [] : [
    item.isLost ? "lost" : item.ends[0].port.rate,
    !item.isLost && !item.isChecked && "not fully checked",
    item.utilisation !== null && `${percent(item.utilisation)} used`,
    item.errorRate && `${scaled(item.errorRate, "errors")}/s`,
  ];
  const codes = (item.type === "finding" ? [item] : item.findings).map((finding) => finding.code);
  return [element("b", "", titleOf(item)), element("div", "muted", [...facts, ...codes].filter(Boolean).join(" · "))];
}
