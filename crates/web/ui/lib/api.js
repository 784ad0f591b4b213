// Requests to the agent that served the page. The token travels only in a header.

import { token } from "./session.js";

export const PAGE_SIZE = 50;
const TIMEOUT = 30_000;
const NODE_TIMEOUT = 5000;
/** The status of a request that got no answer. */
const UNANSWERED = 0;

export class ApiError extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  /** Whether the same request may do better later. */
  get isPassing() {
    return [UNANSWERED, 429, 502, 503, 504].includes(this.status);
  }
}

/**
 * A template tag that escapes each value as one segment of a path.
 * @param {TemplateStringsArray} literals @param {...string} values
 */
export function path(literals, ...values) {
  // A browser resolves these however they are escaped, and would ask for another path.
  const dots = values.find((value) => value === "." || value === "..");
  if (dots) throw new ApiError(400, `A browser cannot ask for "${dots}". Use the command line.`);
  return String.raw(literals, ...values.map(encodeURIComponent));
}

/** With its `?`, and without the parameters that are empty. @param {Params} params */
export function queryString(params) {
  const pairs = Object.entries(params).flatMap(([name, values]) =>
    [values ?? ""]
      .flat()
      .filter((value) => value !== "")
      .map((value) => `${encodeURIComponent(name)}=${encodeURIComponent(value)}`),
  );
  return pairs.length > 0 ? `?${pairs.join("&")}` : "";
}

/**
 * @param {string} route
 * @param {Params} params
 * @param {{ method?: string, body?: string, signal?: AbortSignal, secret?: string }} [options]
 */
export async function request(route, params, { secret = token()?.secret, ...options } = {}) {
  const response = await fetch(`/v1/${route}${queryString(params)}`, {
    headers: secret ? { "X-Nomad-Token": secret } : {},
    cache: "no-store",
    redirect: "error",
    signal: AbortSignal.timeout(TIMEOUT),
    ...options,
  }).catch(unanswered);
  if (response.ok) return response;
  throw new ApiError(response.status, (await response.text().catch(unanswered)).trim());
}

/** @returns {never} */
function unanswered() {
  throw new ApiError(UNANSWERED, "The agent does not answer.");
}

/** @param {Response} response */
async function json(response) {
  return JSON.parse((await response.text().catch(unanswered)) || "null");
}

/**
 * @template T
 * @param {string} route @param {Params} [params]
 * @returns {Promise<T>}
 */
export async function get(route, params = {}) {
  return json(await request(route, params));
}

/**
 * For a part of a page that a node answers. A node that hangs must not hold up the rest.
 * @template T
 * @param {string} route @param {Params} [params]
 * @returns {Promise<Attempt<T>>}
 */
export async function askNode(route, params = {}) {
  const signal = AbortSignal.timeout(NODE_TIMEOUT);
  return attempt(request(route, params, { signal }).then(json)).catch((error) => {
    if (signal.aborted) return new ApiError(504, "The node does not answer.");
    throw error;
  });
}

/**
 * @template T
 * @param {string} route @param {Params} params
 * @returns {Promise<Listing<T>>}
 */
export async function list(route, params) {
  const response = await request(route, { per_page: PAGE_SIZE, ...params });
  return {
    entries: await json(response),
    current: params.next_token ? String(params.next_token) : null,
    next: response.headers.get("X-Nomad-NextToken"),
  };
}

/**
 * @template T
 * @param {string} route @param {Params} params @param {object} body
 * @returns {Promise<T>}
 */
export async function put(route, params, body) {
  return json(await request(route, params, { method: "PUT", body: JSON.stringify(body) }));
}

/**
 * Turns a refusal into a value. A lost connection still fails the whole page.
 * @template T
 * @param {Promise<T>} asking
 * @returns {Promise<Attempt<T>>}
 */
export function attempt(asking) {
  return asking.catch((error) => {
    if (error instanceof ApiError && error.status !== UNANSWERED) return error;
    throw error;
  });
}

/**
 * @template T
 * @param {Attempt<T>} result
 * @returns {T | null}
 */
export function orNull(result) {
  return result instanceof ApiError ? null : result;
}

/** @param {Attempt<Api.Token>} own The answer to `acl/token/self`. */
export const meansNoAcls = (own) => own instanceof ApiError && /disabled/.test(own.message);

/**
 * The body as text, piece by piece.
 * @param {Response} response
 */
export async function* pieces(response) {
  if (!response.body) return;
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (;;) {
    const { done, value } = await reader.read().catch(unanswered);
    if (done) return;
    yield value;
  }
}

/** A filter that finds text in a field, in either case. @param {string} field @param {string | null} text */
export function containing(field, text) {
  if (!text) return null;
  const pattern = text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replaceAll("`", "\\x60");
  return `${field} matches \`(?i)${pattern}\``;
}
