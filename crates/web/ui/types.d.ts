// The UI's own types. Only tsc reads this file and api.d.ts.

/** A description of an element, made by `h`. */
interface Tag {
  name: string;
  props: Props;
  children: (Tag | string)[];
}

/** Attributes, and those keys that `lib/dom.js` gives a meaning. */
type Props = Record<string, unknown>;
type Child = Tag | string | number | false | null | undefined | Child[];

type Tone = "good" | "busy" | "warn" | "bad" | "idle";
type Params = Record<string, string | number | boolean | string[] | null | undefined>;

/** A part of a page that could not be read leaves the rest of the page standing. */
type Attempt<T> = T | import("./lib/api.js").ApiError;

/** One page of a list, and the token of the next. */
interface Listing<T> {
  entries: T[];
  /** The tokens of this page and of the next. */
  current: string | null;
  next: string | null;
}

/** What a page is given when it opens. */
interface Visit {
  /** The id in the address, and its namespace. */
  id: string;
  namespace: string;
  tab: string;
  query: URLSearchParams;
  /** Aborted when the user leaves. */
  signal: AbortSignal;
  /** Draws again from what is loaded. */
  redraw(): void;
  /** Loads again, soon. */
  refresh(): void;
}

interface Page {
  title: string;
  /** What the page shows, as in "This token may not read jobs". */
  subject: string;
  /** The topics of the event stream that make it load again. */
  topics?: string[];
  /** Milliseconds between loads, for a page that shows what makes no events. */
  period?: number;
  /** Reads what the page shows, and returns the function that draws it. */
  load(): Promise<() => Child>;
}

/** A heading, the cell of a row, and the cell's class. */
type Column<T> = [string, (row: T) => Child, string?];
