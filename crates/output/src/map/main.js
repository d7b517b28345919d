// Holds the page's state, and starts the page. The selection is kept in the address, so that it can
// be shared and Back returns to the previous one.
/* exported select, showMore, moveLater */

const canvas = /** @type {HTMLCanvasElement} */ (byId("map"));
const search = /** @type {HTMLInputElement} */ (byId("search"));
let fabric = buildFabric(readData(document));
// eslint-disable-next-line prefer-const -- the buttons in input.js change it
let mode = MODES.health;
/** What follows the `#`, decoded, and what that names in the present fabric. */
let address = "";
/** @type {Found} */
let selection = {};
/** How many cards each list shows. @type {Record<string, number>} */
const listLengths = { findings: FINDINGS_AT_ONCE, silenced: FINDINGS_AT_ONCE };
let isPaintDue = false;
let pendingMove = 0;

restoreTheme();
const view = new View(layOut(fabric));
const painter = new Painter(canvas, view);

function repaint() {
  if (isPaintDue) return;
  isPaintDue = true;
  requestAnimationFrame(() => {
    isPaintDue = false;
    painter.paint(fabric, mode, selection.item);
  });
}

function resize() {
  const panel = byId("details");
  const isBeside = !panel.hidden && panel.offsetLeft > canvas.getBoundingClientRect().left;
  view.resize(canvas.clientWidth, canvas.clientHeight, isBeside ? panel.offsetWidth : 0);
  repaint();
}

/** @param {() => void} change */
function move(change) {
  clearTimeout(pendingMove);
  change();
  byId("tip").hidden = true;
  repaint();
}

/** Any other move or selection cancels this one. @param {() => void} change @param {number} milliseconds */
function moveLater(change, milliseconds) {
  pendingMove = setTimeout(() => move(change), milliseconds);
}

function showTitle() {
  const errors = fabric.findings.filter((finding) => finding.severity === "error").length;
  const state = !byId("stale").hidden ? "out of date" : errors > 0 && counted(errors, "error");
  document.title = state ? `ibscope: ${state}` : "ibscope";
}

function showResults() {
  update(byId("results"), byId("results").hidden ? [] : resultsOf(search.value.trim(), fabric));
}

function showDetails() {
  byId("details").hidden = !address;
  update(byId("details"), address ? detailsOf(selection, fabric) : []);
}

function showPanels() {
  showTitle();
  update(byId("summary"), summaryOf(fabric.data));
  update(byId("tally"), severityCountsOf(fabric));
  update(byId("list"), findingsOf(fabric, listLengths, selection.item));
  update(byId("legend"), legendOf(mode, fabric, Boolean(selection.item)));
  showDetails();
  resize();
}

/** @param {string} list */
function showMore(list) {
  listLengths[list] += FINDINGS_AT_ONCE;
  showPanels();
}

/** @param {string} text */
function showAddress(text) {
  clearTimeout(pendingMove);
  address = text.trim();
  selection = lookUp(address, fabric);
  byId("results").hidden = byId("tip").hidden = true;
  byId("details").replaceChildren();
  showPanels();
  byId("list").querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
}

/** Selects what `key` names, as a new step in the browser's history. @param {string} key */
function select(key) {
  if (key === address) return;
  history.replaceState(view.position, "");
  history.pushState(null, "", key ? `#${encodeURI(key.toWellFormed())}` : location.href.split("#")[0]);
  showAddress(key);
}

/** Undoes percent-encoding. A percent sign that encodes nothing may be part of a name, and stays. @param {string} text */
function decoded(text) {
  return text.replace(/(%[\da-f]{2})+/gi, (encoded) => {
    try {
      return decodeURIComponent(encoded);
    } catch {
      return encoded;
    }
  });
}

/** @param {Position | null} position where the map was when this step of the history was left */
function followAddress(position) {
  showAddress(decoded(location.hash.slice(1)));
  move(() => (position ? (view.position = position) : zoomTo(view, selection.item)));
}

/** @param {Data} data */
function showSweep(data) {
  fabric = buildFabric(data);
  view.layout = layOut(fabric);
  selection = lookUp(address, fabric);
  expireHistory();
  showPanels();
  showResults();
}

/** @param {number} seconds @param {string} problem */
function showAge(seconds, problem) {
  update(byId("age"), [`Read ${durationText(Math.floor(seconds))} ago`]);
  update(byId("stale"), problem ? [`These figures are out of date: ${problem}.`] : []);
  byId("stale").hidden = !problem;
  document.body.classList.toggle("stale", Boolean(problem));
  showTitle();
}

listen();
followAddress(null);
window.onpopstate = (event) => followAddress(event.state);
new ResizeObserver(resize).observe(canvas);
if (fabric.data.refresh) new Follower(fabric.data.refresh, showSweep, showAge).start();
