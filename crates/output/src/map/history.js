// A link's events and daily trend, which the server is asked for when the link is selected.
/* exported historyOf, expireHistory */

/**
 * @typedef {{date: string, errors: number, link_downs: number, raw_ber: number | null}} Day
 * @typedef {{events: {time: string, after: string | null, kind: string, message: string}[],
 *   trends: {port: PortName, days: Day[]}[]}} Timeline
 */

const EVENTS_SHOWN = 20;
const DAYS_SHOWN = 30;
/** The time limit of a request. */
const HISTORY_SECONDS = 20;

/**
 * The history that was asked for last. It stays on the page while a later sweep's history loads.
 * @type {{target: string, isExpired: boolean, timeline?: Timeline, error?: string}}
 */
let lastHistory = { target: "", isExpired: true };

function expireHistory() {
  lastHistory.isExpired = true;
}

/** @param {Link} link */
function historyOf({ ends }) {
  const end = ends.find(({ node }) => !node.sharesGuid);
  if (!end) return false;
  const target = `${end.node.guid}:${end.port.number}`;
  if (lastHistory.target !== target) lastHistory = { target, isExpired: true };
  if (lastHistory.isExpired) loadHistory(lastHistory);
  const { timeline, error } = lastHistory;
  const parts = error ? [element("p", "muted", `The history could not be read: ${error}`)]
    : timeline ? [...timeline.trends.flatMap(trendCharts), ...eventList(timeline)] : [element("p", "muted", "Loading…")];
  return withId("history", element("div", "history", element("h3", "", "History"), ...parts));
}

/** @param {typeof lastHistory} wanted */
async function loadHistory(wanted) {
  wanted.isExpired = false;
  try {
    const query = new URLSearchParams({ target: wanted.target, last: String(EVENTS_SHOWN) });
    wanted.timeline = JSON.parse((await ask(`api/v1/events?${query}`, HISTORY_SECONDS)).text);
    wanted.error = undefined;
  } catch (error) {
    wanted.error = /** @type {Error} */ (error).message;
  }
  if (wanted === lastHistory) showDetails();
}

/** The newest event comes first. @param {Timeline} timeline */
function eventList({ events }) {
  const lines = [...events].reverse().map(({ time, after, kind, message }) => {
    const when = element("span", "muted", `${timeText(time)} · ${kind}`);
    when.title = after ? `between ${timeText(after)} and ${timeText(time)}` : "";
    return withId(`${time} ${kind}`, element("p", "event", when, element("br", ""), message));
  });
  return lines.length ? lines : [element("p", "muted", "No event has been recorded.")];
}

/** @param {Timeline["trends"][number]} trend */
function trendCharts({ port, days: allDays }) {
  const days = allDays.slice(-DAYS_SHOWN);
  if (days.length < 2) return [];
  /** @type {(title: string, height: (day: Day) => number, value: (day: Day) => string) => HTMLElement[]} */
  const chart = (title, height, value) => {
    const bars = days.map((day) => {
      const bar = Object.assign(element("i", ""), { title: `${day.date}: ${value(day)}` });
      bar.style.height = `${Math.min(Math.max(height(day), 0), 1) * 100}%`;
      return bar;
    });
    return [element("p", "muted", `${title} at ${port.name}:${port.port}, by day since ${days[0].date}`), element("div", "trend", ...bars)];
  };
  const mostErrors = Math.max(0, ...days.map((day) => day.errors));
  const highestRate = Math.max(0, ...days.map((day) => day.raw_ber ?? 0));
  return [
    ...(mostErrors ? chart(`Errors (up to ${mostErrors.toLocaleString("en")})`, (day) => day.errors / mostErrors, (day) => counted(day.errors, "error")) : []),
    // The bars span four orders of magnitude.
    ...(highestRate ? chart(`Raw BER (up to ${highestRate.toExponential(1)})`,
      (day) => (day.raw_ber ? 1 + Math.log10(day.raw_ber / highestRate) / 4 : 0),
      (day) => day.raw_ber?.toExponential(1) ?? "not measured") : []),
  ];
}
