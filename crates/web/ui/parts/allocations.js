// A page of allocations, as the list of all, a job and a node show it.

import { allocAddress } from "../lib/addresses.js";
import { list } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { capitalized, shortId, sum } from "../lib/format.js";
import { card, empty, link, nodeLink, when } from "./layout.js";
import { part } from "./problems.js";
import { allocStatus } from "./status.js";
import { pager, picker, searchBox, table } from "./table.js";

const STATUSES = ["running", "pending", "failed", "complete", "unknown", "lost"];

/**
 * Newest first.
 * @param {string} route @param {Params} params @param {URLSearchParams} query
 * @returns {Promise<Listing<Api.AllocStub>>}
 */
export function loadAllocations(route, params, query) {
  const narrowing = {
    status: query.get("status"),
    search: query.get("q"),
    next_token: query.get("page"),
  };
  return list(route, { ...params, ...narrowing, reverse: true });
}

/**
 * @param {Attempt<Listing<Api.AllocStub>>} listing @param {URLSearchParams} query
 * @param {{ title?: string, showsNamespace?: boolean, showsNode?: boolean }} options
 */
export function allocationsCard(
  listing,
  query,
  { title = "Allocations", showsNamespace = false, showsNode = true },
) {
  const aside = [
    searchBox(query, "Find by name or id"),
    picker("status", "Status", query.get("status") ?? "", [
      ["", "Any status"],
      ...STATUSES.map((status) => /** @type {[string, string]} */ ([status, capitalized(status)])),
    ]),
  ];
  const none = query.has("q") || query.has("status") ? "No allocation matches" : "No allocations";
  return card(
    title,
    { aside },
    part(listing, "allocations", (page) => [
      page.entries.length === 0
        ? empty("allocation", none)
        : table(page.entries, (alloc) => alloc.ID, [
            ["Allocation", (alloc) => link(allocAddress(alloc.ID), alloc.Name), "name"],
            ["ID", (alloc) => h("span.mono.muted", {}, shortId(alloc.ID)), "brief"],
            ["Status", allocStatus],
            showsNamespace && ["Namespace", (alloc) => alloc.Namespace],
            showsNode && ["Node", nodeLink],
            ["Version", (alloc) => alloc.JobVersion, "figure"],
            [
              "Restarts",
              (alloc) => sum(Object.values(alloc.TaskStates ?? {}).map((task) => task.Restarts)),
              "figure",
            ],
            ["Created", (alloc) => when(alloc.CreateTime), "figure"],
          ]),
      pager(page),
    ]),
  );
}
