// The pointer, the keys and the buttons.
/* exported listen */

/** The longest time between the clicks of a double click, in milliseconds. */
const DOUBLE_CLICK_TIME = 500;
/** How far the pointer may move during a click, in pixels. */
const CLICK_SLACK = 4;

/** How far the pointer has moved since it was pressed on the map. */
let travelled = 0;

function listen() {
  listenToDrags();
  listenToClicks();
  listenToKeys();
  listenToSearch();
  listenToControls();
}

function listenToDrags() {
  /** @type {Map<number, Point>} */
  const pressed = new Map();
  canvas.onpointerdown = (event) => {
    if (event.button !== 0) return;
    canvas.setPointerCapture(event.pointerId);
    pressed.set(event.pointerId, [event.offsetX, event.offsetY]);
    travelled = pressed.size > 1 ? Infinity : 0;
  };
  canvas.onpointermove = ({ pointerId, offsetX: x, offsetY: y }) => {
    const last = pressed.get(pointerId);
    if (!last) return hover(x, y);
    const other = [...pressed.values()].find((point) => point !== last);
    pressed.set(pointerId, [x, y]);
    travelled += Math.hypot(x - last[0], y - last[1]);
    const pinchDistance = (/** @type {Point} */ from) => Math.hypot(from[0] - (other?.[0] ?? 0), from[1] - (other?.[1] ?? 0)) || 1;
    move(() => (other ? view.zoom(pinchDistance([x, y]) / pinchDistance(last), other[0]) : view.pan(x - last[0], y - last[1])));
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => pressed.delete(event.pointerId);
  canvas.onpointerleave = () => (byId("tip").hidden = true);
  canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    const pixels = event.deltaMode ? 30 : 1;
    move(() => {
      if (event.deltaY) view.zoom(Math.exp((-event.deltaY * pixels) / (event.ctrlKey ? 100 : 400)), event.offsetX);
      view.pan(-event.deltaX * pixels, 0);
    });
  }, { passive: false });
}

/** @param {number} x @param {number} y */
function hover(x, y) {
  const [item, tip] = [itemAt(painter, x, y), byId("tip")];
  canvas.style.cursor = item ? "pointer" : "grab";
  tip.hidden = !item;
  if (!item) return;
  tip.replaceChildren(...tipOf(item));
  tip.style.left = "0";
  tip.style.left = `${Math.max(0, Math.min(x + 14, view.width - tip.offsetWidth - 6))}px`;
  tip.style.top = `${Math.min(y + 18, view.height - tip.offsetHeight - 4)}px`;
}

/**
 * A click that selects changes what is under the pointer. So the second click of a double click
 * never selects, wherever it lands. After a click on the map, it zooms to the selection.
 */
function listenToClicks() {
  /** What the last click selected with, if it did. @type {Element | undefined} */
  let selectedWith;
  const isRepeated = (/** @type {MouseEvent} */ event) => event.detail > 1 && selectedWith;
  document.addEventListener("mousedown", (event) => isRepeated(event) && event.preventDefault());
  document.addEventListener("click", (event) => {
    if (isRepeated(event)) {
      event.stopPropagation();
      if (selectedWith === canvas && selection.item) move(() => zoomTo(view, selection.item));
      return;
    }
    selectedWith = undefined;
    if (!(event.target instanceof Element)) return;
    const button = event.target.closest("button");
    if (event.target !== search) byId("results").hidden = true;
    if (event.target === canvas && travelled <= CLICK_SLACK) {
      selectedWith = canvas;
      select(itemAt(painter, event.offsetX, event.offsetY)?.key ?? "");
      const { item } = selection;
      if (item) moveLater(() => bringIntoView(view, item), DOUBLE_CLICK_TIME);
    } else if (button?.dataset.key !== undefined) {
      selectedWith = button;
      select(button.dataset.key);
      if (address) move(() => zoomTo(view, selection.item));
      // The button may be gone, and the keys must not stay in the search box.
      if (!byId("list").contains(button)) (address ? byId("details") : canvas).focus();
    } else if (button?.dataset.more) showMore(button.dataset.more);
  }, { capture: true });
}

function listenToKeys() {
  /** @type {Record<string, () => void>} */
  const moves = {
    ArrowLeft: () => view.pan(80, 0),
    ArrowRight: () => view.pan(-80, 0),
    ArrowUp: () => view.pan(0, 80),
    ArrowDown: () => view.pan(0, -80),
    "+": () => view.zoom(1.5),
    "=": () => view.zoom(1.5),
    "-": () => view.zoom(1 / 1.5),
    0: () => view.zoom(0),
  };
  document.onkeydown = (event) => {
    if (event.target === search || event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === "Escape") select("");
    else if (event.key === "/") {
      search.focus();
      search.select();
    } else if (Object.hasOwn(moves, event.key)) move(moves[event.key]);
    else return;
    event.preventDefault();
  };
}

function listenToSearch() {
  search.oninput = search.onfocus = () => {
    byId("results").hidden = !search.value.trim();
    showResults();
  };
  byId("finder").onkeydown = (event) => {
    const stops = [search, ...byId("results").querySelectorAll("button")];
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) stops[stops.findIndex((stop) => stop === event.target) + step]?.focus();
    else if (event.key === "Enter" && event.target === search) stops[1]?.click();
    else if (event.key === "Escape") {
      byId("results").hidden = true;
      canvas.focus({ preventScroll: true });
    } else return;
    event.preventDefault();
  };
}

function listenToControls() {
  const modes = byId("modes").querySelectorAll("button");
  for (const button of modes) {
    button.onclick = () => {
      mode = MODES[button.value];
      modes.forEach((other) => (other.ariaPressed = String(other === button)));
      showPanels();
    };
  }
  byId("zoom-in").onclick = () => move(() => view.zoom(2));
  byId("zoom-out").onclick = () => move(() => view.zoom(0.5));
  byId("zoom-fit").onclick = () => move(() => view.zoom(0));
  prefersDark.onchange = () => move(() => painter.readColours());
  byId("theme").onclick = () => {
    switchTheme();
    move(() => painter.readColours());
  };
}
