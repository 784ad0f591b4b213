// What stands in for a page, or a part of one, that is yet to load or could not.

import { signInAddress } from "../lib/addresses.js";
import { ApiError } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { token } from "../lib/session.js";
import { icon } from "./icons.js";
import { empty, link, nothing, sentence } from "./layout.js";

export function skeleton() {
  return h(
    "div.skeleton",
    { role: "status", "aria-label": "Loading" },
    h("div"),
    h("div"),
    h("div"),
  );
}

/** Other refusals with this status, such as that of a foreign host, explain themselves. @param {ApiError} error */
const isAboutToken = (error) =>
  error.status === 403 && /permission denied|token/i.test(error.message);

/** @param {ApiError} error @param {string} deed As in "read jobs". */
export function explain(error, deed) {
  if (!isAboutToken(error)) return error.message;
  if (/expired/.test(error.message)) return "Your token has expired. Sign in with another.";
  return token() ? `Your token may not ${deed}.` : `Sign in with a token that may ${deed}.`;
}

/** @param {ApiError} error @param {string} subject */
export function failurePage(error, subject) {
  const words = h("p", {}, sentence(explain(error, `read ${subject}`)));
  /** @param {import("./icons.js").IconName} shape @param {string} title @param {Child} next */
  const page = (shape, title, next) =>
    h("div.card.failure", {}, h("h1.unseen", {}, title), empty(shape, title, words, next));
  if (isAboutToken(error)) {
    const label = token() ? "Use another token" : "Sign in";
    return page(
      "lock",
      "Permission denied",
      h("a.button.primary", { href: signInAddress() }, label),
    );
  }
  if (error.status === 404) return page("idle", "Not found", link("/ui/", "Go to the overview"));
  return page("warn", `Cannot show ${subject}`, h("p", {}, "This page keeps trying."));
}

/**
 * Shows a part of a page, or why it cannot be shown.
 * @template T
 * @param {Attempt<T>} result @param {string} subject @param {(value: T) => Child} show
 */
export function part(result, subject, show) {
  if (!(result instanceof ApiError)) return show(result);
  const shape = isAboutToken(result) ? "lock" : "info";
  return nothing(icon(shape), h("span", {}, sentence(explain(result, `read ${subject}`))));
}
