// Follows a task's log, and keeps a bounded part of its end.

import { ApiError, path, pieces, request } from "./api.js";
import { POLL_PERIOD, mayStream, sleep, watchdog, whileVisible } from "./presence.js";

export const MAX_LINES = 2000;
const MAX_LINE_LENGTH = 2000;
/** How far from the end each connection starts. */
const BACKLOG_BYTES = 128 << 10;
/** The stream has a heartbeat every second. */
const SILENCE = 15_000;
// eslint-disable-next-line no-control-regex -- These are a terminal's colours and movements.
const TERMINAL_CODES = /\x1b\[[0-?]*[ -/]*[@-~]|\r/g;

/** @typedef {{ number: number, text: string, isNote?: boolean }} Line */

export class Tail {
  /** The last one is yet to end. @type {Line[]} */
  lines = [{ number: 0, text: "" }];
  /** @type {ApiError | null} */
  error = null;
  isLoaded = false;
  #decoder = new TextDecoder();
  /** How far the log has been read: the number of its file, and a place in that. */
  #read = { file: -1, offset: 0 };

  /**
   * @param {string} alloc @param {{ task: string, type: string }} which
   * @param {AbortSignal} signal @param {() => void} changed
   */
  follow(alloc, which, signal, changed) {
    whileVisible(signal, async (spell) => {
      while (!spell.aborted) {
        await this.#connect(alloc, which, spell, changed).catch((error) => {
          if (!(error instanceof ApiError)) throw error;
          if (!spell.aborted) this.error = error;
        });
        changed();
        await sleep(POLL_PERIOD, spell);
      }
    });
  }

  /** @param {string} alloc @param {Params} which @param {AbortSignal} spell @param {() => void} changed */
  async #connect(alloc, which, spell, changed) {
    const { feed, signal } = watchdog(SILENCE, spell);
    const params = { ...which, origin: "end", offset: BACKLOG_BYTES, follow: mayStream() };
    const response = await request(path`client/fs/logs/${alloc}`, params, { signal });
    this.error = null;
    this.isLoaded = true;
    let unfinished = "";
    for await (const piece of pieces(response)) {
      feed();
      // Frames are flat objects, back to back. Only a task's name can put a brace inside one.
      unfinished += piece;
      const frame = /\s*\{(?:[^"}]|"[^"\\]*(?:\\.[^"\\]*)*")*\}/y;
      let end = 0;
      for (let found; (found = frame.exec(unfinished)); end = frame.lastIndex) {
        this.#take(JSON.parse(found[0]));
      }
      unfinished = unfinished.slice(end);
      changed();
    }
  }

  /** Each connection repeats the end of the log, so what has been read is dropped. @param {Api.Frame} frame */
  #take({ Data, File = "", Offset = 0 }) {
    if (!Data) return;
    const file = Number(File.split(".").at(-1));
    const known = file === this.#read.file ? this.#read.offset : 0;
    if (file < this.#read.file || Offset <= known) return;
    const bytes = Uint8Array.from(atob(Data), (character) => character.charCodeAt(0));
    const start = Offset - bytes.length;
    if (start > known) this.#note("Earlier output is left out here.");
    this.#read = { file, offset: Offset };
    this.#append(
      this.#decoder.decode(bytes.subarray(Math.max(known - start, 0)), { stream: true }),
    );
  }

  /** @param {string} text */
  #note(text) {
    this.#append(`\n${text}\n`);
    this.lines[this.lines.length - 2].isNote = true;
  }

  /** @param {string} text */
  #append(text) {
    const open = /** @type {Line} */ (this.lines.at(-1));
    const added = (open.text + text).split("\n").map((line, index) => {
      const plain = line.replace(TERMINAL_CODES, "");
      const cut = plain.length > MAX_LINE_LENGTH ? `${plain.slice(0, MAX_LINE_LENGTH)}…` : plain;
      return { number: open.number + index, text: cut };
    });
    this.lines = this.lines.slice(0, -1).concat(added).slice(-MAX_LINES);
  }
}
