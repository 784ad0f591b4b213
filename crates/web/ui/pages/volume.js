// A volume: who holds it, where it is attached, and what is under way.

import { allocAddress } from "../lib/addresses.js";
import { attempt, get, orNull, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { bytes } from "../lib/format.js";
import {
  callout,
  card,
  facts,
  heading,
  jobLink,
  link,
  mono,
  nodeLink,
  nothing,
  reasonList,
  sentence,
  when,
} from "../parts/layout.js";
import { badge } from "../parts/status.js";
import { operationsTable, sizeOf } from "../parts/storage.js";
import { table } from "../parts/table.js";

/** The reasons that the heading and the tables give already. */
const SHOWN_ELSEWHERE = /^(it is ready|allocation |operation )/;

/** @param {Visit} visit @returns {Page} */
export function volumePage({ id, namespace, tab }) {
  const type = tab === "host" ? "host" : "csi";
  return {
    title: id,
    subject: "this volume",
    topics: [`${type === "host" ? "HostVolume" : "CSIVolume"}:${id}`],
    period: 5000,
    async load() {
      /** @type {[Api.Volume, Attempt<Api.Why>]} */
      const [volume, why] = await Promise.all([
        get(path`volume/${type}/${id}`, { namespace }),
        attempt(get(path`volume/${type}/${id}/why`, { namespace })),
      ]);
      const reasons = (orNull(why)?.Reasons ?? []).filter(
        (reason) => !SHOWN_ELSEWHERE.test(reason),
      );
      const operations = volume.Operations ?? [];
      const attachments = volume.Attachments ?? [];
      return () => [
        heading(type === "host" ? volume.Name : volume.ID, {
          trail: [link("/ui/storage", "Storage"), volume.Namespace],
          status: badge(volume.State),
        }),
        reasons.length > 0 && callout("warn", "Where it stands", reasonList(reasons)),
        card("Holders", {}, claimsTable(volume.Claims ?? [])),
        attachments.length > 0 && card("Attachments", {}, attachmentsTable(attachments)),
        operations.length > 0 && card("Pending operations", {}, operationsTable(operations)),
        card("Details", {}, details(volume)),
      ];
    },
  };
}

/** @param {Api.Claim[]} claims */
function claimsTable(claims) {
  if (claims.length === 0)
    return nothing("No allocation holds it. Its data stays until it is deleted.");
  return table(claims, (claim) => claim.AllocID, [
    ["Allocation", (claim) => link(allocAddress(claim.AllocID), claim.Name), "name"],
    ["Phase", (claim) => badge(claim.Phase)],
    ["Node", nodeLink],
    ["Mode", (claim) => claim.Mode, "brief"],
    ["Waits for", (claim) => sentence(claim.WaitingFor || "Nothing"), "words"],
  ]);
}

/** @param {Api.Attachment[]} attachments */
function attachmentsTable(attachments) {
  return table(attachments, (attachment) => attachment.NodeID, [
    ["Node", nodeLink, "name"],
    ["Stage", (attachment) => badge(attachment.Stage)],
    ["Waits for", (attachment) => sentence(attachment.WaitingFor || "Nothing"), "words"],
  ]);
}

/** @param {Api.Volume} volume */
function details(volume) {
  const { Owner, Namespace } = volume;
  return facts([
    ["Size", sizeOf(volume) > 0 && bytes(sizeOf(volume))],
    ["Profile", volume.Profile],
    ["Plugin", volume.PluginID],
    [
      "Belongs to",
      Owner && [
        jobLink({ JobID: Owner.JobID, Namespace }),
        `, instance ${Owner.Index} of the group ${Owner.TaskGroup}`,
      ],
    ],
    [
      "Access",
      volume.RequestedCapabilities?.map((it) =>
        h("div", {}, `${it.AccessMode}, ${it.AttachmentMode}`),
      ),
    ],
    ["The plugin's id", volume.ExternalID && mono(volume.ExternalID)],
    ["Path", volume.HostPath && mono(volume.HostPath)],
    ["Created", when(volume.CreateTime)],
  ]);
}
