// The one request function, over either transport.

/** @import { Ask, Transport } from "./types.js" */

const NOT_READY = 202;
const CONFLICT = 409;
const FIRST_WAIT_MS = 25;
const LONGEST_WAIT_MS = 500;

/** Another writer is in the way. */
export class ConflictError extends Error {}

export function randomName() {
  return Math.random().toString(36).slice(2);
}

/**
 * @param {Transport} transport
 * @param {string} page The session keeps each page at its own version.
 * @returns {Ask}
 */
export function askThrough(transport, page) {
  return async (name, body) => {
    const text = JSON.stringify({ ...body, page });
    let response = await transport(name, text);
    for (let wait = FIRST_WAIT_MS; response.status === NOT_READY; wait *= 1.5) {
      await new Promise((resume) => setTimeout(resume, Math.min(wait, LONGEST_WAIT_MS)));
      response = await transport(name, text);
    }
    const type = response.headers.get("content-type") ?? "";
    if (type.startsWith("image/")) return response.blob();
    if (!type.startsWith("application/json")) {
      throw new Error("The viewer failed to answer. The terminal that runs it says why.");
    }
    const answer = await response.json();
    if (!response.ok) throw new (response.status === CONFLICT ? ConflictError : Error)(answer.error);
    return answer;
  };
}

/** Tells a late answer from the one that is waited for. */
export class Turns {
  #turn = 0;

  /** Start a new turn. The result says whether it is still the last. */
  take() {
    const own = ++this.#turn;
    return () => own === this.#turn;
  }
}
