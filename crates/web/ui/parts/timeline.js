// What has happened, newest first.

import { h } from "../lib/dom.js";
import { clock } from "../lib/format.js";
import { icon } from "./icons.js";
import { prose, when } from "./layout.js";
import { chip } from "./status.js";

const MAX_MOMENTS = 50;

/** @typedef {{ time: Api.Time, title: string, tone: Tone, source?: string, text?: string }} Moment */

/** @param {Moment[]} moments Oldest first. */
export function timeline(moments) {
  const items = moments
    .slice(-MAX_MOMENTS)
    .reverse()
    .map(({ time, title, tone, source, text }) =>
      h(
        "li",
        { key: `${time} ${source} ${title}`, class: tone },
        icon(tone === "idle" ? "dot" : tone),
        h(
          "div",
          {},
          h("strong", {}, title),
          " ",
          source && chip(source),
          text && h("p.muted", {}, prose(text)),
        ),
        when(time, clock),
      ),
    );
  return h("ol.timeline", {}, items);
}

/** @param {Api.Alloc} alloc @returns {Moment[]} */
export function momentsOf(alloc) {
  const tasks = Object.entries(alloc.TaskStates ?? {});
  const events = tasks.flatMap(([task, state]) =>
    (state.Events ?? []).map((event) => ({
      time: event.Time,
      title: event.Type,
      tone: toneOf(event),
      source: tasks.length > 1 ? task : "",
      text: event.DisplayMessage,
    })),
  );
  return [
    { time: alloc.CreateTime, title: "Placed", tone: "idle", text: `On ${alloc.NodeName}` },
    ...events.sort((a, b) => a.time - b.time),
  ];
}

/** @param {Api.TaskEvent} event @returns {Tone} */
function toneOf({ Type, FailsTask, ExitCode }) {
  if (FailsTask || ExitCode || /Fail/.test(Type)) return "bad";
  if (/Restart|Unhealthy/.test(Type)) return "warn";
  return Type === "Started" ? "good" : "idle";
}
