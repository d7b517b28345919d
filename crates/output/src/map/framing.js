// Moves the map so that what is selected can be seen.
/* exported zoomTo, bringIntoView */

/** Zooms in on `item` as far as all of it stays on the screen. @param {View} view @param {Selectable} [item] */
function zoomTo(view, item) {
  const places = item ? placesOf(item) : [];
  if (!item || !places.length) return view.zoom(0);
  const [first, last] = spanOf(places);
  const readable = 112 / places.reduce((least, place) => Math.min(least, place.room), Infinity);
  view.zoom(Math.min(readable, view.freeWidth / (last - first)) / view.scale);
  view.pan(view.middle - view.left - ((first + last) / 2) * view.scale, -view.top);
  scrollToItem(view, item);
}

/** Moves only if a part of `item` is off the screen, and only as far as needed. @param {View} view @param {Selectable} item */
function bringIntoView(view, item) {
  const places = placesOf(item);
  if (!places.length) return;
  const [first, last] = spanOf(places);
  const factor = view.freeWidth / ((last - first) * view.scale);
  if (factor < 1) view.zoom(factor);
  const pastLeft = view.middle - view.freeWidth / 2 - (view.left + first * view.scale);
  const pastRight = view.left + last * view.scale - (view.middle + view.freeWidth / 2);
  view.pan(Math.max(pastLeft, 0) - Math.max(pastRight, 0), 0);
  scrollToItem(view, item);
}

/** What should be on the screen. For a switch, that includes the other ends of its uplinks. @param {Selectable} item @returns {Place[]} */
function placesOf(item) {
  const { nodes, links } = partsOf(item);
  if (item.type === "node" && item.tier) {
    const peers = neighbours(item);
    const above = peers.filter((peer) => peer.tier > item.tier);
    return [item, ...(above.length ? above : peers)];
  }
  const ends = links.flatMap((link) => link.ends.map((end) => end.node));
  const columns = links.filter(isOnHost).flatMap((link) => link.ends[0].node.column ?? []);
  return [...[...nodes, ...ends].filter(hasBox), ...columns];
}

/** The left and right edges, in the layout's units. @param {Place[]} places */
function spanOf(places) {
  const half = (/** @type {Place} */ place) => Math.min(place.room, 2) / 2;
  return [
    places.reduce((least, place) => Math.min(least, place.x - half(place)), Infinity),
    places.reduce((most, place) => Math.max(most, place.x + half(place)), -Infinity),
  ];
}

/** Scrolls down to a host that is far down its list, or to a switch under many tiers. @param {View} view @param {Selectable} item */
function scrollToItem(view, item) {
  const { links } = partsOf(item);
  const node = item.type === "node" && item.tier ? item : links.length === 1 ? links[0].ends[0].node : undefined;
  if (!node) return;
  const index = node === item ? -1 : node.hostLinks.indexOf(links[0]);
  const { y, height } = index < 0 ? view.box(node) : view.hostBox(node, index);
  if (y + height > view.height) view.pan(0, view.height - 60 - y - height);
}
