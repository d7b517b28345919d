// The list under the search box: what the text names exactly, and then the names that contain it.
/* exported resultsOf */

const MAX_RESULTS = 30;

/** @param {string} query @param {Fabric} fabric */
function resultsOf(query, fabric) {
  const { item, note } = lookUp(query, fabric);
  const members = item?.type !== "group" ? [] : splitPort(query)[1] ? item.links : item.nodes;
  const exact = !item || (item.type === "group" && !item.isHost) ? [] : [item];
  const all = [...exact, ...members, ...similarTo(query, fabric)];
  const found = [...new Map(all.map((one) => [one.key, one])).values()];
  const rows = found.slice(0, MAX_RESULTS).map((one) => selectButton(one, "", titleOf(one), element("small", "muted", resultFacts(one))));
  const rest = found.length - rows.length;
  if (!found.length) return [element("p", "muted", note)];
  return rest ? [...rows, element("p", "muted", `and ${rest.toLocaleString("en")} more`)] : rows;
}

/** The nodes that have each word in a name, or the text in a GUID. With `:PORT`, that port of each. @param {string} query @param {Fabric} fabric */
function similarTo(query, fabric) {
  const [name, port] = splitPort(query.replace(/:$/, ""));
  const wanted = plainName(name);
  const words = wanted.split(" ");
  const fits = (/** @type {Device} */ node) =>
    namesOf(node).some((own) => words.every((word) => own.includes(word)))
    || (wanted.length > 5 && [node, ...node.addresses].some(({ guid }) => guid?.includes(wanted)));
  return fabric.nodes.filter(fits).sort(byName).flatMap((node) => {
    const number = port ? portNumber(node, port, fabric.data) : 0;
    return number === undefined ? [] : [number ? portOf(node, number, fabric) : node];
  });
}

/** @param {Selectable} item */
function resultFacts(item) {
  if (item.type === "finding") return `${item.severity} · ${item.code}`;
  if (item.type === "group") return `host · ${counted(item.nodes.length, "adapter")}`;
  if (item.type === "link") return item.isDown ? "port without a link" : item.isLost ? "lost link" : "link";
  const leaf = !item.tier && item.links[0] && otherEnd(item.links[0], item);
  return `${item.isGone ? "gone · " : ""}${leaf ? `on ${endName(leaf)}` : `${item.kind} · ${item.guid}`}`;
}
