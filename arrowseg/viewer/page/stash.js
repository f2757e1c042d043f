// A copy of the unsaved decisions in the browser's storage, so that they outlive a closed tab or a crash.

/** @import { Decision } from "./types.js" */

/**
 * A browser may deny its storage, or have it full. The warning on leaving is then all there is.
 * @template T
 * @param {(storage: Storage) => T} use
 */
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return undefined;
  }
}

export class Stash {
  #key;
  /** The keys of pages that had unsaved decisions on this store when this one opened. */
  #others;

  /**
   * @param {string} store
   * @param {string} page
   */
  constructor(store, page) {
    const prefix = `arrowseg unsaved ${JSON.stringify(store)} `;
    this.#key = prefix + page;
    this.#others = (withStorage(Object.keys) ?? []).filter((key) => key.startsWith(prefix));
  }

  /** @param {Decision[]} decisions */
  keep(decisions) {
    const text = JSON.stringify(decisions.map(({ place, ...decision }) => decision));
    withStorage((storage) =>
      decisions.length ? storage.setItem(this.#key, text) : storage.removeItem(this.#key),
    );
  }

  /**
   * What those pages have still not saved. One that has saved is alive, and is forgotten.
   * @returns {Decision[]}
   */
  get left() {
    const texts = this.#others.map((key) => withStorage((storage) => storage.getItem(key)));
    this.#others = this.#others.filter((_, place) => texts[place]);
    return texts.flatMap((text) => JSON.parse(text ?? "[]"));
  }

  forgetLeft() {
    for (const key of this.#others.splice(0)) withStorage((storage) => storage.removeItem(key));
  }
}
