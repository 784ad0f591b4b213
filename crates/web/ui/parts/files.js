// An allocation's directory, and the start of a file in it.

import { hereWith } from "../lib/addresses.js";
import { attempt, get, path, request } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { bytes } from "../lib/format.js";
import { icon } from "./icons.js";
import { card, link, mono, nothing, when } from "./layout.js";
import { part } from "./problems.js";
import { table } from "./table.js";

const MAX_SHOWN_BYTES = 256 << 10;

/** @param {string[]} names */
const addressOf = (names) => hereWith({ path: names.join("/") });

/** @param {Visit} visit @returns {Promise<() => Child>} */
export async function loadFiles({ id, query }) {
  const names = (query.get("path") ?? "").split("/").filter(Boolean);
  const view = await attempt(read(id, names));
  const steps = names.map((name, index) => link(addressOf(names.slice(0, index + 1)), name));
  const trail = h(
    "nav.trail.mono",
    { "aria-label": "Path" },
    [link(addressOf([]), "allocation"), ...steps].map((step) => h("span", {}, step)),
  );
  return () =>
    card(
      "Files",
      { aside: trail },
      part(view, "files", (show) => show()),
    );
}

/** @param {string} alloc @param {string[]} names @returns {Promise<() => Child>} */
async function read(alloc, names) {
  const params = { path: `/${names.join("/")}` };
  /** @type {Api.File} */
  const file = await get(path`client/fs/stat/${alloc}`, params);
  if (file.IsDir) {
    /** @type {Api.File[]} */
    const entries = await get(path`client/fs/ls/${alloc}`, params);
    return () => directory(names, entries);
  }
  const response = await request(path`client/fs/readat/${alloc}`, {
    ...params,
    offset: 0,
    limit: MAX_SHOWN_BYTES,
  });
  const text = await response.text();
  return () => contents(file, text);
}

/** @param {string[]} names @param {Api.File[]} entries */
function directory(names, entries) {
  if (entries.length === 0) return nothing("This directory is empty.");
  const sorted = entries.toSorted(
    (a, b) => Number(b.IsDir) - Number(a.IsDir) || a.Name.localeCompare(b.Name),
  );
  return table(sorted, (entry) => entry.Name, [
    [
      "Name",
      ({ Name, IsDir }) =>
        h("a.entry", { href: addressOf([...names, Name]) }, icon(IsDir ? "folder" : "file"), Name),
      "name",
    ],
    ["Mode", (entry) => mono(entry.FileMode), "brief"],
    ["Size", (entry) => !entry.IsDir && bytes(entry.Size), "figure"],
    ["Changed", (entry) => when(entry.ModTime), "figure"],
  ]);
}

/** @param {Api.File} file @param {string} text */
function contents({ Name, Size }, text) {
  if (text === "") return nothing("This file is empty.");
  if (text.includes("\0")) return nothing(`This file is not text. It holds ${bytes(Size)}.`);
  return [
    h("pre.log", { tabindex: 0, role: "region", "aria-label": Name }, text),
    Size > MAX_SHOWN_BYTES &&
      nothing(`The first ${bytes(MAX_SHOWN_BYTES)} of ${bytes(Size)} are shown.`),
  ];
}
