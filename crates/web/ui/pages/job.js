// A job: why it waits, its groups and allocations, its versions and its deployments.

import { hereWith, jobAddress } from "../lib/addresses.js";
import { attempt, get, orNull, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, mebibytes, megahertz, number, sum } from "../lib/format.js";
import { revertJob, stopJob } from "../parts/actions.js";
import { allocationsCard, loadAllocations } from "../parts/allocations.js";
import { loadOwnConcerns } from "../parts/concerns.js";
import { deploymentCard, isActive } from "../parts/deployment.js";
import { diffView, placementFailures } from "../parts/diff.js";
import {
  button,
  callout,
  card,
  empty,
  heading,
  link,
  muted,
  nothing,
  reasonList,
  tabs,
  when,
} from "../parts/layout.js";
import { breakdown } from "../parts/meters.js";
import { chip, jobStatus, row, tally } from "../parts/status.js";
import { table } from "../parts/table.js";

const TABS = { "": "Overview", versions: "Versions", deployments: "Deployments" };
/** How many versions or deployments are drawn at a time. */
const HISTORY_PAGE = 10;

/** @typedef {(job: Api.Job, summary: Api.JobSummary) => Child} TabView */

/** @param {Visit} visit @returns {Page} */
export function jobPage(visit) {
  const { id, namespace, tab } = visit;
  const loadTab =
    tab === "versions" ? loadVersions : tab === "deployments" ? loadDeployments : loadOverview;
  return {
    title: id,
    subject: "this job",
    topics: ["Job", "Allocation", "Deployment", "Evaluation"].map((topic) => `${topic}:${id}`),
    async load() {
      /** @type {[Api.Job, Api.JobSummary, TabView]} */
      const [job, summary, view] = await Promise.all([
        get(path`job/${id}`, { namespace }),
        get(path`job/${id}/summary`, { namespace }),
        loadTab(visit),
      ]);
      return () => [
        jobHeading(job, summary, visit),
        tabs(tab, (name) => jobAddress(id, namespace, name), TABS),
        view(job, summary),
      ];
    },
  };
}

/** @param {Api.Job} job @param {Api.JobSummary} summary @param {Visit} visit */
function jobHeading(job, summary, visit) {
  const { running, starting, unknown } = tally(Object.values(summary.Summary ?? {}));
  const editor = jobAddress(job.ID, job.Namespace).replace("/jobs/", "/run/");
  return heading(job.ID, {
    trail: [link("/ui/jobs", "Jobs"), job.Namespace],
    status: jobStatus(job, summary),
    about: [
      `A ${job.Type} job of priority ${job.Priority} · version ${job.Version}, submitted `,
      when(job.SubmitTime),
      job.UI?.Description && ` · ${job.UI.Description}`,
    ],
    actions: [
      h("a.button", { href: editor }, job.Stop ? "Run again" : "Edit"),
      !job.Stop && button("Stop", () => stopJob(job, running + starting + unknown, visit), "risky"),
    ],
  });
}

/** @param {Visit} visit @returns {Promise<TabView>} */
async function loadOverview(visit) {
  const { id, namespace, query } = visit;
  /** @type {[Attempt<Api.Why>, Api.Deployment | null, Listing<Api.AllocStub>, () => Child]} */
  const [why, deployment, allocs, concerns] = await Promise.all([
    attempt(get(path`job/${id}/why`, { namespace, allocations: false })),
    get(path`job/${id}/deployment`, { namespace }),
    loadAllocations(path`job/${id}/allocations`, { namespace }, query),
    loadOwnConcerns(
      { namespace, job: id },
      (item) => item.Kind === "job" && item.Cause !== "job-unplaced",
    ),
  ]);
  return (job, summary) => [
    whyCallout(orNull(why)),
    concerns(),
    deployment &&
      (isActive(deployment) || deployment.Status === "failed") &&
      deploymentCard(deployment, visit),
    groupsCard(job, summary),
    allocationsCard(allocs, query, {}),
  ];
}

/** @param {Api.Why | null} why */
function whyCallout(why) {
  const reasons = reasonList(why?.Reasons ?? []);
  const failures = placementFailures(why?.FailedTGAllocs ?? null);
  if (failures.length > 0) return callout("warn", "Why it waits", reasons, failures);
  return reasons.length > 0 && callout("idle", "Where it stands", reasons);
}

/** @param {Api.Job} job @param {Api.JobSummary} summary */
function groupsCard(job, { Summary }) {
  /** @param {Api.Group} group @param {"CPU" | "MemoryMB"} resource */
  const total = (group, resource) => sum(group.Tasks.map((task) => task.Resources[resource]));
  return card(
    "Groups",
    {},
    table(job.TaskGroups, (group) => group.Name, [
      ["Group", (group) => group.Name, "name"],
      ["Count", (group) => number(group.Count), "brief"],
      ["Tasks", (group) => row(group.Tasks.map((task) => chip(`${task.Name} · ${task.Driver}`)))],
      [
        "Each reserves",
        (group) => `${megahertz(total(group, "CPU"))}, ${mebibytes(total(group, "MemoryMB"))}`,
      ],
      job.TaskGroups.some((group) => Object.keys(group.Volumes ?? {}).length > 0) && [
        "Volumes",
        (group) =>
          row(
            Object.entries(group.Volumes ?? {}).map(([label, { Type, Source }]) =>
              chip(`${label} · ${Type} ${Source}`),
            ),
          ),
      ],
      [
        "Allocations",
        (group) => breakdown(tally(Summary?.[group.Name] ? [Summary[group.Name]] : [])),
        "bars",
      ],
    ]),
  );
}

/** The first of some cards, and a link that shows more. @param {(() => Child)[]} cards @param {Visit} visit */
function history(cards, { query }) {
  const shown = Number(query.get("show")) || HISTORY_PAGE;
  const more = hereWith({ show: shown + HISTORY_PAGE });
  return [
    cards.slice(0, shown).map((draw) => draw()),
    cards.length > shown &&
      h(
        "p",
        {},
        link(more, "Show older ones"),
        muted(` (${count(cards.length - shown, "more", "more")})`),
      ),
  ];
}

/** @param {Visit} visit @returns {Promise<TabView>} */
async function loadVersions(visit) {
  /** @type {Api.Versions} */
  const { Versions, Diffs } = await get(path`job/${visit.id}/versions`, {
    namespace: visit.namespace,
    diffs: true,
  });
  const cards = Versions.map(
    (version, index) => () => versionCard(version, Diffs?.[index], Versions[0].Version),
  );
  return () => history(cards, visit);
}

/** @param {Api.Job} version @param {Api.Diff | undefined} diff @param {number} current */
function versionCard(version, diff, current) {
  const isCurrent = version.Version === current;
  const aside = [
    row(
      isCurrent && chip("current"),
      version.Stable && chip("stable"),
      version.Stop && chip("stopped"),
      version.VersionTag && chip(version.VersionTag.Name),
    ),
    !isCurrent && !version.Stop && button("Revert to this", () => revertJob(version, current)),
  ];
  return card(
    `Version ${version.Version}`,
    { aside, about: ["Submitted ", when(version.SubmitTime)] },
    diff ? diffView(diff) : nothing("The oldest version that is kept."),
  );
}

/** @param {Visit} visit @returns {Promise<TabView>} */
async function loadDeployments(visit) {
  /** @type {Api.Deployment[]} */
  const all = await get(path`job/${visit.id}/deployments`, { namespace: visit.namespace });
  const cards = all
    .toSorted((a, b) => b.CreateIndex - a.CreateIndex)
    .map((deployment) => () => deploymentCard(deployment, visit));
  const none = empty(
    "job",
    "No deployments",
    h("p", {}, "A service gets one for each version, unless its update block turns them off."),
  );
  return () => (cards.length > 0 ? history(cards, visit) : h("div.card", {}, none));
}
