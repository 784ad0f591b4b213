// What a node's agent found on its host when it last started, and what became of it.

import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import {
  allocLink,
  callout,
  muted,
  nothing,
  padded,
  reasonList,
  sentence,
  when,
} from "./layout.js";
import { badge, chip, row } from "./status.js";
import { table } from "./table.js";

/** Each has its field, its name, its meaning and its tone. @type {["Waiting" | "Adopted" | "Released" | "Ended", string, string, Tone][]} */
const FATES = [
  ["Waiting", "waiting", "not settled yet", "warn"],
  ["Adopted", "adopted", "kept as they were", "good"],
  ["Released", "released", "wanted by nobody", "idle"],
  ["Ended", "ended", "found dead", "idle"],
];
const ROWS_PER_FATE = 10;

/** @param {Api.Start} start */
export function lastStart(start) {
  const rows = FATES.flatMap(([field, word, , tone]) =>
    start[field].Entries.slice(0, field === "Waiting" ? undefined : ROWS_PER_FATE).map((entry) => ({
      ...entry,
      word,
      tone,
    })),
  );
  const unlisted = FATES.reduce((total, [field]) => total + start[field].Total, -rows.length);
  const figures = FATES.map(([field, word, meaning, tone]) =>
    h(
      "div",
      {},
      badge(word, start[field].Total > 0 ? tone : "idle"),
      h("strong", {}, number(start[field].Total)),
      muted(meaning),
    ),
  );
  return [
    padded(
      h(
        "p",
        {},
        sentence(start.Summary),
        muted(" · ", when(start.StartedAt)),
        " ",
        row(
          start.Rebooted && chip("after a reboot"),
          start.LedgerLost && badge("ledger lost", "warn"),
        ),
      ),
      start.Troubles.length > 0 &&
        callout("bad", "The node is held up", reasonList(start.Troubles)),
      h("div.fates", {}, figures),
    ),
    rows.length > 0 &&
      table(rows, (entry) => `${entry.word} ${entry.AllocID} ${entry.Name}`, [
        [
          "What",
          (entry) => [
            muted(entry.Kind, " "),
            [entry.JobID, entry.Name].filter(Boolean).join(" / "),
          ],
          "name",
        ],
        ["Fate", (entry) => badge(entry.word, entry.tone)],
        ["Allocation", (entry) => entry.AllocID && allocLink(entry.AllocID), "brief"],
        ["Detail", (entry) => sentence(entry.Detail), "words"],
      ]),
    unlisted > 0 && nothing(`And ${number(unlisted)} more.`),
  ];
}
