// Bars. Each has its figures beside it in words.

import { h } from "../lib/dom.js";
import { mebibytes, megahertz, number, sum } from "../lib/format.js";
import { toneOf } from "./status.js";

/** From here on, a bar warns that little is left. */
const NEARLY_FULL = 0.9;
const ORDER = ["good", "busy", "warn", "bad", "idle"];

/** @param {[string, number][]} parts A class and an amount. @param {number} whole */
export function bar(parts, whole) {
  const present = parts.filter(([, amount]) => amount > 0);
  return h(
    "div.bar",
    { "aria-hidden": "true" },
    present.map(([kind, amount]) =>
      h("span", { class: kind, vars: { share: amount / Math.max(whole, amount) } }),
    ),
  );
}

/** @param {number} used @param {number} whole */
export const fullness = (used, whole) => (used >= whole * NEARLY_FULL ? "warn" : "busy");

/** @param {string} kind @param {Child} text */
export const legendKey = (kind, text) => h("span.key", { key: kind + text, class: kind }, text);

/** @param {Record<string, number>} counts By status. */
export function breakdown(counts) {
  const present = Object.entries(counts)
    .filter(([, amount]) => amount > 0)
    .sort(([a], [b]) => ORDER.indexOf(toneOf(a)) - ORDER.indexOf(toneOf(b)));
  return h(
    "div.meter",
    {},
    bar(
      present.map(([status, amount]) => [toneOf(status), amount]),
      sum(Object.values(counts)),
    ),
    h(
      "div.legend",
      {},
      present.map(([status, amount]) => legendKey(toneOf(status), `${number(amount)} ${status}`)),
      present.length === 0 && "None",
    ),
  );
}

/** @param {string} label @param {number} used @param {number} whole @param {(amount: number) => string} show */
export function gauge(label, used, whole, show) {
  return h(
    "div.meter",
    {},
    h(
      "div.meter-line",
      {},
      label && h("strong", {}, label),
      h("span.muted", {}, `${show(used)} of ${show(whole)}`),
    ),
    bar([[fullness(used, whole), used]], whole),
  );
}

/** What a node has for tasks. @param {Api.NodeBasics} node @returns {Api.Amounts} */
export function capacityOf({ NodeResources: all, ReservedResources: kept }) {
  return {
    CPU: all.Cpu.CpuShares - kept.Cpu.CpuShares,
    MemoryMB: all.Memory.MemoryMB - kept.Memory.MemoryMB,
    DiskMB: all.Disk.DiskMB - kept.Disk.DiskMB,
  };
}

/** @param {Api.Amounts} used @param {Api.Amounts} whole */
export function capacityGauges(used, whole) {
  return h(
    "div.gauges",
    {},
    gauge("CPU", used.CPU, whole.CPU, megahertz),
    gauge("Memory", used.MemoryMB, whole.MemoryMB, mebibytes),
    gauge("Disk", used.DiskMB, whole.DiskMB, mebibytes),
  );
}
