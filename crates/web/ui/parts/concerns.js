// What needs attention: all of it on the front page, and a job's or a node's on its own.

import { allocAddress, jobAddress, nodeAddress, volumeAddress } from "../lib/addresses.js";
import { attempt, get, orNull } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { capitalized } from "../lib/format.js";
import { icon } from "./icons.js";
import { card, link, muted, sentence, when } from "./layout.js";
import { chip, row } from "./status.js";

/** @type {Record<Api.Concern["Severity"], Tone>} */
const TONES = { critical: "bad", warning: "warn", notice: "busy" };

/** What follows the name in a concern's headline. @type {Record<string, string>} */
const CAUSES = {
  "node-down": "is down",
  "node-foreign": "belongs to another cluster",
  "unknown-work": "runs unknown work",
  "drain-stuck": "cannot finish its drain",
  "service-unhealthy": "has an unhealthy service",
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

/** @param {Api.Concern[]} items */
export const concernList = (items) => h("ol.concerns", {}, items.map(concern));

/**
 * The card of one object's concerns, if it has any.
 * @param {Params} params Those that name it. @param {(item: Api.Concern) => boolean} [isShown]
 */
export async function loadOwnConcerns(params, isShown = () => true) {
  /** @type {Attempt<Api.Attention>} */
  const attention = await attempt(get("attention", params));
  const items = orNull(attention)?.Items.filter(isShown) ?? [];
  return () => items.length > 0 && card("Needs attention", {}, concernList(items));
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
