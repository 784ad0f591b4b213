// What has happened, newest first.

import { h } from "../lib/dom.js";
import { clock } from "../lib/format.js";
import { icon } from "./icons.js";
import { muted, prose, when } from "./layout.js";
import { chip } from "./status.js";

const MAX_MOMENTS = 50;

/** @typedef {{ time: Api.Time, title: string, tone: Tone, source?: string, text?: string }} Moment */

/** @param {Moment[]} moments Oldest first. */
export function timeline(moments) {
  const items = withoutRepeats(moments)
    .slice(-MAX_MOMENTS)
    .reverse()
    .map(({ time, title, tone, source, text, times }) =>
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
          times > 1 && muted(` ${times} times`),
          text && h("p.muted", {}, prose(text)),
        ),
        when(time, clock),
      ),
    );
  return h("ol.timeline", {}, items);
}

/** Of like moments in a row, the last stands for all. @param {Moment[]} moments */
function withoutRepeats(moments) {
  /** @type {(Moment & { times: number })[]} */
  const kept = [];
  for (const moment of moments) {
    const last = kept.at(-1);
    const isRepeat =
      last?.title === moment.title && last.source === moment.source && last.text === moment.text;
    if (isRepeat) kept.pop();
    kept.push({ ...moment, times: isRepeat ? last.times + 1 : 1 });
  }
  return kept;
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
