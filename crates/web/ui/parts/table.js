// Tables, and the filters and pages that keep them short. Both live in the address.

import { go, hereWith } from "../lib/addresses.js";
import { h, valueOf } from "../lib/dom.js";
import { count, number } from "../lib/format.js";
import { nothing } from "./layout.js";

/** The most rows that are drawn of a list that the server does not page. */
const MAX_ROWS = 200;
const TYPING_PAUSE = 250;

/** The server only says what comes next. @type {Map<string, string>} */
const previousPages = new Map();
let typing = 0;

/**
 * On a phone each row becomes a block, whose cells carry their headings.
 * @template T
 * @param {T[]} rows @param {(row: T) => string} identify @param {(Column<T> | false)[]} wanted
 */
export function table(rows, identify, wanted) {
  const shown = wanted.filter((column) => column !== false);
  /** @param {T} row */
  const cells = (row) =>
    shown.map(([label, cell, kind]) => h("td", { class: kind, "data-label": label }, cell(row)));
  return [
    h(
      "table",
      {},
      h(
        "thead",
        {},
        h(
          "tr",
          {},
          shown.map(([label, , kind]) => h("th", { scope: "col", class: kind }, label)),
        ),
      ),
      h(
        "tbody",
        {},
        rows.slice(0, MAX_ROWS).map((row) => h("tr", { key: identify(row) }, cells(row))),
      ),
    ),
    rows.length > MAX_ROWS && nothing(`The first ${MAX_ROWS} of ${number(rows.length)} are shown.`),
  ];
}

/**
 * It takes the page's token from the listing, since the address changes before the rows do.
 * @param {Listing<unknown>} listing @param {string} parameter The one that holds that token.
 */
export function pager({ entries, current, next }, parameter = "page") {
  if (!current && !next) return null;
  /** @param {string | null} token */
  const address = (token) => hereWith({ [parameter]: token });
  if (next) previousPages.set(address(next), address(current));
  const previous = current && previousPages.get(address(current));
  return h(
    "nav.pager",
    { "aria-label": "Pages" },
    h("span.muted", {}, `${count(entries.length, "row")} on this page`),
    current && h("a.button", { href: address(null) }, "First"),
    previous && h("a.button", { href: previous }, "Previous"),
    next && h("a.button", { href: address(next) }, "Next"),
  );
}

/** @param {string} parameter @param {string} value */
const narrow = (parameter, value) =>
  go(hereWith({ [parameter]: value, page: null }), { replace: true });

/** @param {URLSearchParams} query @param {string} label */
export function searchBox(query, label) {
  /** @param {Event} event */
  const oninput = (event) => {
    const field = /** @type {HTMLInputElement} */ (event.target);
    clearTimeout(typing);
    typing = setTimeout(() => field.isConnected && narrow("q", field.value.trim()), TYPING_PAUSE);
  };
  return h("input", {
    type: "search",
    "aria-label": label,
    placeholder: label,
    value: query.get("q"),
    oninput,
  });
}

/** @param {string} parameter @param {string} label @param {string} value @param {[string, string][]} options */
export function picker(parameter, label, value, options) {
  const onchange = (/** @type {Event} */ event) => narrow(parameter, valueOf(event));
  return h(
    "select",
    { "aria-label": label, value, onchange },
    options.map(([choice, text]) => h("option", { key: choice, value: choice }, text)),
  );
}
