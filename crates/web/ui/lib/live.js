// Keeps a page fresh. An event only says that it is time to load again, so a page has one way to
// get its data, and a missed event loses nothing.

import { ApiError, pieces, request } from "./api.js";
import { POLL_PERIOD, mayStream, sleep, watchdog, whileVisible } from "./presence.js";

/** With a stream open, a load without an event only keeps "5 min ago" true. */
const QUIET_PERIOD = 20_000;
const LEAST_REST = 300;
const LONGEST_REST = 5000;
/** A page whose load is slow rests this many times as long, to spare the server. */
const REST_FACTOR = 3;
/** The stream has a heartbeat every 10 s. */
const SILENCE = 25_000;
/** How long a load waits for a part that can come later. */
const GRACE = 200;

/**
 * For a part of a page that may be slow: the server gives an absent node seconds to come back.
 * Each call of the result asks again, and resolves soon to a function that gives the latest answer.
 * @template T
 * @param {() => Promise<T>} ask @param {Visit} visit
 */
export function unhurried(ask, { signal, redraw }) {
  /** @type {T | undefined} */
  let latest;
  /** @type {Promise<void> | null} */
  let asking = null;
  async function update() {
    // The rest of the page tells of a lost connection.
    latest = await ask().catch(() => latest);
    asking = null;
    redraw();
  }
  return async () => {
    await Promise.race([(asking ??= update()), sleep(GRACE, signal)]);
    return () => latest;
  };
}

export class Refresher {
  #isStreaming = false;
  #hasStreamFailed = false;
  #alarm = new AbortController();
  #page;
  #load;

  /** @param {Page} page @param {() => Promise<boolean>} load Says whether it succeeded. */
  constructor(page, load) {
    this.#page = page;
    this.#load = load;
  }

  /** A stream that is about to open counts, so that the answer holds from page to page. */
  get isLive() {
    return Boolean(this.#page.topics) && mayStream() && !this.#hasStreamFailed;
  }

  /** Any number of calls during one load or rest lead to one more load. */
  poke() {
    this.#alarm.abort();
  }

  /** @param {AbortSignal} signal */
  async run(signal) {
    signal.addEventListener("abort", () => this.poke());
    whileVisible(signal, (spell) => {
      this.poke();
      if (this.#page.topics && mayStream()) this.#listen(spell);
    });
    // A tab that opens in the background loads once, to be ready.
    for (let isFirst = true; !signal.aborted; isFirst = false) {
      this.#alarm = new AbortController();
      const began = performance.now();
      const isLoaded = (isFirst || !document.hidden) && (await this.#load());
      const rest = (performance.now() - began) * REST_FACTOR;
      await sleep(Math.min(Math.max(rest, LEAST_REST), LONGEST_REST), signal);
      const period = this.#page.period ?? (this.#isStreaming ? QUIET_PERIOD : POLL_PERIOD);
      await sleep(isLoaded ? period : POLL_PERIOD, this.#alarm.signal);
    }
  }

  /** @param {AbortSignal} spell */
  async #listen(spell) {
    while (!spell.aborted) {
      try {
        await this.#readEvents(spell);
      } catch (error) {
        if (!(error instanceof ApiError)) throw error;
        this.#hasStreamFailed = !spell.aborted;
        // The token may not read these topics, or the server keeps no events. Polling goes on.
        if (!error.isPassing) return;
      } finally {
        if (this.#isStreaming) this.poke();
        this.#isStreaming = false;
      }
      await sleep(POLL_PERIOD, spell);
    }
  }

  /** @param {AbortSignal} spell */
  async #readEvents(spell) {
    const { feed, signal } = watchdog(SILENCE, spell);
    // An index that is yet to come starts the stream at the next change.
    const index = Number.MAX_SAFE_INTEGER;
    const params = { topic: this.#page.topics, namespace: "*", index, payloads: false };
    for await (const piece of pieces(await request("event/stream", params, { signal }))) {
      feed();
      // The first heartbeat counts, for what changed between the load and the stream's start.
      if (!this.#isStreaming || piece.trim() !== "{}") this.poke();
      this.#isStreaming = true;
      this.#hasStreamFailed = false;
    }
  }
}
