// The one request function, over either transport.

/** @import { Ask, Transport } from "./types.js" */

/**
 * @param {Transport} transport
 * @returns {Ask}
 */
export function askThrough(transport) {
  return async (name, body) => {
    const response = await transport(name, JSON.stringify(body));
    const type = response.headers.get("content-type") ?? "";
    if (type.startsWith("image/")) return response.blob();
    if (!type.startsWith("application/json")) {
      throw new Error("The viewer failed to answer. The terminal that runs it says why.");
    }
    const answer = await response.json();
    if (!response.ok) throw new Error(answer.error);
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
