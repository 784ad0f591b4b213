// The frames that every page is made of.

import { allocAddress, jobAddress, nodeAddress } from "../lib/addresses.js";
import { h } from "../lib/dom.js";
import { ago, capitalized, clock, shortId, toDate } from "../lib/format.js";
import { icon } from "./icons.js";

/** @param {string} href @param {...Child} content */
export const link = (href, ...content) => h("a", { href }, content);

/** @param {...Child} content */
export const muted = (...content) => h("span.muted", {}, content);

/** @param {Child} text */
export const mono = (text) => h("span.mono", {}, text);

/** @param {string} id */
export const allocLink = (id) => link(allocAddress(id), mono(shortId(id)));

/** @param {{ JobID: string, Namespace: string }} owner */
export const jobLink = ({ JobID, Namespace }) => link(jobAddress(JobID, Namespace), JobID);

/** @param {{ NodeID: string, NodeName: string }} node */
export const nodeLink = ({ NodeID, NodeName }) =>
  NodeID && link(nodeAddress(NodeID), NodeName || shortId(NodeID));

/** @param {string} label @param {() => unknown} onclick */
export const button = (label, onclick, kind = "") =>
  h("button.button", { type: "button", class: kind, onclick }, label);

/** @param {Api.Time} time */
export function when(time, show = ago) {
  const date = toDate(time);
  return (
    date && h("time", { datetime: date.toISOString(), title: date.toLocaleString() }, show(date))
  );
}

const CODE_OR_TIME = /(\(?`[^`]+`[).,;:]*|\d{4}-\d\d-\d\dT[\d:.]+Z)/;

/** Words of the server's, which puts commands in backticks and times in UTC. @param {string} text */
export function prose(text) {
  return text.split(CODE_OR_TIME).map((part, index) => {
    if (index % 2 === 0) return part;
    const [before, code, after] = part.split("`");
    if (code === undefined) return when(part, clock) ?? part;
    return h("span.command", {}, before, h("code", {}, code), after);
  });
}

/** The same, with a capital unless it begins with a path or an id. @param {string} text */
export const sentence = (text) => prose(/^[a-z]+([ ,:]|$)/.test(text) ? capitalized(text) : text);

/**
 * @param {string} title
 * @param {{ trail?: Child[], status?: Child, about?: Child, actions?: Child }} [parts]
 */
export function heading(title, { trail, status, about, actions } = {}) {
  return h(
    "header.heading",
    { key: "heading" },
    trail &&
      h(
        "nav.trail",
        { "aria-label": "Breadcrumb" },
        trail.map((step) => h("span", {}, step)),
      ),
    h(
      "div.heading-line",
      {},
      h("div.heading-title", {}, h("h1", {}, title), status),
      actions && h("div.actions", {}, actions),
    ),
    about && h("p.muted", {}, about),
  );
}

/** @param {string} current @param {(tab: string) => string} address @param {Record<string, string>} labels */
export function tabs(current, address, labels) {
  const links = Object.entries(labels).map(([tab, label]) =>
    h("a", { href: address(tab), "aria-current": tab === current && "page" }, label),
  );
  return h("nav.tabs", { key: "tabs", "aria-label": "Views" }, links);
}

/** @param {string} title @param {{ aside?: Child, about?: Child }} parts @param {...Child} content */
export function card(title, { aside, about }, ...content) {
  return h(
    "section.card",
    { key: title, "aria-label": title },
    h(
      "header",
      {},
      h("div", {}, h("h2", {}, title), about && h("p.muted", {}, about)),
      aside && h("div.actions", {}, aside),
    ),
    content,
  );
}

/** @param {...Child} content */
export const padded = (...content) => h("div.padded", {}, content);

/** A wide column and a narrow one, or one above the other. @param {Child} wide @param {Child} narrow */
export function columns(wide, narrow) {
  return h("div.columns", { key: "columns" }, h("div.stack", {}, wide), h("div.stack", {}, narrow));
}

/** Names and values. Those without a value are left out. @param {[string, Child][]} pairs */
export function facts(pairs) {
  const known = pairs.filter(([, value]) => value || value === 0);
  return h(
    "dl.facts",
    {},
    known.map(([name, value]) => h("div", { key: name }, h("dt", {}, name), h("dd", {}, value))),
  );
}

/** @param {Tone} tone @param {string} title @param {...Child} content */
export function callout(tone, title, ...content) {
  const shape = tone === "busy" || tone === "idle" ? "info" : tone;
  return h(
    "div.callout",
    { key: title, class: tone },
    icon(shape),
    h("div", {}, h("strong", {}, title), content),
  );
}

/** @param {string[]} reasons */
export const reasonList = (reasons) => reasons.map((reason) => h("p", {}, sentence(reason)));

/** @param {import("./icons.js").IconName} shape @param {string} title @param {...Child} content */
export function empty(shape, title, ...content) {
  return h("div.empty", {}, icon(shape), h("strong", {}, title), content);
}

/** What stands in a card that has nothing to list. @param {...Child} content */
export const nothing = (...content) => h("p.nothing", {}, content);
