// Plots of an allocation's CPU and memory. A node keeps no history, so they begin when the page opens.

import { h } from "../lib/dom.js";
import { MIB, bytes, count, megahertz, sum } from "../lib/format.js";

const MINUTE = 60_000;
const LONGEST_SPAN = 10 * MINUTE;
/** Samples further apart, as when the tab was hidden, are not joined. */
const LONGEST_STEP = 15_000;

/** @typedef {{ time: number, cpu: number, memory: number }} Sample */

/** Those of one allocation, which outlast a visit to its other tabs. */
let history = { alloc: "", samples: /** @type {Sample[]} */ ([]) };

/** @param {string} alloc @param {Api.Stats} stats */
export function record(alloc, { ResourceUsage: { CpuStats, MemoryStats } }) {
  const time = Date.now();
  const earlier = history.alloc === alloc ? history.samples : [];
  const sample = { time, cpu: CpuStats.TotalTicks, memory: MemoryStats.RSS || MemoryStats.Usage };
  history = {
    alloc,
    samples: [...earlier.filter((old) => time - old.time < LONGEST_SPAN), sample],
  };
  return history.samples;
}

/** @param {Api.Alloc} alloc @param {Sample[]} samples */
export function usagePlots(alloc, samples) {
  const grants = Object.values(alloc.AllocatedResources.Tasks);
  const cpu = sum(grants.map((grant) => grant.Cpu.CpuShares));
  const memory = sum(grants.map((grant) => grant.Memory.MemoryMB)) * MIB;
  return h(
    "div.plots",
    {},
    plot(
      "CPU",
      samples.map((sample) => [sample.time, sample.cpu]),
      cpu,
      megahertz,
    ),
    plot(
      "Memory",
      samples.map((sample) => [sample.time, sample.memory]),
      memory,
      bytes,
    ),
  );
}

/**
 * @param {string} label @param {number[][]} points Times and values, oldest first.
 * @param {number} reserved @param {(value: number) => string} show
 */
function plot(label, points, reserved, show) {
  const [now, latest] = points[points.length - 1];
  const minutes = Math.max(Math.ceil((now - points[0][0]) / MINUTE), 1);
  const peak = Math.max(...points.map(([, value]) => value));
  const top = Math.max(peak, reserved, 1) * 1.12;
  const x = (/** @type {number} */ time) =>
    (100 - ((now - time) / (minutes * MINUTE)) * 100).toFixed(2);
  const y = (/** @type {number} */ value) => (100 - (value / top) * 100).toFixed(2);
  const runs = unbroken(points).map((run) => ({
    line: `M${run.map(([time, value]) => `${x(time)} ${y(value)}`).join("L")}h0`,
    floor: `V100H${x(run[0][0])}z`,
  }));
  const summary = `${label}: ${show(latest)} now, ${show(peak)} at most, ${show(reserved)} reserved`;
  return h(
    "figure.plot",
    {},
    h(
      "figcaption",
      {},
      h("span", {}, label),
      h("strong", {}, show(latest)),
      h("span.muted", {}, `peak ${show(peak)}`),
    ),
    h(
      "svg",
      { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": summary },
      h("path.area", { d: runs.map(({ line, floor }) => line + floor).join("") }),
      h("path.reserved", { d: `M0 ${y(reserved)}H100` }),
      h("path.line", { d: runs.map(({ line }) => line).join("") }),
    ),
    h(
      "div.axis",
      {},
      h("span", {}, `${count(minutes, "min", "min")} ago`),
      h("span.dashes", {}, `${show(reserved)} reserved`),
      h("span", {}, "now"),
    ),
  );
}

/** @param {number[][]} points */
function unbroken(points) {
  /** @type {number[][][]} */
  const runs = [];
  points.forEach((point, index) => {
    if (index === 0 || point[0] - points[index - 1][0] > LONGEST_STEP) runs.push([]);
    runs[runs.length - 1].push(point);
  });
  return runs;
}
