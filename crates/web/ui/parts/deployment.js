// How far a deployment has come.

import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { promote } from "./actions.js";
import { button, card, padded, when } from "./layout.js";
import { bar, legendKey } from "./meters.js";
import { badge, chip } from "./status.js";

/** @param {Api.Deployment} deployment */
export const isActive = ({ Status }) => !["successful", "failed", "cancelled"].includes(Status);

/** @param {Api.Rollout} group */
const awaitsPromotion = (group) => group.DesiredCanaries > 0 && !group.Promoted;

/** @param {Api.Deployment} deployment @param {Visit} visit */
export function deploymentCard(deployment, visit) {
  const groups = Object.entries(deployment.TaskGroups);
  const mayPromote = isActive(deployment) && groups.some(([, group]) => awaitsPromotion(group));
  const aside = [
    badge(deployment.Status, deployment.Status === "running" ? "busy" : undefined),
    mayPromote && button("Promote", () => promote(deployment, visit), "primary"),
  ];
  const about = [deployment.StatusDescription, " · began ", when(deployment.CreateTime)];
  return card(
    `Deployment of version ${deployment.JobVersion}`,
    { aside, about },
    padded(
      h(
        "div.gauges",
        {},
        groups.map(([name, group]) => rollout(name, group)),
      ),
    ),
  );
}

/** @param {string} name @param {Api.Rollout} group */
function rollout(name, group) {
  const { DesiredTotal, DesiredCanaries, PlacedAllocs, HealthyAllocs, UnhealthyAllocs } = group;
  const unjudged = Math.max(PlacedAllocs - HealthyAllocs - UnhealthyAllocs, 0);
  const canaries = `${count(DesiredCanaries, "canary", "canaries")}, ${group.Promoted ? "promoted" : "not promoted"}`;
  return h(
    "div.meter",
    { key: name },
    h(
      "div.meter-line",
      {},
      h(
        "span",
        {},
        h("strong", {}, name),
        " ",
        DesiredCanaries > 0 && chip(canaries),
        " ",
        group.AutoRevert && chip("reverts if it fails"),
      ),
      h("span.muted", {}, `${PlacedAllocs} of ${DesiredTotal} placed`),
    ),
    bar(
      [
        ["good", HealthyAllocs],
        ["bad", UnhealthyAllocs],
        ["busy", unjudged],
      ],
      Math.max(DesiredTotal, PlacedAllocs),
    ),
    h(
      "div.legend",
      {},
      legendKey("good", `${HealthyAllocs} healthy`),
      UnhealthyAllocs > 0 && legendKey("bad", `${UnhealthyAllocs} unhealthy`),
      unjudged > 0 && legendKey("busy", `${unjudged} not yet judged`),
    ),
  );
}
