// Describes elements, and makes the document match a description with the fewest changes, so that
// focus, selection and scroll outlast an update. A string only ever becomes a text node.

const SVG = "http://www.w3.org/2000/svg";

/** @type {WeakMap<Node, Tag>} */
const drawn = new WeakMap();

/**
 * Describes an element. Props are attributes, except for `on…` (a handler), `value` (that of a
 * field), `vars` (CSS variables), `key` (identity among siblings) and `after` (called with the
 * element each time that it is drawn).
 * @param {string} selector A name and any classes, as in `a.button.primary`.
 * @param {Props} [props]
 * @param {...Child} children
 * @returns {Tag}
 */
export function h(selector, props = {}, ...children) {
  const [name, ...classes] = selector.split(".");
  const all = [...classes, props.class].filter(Boolean).join(" ");
  return { name, props: { ...props, class: all || null }, children: flatten(children) };
}

/**
 * A child that is absent keeps its place as an empty text, so its siblings keep theirs.
 * @param {Child} child
 * @returns {(Tag | string)[]}
 */
function flatten(child) {
  if (Array.isArray(child)) return child.flatMap(flatten);
  if (child === false || child === null || child === undefined) return [""];
  return [typeof child === "number" ? String(child) : child];
}

/** @param {Element} parent @param {Child} content */
export function render(parent, content) {
  patchChildren(parent, flatten(content));
}

/**
 * Children without a key are matched by their order among those that have none.
 * @param {(Tag | string)[]} children
 */
function identities(children) {
  const seen = new Map();
  return children.map((child) => {
    const isText = typeof child === "string";
    const key = isText ? undefined : child.props.key;
    const turn = seen.get(key) ?? 0;
    seen.set(key, turn + 1);
    return `${isText ? "" : child.name} ${turn} ${key}`;
  });
}

/** @param {Element} parent @param {(Tag | string)[]} children */
function patchChildren(parent, children) {
  const nodes = [...parent.childNodes];
  const before = identities(nodes.map((node) => drawn.get(node) ?? ""));
  const existing = new Map(before.map((identity, index) => [identity, nodes[index]]));
  const wanted = identities(children);
  const kept = new Set(wanted);
  for (const [identity, node] of existing) if (!kept.has(identity)) node.remove();

  let next = parent.firstChild;
  children.forEach((child, index) => {
    const node = existing.get(wanted[index]) ?? create(parent, child);
    // A node that is moved loses the focus, so the others move around it.
    if (node === next || node.contains(document.activeElement)) next = node.nextSibling;
    else parent.insertBefore(node, next);
    if (typeof child !== "string") patch(/** @type {HTMLElement} */ (node), child);
    else if (node.nodeValue !== child) node.nodeValue = child;
  });
}

/** @param {Element} parent @param {Tag | string} child @returns {ChildNode} */
function create(parent, child) {
  if (typeof child === "string") return document.createTextNode(child);
  const isSvg = child.name === "svg" || parent.namespaceURI === SVG;
  return isSvg ? document.createElementNS(SVG, child.name) : document.createElement(child.name);
}

/** @param {HTMLElement} element @param {Tag} tag */
function patch(element, tag) {
  const old = drawn.get(element);
  if (old === tag) return;
  drawn.set(element, tag);
  // A list needs its options before its value.
  patchChildren(element, tag.children);
  for (const name of Object.keys({ ...old?.props, ...tag.props })) {
    if (old?.props[name] !== tag.props[name]) setProp(element, name, tag.props[name]);
  }
  if (typeof tag.props.after === "function") tag.props.after(element);
}

/** @param {HTMLElement} element @param {string} name @param {unknown} value */
function setProp(element, name, value) {
  if (name === "key" || name === "after") return;
  if (name === "vars") {
    for (const [variable, setting] of Object.entries(value ?? {})) {
      element.style.setProperty(`--${variable}`, String(setting));
    }
  } else if (name.startsWith("on")) {
    Reflect.set(element, name, value ?? null);
  } else if (name === "value" && element.localName !== "option") {
    if (element !== document.activeElement) Reflect.set(element, name, value ?? "");
  } else if (value === false || value === null || value === undefined) {
    element.removeAttribute(name);
  } else {
    element.setAttribute(name, value === true ? "" : String(value));
  }
}

/** The value of the field that an event came from. @param {Event} event */
export function valueOf(event) {
  return /** @type {HTMLInputElement} */ (event.target).value;
}

/** An element of index.html. @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}
