// The list of allocations, and one of them: its chain, usage, timeline, logs and files.

import { allocAddress } from "../lib/addresses.js";
import { ApiError, askNode, attempt, get, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, shortId } from "../lib/format.js";
import { POLL_PERIOD } from "../lib/presence.js";
import { namespace } from "../lib/session.js";
import { stopAllocation } from "../parts/actions.js";
import { allocationsCard, loadAllocations } from "../parts/allocations.js";
import { chainView } from "../parts/chain.js";
import { loadFiles } from "../parts/files.js";
import {
  allocLink,
  button,
  card,
  columns,
  facts,
  heading,
  jobLink,
  link,
  mono,
  muted,
  nodeLink,
  nothing,
  padded,
  tabs,
  when,
} from "../parts/layout.js";
import { logViewer } from "../parts/logs.js";
import { part } from "../parts/problems.js";
import { allocStatus, badge, row } from "../parts/status.js";
import { momentsOf, timeline } from "../parts/timeline.js";
import { record, usagePlots } from "../parts/usage.js";

const TABS = { "": "Overview", logs: "Logs", files: "Files" };

/** @param {Visit} visit @returns {Page} */
export function allocationsPage({ query }) {
  return {
    title: "Allocations",
    subject: "allocations",
    topics: ["Allocation"],
    async load() {
      const allocs = await loadAllocations("allocations", { namespace: namespace() }, query);
      const options = { title: "Newest first", showsNamespace: namespace() === "*" };
      return () => [heading("Allocations"), allocationsCard(allocs, query, options)];
    },
  };
}

/** @param {Visit} visit @returns {Page} */
export function allocationPage(visit) {
  const { id, tab } = visit;
  /** @type {(() => Child) | undefined} */
  let logs;
  /** @param {Api.Alloc} alloc */
  const loadTab = (alloc) => {
    if (tab === "logs") return (logs ??= logViewer(visit, taskNames(alloc)));
    return tab === "files" ? loadFiles(visit) : loadOverview(alloc);
  };
  return {
    title: `Allocation ${shortId(id)}`,
    subject: "this allocation",
    topics: [`Allocation:${id}`],
    period: tab === "" ? POLL_PERIOD : 5000,
    async load() {
      /** @type {Api.Alloc} */
      const alloc = await get(path`allocation/${id}`);
      const view = await loadTab(alloc);
      return () => [
        allocHeading(alloc, visit),
        tabs(tab, (name) => allocAddress(id, name), TABS),
        view(),
      ];
    },
  };
}

/** @param {Api.Alloc} alloc */
function taskNames({ Job, TaskGroup }) {
  return (
    Job.TaskGroups.find((group) => group.Name === TaskGroup)?.Tasks.map((task) => task.Name) ?? []
  );
}

/** @param {Api.Alloc} alloc @param {Visit} visit */
function allocHeading(alloc, visit) {
  const isWanted =
    alloc.DesiredStatus === "run" && !["complete", "failed", "lost"].includes(alloc.ClientStatus);
  return heading(alloc.Name, {
    trail: [link("/ui/jobs", "Jobs"), jobLink(alloc), mono(shortId(alloc.ID))],
    status: allocStatus(alloc),
    about: [
      `Version ${alloc.Job.Version} on `,
      nodeLink(alloc),
      " · placed ",
      when(alloc.CreateTime),
    ],
    actions: isWanted && button("Stop", () => stopAllocation(alloc, visit), "risky"),
  });
}

/** @param {Api.Alloc} alloc @returns {Promise<() => Child>} */
async function loadOverview(alloc) {
  /** @type {[Attempt<Api.Chain>, Attempt<Api.Stats> | false]} */
  const [chain, stats] = await Promise.all([
    attempt(get(path`allocation/${alloc.ID}/chain`)),
    alloc.ClientStatus === "running" && askNode(path`client/allocation/${alloc.ID}/stats`),
  ]);
  const samples = stats instanceof ApiError ? stats : stats && record(alloc.ID, stats);
  return () =>
    columns(
      [
        card(
          "What it holds",
          { about: "Taken from the top down, and let go from the bottom up" },
          part(chain, "the chain", (found) => padded(chainView(found, alloc))),
        ),
      ],
      [
        card(
          "Usage",
          {},
          samples
            ? part(samples, "usage", (found) => padded(usagePlots(alloc, found)))
            : nothing("Usage shows while its node reports it as running."),
        ),
        card("Timeline", {}, timeline(momentsOf(alloc))),
        card("Details", {}, details(alloc)),
      ],
    );
}

/** @param {Api.Alloc} alloc */
function details(alloc) {
  const ports = alloc.AllocatedResources.Shared.Ports ?? [];
  /** @type {[string, Child][]} */
  const tasks = Object.entries(alloc.TaskStates ?? {}).map(([name, task]) => [
    `Task ${name}`,
    row(
      badge(task.Failed ? "failed" : task.State),
      ["lost", "unknown"].includes(alloc.ClientStatus) && muted("when last reported"),
      task.Restarts > 0 && muted(count(task.Restarts, "restart")),
    ),
  ]);
  return facts([
    ...tasks,
    ["ID", mono(alloc.ID)],
    ["Namespace", alloc.Namespace],
    [
      "Ports",
      ports.length > 0 &&
        ports.map((port) => h("div", {}, `${port.Label} `, mono(`${port.HostIP}:${port.Value}`))),
    ],
    ["Told to stop", alloc.DesiredDescription],
    ["Replaces", alloc.PreviousAllocation && allocLink(alloc.PreviousAllocation)],
    ["Replaced by", alloc.NextAllocation && allocLink(alloc.NextAllocation)],
  ]);
}
