// What the storage page and a volume's page share.

import { volumeAddress } from "../lib/addresses.js";
import { capitalized } from "../lib/format.js";
import { link, nodeLink, sentence, when } from "./layout.js";
import { badge } from "./status.js";
import { table } from "./table.js";

/** The two kinds of volume name it differently. @param {Api.VolumeStub} volume */
export const sizeOf = (volume) => volume.Capacity ?? volume.CapacityBytes ?? 0;

/** @param {Api.Operation} operation */
function subjectOf({ VolumeID, Namespace, PluginID, Profile }) {
  if (!VolumeID) return Profile;
  return link(volumeAddress(PluginID === "mkdir" ? "host" : "csi", VolumeID, Namespace), VolumeID);
}

/** @param {Api.Operation[]} operations */
export function operationsTable(operations) {
  return table(operations, (operation) => operation.ID, [
    ["Operation", (operation) => capitalized(operation.Kind), "name"],
    ["Of", subjectOf],
    ["Node", nodeLink],
    ["Status", (operation) => badge(operation.Status)],
    operations.some((operation) => operation.StatusDescription) && [
      "Why",
      (operation) => sentence(operation.StatusDescription),
      "words",
    ],
    ["Changed", (operation) => when(operation.ModifyTime), "figure"],
  ]);
}
