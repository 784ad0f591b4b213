// Opens the page that the address names, keeps it fresh, and draws it inside the shell.

import { followLink, parseAddress } from "./lib/addresses.js";
import { ApiError, attempt, get, meansNoAcls, orNull } from "./lib/api.js";
import { byId, render } from "./lib/dom.js";
import { Refresher } from "./lib/live.js";
import { findPage } from "./pages/index.js";
import { failurePage, skeleton } from "./parts/problems.js";
import { shell } from "./parts/shell.js";

const screen = {
  /** Which object is shown. Its tabs, filters and pages are drawn over each other. */
  place: "",
  /** @type {() => Child} */
  view: skeleton,
  /** Why what is shown is out of date. */
  outage: "",
  /** @type {string[]} */
  namespaces: [],
  hasAcls: false,
  /** @type {Refresher | null} */
  refresher: null,
};
let leaving = new AbortController();
let isDrawPending = false;

function draw() {
  isDrawPending = false;
  const { place, view, outage, namespaces, hasAcls, refresher } = screen;
  const isLive = refresher?.isLive ?? false;
  render(byId("app"), shell({ place, outage, namespaces, hasAcls, isLive, redraw }, view()));
}

function redraw() {
  if (!isDrawPending) requestAnimationFrame(draw);
  isDrawPending = true;
}

function open() {
  leaving.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  const address = parseAddress() ?? { section: "unknown", id: "", namespace: "", tab: "" };
  const query = new URLSearchParams(location.search);
  const refresh = () => refresher.poke();
  const page = findPage(address.section, { ...address, query, signal, redraw, refresh });
  const refresher = new Refresher(page, loader(page, signal));
  screen.refresher = refresher;
  moveTo(JSON.stringify([address.section, address.id, address.namespace]));
  refresher.run(signal);
  loadSidebar(signal);
}

/** @param {string} place */
function moveTo(place) {
  if (place === screen.place) return;
  const isFirst = screen.place === "";
  Object.assign(screen, { place, view: skeleton });
  draw();
  if (isFirst) return;
  scrollTo(0, 0);
  byId("main").focus({ preventScroll: true });
}

/** @param {Page} page @param {AbortSignal} signal */
function loader(page, signal) {
  let hasLoaded = false;
  return async () => {
    const result = await page.load().catch((error) => {
      if (error instanceof ApiError) return error;
      reportError(error);
      return new ApiError(500, `The page failed: ${error}`);
    });
    if (signal.aborted) return false;
    const hasFailed = result instanceof ApiError;
    screen.outage = hasFailed && result.isPassing ? result.message : "";
    if (!hasFailed) screen.view = result;
    else if (!result.isPassing || !hasLoaded) screen.view = () => failurePage(result, page.subject);
    hasLoaded ||= !hasFailed;
    document.title = `${page.title} · Tentpeg`;
    redraw();
    return !hasFailed;
  };
}

/** @param {AbortSignal} signal */
async function loadSidebar(signal) {
  /** @type {Promise<[Attempt<Api.Named[]>, Attempt<Api.Token>]>} */
  const asking = Promise.all([attempt(get("namespaces")), attempt(get("acl/token/self"))]);
  // The page tells of a lost connection.
  const answers = await asking.catch(() => null);
  if (!answers || signal.aborted) return;
  const [namespaces, own] = answers;
  screen.namespaces = (orNull(namespaces) ?? []).map(({ Name }) => Name);
  screen.hasAcls = !meansNoAcls(own);
  redraw();
}

addEventListener("click", followLink);
addEventListener("popstate", open);
open();
