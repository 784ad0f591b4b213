// Line icons on a grid of 16. Words always go with them, so screen readers skip them.

import { h } from "../lib/dom.js";

const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 0 0 0-12.5z";

const SHAPES = {
  good: `${RING}M5.25 8.25l2 2 3.5-4`,
  busy: `${RING}M8 4.75V8l2.25 1.5`,
  warn: "M8 2 1.5 13.5h13zM8 6.5v3M8 11.5v.01",
  bad: "M5.4 1.75h5.2l3.65 3.65v5.2l-3.65 3.65H5.4L1.75 10.6V5.4zM6 6l4 4M10 6l-4 4",
  idle: `${RING}M5.5 8h5`,
  info: `${RING}M8 7.5V11M8 5v.01`,
  dot: "M8 5.5a2.5 2.5 0 1 0 0 5a2.5 2.5 0 0 0 0-5z",
  overview: "M1.5 8.5h3l2-5.5 3 10 2-4.5h3",
  job: "M8 1.75 14 5 8 8.25 2 5zM2 8l6 3.25L14 8M2 11l6 3.25L14 11",
  allocation: "M8 1.5l5.5 3v7l-5.5 3-5.5-3v-7zM2.5 4.5 8 7.5l5.5-3M8 7.5v7",
  node: "M2 2.5h12V7H2zM2 9h12v4.5H2zM4.5 4.75h.01M4.5 11.25h.01",
  volume: "M2.5 4c0-3 11-3 11 0s-11 3-11 0v8c0 3 11 3 11 0V4M2.5 8c0 3 11 3 11 0",
  key: "M5 8a3 3 0 1 0 0 6 3 3 0 0 0 0-6zM7.2 8.8 13.5 2.5M11.5 4.5l2 2",
  lock: "M3.5 7h9v7h-9zM5.5 7V4.5a2.5 2.5 0 0 1 5 0V7",
  plug: "M6 1.5v3M10 1.5v3M4 4.5h8V7a4 4 0 0 1-8 0zM8 11v3.5",
  mount: "M8 2v7M5 6.25l3 3 3-3M2.5 10v3.5h11V10",
  folder: "M1.75 3h4.5l1.5 2h6.5v8H1.75z",
  file: "M3.5 1.75H9l3.5 3.5v9h-9zM9 1.75v3.5h3.5",
  network: `${RING}M1.75 8h12.5M8 1.75c-3.5 3.5-3.5 9 0 12.5c3.5-3.5 3.5-9 0-12.5`,
  cgroup: "M2 5.5V2h3.5M10.5 2H14v3.5M14 10.5V14h-3.5M5.5 14H2v-3.5M6 6h4v4H6z",
  process: "M3 4.5 6.5 8 3 11.5M8.5 12H13",
  dark: "M13.5 9.5A6 6 0 0 1 6.5 2.5a6 6 0 1 0 7 7z",
  light:
    "M8 5.25a2.75 2.75 0 1 0 0 5.5a2.75 2.75 0 0 0 0-5.5zM8 1v1.5M8 13.5V15M1 8h1.5M13.5 8H15M3 3l1 1M12 12l1 1M3 13l1-1M12 4l1-1",
  plus: "M8 3v10M3 8h10",
};

/** @typedef {keyof typeof SHAPES} IconName */

/** @param {IconName} name */
export function icon(name) {
  return h(
    "svg.icon",
    { viewBox: "0 0 16 16", "aria-hidden": "true" },
    h("path", { d: SHAPES[name] }),
  );
}
