// The front page: what needs attention and why, and then the cluster in figures.

import { signInAddress } from "../lib/addresses.js";
import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, number, sum } from "../lib/format.js";
import { namespace, token } from "../lib/session.js";
import { concernList } from "../parts/concerns.js";
import { callout, card, empty, heading, link, nothing, padded } from "../parts/layout.js";
import { breakdown, capacityGauges } from "../parts/meters.js";
import { badge, row } from "../parts/status.js";

/** @returns {Page} */
export function overviewPage() {
  return {
    title: "Overview",
    subject: "the cluster",
    topics: ["Job", "Allocation", "Deployment", "Node"],
    period: 5000,
    async load() {
      /** @type {Api.Attention} */
      const attention = await get("attention", {
        namespace: namespace() === "*" ? null : namespace(),
      });
      const { Totals } = attention;
      const isBlind = !Totals.Nodes && sum(Object.values(Totals.Jobs)) + Totals.Volumes === 0;
      return () => [
        heading("Overview", { about: namespace() !== "*" && `In the namespace ${namespace()}` }),
        !Totals.Nodes && partialView(),
        !isBlind && [attentionCard(attention), figures(Totals)],
      ];
    },
  };
}

/** Silence must not pass for health when the token cannot see. */
function partialView() {
  const next = link(signInAddress(), token() ? "Use another token" : "Sign in");
  const words = token()
    ? "Your token may not read nodes, so their troubles are not shown. "
    : "This cluster has access control, and shows little without a token. ";
  return callout("busy", "This is not the whole cluster", h("p", {}, words, next));
}

/** @param {Api.Attention} attention */
function attentionCard({ Items, Counts, Totals }) {
  const aside = row(
    Counts.Critical > 0 && badge(`${number(Counts.Critical)} critical`, "bad"),
    Counts.Warning > 0 && badge(count(Counts.Warning, "warning"), "warn"),
    Counts.Notice > 0 && badge(count(Counts.Notice, "notice"), "busy"),
  );
  const unlisted = sum(Object.values(Counts)) - Items.length;
  const isNew = sum(Object.values(Totals.Jobs)) === 0;
  const calm = h(
    "div.calm",
    {},
    empty(
      "good",
      "Nothing needs attention",
      isNew
        ? [
            h("p", {}, "There are no jobs yet."),
            h("a.button.primary", { href: "/ui/run" }, "Run a job"),
          ]
        : h("p", {}, "What fails, waits or runs out shows here first, with its reason."),
    ),
  );
  return card(
    "Needs attention",
    { aside },
    Items.length > 0 ? concernList(Items) : calm,
    unlisted > 0 && nothing(`And ${number(unlisted)} more, none of them worse.`),
  );
}

/** @param {Api.Totals} totals */
function figures({ Nodes, Jobs, Allocations, Volumes, PendingReleases, Capacity, Allocated }) {
  /** @param {string} label @param {string} href @param {number} total @param {Child} detail */
  const tile = (label, href, total, detail) =>
    h(
      "a.card.tile",
      { key: label, href },
      h("span", {}, label),
      h("strong", {}, number(total)),
      detail,
    );
  /** @param {string} label @param {Record<string, number>} counts */
  const tallied = (label, counts) =>
    tile(label, `/ui/${label.toLowerCase()}`, sum(Object.values(counts)), breakdown(counts));
  const releases =
    PendingReleases > 0
      ? badge(count(PendingReleases, "pending release"), "warn")
      : h("div.legend", {}, "No pending releases");
  return [
    h(
      "div.tiles",
      { key: "tiles" },
      Nodes && tallied("Nodes", byStatus(Nodes)),
      tallied("Jobs", Jobs),
      tallied("Allocations", Allocations),
      tile("Volumes", "/ui/storage", Volumes, releases),
    ),
    Capacity &&
      Allocated &&
      card(
        "Capacity",
        { about: "What allocations have reserved" },
        padded(capacityGauges(Allocated, Capacity)),
      ),
  ];
}

/** A node that takes no work is counted twice. @param {Record<string, number>} nodes */
function byStatus(nodes) {
  const entries = Object.entries(nodes);
  return Object.fromEntries(entries.filter(([key]) => key !== "draining" && key !== "ineligible"));
}
