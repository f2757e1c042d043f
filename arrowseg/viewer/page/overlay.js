// Paints masks and rasters straight into the screen's pixels. The work follows what is in sight, at any zoom.

import { clamp } from "./dom.js";
import { firstRunFrom, RUN_SIZE } from "./shapes.js";

/** @import { Camera } from "./camera.js" */
/** @import { Shape } from "./shapes.js" */
/** @import { Color } from "./types.js" */

/** The colour scale of a raster, as on a contact sheet. @type {Color[]} */
export const SCALE_STOPS = [
  [68, 1, 84],
  [59, 82, 139],
  [33, 145, 140],
  [94, 201, 98],
  [253, 231, 37],
];
const SCALE_STEPS = 256;

/**
 * A pixel of an ImageData, read as one little-endian number.
 * @param {number[]} color
 * @param {number} opacity
 */
function packed([red, green, blue], opacity) {
  return ((Math.round(opacity * 255) << 24) | (blue << 16) | (green << 8) | red) >>> 0;
}

const SCALE_COLORS = Uint32Array.from({ length: SCALE_STEPS }, (_, step) => {
  const place = (step / (SCALE_STEPS - 1)) * (SCALE_STOPS.length - 1);
  const stop = Math.min(Math.floor(place), SCALE_STOPS.length - 2);
  const [from, to] = [SCALE_STOPS[stop], SCALE_STOPS[stop + 1]];
  const mixed = from.map((value, channel) => value + (to[channel] - value) * (place - stop));
  // Opaque, since a blend would not match the scale.
  return packed(mixed, 1);
});

export class Overlay {
  #canvas = new OffscreenCanvas(1, 1);
  #image = new ImageData(1, 1);
  #pixels = new Uint32Array(1);
  #left = 0;
  #top = 0;
  #scale = 1;

  /**
   * Start an empty picture of what the camera sees.
   * @param {Camera} camera
   * @param {HTMLCanvasElement} screen
   */
  clear(camera, { width, height }) {
    if (this.#image.width !== width || this.#image.height !== height) {
      Object.assign(this.#canvas, { width, height });
      this.#image = new ImageData(width, height);
      this.#pixels = new Uint32Array(this.#image.data.buffer);
    }
    this.#pixels.fill(0);
    this.#left = camera.left * devicePixelRatio;
    this.#top = camera.top * devicePixelRatio;
    this.#scale = camera.scale * devicePixelRatio;
  }

  finish() {
    this.#canvas.getContext("2d")?.putImageData(this.#image, 0, 0);
    return this.#canvas;
  }

  /**
   * @param {Shape} shape
   * @param {Color} color
   * @param {number} opacity
   */
  fill(shape, color, opacity) {
    const value = packed(color, opacity);
    // A run is given at least one pixel, so that a speck can be seen from afar.
    this.#eachRun(shape.runs, (left, top, right, bottom) =>
      this.#rectangle(left, top, Math.max(right, left + 1), Math.max(bottom, top + 1), value),
    );
  }

  /**
   * @param {Shape} shape
   * @param {Color} color
   * @param {number} thickness In CSS pixels.
   */
  outline(shape, color, thickness) {
    const value = packed(color, 1);
    const width = Math.max(Math.round(thickness * devicePixelRatio), 1);
    const [before, after] = [width >> 1, width - (width >> 1)];
    this.#eachRun(shape.runs, (left, top, right, bottom) => {
      this.#rectangle(left - before, top - before, left + after, bottom + after, value);
      this.#rectangle(right - before, top - before, right + after, bottom + after, value);
    });
    this.#eachRun(shape.levelEdges, (left, top, right) =>
      this.#rectangle(left - before, top - before, right + after, top + after, value),
    );
  }

  /**
   * @param {Shape} shape
   * @param {number} frameWidth
   */
  raster({ values, low, high }, frameWidth) {
    if (!values) return;
    const { width, height } = this.#image;
    const [left, right] = [0, frameWidth].map((x) => clamp(this.#x(x), 0, width));
    const frameHeight = values.length / frameWidth;
    const [top, bottom] = [0, frameHeight].map((y) => clamp(this.#y(y), 0, height));
    const steps = (SCALE_STEPS - 1) / Math.max(high - low, 1);
    for (let y = top; y < bottom; y++) {
      const line = Math.min(Math.floor((y + 0.5 - this.#top) / this.#scale), frameHeight - 1) * frameWidth;
      for (let x = left; x < right; x++) {
        const value =
          values[line + Math.min(Math.floor((x + 0.5 - this.#left) / this.#scale), frameWidth - 1)];
        this.#pixels[y * width + x] = SCALE_COLORS[Math.round((value - low) * steps)];
      }
    }
  }

  /** @param {number} x */
  #x(x) {
    return Math.round(this.#left + x * this.#scale);
  }

  /** @param {number} y */
  #y(y) {
    return Math.round(this.#top + y * this.#scale);
  }

  /**
   * @param {Int32Array} runs
   * @param {(left: number, top: number, right: number, bottom: number) => void} visit With its place on the screen.
   */
  #eachRun(runs, visit) {
    const first = firstRunFrom(runs, Math.floor(-this.#top / this.#scale));
    const last = (this.#image.height - this.#top) / this.#scale;
    for (let at = first; runs[at] <= last; at += RUN_SIZE) {
      visit(this.#x(runs[at + 1]), this.#y(runs[at]), this.#x(runs[at + 2]), this.#y(runs[at] + 1));
    }
  }

  /**
   * @param {number} left
   * @param {number} top
   * @param {number} right
   * @param {number} bottom
   * @param {number} value
   */
  #rectangle(left, top, right, bottom, value) {
    const { width, height } = this.#image;
    const [start, stop] = [Math.max(left, 0), Math.min(right, width)];
    if (start >= stop) return;
    for (let y = Math.max(top, 0); y < Math.min(bottom, height); y++) {
      this.#pixels.fill(value, y * width + start, y * width + stop);
    }
  }
}
