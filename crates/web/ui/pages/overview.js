// The front page: what needs attention and why, and then the cluster in figures.

import {
  allocAddress,
  jobAddress,
  nodeAddress,
  signInAddress,
  volumeAddress,
} from "../lib/addresses.js";
import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { capitalized, count, number, sum } from "../lib/format.js";
import { namespace, token } from "../lib/session.js";
import { icon } from "../parts/icons.js";
import {
  callout,
  card,
  empty,
  heading,
  link,
  muted,
  nothing,
  padded,
  sentence,
  when,
} from "../parts/layout.js";
import { breakdown, capacityGauges } from "../parts/meters.js";
import { badge, chip, row } from "../parts/status.js";

/** @type {Record<Api.Concern["Severity"], Tone>} */
const TONES = { critical: "bad", warning: "warn", notice: "busy" };

/** What follows the name in a concern's headline. @type {Record<string, string>} */
const CAUSES = {
  "node-down": "is down",
  "node-foreign": "belongs to another cluster",
  "unknown-work": "runs unknown work",
  "drain-stuck": "cannot finish its drain",
  "driver-unusable": "has an unusable driver",
  "job-unplaced": "cannot be placed",
  "task-failing": "keeps failing",
  "alloc-failed": "has failed",
  "alloc-unknown": "is on a silent node",
  "alloc-waiting": "is waiting to start",
  "stuck-kill": "has a task that will not die",
  "deployment-failed": "failed to deploy",
  "deployment-promotion": "awaits promotion",
  "deployment-paused": "has a paused deployment",
  "plugin-unhealthy": "is unhealthy",
  "release-pending": "is not yet released",
  "operation-stuck": "is held up",
  "pool-exhausted": "is out of space",
  "pool-trouble": "is in trouble",
  "profile-gone": "has lost its profile",
};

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
    Items.length > 0 ? h("ol.concerns", {}, Items.map(concern)) : calm,
    unlisted > 0 && nothing(`And ${number(unlisted)} more, none of them worse.`),
  );
}

/** @param {Api.Concern} item */
function concern(item) {
  const tone = TONES[item.Severity];
  return h(
    "li",
    { key: `${item.Cause} ${item.Namespace} ${item.ID} ${item.Name}`, class: tone },
    h("span.severity", {}, icon(tone), h("span.unseen", {}, capitalized(item.Severity))),
    h(
      "div",
      {},
      h(
        "h3",
        {},
        link(addressOf(item), item.Name),
        " ",
        CAUSES[item.Cause] ?? item.Cause,
        " ",
        row(
          chip(item.Kind),
          item.Namespace && item.Namespace !== "default" && chip(item.Namespace),
        ),
      ),
      h("p", {}, sentence(item.Why)),
    ),
    h(
      "div.concern-aside",
      {},
      muted(when(item.Since)),
      item.AllocID && link(allocAddress(item.AllocID), "See the allocation"),
    ),
  );
}

/** @param {Api.Concern} item */
function addressOf({ Kind, ID, JobID, Namespace, VolumeType }) {
  if (Kind === "node") return nodeAddress(ID);
  if (Kind === "job" || Kind === "deployment") return jobAddress(JobID || ID, Namespace);
  return Kind === "volume" ? volumeAddress(VolumeType, ID, Namespace) : "/ui/storage";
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
