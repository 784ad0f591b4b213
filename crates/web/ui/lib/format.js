// Numbers, sizes and times, for people.

export const MIB = 1 << 20;

const WHOLE = new Intl.NumberFormat("en");
const BRIEF = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

/** @param {number} value */
export const number = (value) => WHOLE.format(value);

/** @param {number} value @param {string} one */
export const count = (value, one, many = `${one}s`) =>
  `${number(value)} ${value === 1 ? one : many}`;

/** @param {number[]} values */
export const sum = (values) => values.reduce((total, value) => total + value, 0);

/** @param {number} value @param {number} step @param {string[]} units */
function scaled(value, step, units) {
  let power = 0;
  while (power < units.length - 1 && value >= step ** (power + 1)) power += 1;
  return `${BRIEF.format(value / step ** power)} ${units[power]}`;
}

/** @param {number} value */
export const bytes = (value) => scaled(value, 1024, ["B", "KiB", "MiB", "GiB", "TiB", "PiB"]);

/** @param {number} value */
export const mebibytes = (value) => bytes(value * MIB);

/** @param {number} value */
export const megahertz = (value) =>
  scaled(Math.round(value * 10) / 10, 1000, ["MHz", "GHz", "THz"]);

/** As a job file would have it, and exact. @param {number} nanoseconds */
export function duration(nanoseconds) {
  const units = Object.entries({ h: 3600e9, m: 60e9, s: 1e9, ms: 1e6 });
  const [unit, size] = units.find(([, size]) => nanoseconds % size === 0) ?? ["ns", 1];
  return nanoseconds === 0 ? "0s" : `${nanoseconds / size}${unit}`;
}

/** @param {string} id */
export const shortId = (id) => id.slice(0, 8);

/** @param {string} text */
export const capitalized = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** Null for the API's ways to say "never". @param {Api.Time} time */
export function toDate(time) {
  const date = new Date(typeof time === "number" ? time / 1e6 : (time ?? 0));
  return date.getTime() > 0 ? date : null;
}

/** @param {Date} date */
export function ago(date) {
  const minutes = Math.floor((Date.now() - date.getTime()) / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  return minutes < 48 * 60
    ? `${Math.floor(minutes / 60)} h ago`
    : `${Math.floor(minutes / 1440)} days ago`;
}

/** With the day, unless that is today. @param {Date} date */
export function clock(date) {
  const time = date.toLocaleTimeString(undefined, { hourCycle: "h23" });
  if (date.toDateString() === new Date().toDateString()) return time;
  return `${date.toLocaleDateString(undefined, { month: "short", day: "numeric" })}, ${time}`;
}
