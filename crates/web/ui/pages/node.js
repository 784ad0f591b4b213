// A node: its capacity, its last start, its allocations, its audit and its attributes.

import { nodeAddress } from "../lib/addresses.js";
import { askNode, attempt, get, orNull, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, shortId } from "../lib/format.js";
import { unhurried } from "../lib/live.js";
import { drain, makeEligible } from "../parts/actions.js";
import { allocationsCard, loadAllocations } from "../parts/allocations.js";
import { loadOwnConcerns } from "../parts/concerns.js";
import { lastStart } from "../parts/last-start.js";
import {
  allocLink,
  button,
  callout,
  card,
  columns,
  facts,
  heading,
  link,
  mono,
  muted,
  nothing,
  padded,
  reasonList,
  sentence,
  tabs,
} from "../parts/layout.js";
import { capacityGauges, capacityOf } from "../parts/meters.js";
import { part } from "../parts/problems.js";
import { badge, nodeStatus, row } from "../parts/status.js";
import { table } from "../parts/table.js";
import { timeline } from "../parts/timeline.js";

const TABS = { "": "Overview", audit: "Audit", details: "Details" };

/** @typedef {(node: Api.Node) => Child} TabView */

/** @param {Visit} visit @returns {Page} */
export function nodePage(visit) {
  const { id, tab } = visit;
  const askStart = unhurried(() => askNode("client/start", { node_id: id }), visit);
  const loadTab = () =>
    tab === "audit" ? loadAudit(id) : tab === "details" ? details : loadOverview(visit, askStart);
  return {
    title: `Node ${shortId(id)}`,
    subject: "this node",
    topics: [`Node:${id}`],
    // An audit walks the host.
    period: tab === "audit" ? 15_000 : 3000,
    async load() {
      /** @type {[Api.Node, TabView]} */
      const [node, view] = await Promise.all([get(path`node/${id}`), loadTab()]);
      this.title = node.Name;
      return () => [
        nodeHeading(node, visit),
        tabs(tab, (name) => nodeAddress(id, name), TABS),
        view(node),
      ];
    },
  };
}

/** @param {Api.Node} node @param {Visit} visit */
function nodeHeading(node, visit) {
  return heading(node.Name, {
    trail: [link("/ui/nodes", "Nodes"), mono(shortId(node.ID))],
    status: nodeStatus(node),
    about: [
      `Datacenter ${node.Datacenter}`,
      `pool ${node.NodePool}`,
      node.NodeClass && `class ${node.NodeClass}`,
      node.HTTPAddr,
    ]
      .filter(Boolean)
      .join(" · "),
    actions: [
      node.SchedulingEligibility === "ineligible" &&
        button(node.Drain ? "Cancel the drain" : "Make eligible", () => makeEligible(node, visit)),
      !node.Drain && button("Drain", () => drain(node, visit), "risky"),
    ],
  });
}

/**
 * @param {Visit} visit @param {() => Promise<() => Attempt<Api.Start> | undefined>} askStart
 * @returns {Promise<TabView>}
 */
async function loadOverview({ id, query }, askStart) {
  /** @type {[Api.NodeStub[], Attempt<Api.Why>, () => Attempt<Api.Start> | undefined, Attempt<Listing<Api.AllocStub>>, () => Child]} */
  const [[stub], why, start, allocs, concerns] = await Promise.all([
    get("nodes", { prefix: id, allocated: true }),
    attempt(get(path`node/${id}/why`, { allocations: false })),
    askStart(),
    attempt(loadAllocations("allocations", { namespace: "*", node_id: id }, query)),
    loadOwnConcerns({ node_id: id }),
  ]);
  // Drivers have a card among the details.
  const reasons = (orNull(why)?.Reasons ?? []).filter((reason) => !reason.startsWith("driver "));
  const about = `Reserved by ${count(stub?.Allocations ?? 0, "allocation")}`;
  return (node) => [
    concerns(),
    node.SchedulingEligibility === "ineligible" &&
      callout("warn", "It takes no new work", reasonList(reasons)),
    stub?.Allocated &&
      card("Capacity", { about }, padded(capacityGauges(stub.Allocated, capacityOf(node)))),
    card("Last start", { about: "What its agent found on the host" }, startView(start())),
    allocationsCard(allocs, query, { showsNamespace: true, showsNode: false }),
  ];
}

/** @param {Attempt<Api.Start> | undefined} start */
function startView(start) {
  return start ? part(start, "the last start", lastStart) : nothing("Asking the node…");
}

/** @param {string} id @returns {Promise<TabView>} */
async function loadAudit(id) {
  /** @type {Attempt<Api.Holding[]>} */
  const audit = await attempt(get("client/audit", { node_id: id }));
  return () =>
    card(
      "Audit",
      { about: "All that Tentpeg holds on the host, as the kernel shows it" },
      part(audit, "the audit", holdings),
    );
}

/** @param {Api.Holding[]} all */
function holdings(all) {
  const leaked = all.filter((holding) => holding.Leaked);
  const verdict =
    leaked.length > 0
      ? callout("bad", `${leaked.length} of ${count(all.length, "holding")} leaked`)
      : callout(
          "good",
          "Nothing is leaked",
          h("p", {}, `The node accounts for ${count(all.length, "holding")}.`),
        );
  return [
    padded(verdict),
    all.length > 0 &&
      table(
        [...leaked, ...all.filter((holding) => !holding.Leaked)],
        (holding) => `${holding.Kind} ${holding.Name}`,
        [
          ["Kind", (holding) => holding.Kind, "name brief"],
          ["Name", (holding) => mono(holding.Name), "words"],
          ["Allocation", (holding) => holding.AllocID && allocLink(holding.AllocID), "brief"],
          ["Task", (holding) => holding.Task],
          [
            "Standing",
            (holding) =>
              row(holding.Leaked && badge("leaked"), h("span", {}, sentence(holding.Standing))),
            "words",
          ],
        ],
      ),
  ];
}

/** @type {TabView} */
function details({ ID, Attributes, Meta, Drivers, Events }) {
  /** @param {Api.ByName<string>} values @returns {[string, Child][]} */
  const pairs = (values) => Object.entries(values).map(([name, value]) => [name, mono(value)]);
  const drivers = facts(
    Object.entries(Drivers).map(([name, { Detected, Healthy, HealthDescription }]) => [
      name,
      [
        badge(Healthy ? "healthy" : Detected ? "unhealthy" : "absent"),
        !Healthy && h("p", {}, muted(sentence(HealthDescription))),
      ],
    ]),
  );
  const moments = (Events ?? []).map((event) => ({
    time: event.Timestamp,
    title: event.Message,
    tone: /** @type {Tone} */ ("idle"),
  }));
  return columns(card("Attributes", {}, facts(pairs({ ID, ...Attributes }))), [
    card("Drivers", {}, drivers),
    Object.keys(Meta ?? {}).length > 0 && card("Meta", {}, facts(pairs(Meta ?? {}))),
    moments.length > 0 && card("Events", {}, timeline(moments)),
  ]);
}
