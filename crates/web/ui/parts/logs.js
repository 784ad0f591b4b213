// A task's log. It follows the end, and stands still while the user scrolls back or selects.

import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { MAX_LINES, Tail } from "../lib/tail.js";
import { button, card, muted } from "./layout.js";
import { part } from "./problems.js";
import { picker } from "./table.js";

/** How near the end, in pixels, counts as being there. */
const SLACK = 24;

/** @param {Visit} visit @param {string[]} tasks @returns {() => Child} */
export function logViewer({ id, query, signal, redraw }, tasks) {
  const which = { task: query.get("task") ?? tasks[0], type: query.get("type") ?? "stdout" };
  const tail = new Tail();
  tail.follow(id, which, signal, redraw);
  /** @type {WeakMap<object, Tag>} */
  const drawnLines = new WeakMap();
  /** @type {HTMLElement | undefined} */
  let box;
  let shown = tail.lines;
  let isPaused = false;

  const isAtEnd = () => !box || box.scrollHeight - box.scrollTop - box.clientHeight < SLACK;
  const isSelecting = () =>
    getSelection()?.type === "Range" && !!box?.contains(getSelection()?.anchorNode ?? null);
  const toEnd = () => box?.scrollTo(0, box.scrollHeight);

  function resume() {
    getSelection()?.removeAllRanges();
    toEnd();
    box?.focus();
    redraw();
  }

  /** @param {HTMLElement} element */
  function after(element) {
    box = element;
    if (!isPaused) toEnd();
  }

  /** A line that has not changed keeps its description, which spares comparing it. @param {import("../lib/tail.js").Line} line */
  function lineView(line) {
    const tag =
      drawnLines.get(line) ??
      h("div", { key: line.number, class: line.isNote && "note" }, line.text);
    drawnLines.set(line, tag);
    return tag;
  }

  return () => {
    isPaused = !isAtEnd() || isSelecting();
    if (!isPaused) shown = tail.lines;
    const isEmpty = shown.length === 1 && shown[0].text === "";
    const aside = [
      isPaused ? button("Paused: go to the end", resume) : !tail.error && muted("Following"),
      picker(
        "task",
        "Task",
        which.task,
        tasks.map((task) => [task, task]),
      ),
      picker("type", "Stream", which.type, [
        ["stdout", "stdout"],
        ["stderr", "stderr"],
      ]),
    ];
    const props = {
      key: `${which.type} ${which.task}`,
      role: "log",
      "aria-live": "off",
      "aria-label": "Output",
      tabindex: 0,
      onscroll: redraw,
      after,
    };
    return card(
      "Logs",
      { aside, about: `Up to the last ${number(MAX_LINES)} lines` },
      tail.error && part(tail.error, "logs", () => null),
      !(isEmpty && tail.error) &&
        h(
          "div.log",
          props,
          isEmpty
            ? h("div.note", {}, tail.isLoaded ? `Nothing on ${which.type} yet.` : "Loading…")
            : shown.map(lineView),
        ),
    );
  };
}
