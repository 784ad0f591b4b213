// Which page an address leads to.

import { ApiError } from "../lib/api.js";
import { allocationPage, allocationsPage } from "./allocation.js";
import { editorPage } from "./editor.js";
import { jobPage } from "./job.js";
import { jobsPage } from "./jobs.js";
import { nodePage } from "./node.js";
import { nodesPage } from "./nodes.js";
import { overviewPage } from "./overview.js";
import { signInPage } from "./sign-in.js";
import { storagePage } from "./storage.js";
import { volumePage } from "./volume.js";

/** A section's own page, and that of one of its objects. @type {Map<string, ((visit: Visit) => Page)[]>} */
const SECTIONS = new Map([
  ["", [overviewPage]],
  ["jobs", [jobsPage, jobPage]],
  ["run", [editorPage, editorPage]],
  ["allocations", [allocationsPage, allocationPage]],
  ["nodes", [nodesPage, nodePage]],
  // Where `nomad ui` sends a browser.
  ["clients", [nodesPage, nodePage]],
  ["storage", [storagePage]],
  ["volumes", [storagePage, volumePage]],
  ["sign-in", [signInPage]],
]);

/** @param {string} section @param {Visit} visit @returns {Page} */
export function findPage(section, visit) {
  const open = SECTIONS.get(section)?.[visit.id ? 1 : 0];
  const missing = new ApiError(404, "No page has this address.");
  return (
    open?.(visit) ?? {
      title: "Not found",
      subject: "this page",
      load: () => Promise.reject(missing),
    }
  );
}
