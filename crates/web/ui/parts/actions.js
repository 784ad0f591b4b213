// The changes that the UI can make, each behind a question that names its consequence.

import { go, jobAddress } from "../lib/addresses.js";
import { ApiError, get, path, put, request } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, shortId, sum } from "../lib/format.js";
import { checkbox, confirm } from "./dialog.js";

const MINUTE = 60e9;

/** A drain's deadline, in nanoseconds. @type {[number, string][]} */
const DEADLINES = [
  [60 * MINUTE, "After 1 hour"],
  [10 * MINUTE, "After 10 minutes"],
  [0, "Never"],
  [-1, "At once"],
];

/** @param {...Child} text */
const say = (...text) => h("p", {}, text);

/** @param {Api.Job} job @param {number} live @param {Visit} visit */
export function stopJob({ ID, Namespace, JobModifyIndex }, live, visit) {
  confirm({
    title: `Stop ${ID}?`,
    body: [
      say(
        `This stops ${count(live, "allocation")} in the namespace ${Namespace}, and places no more until the job is run again. Volumes keep their data.`,
      ),
      checkbox("purge", "Also purge the job and its versions. This cannot be undone."),
    ],
    verb: "Stop job",
    isHarmful: true,
    async act(fields) {
      const purge = fields.has("purge");
      // The API's stop takes no index to enforce, and a dialog may stay open for long.
      /** @type {Api.Job} */
      const present = await get(path`job/${ID}`, { namespace: Namespace });
      if (present.JobModifyIndex !== JobModifyIndex) {
        throw new ApiError(409, "The job has changed since you were asked. Look at it again.");
      }
      await request(path`job/${ID}`, { namespace: Namespace, purge }, { method: "DELETE" });
      if (purge) go("/ui/jobs");
      else visit.refresh();
      return `${purge ? "Purged" : "Stopped"} ${ID}.`;
    },
  });
}

/** @param {Api.Job} target @param {number} current */
export function revertJob({ ID, Namespace, Version }, current) {
  confirm({
    title: `Revert ${ID} to version ${Version}?`,
    body: say(
      `A copy of version ${Version} becomes version ${current + 1}, and replaces the allocations that differ from it. Data on volumes is not rolled back.`,
    ),
    verb: "Revert",
    isHarmful: true,
    async act() {
      const body = { JobID: ID, JobVersion: Version, EnforcePriorVersion: current };
      await put(path`job/${ID}/revert`, { namespace: Namespace }, body);
      go(jobAddress(ID, Namespace));
      return `Reverted ${ID} to version ${Version}.`;
    },
  });
}

/** @param {Api.Deployment} deployment @param {Visit} visit */
export function promote({ ID, JobID, JobVersion, Namespace, TaskGroups }, visit) {
  const groups = Object.values(TaskGroups).filter((group) => group.DesiredCanaries > 0);
  const total = sum(groups.map((group) => group.DesiredTotal));
  confirm({
    title: `Promote version ${JobVersion} of ${JobID}?`,
    body: say(
      `The canaries are accepted. The older allocations are then stopped and replaced, until version ${JobVersion} runs ${count(total, "allocation")}.`,
    ),
    verb: "Promote",
    async act() {
      await put(
        path`deployment/promote/${ID}`,
        { namespace: Namespace },
        { DeploymentID: ID, All: true },
      );
      visit.refresh();
      return `Promoted version ${JobVersion} of ${JobID}.`;
    },
  });
}

/** @param {Api.Alloc} alloc @param {Visit} visit */
export function stopAllocation({ ID, Name, Namespace, NodeName }, visit) {
  confirm({
    title: `Stop ${Name}?`,
    body: say(
      `Its tasks on ${NodeName} are stopped, and what it holds is released. If its job still wants it, the scheduler places a replacement.`,
    ),
    verb: "Stop allocation",
    isHarmful: true,
    async act() {
      await put(path`allocation/${ID}/stop`, { namespace: Namespace }, {});
      visit.refresh();
      return `Stopping ${shortId(ID)}.`;
    },
  });
}

/** @param {Api.NodeBasics} node @param {Visit} visit */
export function drain({ ID, Name }, visit) {
  const options = DEADLINES.map(([value, label]) => h("option", { value }, label));
  confirm({
    title: `Drain ${Name}?`,
    body: [
      say(
        "The node takes no new work, and its allocations are stopped and placed elsewhere. One whose data cannot move runs until the deadline, and then stays down until the node is eligible again.",
      ),
      h(
        "label.field",
        {},
        "Deadline, at which whatever is left is stopped",
        h("select", { name: "deadline" }, options),
      ),
      checkbox("system", "Leave system jobs running"),
    ],
    verb: "Drain node",
    isHarmful: true,
    async act(fields) {
      const DrainSpec = {
        Deadline: Number(fields.get("deadline")),
        IgnoreSystemJobs: fields.has("system"),
      };
      await put(path`node/${ID}/drain`, {}, { NodeID: ID, DrainSpec });
      visit.refresh();
      return `Draining ${Name}.`;
    },
  });
}

/** Ends a drain, if one is under way. @param {Api.NodeBasics} node @param {Visit} visit */
export function makeEligible({ ID, Name, Drain }, visit) {
  confirm({
    title: Drain ? `Cancel the drain of ${Name}?` : `Make ${Name} eligible?`,
    body: say("The node takes new work again. Allocations that have moved away do not come back."),
    verb: Drain ? "End the drain" : "Make eligible",
    async act() {
      if (Drain) await put(path`node/${ID}/drain`, {}, { NodeID: ID, MarkEligible: true });
      else await put(path`node/${ID}/eligibility`, {}, { NodeID: ID, Eligibility: "eligible" });
      visit.refresh();
      return `${Name} is eligible.`;
    },
  });
}
