// The shapes of the open frame: which are drawn, on which side, and which lie under a point.

import { Shape } from "./shapes.js";

/** @import { Context, Sample } from "./types.js" */

export class FrameShapes {
  #context;

  /**
   * @param {Context} context
   * @param {Sample["layers"]} layers
   */
  constructor(context, layers = []) {
    this.#context = context;
    this.all = layers.flatMap(({ dataset, rows }, layer) =>
      rows.map((row) => new Shape(row, dataset, layer)),
    );
    this.noteChanges();
  }

  noteChanges() {
    for (const shape of this.all) shape.change = this.#context.saver.changeOf(shape.row.id);
  }

  /** @param {string | null | undefined} id */
  find(id) {
    return this.all.find(({ row, change }) => row.id === id && !change.isDeleted) ?? null;
  }

  get picked() {
    return this.find(this.#context.state.pick);
  }

  get existing() {
    return this.all.filter((shape) => !shape.change.isDeleted);
  }

  get visible() {
    const { all, hidden } = this.#context.state;
    const { picked } = this;
    return this.existing
      .filter((shape) => shape === picked || ((all || shape.row.matches) && !hidden.includes(shape.label)))
      .sort((a, b) => Number(b.isMistake) - Number(a.isMistake));
  }

  get isBeside() {
    return this.#context.about.scores !== null && !this.#context.state.over;
  }

  /**
   * The shapes of one canvas, large ones first. A prediction that the truth has taken is on both.
   * @param {number} side
   */
  onStage(side) {
    const size = (/** @type {Shape} */ shape) => (shape.kind === "raster" ? Number.MAX_VALUE : shape.area);
    return this.visible
      .filter((shape) => !this.isBeside || shape.layer === side || shape.change.isAdopted)
      .sort((a, b) => size(b) - size(a));
  }

  /**
   * The shapes at a point, from the top down.
   * @param {number} side
   * @param {[number, number] | null} point
   */
  under(side, point) {
    const shapes = point ? this.onStage(side).filter((shape) => shape.contains(...point)) : [];
    return shapes.reverse();
  }
}
