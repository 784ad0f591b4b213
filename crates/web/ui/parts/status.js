// A status is a word, a shape and a colour, never one of them alone.

import { h } from "../lib/dom.js";
import { capitalized, number, sum } from "../lib/format.js";
import { icon } from "./icons.js";

/** Any other word is idle. @type {[Tone, string[]][]} */
const TONES = [
  ["good", ["running", "ready", "successful", "mounted", "attached", "finished", "healthy"]],
  ["busy", ["pending", "starting", "initializing", "mounting", "attaching", "queued", "stopping"]],
  ["warn", ["paused", "unknown", "waiting", "releasing", "detaching", "deleting", "disconnected"]],
  ["warn", ["draining", "ineligible", "unplaced", "restarting"]],
  ["bad", ["failed", "lost", "down", "foreign", "unavailable", "unhealthy", "stuck", "leaked"]],
];

/** @param {string} word */
export const toneOf = (word) => TONES.find(([, words]) => words.includes(word))?.[0] ?? "idle";

/** @param {string} word @param {Tone} [tone] */
export function badge(word, tone = toneOf(word)) {
  return h("span.badge", { class: tone }, icon(tone), capitalized(word));
}

/** A plain label, such as "canary". @param {Child} text */
export const chip = (text) => h("span.chip", {}, text);

/** @param {...Child} badges */
export const row = (...badges) => h("span.badges", {}, badges);

/** How many allocations are in each state. @param {Api.GroupSummary[]} groups */
export function tally(groups) {
  /** @param {keyof Api.GroupSummary} state */
  const total = (state) => sum(groups.map((group) => group[state]));
  return {
    running: total("Running"),
    starting: total("Starting"),
    unplaced: total("Queued"),
    unknown: total("Unknown"),
    failed: total("Failed"),
    lost: total("Lost"),
    complete: total("Complete"),
  };
}

/** @param {Api.JobBasics} job @param {Api.JobSummary} summary */
export function jobStatus(job, summary) {
  if (job.Stop) return badge("stopped");
  const { running, starting, unplaced, failed, complete } = tally(
    Object.values(summary.Summary ?? {}),
  );
  if (job.Status === "dead") return badge(failed > 0 && complete === 0 ? "failed" : "complete");
  // The API calls a job running as soon as it is placed.
  const status = running === 0 && starting > 0 ? "starting" : job.Status;
  return row(badge(status), unplaced > 0 && badge(`${number(unplaced)} unplaced`, "warn"));
}

/** @param {Api.AllocBasics} alloc */
export function allocStatus({ ClientStatus, DesiredStatus, DeploymentStatus, TaskStates }) {
  const isLive = ClientStatus === "running" || ClientStatus === "pending";
  const isRestarting = Object.values(TaskStates ?? {}).some(
    (task) => task.State === "pending" && task.Restarts > 0,
  );
  const activity = DesiredStatus !== "run" ? "stopping" : isRestarting && "restarting";
  return row(
    badge((isLive && activity) || ClientStatus),
    isLive && DeploymentStatus?.Healthy === false && badge("unhealthy"),
    DeploymentStatus?.Canary && chip("canary"),
  );
}

/** @param {Api.NodeBasics} node */
export function nodeStatus({ Status, Drain, SchedulingEligibility }) {
  const bar = Drain ? "draining" : SchedulingEligibility === "ineligible" && "ineligible";
  return row(badge(Status), bar && badge(bar));
}
