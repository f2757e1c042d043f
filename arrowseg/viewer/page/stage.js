// One canvas of the inspector: the photo, the shapes over it, and the pointer's moves on it.

import { cssColor, el } from "./dom.js";
import { Overlay } from "./overlay.js";

/** @import { Camera } from "./camera.js" */
/** @import { Photo } from "./photo.js" */
/** @import { Shape } from "./shapes.js" */
/** @import { Box, Color } from "./types.js" */

/**
 * @typedef {object} Scene
 * @property {Photo | null} photo
 * @property {Shape[]} shapes Large ones first, so that none hides a small one.
 * @property {Shape | null} hovered
 * @property {Shape | null} picked
 * @property {Shape[]} marked The truth and the prediction of a suspect.
 * @property {{label: string, box: Box} | null} theirs The source's side of a conflict.
 * @property {string} look
 * @property {boolean} tags
 * @property {boolean} isOver Whether both sides of a comparison are here, each in its own colour.
 * @property {(shape: Shape) => Color} color
 */

/** @type {Color} */
const WHITE = [255, 255, 255];
const THEIRS_COLOR = "#ffd84a";
const NO_PHOTO = "#2c3038";
const OPACITY = { overPhoto: 0.42, alone: 0.8, compared: 0.25, box: 0.15 };
// From these scales, a photo's pixels are squares, and then have lines between them.
const SHARP_SCALE = 2;
const LINED_SCALE = 14;
const TAG = {
  height: 17,
  padding: 5,
  most: 80,
  longest: 40,
  font: "11px system-ui, sans-serif",
  coveredSide: 44,
};
const DRAG_PIXELS = 4;
const ZOOM_PER_WHEEL_PIXEL = 0.0025;

/**
 * @param {Color} color
 * @returns {Color}
 */
function lighter([red, green, blue]) {
  const lift = (/** @type {number} */ value) => Math.round(value + (255 - value) * 0.5);
  return [lift(red), lift(green), lift(blue)];
}

/** @param {Color} color */
function inkOn([red, green, blue]) {
  return 0.299 * red + 0.587 * green + 0.114 * blue > 140 ? "#14171c" : "#fff";
}

/**
 * @param {Shape} shape
 * @param {Scene} scene
 */
function isMarked(shape, { picked, hovered, marked }) {
  return shape === picked || shape === hovered || marked.includes(shape);
}

export class Stage {
  canvas = el("canvas", { role: "img", ariaLabel: "The sample with its annotations" });
  heading = el("div", { className: "heading" });
  element = el("div", { className: "stage" }, this.canvas, this.heading);
  /** Where the pointer is on the canvas. @type {[number, number] | null} */
  pointer = null;
  #camera;
  #overlay = new Overlay();

  /**
   * @param {Camera} camera
   * @param {{hover: () => void, click: (point: [number, number] | null) => void}} on
   */
  constructor(camera, on) {
    this.#camera = camera;
    const { canvas } = this;
    /** @type {{x: number, y: number, isDrag: boolean} | null} */
    let press = null;
    canvas.onpointerdown = ({ button, pointerId, offsetX, offsetY }) => {
      if (button !== 0) return;
      press = { x: offsetX, y: offsetY, isDrag: false };
      canvas.setPointerCapture(pointerId);
    };
    canvas.onpointermove = ({ offsetX: x, offsetY: y }) => {
      if (press && (press.isDrag || Math.hypot(x - press.x, y - press.y) > DRAG_PIXELS)) {
        camera.pan(x - press.x, y - press.y);
        press = { x, y, isDrag: true };
      }
      this.pointer = [x, y];
      on.hover();
    };
    canvas.onpointerup = ({ offsetX, offsetY }) => {
      if (press && !press.isDrag) on.click(camera.under(offsetX, offsetY));
      press = null;
    };
    canvas.onlostpointercapture = () => {
      press = null;
    };
    canvas.onpointerleave = () => {
      this.pointer = null;
      on.hover();
    };
    canvas.onwheel = (event) => {
      event.preventDefault();
      camera.zoom(Math.exp(-event.deltaY * ZOOM_PER_WHEEL_PIXEL), event.offsetX, event.offsetY);
    };
  }

  /** @param {Scene} scene */
  draw(scene) {
    const { canvas } = this;
    const { screen } = this.#camera;
    const pen = canvas.getContext("2d");
    if (!pen) return;
    canvas.width = Math.max(Math.round(screen.width * devicePixelRatio), 1);
    canvas.height = Math.max(Math.round(screen.height * devicePixelRatio), 1);
    pen.scale(devicePixelRatio, devicePixelRatio);
    this.#drawPhoto(pen, scene.photo);
    if (scene.look !== "none") {
      // Each side has a picture of its own, so that the truth shows through the predictions.
      for (const layer of new Set(scene.shapes.map((shape) => shape.layer).sort())) {
        this.#drawMasks(
          pen,
          scene,
          scene.shapes.filter((shape) => shape.layer === layer),
        );
      }
      this.#drawBoxes(pen, scene);
      if (scene.theirs) this.#drawDashed(pen, scene.theirs.box);
    }
    if (this.#camera.scale >= LINED_SCALE) this.#drawPixelLines(pen);
    if (scene.look !== "none" && scene.tags) this.#drawTags(pen, scene);
  }

  /**
   * @param {CanvasRenderingContext2D} pen
   * @param {Photo | null} photo
   */
  #drawPhoto(pen, photo) {
    const camera = this.#camera;
    pen.fillStyle = NO_PHOTO;
    pen.fillRect(...camera.place([0, 0, camera.frame.width, camera.frame.height]));
    pen.imageSmoothingEnabled = camera.scale < SHARP_SCALE;
    for (const { bitmap, window } of photo?.pieces ?? []) pen.drawImage(bitmap, ...camera.place(window));
  }

  /**
   * @param {CanvasRenderingContext2D} pen
   * @param {Scene} scene
   * @param {Shape[]} shapes
   */
  #drawMasks(pen, scene, shapes) {
    const overlay = this.#overlay;
    const masks = shapes.filter((shape) => shape.kind === "mask");
    overlay.clear(this.#camera, this.canvas);
    if (scene.look === "fill") {
      const rasters = shapes.filter((shape) => shape.kind === "raster");
      const raster = rasters.find((shape) => shape === scene.picked) ?? rasters.at(-1);
      if (raster) overlay.raster(raster, this.#camera.frame.width);
      const plain = scene.photo?.pieces.length ? OPACITY.overPhoto : OPACITY.alone;
      for (const shape of masks.filter((own) => !own.isHollow))
        overlay.fill(shape, scene.color(shape), scene.isOver ? OPACITY.compared : plain);
    }
    for (const shape of masks)
      overlay.outline(shape, lighter(scene.color(shape)), scene.look === "fill" && !scene.isOver ? 1 : 2);
    for (const shape of masks) {
      if (isMarked(shape, scene)) overlay.outline(shape, WHITE, shape === scene.picked ? 3 : 2);
    }
    pen.save();
    pen.resetTransform();
    pen.drawImage(overlay.finish(), 0, 0);
    pen.restore();
  }

  /**
   * @param {CanvasRenderingContext2D} pen
   * @param {Scene} scene
   */
  #drawBoxes(pen, scene) {
    for (const shape of scene.shapes) {
      if (shape.kind !== "box" || !shape.box) continue;
      const place = this.#camera.place(shape.box);
      pen.fillStyle = cssColor(scene.color(shape));
      pen.strokeStyle = cssColor(isMarked(shape, scene) ? WHITE : lighter(scene.color(shape)));
      pen.lineWidth = shape === scene.picked ? 3 : 2;
      pen.globalAlpha = scene.look === "fill" ? OPACITY.box : 0;
      pen.fillRect(...place);
      pen.globalAlpha = 1;
      pen.strokeRect(...place);
    }
  }

  /**
   * @param {CanvasRenderingContext2D} pen
   * @param {Box} box
   */
  #drawDashed(pen, box) {
    Object.assign(pen, { lineWidth: 2, strokeStyle: "#000" }).strokeRect(...this.#camera.place(box));
    pen.setLineDash([6, 4]);
    Object.assign(pen, { strokeStyle: THEIRS_COLOR }).strokeRect(...this.#camera.place(box));
    pen.setLineDash([]);
  }

  /** @param {CanvasRenderingContext2D} pen */
  #drawPixelLines(pen) {
    const camera = this.#camera;
    const [x0, y0, x1, y1] = camera.window;
    const [left, top, width, height] = camera.place(camera.window);
    pen.fillStyle = "rgb(0 0 0 / 0.14)";
    for (let x = x0; x <= x1; x++) pen.fillRect(Math.round(camera.left + x * camera.scale), top, 1, height);
    for (let y = y0; y <= y1; y++) pen.fillRect(left, Math.round(camera.top + y * camera.scale), width, 1);
  }

  /**
   * As many as fit apart. A tag goes above a shape that it would hide.
   * @param {CanvasRenderingContext2D} pen
   * @param {Scene} scene
   */
  #drawTags(pen, scene) {
    const camera = this.#camera;
    /** @type {DOMRect[]} */
    const taken = [];
    Object.assign(pen, { font: TAG.font, textBaseline: "middle" });
    const picked = scene.shapes.filter((shape) => shape === scene.picked || scene.marked.includes(shape));
    for (const shape of new Set([
      ...picked,
      ...scene.shapes.filter((own) => own.isMistake),
      ...scene.shapes,
    ])) {
      const { anchor, box } = shape;
      if (taken.length === TAG.most) break;
      if (!anchor || !box) continue;
      const [x, y] = camera.place([...anchor, ...anchor]);
      if (x < 0 || y < 0 || x > camera.screen.width || y > camera.screen.height) continue;
      const [, top, wide, high] = camera.place(box);
      const text = shape.tag.length > TAG.longest ? `${shape.tag.slice(0, TAG.longest)}…` : shape.tag;
      const width = pen.measureText(text).width + 2 * TAG.padding;
      const isAbove = shape.kind === "box" || Math.min(wide, high) < TAG.coveredSide;
      const tag = new DOMRect(
        x - width / 2,
        isAbove ? top - TAG.height - 3 : y - TAG.height / 2,
        width,
        TAG.height,
      );
      if (
        taken.some(
          (o) => o.left < tag.right && tag.left < o.right && o.top < tag.bottom && tag.top < o.bottom,
        )
      )
        continue;
      taken.push(tag);
      pen.fillStyle = cssColor(scene.color(shape));
      pen.beginPath();
      pen.roundRect(tag.x, tag.y, tag.width, tag.height, 3);
      pen.fill();
      pen.fillStyle = inkOn(scene.color(shape));
      pen.fillText(text, tag.x + TAG.padding, tag.y + TAG.height / 2 + 1);
    }
  }
}
