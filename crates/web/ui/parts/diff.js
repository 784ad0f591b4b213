// The difference between two versions of a job, and why a group found no node.

import { h } from "../lib/dom.js";
import { count, duration } from "../lib/format.js";
import { nothing } from "./layout.js";

const SIGNS = { Added: "+", Deleted: "−", Edited: "~", None: " " };
const MAX_LINES = 400;
/** The fields whose values are nanoseconds. */
const DURATIONS = /^(\w*(Deadline|Delay|Timeout|HealthyTime)|Interval|Stagger|Splay|LostAfter)$/;

/** @param {Api.Diff} diff */
export function diffView(diff) {
  if (diff.Type === "None") return nothing("Nothing in the job differs.");
  const lines = blockLines(diff, `job "${diff.ID}"`, 0);
  return [
    h("div.diff", {}, lines.slice(0, MAX_LINES)),
    lines.length > MAX_LINES &&
      nothing(`${count(lines.length - MAX_LINES, "more line")} left out.`),
  ];
}

/** @param {Api.Diff} block @param {string} title @param {number} depth @returns {Tag[]} */
function blockLines(block, title, depth) {
  if (block.Type === "None") return [];
  const fields = (block.Fields ?? []).filter((field) => field.Type !== "None");
  return [
    line(block, depth, h("strong", {}, title)),
    ...fields.map((field) => line(field, depth + 1, [`${field.Name}: `, values(field)])),
    ...(block.Objects ?? []).flatMap((inner) => blockLines(inner, inner.Name ?? "", depth + 1)),
    ...(block.TaskGroups ?? []).flatMap((group) =>
      blockLines(group, `group "${group.Name}"`, depth + 1),
    ),
    ...(block.Tasks ?? []).flatMap((task) => blockLines(task, `task "${task.Name}"`, depth + 1)),
  ];
}

/** @param {Api.FieldDiff} field */
function values({ Type, Name, Old, New }) {
  const [before, after] = [Old, New].map((value) =>
    DURATIONS.test(Name) && /^\d+$/.test(value) ? duration(Number(value)) : value,
  );
  if (Type === "Edited") return [h("del", {}, before), " → ", h("ins", {}, after)];
  return Type === "Added" ? after : before;
}

/** @param {Api.Diff | Api.FieldDiff} change @param {number} depth @param {Child} content */
function line({ Type, Annotations }, depth, content) {
  return h(
    "div",
    { class: Type.toLowerCase(), vars: { depth } },
    h("span.sign", {}, SIGNS[Type]),
    h(
      "span",
      {},
      content,
      (Annotations ?? []).map((note) => h("em", {}, ` (${note})`)),
    ),
  );
}

/** @param {Api.ByName<Api.Placement> | null} failures By group. */
export function placementFailures(failures) {
  return Object.entries(failures ?? {}).map(([group, failure]) => {
    const filtered = Object.entries(failure.ConstraintFiltered ?? {}).map(
      ([rule, nodes]) => `${count(nodes, "node")} ruled out by ${rule}`,
    );
    const exhausted = Object.entries(failure.DimensionExhausted ?? {}).map(
      ([need, nodes]) => `${count(nodes, "node")} short of ${need}`,
    );
    const causes =
      failure.NodesEvaluated > 0 ? [...filtered, ...exhausted] : ["No node is ready and eligible"];
    return [
      h(
        "p",
        {},
        `Group ${group} has no place for ${count(failure.CoalescedFailures + 1, "allocation")}:`,
      ),
      h(
        "ul",
        {},
        causes.map((cause) => h("li", {}, cause)),
      ),
    ];
  });
}
