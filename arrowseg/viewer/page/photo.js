// The image under the masks. A very large one comes reduced, and then again in full for the part in sight.

import { Turns } from "./ask.js";

/** @import { Ask, Box, Item, Query } from "./types.js" */

const LARGEST_PHOTO = 4096;

/** @typedef {{bitmap: ImageBitmap, window: Box, step: number}} Piece */

export class Photo {
  /** The whole frame, and then perhaps a finer part of it. @type {Piece[]} */
  pieces = [];
  #ask;
  #source;
  #turns = new Turns();

  /**
   * @param {Ask} ask
   * @param {{query: Query, item: Item, band: string}} source
   */
  constructor(ask, source) {
    this.#ask = ask;
    this.#source = source;
  }

  /**
   * Fetch a window, if that shows more than is here, and say whether it did. The first must be the whole frame.
   * @param {Box} window
   */
  async fetch(window) {
    const [x0, y0, x1, y1] = window;
    const step = Math.ceil(Math.max(x1 - x0, y1 - y0) / LARGEST_PHOTO);
    if (x0 >= x1 || y0 >= y1 || this.pieces[0]?.step <= step) return false;
    const isLast = this.#turns.take();
    const bitmap = await createImageBitmap(await this.#ask("photo", { ...this.#source, window, step }));
    if (!isLast()) {
      bitmap.close();
      return false;
    }
    this.pieces[1]?.bitmap.close();
    this.pieces = [...this.pieces.slice(0, 1), { bitmap, window, step }];
    return true;
  }

  close() {
    this.#turns.take();
    for (const { bitmap } of this.pieces.splice(0)) bitmap.close();
  }
}
