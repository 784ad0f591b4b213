// The addresses of the UI's pages, and moving between them.

import { queryString } from "./api.js";

const escape = encodeURIComponent;

/** @param {string} base @param {string} tab */
const withTab = (base, tab) => (tab ? `${base}/${tab}` : base);

/** @param {string} id @param {string} namespace */
export const jobAddress = (id, namespace, tab = "") =>
  withTab(`/ui/jobs/${escape(id)}@${escape(namespace)}`, tab);

/** @param {string} id */
export const allocAddress = (id, tab = "") => withTab(`/ui/allocations/${escape(id)}`, tab);

/** @param {string} id */
export const nodeAddress = (id, tab = "") => withTab(`/ui/nodes/${escape(id)}`, tab);

/** @param {string} type @param {string} id @param {string} namespace */
export const volumeAddress = (type, id, namespace) =>
  `/ui/volumes/${escape(id)}@${escape(namespace)}/${escape(type)}`;

/** The sign-in page, which leads back here. */
export function signInAddress() {
  const here = location.pathname + location.search;
  return location.pathname === "/ui/sign-in" ? here : `/ui/sign-in${queryString({ next: here })}`;
}

/** This page, with some parameters changed. An empty one is removed. @param {Params} changes */
export function hereWith(changes) {
  const present = Object.fromEntries(new URLSearchParams(location.search));
  return location.pathname + queryString({ ...present, ...changes });
}

/** Reads `/ui/SECTION/ID@NAMESPACE/TAB`. It is null if the address is not well escaped. */
export function parseAddress() {
  const [section = "", subject = "", tab = ""] = location.pathname.split("/").slice(2);
  const [id, namespace = "default"] = subject.split("@");
  try {
    return { section, id: decodeURIComponent(id), namespace: decodeURIComponent(namespace), tab };
  } catch {
    return null;
  }
}

/** @param {string} address */
export function go(address, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", address);
  dispatchEvent(new PopStateEvent("popstate"));
}

/** Follows a plain click on a link to another page of the UI without a reload. @param {MouseEvent} event */
export function followLink(event) {
  const link = event.target instanceof Element && event.target.closest('a[href^="/ui"]');
  if (!link || event.metaKey || event.ctrlKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  go(link.getAttribute("href") ?? "");
}
