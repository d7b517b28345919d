// Makes elements, and updates the page in place. Strings become text nodes here, and never markup.
/* exported byId, selectButton, withId, update */

/** @typedef {Node | string | false | undefined} Child */

const byId = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} tag @param {string} className @param {Child[]} children */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter((child) => child !== false && child !== undefined));
  return made;
}

/** A button that selects `item`. @param {{key: string}} item @param {string} className @param {Child[]} children */
function selectButton(item, className, ...children) {
  const button = element("button", className, ...children);
  button.dataset.key = item.key;
  return button;
}

/** Lets `update` recognise an element whose siblings come and go. @param {string} id @param {HTMLElement} made */
function withId(id, made) {
  made.dataset.id = id;
  return made;
}

/**
 * Makes the children of `parent` look like `children`. Elements that are already there are kept,
 * and so the focus, the selected text and the scroll position stay. Event handlers are not copied.
 * @param {Node} parent @param {(Node | string)[]} children
 */
function update(parent, children) {
  const present = Map.groupBy([...parent.childNodes].reverse(), identityOf);
  const wanted = children.map((child) => {
    const fresh = typeof child === "string" ? new Text(child) : child;
    const kept = present.get(identityOf(fresh))?.pop();
    if (kept instanceof Text) updateText(kept, fresh.textContent ?? "");
    else if (kept instanceof Element && fresh instanceof Element) updateElement(kept, fresh);
    return kept ?? fresh;
  });
  for (const leftOver of [...present.values()].flat()) leftOver.remove();

  let next = parent.firstChild;
  for (const child of wanted) {
    // Moving an element takes its focus and selection away, so the elements before it move instead.
    if (child !== next && child.parentNode === parent && isInUse(child)) {
      while (next && next.nextSibling !== child) next.nextSibling?.remove();
      next?.remove();
      next = child.nextSibling;
    } else if (child === next) next = child.nextSibling;
    else parent.insertBefore(child, next);
  }
}

/** @param {Node} node */
function identityOf(node) {
  return node instanceof HTMLElement ? `${node.tagName} ${node.dataset.id ?? node.dataset.key ?? ""}` : "text";
}

/** @param {Node} node */
function isInUse(node) {
  return node.contains(document.activeElement) || Boolean(getSelection()?.containsNode(node, true));
}

/** @param {Element} kept @param {Element} fresh */
function updateElement(kept, fresh) {
  if (kept.isEqualNode(fresh)) return;
  for (const name of kept.getAttributeNames()) if (!fresh.hasAttribute(name)) kept.removeAttribute(name);
  for (const { name, value } of fresh.attributes) kept.setAttribute(name, value);
  update(kept, [...fresh.childNodes]);
}

/** Replaces only the part that differs, so that a selection around that part stays. @param {Text} kept @param {string} text */
function updateText(kept, text) {
  const old = kept.data;
  if (old === text) return;
  const shorter = Math.min(old.length, text.length);
  let head = 0;
  while (head < shorter && old[head] === text[head]) head++;
  let tail = 0;
  while (head + tail < shorter && old.at(-1 - tail) === text.at(-1 - tail)) tail++;
  kept.insertData(head, text.slice(head, text.length - tail));
  kept.deleteData(text.length - tail, old.length - head - tail);
}
