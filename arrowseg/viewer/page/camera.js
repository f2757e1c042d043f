// Which part of a frame is in sight. The two sides of a comparison share one.

import { clamp } from "./dom.js";

/** @import { Box } from "./types.js" */

const LARGEST_SCALE = 80;
const FIT_MARGIN = 12;
// Around an object, as a share of its size.
const CONTEXT_SHARE = 0.6;
const LEAST_CONTEXT = 24;

export class Camera {
  // The frame's pixel (x, y) starts at (left + x * scale, top + y * scale), in CSS pixels.
  left = 0;
  top = 0;
  scale = 1;
  frame = { width: 1, height: 1 };
  screen = { width: 1, height: 1 };
  /** What it was last aimed at, until the person moves it. @type {Box | null} */
  #target = null;
  #moved;

  /** @param {() => void} moved */
  constructor(moved) {
    this.#moved = moved;
  }

  /**
   * @param {number} width
   * @param {number} height
   */
  resize(width, height) {
    this.left += (width - this.screen.width) / 2;
    this.top += (height - this.screen.height) / 2;
    this.screen = { width, height };
    if (this.#target) this.#aim(this.#target);
    this.#moved();
  }

  /** The centre and the scale, or nothing if the person has not moved it. */
  get view() {
    const { left, top, scale, screen } = this;
    const view = [(screen.width / 2 - left) / scale, (screen.height / 2 - top) / scale, scale];
    return this.#target ? [] : view.map((value) => Number(value.toPrecision(6)));
  }

  set view([x, y, scale]) {
    Object.assign(this, {
      scale,
      left: this.screen.width / 2 - x * scale,
      top: this.screen.height / 2 - y * scale,
    });
    this.#target = null;
    this.#moved();
  }

  fit() {
    this.#aim([0, 0, this.frame.width, this.frame.height]);
  }

  /** @param {Box} box */
  closeUp([x0, y0, x1, y1]) {
    const margin = Math.max(CONTEXT_SHARE * Math.max(x1 - x0, y1 - y0), LEAST_CONTEXT);
    const { width, height } = this.frame;
    this.#aim([
      Math.max(x0 - margin, 0),
      Math.max(y0 - margin, 0),
      Math.min(x1 + margin, width),
      Math.min(y1 + margin, height),
    ]);
  }

  /**
   * Keeps the point (x, y) of the screen where it is.
   * @param {number} factor
   */
  zoom(factor, x = this.screen.width / 2, y = this.screen.height / 2) {
    const fitting = this.#scaleFor(this.frame.width, this.frame.height);
    const scale = clamp(this.scale * factor, fitting / 2, LARGEST_SCALE);
    const growth = scale / this.scale - 1;
    this.scale = scale;
    this.pan((this.left - x) * growth, (this.top - y) * growth);
  }

  /**
   * Some of the frame always stays in sight.
   * @param {number} right
   * @param {number} down
   */
  pan(right, down) {
    const { frame, screen, scale } = this;
    this.left = clamp(this.left + right, FIT_MARGIN - frame.width * scale, screen.width - FIT_MARGIN);
    this.top = clamp(this.top + down, FIT_MARGIN - frame.height * scale, screen.height - FIT_MARGIN);
    this.#target = null;
    this.#moved();
  }

  /**
   * The point of the frame under one of the screen, or null if it is outside.
   * @param {number} x
   * @param {number} y
   * @returns {[number, number] | null}
   */
  under(x, y) {
    const [across, down] = [(x - this.left) / this.scale, (y - this.top) / this.scale];
    return across >= 0 && down >= 0 && across < this.frame.width && down < this.frame.height
      ? [across, down]
      : null;
  }

  /**
   * The whole pixels of the frame that are in sight.
   * @returns {Box}
   */
  get window() {
    const { left, top, scale, frame, screen } = this;
    return [
      clamp(Math.floor(-left / scale), 0, frame.width),
      clamp(Math.floor(-top / scale), 0, frame.height),
      clamp(Math.ceil((screen.width - left) / scale), 0, frame.width),
      clamp(Math.ceil((screen.height - top) / scale), 0, frame.height),
    ];
  }

  /**
   * A box of the frame as x, y, width and height on the screen.
   * @param {Box} box
   * @returns {[number, number, number, number]}
   */
  place([x0, y0, x1, y1]) {
    const { left, top, scale } = this;
    return [left + x0 * scale, top + y0 * scale, (x1 - x0) * scale, (y1 - y0) * scale];
  }

  /** @param {Box} box */
  #aim(box) {
    const [x0, y0, x1, y1] = box;
    this.#target = box;
    this.scale = this.#scaleFor(x1 - x0, y1 - y0);
    this.left = (this.screen.width - (x0 + x1) * this.scale) / 2;
    this.top = (this.screen.height - (y0 + y1) * this.scale) / 2;
    this.#moved();
  }

  /**
   * @param {number} width
   * @param {number} height
   */
  #scaleFor(width, height) {
    const [wide, high] = [this.screen.width, this.screen.height].map((side) =>
      Math.max(side - 2 * FIT_MARGIN, 1),
    );
    return Math.min(wide / Math.max(width, 1), high / Math.max(height, 1), LARGEST_SCALE);
  }
}
