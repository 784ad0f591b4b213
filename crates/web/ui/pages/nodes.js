// The list of nodes.

import { nodeAddress } from "../lib/addresses.js";
import { containing, list } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { mebibytes, megahertz, number } from "../lib/format.js";
import { card, empty, heading, link } from "../parts/layout.js";
import { capacityOf, gauge } from "../parts/meters.js";
import { nodeStatus } from "../parts/status.js";
import { pager, searchBox, table } from "../parts/table.js";

/** @param {Visit} visit @returns {Page} */
export function nodesPage({ query }) {
  return {
    title: "Nodes",
    subject: "nodes",
    topics: ["Node"],
    // A node makes no event when only its allocations change.
    period: 5000,
    async load() {
      const filter = containing("Name", query.get("q"));
      /** @type {Listing<Api.NodeStub>} */
      const nodes = await list("nodes", {
        resources: true,
        allocated: true,
        filter,
        next_token: query.get("page"),
      });
      const none = filter
        ? empty("node", "No node matches")
        : empty(
            "node",
            "No nodes yet",
            h("p", {}, "An agent joins as a node if its client block is enabled."),
          );
      return () => [
        heading("Nodes"),
        card(
          "All nodes",
          { aside: searchBox(query, "Find by name") },
          nodes.entries.length > 0 ? nodesTable(nodes.entries) : none,
          pager(nodes),
        ),
      ];
    },
  };
}

/** @param {Api.NodeStub[]} nodes */
function nodesTable(nodes) {
  const sorted = nodes.toSorted((a, b) => a.Name.localeCompare(b.Name));
  return table(sorted, (node) => node.ID, [
    ["Node", (node) => link(nodeAddress(node.ID), node.Name), "name"],
    ["Status", nodeStatus],
    ["Datacenter", (node) => node.Datacenter],
    ["Pool", (node) => node.NodePool],
    ["Allocations", (node) => number(node.Allocations ?? 0), "figure"],
    ["CPU", (node) => gauge("", node.Allocated?.CPU ?? 0, capacityOf(node).CPU, megahertz), "bars"],
    [
      "Memory",
      (node) => gauge("", node.Allocated?.MemoryMB ?? 0, capacityOf(node).MemoryMB, mebibytes),
      "bars",
    ],
  ]);
}
