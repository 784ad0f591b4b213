// What surrounds every page: the navigation, the token, the theme and the state of the connection.

import { go, hereWith, parseAddress, signInAddress } from "../lib/addresses.js";
import { byId, h, valueOf } from "../lib/dom.js";
import { chooseNamespace, namespace, token } from "../lib/session.js";
import { otherTheme, toggleTheme } from "../lib/theme.js";
import { icon } from "./icons.js";

/** A label, an icon, and the sections under it. @type {[string, import("./icons.js").IconName, string[]][]} */
const ENTRIES = [
  ["Overview", "overview", [""]],
  ["Jobs", "job", ["jobs", "run"]],
  ["Allocations", "allocation", ["allocations"]],
  ["Nodes", "node", ["nodes", "clients"]],
  ["Storage", "volume", ["storage", "volumes"]],
];

/**
 * @param {{ place: string, outage: string, namespaces: string[], hasAcls: boolean, isLive: boolean, redraw(): void }} state
 * @param {Child} content
 */
export function shell({ place, outage, namespaces, hasAcls, isLive, redraw }, content) {
  return [
    h("button.skip", { onclick: () => byId("main").focus() }, "Skip to the content"),
    h(
      "header.sidebar",
      {},
      h("a.brand", { href: "/ui/" }, h("img", { src: "/ui/static/icon.svg", alt: "" }), "Tentpeg"),
      navigation(),
      namespacePicker(namespaces),
      h(
        "div.tools",
        {},
        connection(outage, isLive),
        (hasAcls || token() !== null) &&
          h("a", { href: signInAddress() }, icon("key"), h("span", {}, token()?.name ?? "Sign in")),
        themeButton(redraw),
      ),
    ),
    h(
      "main",
      { id: "main", tabindex: -1 },
      h(
        "div.outage",
        { role: "alert" },
        outage &&
          h(
            "p",
            {},
            icon("warn"),
            h(
              "span",
              {},
              h("strong", {}, "Connection lost. "),
              "This page may be out of date, and reconnects by itself. ",
              outage,
            ),
          ),
      ),
      h("div.page", { key: place }, content),
    ),
  ];
}

function navigation() {
  const section = parseAddress()?.section ?? "";
  const links = ENTRIES.map(([label, shape, sections]) =>
    h(
      "a",
      { href: `/ui/${sections[0]}`, "aria-current": sections.includes(section) && "page" },
      icon(shape),
      label,
    ),
  );
  return h("nav", { "aria-label": "Sections" }, links);
}

/** @param {string[]} known */
function namespacePicker(known) {
  const names = [...new Set(["*", ...known, namespace()])];
  /** @param {Event} event */
  const onchange = (event) => {
    chooseNamespace(valueOf(event));
    go(hereWith({ page: null }), { replace: true });
  };
  const options = names.map((name) =>
    h("option", { key: name, value: name }, name === "*" ? "All namespaces" : name),
  );
  const hasChoice = names.length > 2 || namespace() !== "*";
  // A choice opens the page anew, which would lose an edit. The editor has a field of its own.
  const isEditing = parseAddress()?.section === "run";
  return (
    hasChoice &&
    !isEditing &&
    h(
      "label.namespace",
      {},
      h("span", {}, "Namespace"),
      h("select", { value: namespace(), onchange }, options),
    )
  );
}

/** @param {string} outage @param {boolean} isLive */
function connection(outage, isLive) {
  const [shape, label, title] = outage
    ? /** @type {const} */ (["warn", "Reconnecting", outage])
    : isLive
      ? /** @type {const} */ (["good", "Live", "Changes show as they happen"])
      : /** @type {const} */ (["busy", "Polling", "This page asks again every few seconds"]);
  return h("p.connection", { class: shape, title }, icon(shape), h("span", {}, label));
}

/** @param {() => void} redraw */
function themeButton(redraw) {
  const onclick = () => {
    toggleTheme();
    redraw();
  };
  const other = otherTheme();
  return h(
    "button.theme",
    { onclick },
    icon(other),
    h("span", {}, other === "dark" ? "Dark theme" : "Light theme"),
  );
}
