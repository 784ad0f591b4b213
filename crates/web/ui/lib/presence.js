// A browser has six connections to a host for all of its tabs. So only the tab that has the focus
// holds streams open, one that is merely visible polls, and a hidden one asks nothing.

/** Milliseconds between the requests of a tab that holds no stream. */
export const POLL_PERIOD = 2000;

export const mayStream = () => !document.hidden && document.hasFocus();

/**
 * Resolves after a time, or sooner if the signal is aborted.
 * @param {number} milliseconds @param {AbortSignal} signal
 * @returns {Promise<void>}
 */
export function sleep(milliseconds, signal) {
  return new Promise((resolve) => {
    const wake = () => {
      clearTimeout(timer);
      signal.removeEventListener("abort", wake);
      resolve();
    };
    const timer = setTimeout(wake, signal.aborted ? 0 : milliseconds);
    signal.addEventListener("abort", wake);
  });
}

/**
 * Runs `work` now and at each change of the tab's presence, unless the tab is hidden. The signal
 * that `work` gets is aborted at the next change, and with `signal`.
 * @param {AbortSignal} signal @param {(spell: AbortSignal) => unknown} work
 */
export function whileVisible(signal, work) {
  let spell = new AbortController();
  const restart = () => {
    spell.abort();
    spell = new AbortController();
    if (!document.hidden && !signal.aborted) work(spell.signal);
  };
  signal.addEventListener("abort", () => spell.abort());
  document.addEventListener("visibilitychange", restart, { signal });
  for (const type of ["focus", "blur"]) addEventListener(type, restart, { signal });
  restart();
}

/**
 * A signal that is aborted with `signal`, and once `feed` has not been called for a time. A link
 * that is cut may never close its connections.
 * @param {number} milliseconds @param {AbortSignal} signal
 */
export function watchdog(milliseconds, signal) {
  const starved = new AbortController();
  let timer = 0;
  const feed = () => {
    clearTimeout(timer);
    timer = setTimeout(() => starved.abort(), milliseconds);
  };
  feed();
  return { feed, signal: AbortSignal.any([signal, starved.signal]) };
}
