// One screen's tiles, fetched a page at a time. Only a few pages are kept, so a long scroll takes no more memory.

import { keyOf } from "./state.js";

/** @import { Ask, Case, Item, Query, Tile } from "./types.js" */

const PAGE_TILES = 100;
const PAGES_KEPT = 8;
// Each decision of a review may have taken a tile out of the list.
const MOST_TILES_GONE = 2000;

export class TileList {
  total = 0;
  #ask;
  #crops;
  /** The one that was used last is last. @type {Map<number, Promise<Tile[]>>} */
  #pages = new Map();
  /** Those of all the tiles that have been fetched, since any may be picked. @type {Map<string, Case>} */
  #cases = new Map();

  /**
   * @param {Ask} ask
   * @param {Query} query
   * @param {boolean} crops
   */
  constructor(ask, query, crops) {
    this.#ask = ask;
    this.#crops = crops;
    this.query = query;
  }

  /**
   * The tile at a place, if there is one. After it, `total` is known.
   * @param {number} place
   */
  async at(place) {
    const number = Math.floor(place / PAGE_TILES);
    const page = this.#pages.get(number) ?? this.#fetch(number);
    page.catch(() => this.#pages.delete(number));
    this.#pages.delete(number);
    this.#pages.set(number, page);
    for (const old of [...this.#pages.keys()].slice(0, -PAGES_KEPT)) this.#pages.delete(old);
    return (await page)[place % PAGE_TILES];
  }

  /**
   * Where an item is now, if that is at `place` or not far before.
   * @param {Item} item
   * @param {number} place
   */
  async placeOf(item, place) {
    for (let at = Math.min(place, this.total - 1); at >= Math.max(place - MOST_TILES_GONE, 0); at--) {
      const tile = await this.at(at);
      if (tile && keyOf(tile) === keyOf(item)) return at;
    }
    return undefined;
  }

  /** @param {Item} item */
  caseOf(item) {
    return this.#cases.get(keyOf(item));
  }

  /** @param {number} number */
  async #fetch(number) {
    const request = { query: this.query, crops: this.#crops, start: number * PAGE_TILES, count: PAGE_TILES };
    const { total, items } = await this.#ask("items", request);
    this.total = total;
    for (const tile of items) if (tile.case) this.#cases.set(keyOf(tile), tile.case);
    return items;
  }
}
