// The bar under the inspector's picture: frames, bands, and how the shapes are drawn.

import { button, clamp, el, refill, switcher } from "./dom.js";

/** @import { Camera } from "./camera.js" */
/** @import { Context, Sample } from "./types.js" */

/** @type {[string, string][]} */
const LOOKS = [
  ["fill", "Fill"],
  ["outline", "Outline"],
  ["none", "Photo"],
];
/** @type {[string, string][]} */
const LAYOUTS = [
  ["beside", "Beside"],
  ["over", "Over"],
];
const ZOOM_STEP = 1.5;

/**
 * The image to draw on: the chosen band, or else the frame's first.
 * @param {Sample} sample
 * @param {string} band
 */
export function imageOf({ images }, band) {
  return images.find((image) => image.band === band) ?? images.at(0);
}

export class Controls {
  #context;
  #camera;
  #frameCount = 1;
  #looks = el("div", { className: "group" });
  #band = el("select", { ariaLabel: "Band" });
  #slider = el("input", { type: "range", min: "0", ariaLabel: "Frame" });
  #frameName = el("span", { className: "name" });
  #frames = el("div", { className: "group frames" }, this.#slider, this.#frameName);
  #zoom;

  /**
   * @param {Context} context
   * @param {Camera} camera
   */
  constructor(context, camera) {
    this.#context = context;
    this.#camera = camera;
    this.#zoom = button("", () => camera.fit(), { className: "zoom", ariaLabel: "Fit", title: "Fit (0)" });
    this.#band.onchange = () => context.go({ band: this.#band.value }, false);
    this.#slider.oninput = () => this.#showFrame(this.#slider.valueAsNumber);
    const zoom = el(
      "div",
      { className: "switcher" },
      button("−", () => camera.zoom(1 / ZOOM_STEP), { ariaLabel: "Zoom out" }),
      this.#zoom,
      button("+", () => camera.zoom(ZOOM_STEP), { ariaLabel: "Zoom in" }),
    );
    this.element = el("div", { className: "bar controls" }, this.#looks, this.#band, this.#frames, zoom);
  }

  /** @param {Sample} sample */
  draw(sample) {
    const context = this.#context;
    const { look, tags, over, band, open } = context.state;
    refill(
      this.#looks,
      switcher("Masks", LOOKS, look, (chosen) => context.go({ look: chosen }, false)),
      button("Labels", () => context.go({ tags: !tags }, false), { ariaPressed: String(tags) }),
      context.about.scores &&
        switcher("Predictions", LAYOUTS, over ? "over" : "beside", (chosen) =>
          context.go({ over: chosen === "over" }, false),
        ),
    );
    const image = imageOf(sample, band);
    refill(
      this.#band,
      ...sample.images.map((own) => el("option", { value: own.band, selected: own === image }, own.band)),
    );
    this.#band.hidden = sample.images.length < 2;
    this.#frameCount = sample.columns.frame_count;
    this.#frames.hidden = this.#frameCount < 2;
    Object.assign(this.#slider, { max: String(this.#frameCount - 1), value: String(open?.frame ?? 0) });
    this.#frameName.textContent =
      image?.capture ?? image?.date ?? `frame ${sample.frame} of 0–${this.#frameCount - 1}`;
  }

  drawZoom() {
    this.#zoom.textContent = `${Math.round(this.#camera.scale * 100)}%`;
  }

  /** @returns {Record<string, () => void>} */
  keys() {
    const context = this.#context;
    const { look, tags, over, open } = context.state;
    const [nextLook] = LOOKS[(LOOKS.findIndex(([name]) => name === look) + 1) % LOOKS.length];
    return {
      "+": () => this.#camera.zoom(ZOOM_STEP),
      "=": () => this.#camera.zoom(ZOOM_STEP),
      "-": () => this.#camera.zoom(1 / ZOOM_STEP),
      0: () => this.#camera.fit(),
      ",": () => this.#showFrame((open?.frame ?? 0) - 1),
      ".": () => this.#showFrame((open?.frame ?? 0) + 1),
      "[": () => this.#stepBand(-1),
      "]": () => this.#stepBand(1),
      o: () => context.go({ look: nextLook }, false),
      l: () => context.go({ tags: !tags }, false),
      b: () => context.go({ over: !over }, false),
    };
  }

  /** @param {number} step */
  #stepBand(step) {
    const { options, selectedIndex } = this.#band;
    const next = [...options].at((selectedIndex + step) % options.length);
    if (next) this.#context.go({ band: next.value }, false);
  }

  /** @param {number} frame */
  #showFrame(frame) {
    const { open } = this.#context.state;
    if (open) this.#context.go({ open: { ...open, frame: clamp(frame, 0, this.#frameCount - 1) } }, false);
  }
}
