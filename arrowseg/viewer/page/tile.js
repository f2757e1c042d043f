// One cell of the grid: a thumbnail above its caption.

import { counted, digits, el, fill, messageOf, swatch } from "./dom.js";
import { itemOf, keyOf, keyOfSample } from "./state.js";

/** @import { TileList } from "./tile-list.js" */
/** @import { Context, Tile } from "./types.js" */

const LARGEST_THUMBNAIL = 1024;
const SMALLEST_THUMBNAIL = 16;

export class TileView {
  /** @type {Tile | undefined} */
  tile;
  /** The list that it was last filled from, or is being filled from. @type {TileList | null} */
  list = null;
  #canvas = el("canvas", { width: 0, height: 0 });
  #caption = el("div", { className: "caption" });
  #picture = el("div", { className: "picture" }, this.#canvas);
  tick = el("span", { className: "tick", title: "Pick (Space)" });
  element = el("div", { className: "tile", role: "option" }, this.#picture, this.#caption, this.tick);

  /**
   * @param {Context} context
   * @param {Tile} tile
   */
  describe(context, tile) {
    // After an edit, the same tile keeps its old picture until the new one is there.
    if (this.tile && keyOf(this.tile) !== keyOf(tile)) this.release();
    this.tile = tile;
    const change = context.saver.changeOf(tile.row ?? tile.conflict);
    const current = change.verdict ?? (change.isDeleted ? "deleted" : (change.status ?? tile.status));
    const split = !tile.row && context.saver.changeOf(keyOfSample(tile)).split;
    const status = split || (current !== "unreviewed" && current);
    const label = change.label ?? tile.label ?? "";
    const badge = status ? el("span", { className: `badge ${current}` }, status) : null;
    const isCrop = tile.label !== undefined;
    const score = typeof tile.confidence === "number" && !tile.case ? ` ${tile.confidence.toFixed(2)}` : "";
    const rows =
      tile.labelled || tile.annotations ? counted(tile.annotations ?? 0, "annotation") : "not labelled";
    const name = isCrop ? `${label}${score}` : tile.sample;
    const details = isCrop
      ? `${tile.case?.title ?? `${digits(tile.area ?? 0)} px`} · ${tile.sample}`
      : tile.case
        ? `${tile.case.title} · ${tile.dataset}`
        : (tile.mistakes ?? tile.dataset);
    // A long name gives way to the count.
    const count = !isCrop && !tile.case && el("span", { className: "tally" }, ` · ${rows}`);
    this.element.title = `${tile.dataset} / ${tile.sample}${tile.case ? `\n${tile.case.text}` : ""}`;
    fill(
      this.#caption,
      el("div", {}, isCrop && swatch(context.color(label)), el("span", { className: "name" }, name), badge),
      el("div", { className: "faint details" }, el("span", { className: "name" }, details), count),
    );
  }

  /**
   * @param {Context} context
   * @param {TileList} list
   * @param {number} width In CSS pixels.
   * @param {number} height
   */
  async paint(context, list, width, height) {
    if (!this.tile) return;
    if (this.tile.isGone) {
      fill(this.#picture, el("p", { className: "faint" }, "You deleted this sample."));
      this.element.ariaBusy = "false";
      return;
    }
    const scale = Math.min(devicePixelRatio, LARGEST_THUMBNAIL / Math.max(width, height));
    const [wide, high] = [width, height].map((side) =>
      Math.max(Math.floor(side * scale), SMALLEST_THUMBNAIL),
    );
    try {
      const request = { query: list.query, item: itemOf(this.tile), width: wide ?? 0, height: high ?? 0 };
      const bitmap = await createImageBitmap(await context.ask("thumbnail", request));
      if (this.list === list) {
        Object.assign(this.#canvas, { width: bitmap.width, height: bitmap.height });
        this.#canvas.getContext("2d")?.drawImage(bitmap, 0, 0);
        fill(this.#picture, this.#canvas);
        this.element.ariaBusy = "false";
      }
      bitmap.close();
    } catch (error) {
      if (this.list !== list) return;
      fill(this.#picture, el("p", { title: messageOf(error) }, messageOf(error)));
      this.element.ariaBusy = "false";
    }
  }

  /** Free the picture now, and not when the collector comes. */
  release() {
    Object.assign(this.#canvas, { width: 0, height: 0 });
  }
}
