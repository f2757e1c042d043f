// One sample, down to its pixels.

import { Camera } from "./camera.js";
import { Controls, imageOf } from "./controls.js";
import { button, digits, el, fill, messageOf, refill, swatch } from "./dom.js";
import { Panel } from "./panel.js";
import { Photo } from "./photo.js";
import { Shape } from "./shapes.js";
import { Stage } from "./stage.js";
import { keyOf } from "./state.js";

/** @import { Grid } from "./grid.js" */
/** @import { Color, Context, Item, Sample } from "./types.js" */

/** The truth and the predictions, where one is drawn over the other. @type {Color[]} */
const SIDE_COLORS = [
  [40, 200, 255],
  [255, 140, 30],
];
const PAN_STEP = 60;
const DETAIL_WAIT_MS = 250;
const MOST_NAMED_UNDER_POINTER = 5;

export class Inspector {
  #context;
  #grid;
  #pickChanged;
  #camera = new Camera(() => this.#moved());
  #head = el("header", { className: "bar" });
  #note = el("p", { className: "note", role: "status" });
  #readout = el("p", { className: "readout" });
  #stages;
  #controls;
  #panel;
  /** What is on the screen. @type {{item: Item, sample: Sample} | null} */
  #shown = null;
  /** @type {Photo | null} */
  #photo = null;
  /** @type {Shape[]} */
  #shapes = [];
  /** @type {Shape | null} */
  #hovered = null;
  /** @type {Shape | null} */
  #picked = null;
  // What the state asks for, which differs from what was fetched while a request is due.
  #wanted = "";
  #isFetching = false;
  #reloads = 0;
  #drawing = 0;
  #detailing = 0;

  /**
   * @param {Context} context
   * @param {Grid} grid
   * @param {() => void} pickChanged
   */
  constructor(context, grid, pickChanged) {
    this.#context = context;
    this.#grid = grid;
    this.#pickChanged = pickChanged;
    this.#stages = [0, 1].map(
      (side) =>
        new Stage(this.#camera, {
          hover: (point) => this.#hover(side, point),
          click: (point) => this.#click(side, point),
        }),
    );
    this.#controls = new Controls(context, this.#camera);
    this.#panel = new Panel(context, {
      hover: (shape) => this.#highlight(shape),
      pick: (shape) => this.pick(shape),
    });
    const stages = el(
      "div",
      { className: "stages" },
      ...this.#stages.map((stage) => stage.element),
      this.#note,
      this.#readout,
    );
    const properties = {
      className: "inspector",
      role: "region",
      ariaLabel: "Inspector",
      tabIndex: -1,
      hidden: true,
    };
    this.element = el("div", properties, this.#head, stages, this.#controls.element, this.#panel.element);
    new ResizeObserver(([{ contentRect }]) => {
      if (contentRect.width) this.#camera.resize(contentRect.width, contentRect.height);
    }).observe(this.#stages[0].element);
  }

  /**
   * The picked row, or else the sample. Nothing while another is on its way, so no key can mend the wrong one.
   * @returns {Item[]}
   */
  get picked() {
    const { open } = this.#context.state;
    if (!open || !this.#shown || keyOf(open) !== keyOf(this.#shown.item)) return [];
    if (this.#picked) return [{ ...open, dataset: this.#picked.dataset, row: this.#picked.row.id }];
    return open.row === undefined ? [open] : [];
  }

  focus() {
    this.element.focus({ preventScroll: true });
  }

  /** @param {boolean} isStale Whether the same sample must be fetched again. */
  show(isStale) {
    const { open, band } = this.#context.state;
    this.element.hidden = !open;
    this.#reloads += Number(isStale);
    const wanted = open ? JSON.stringify([open, band, this.#reloads]) : "";
    const isNew = wanted !== this.#wanted;
    this.#wanted = wanted;
    if (!open) return this.#forget();
    this.#drawHead(open);
    this.#drawAll();
    if (isNew) this.#fetchUntilCurrent();
  }

  /** @param {Shape | null} shape */
  pick(shape) {
    this.#picked = shape;
    this.#drawAll();
    this.#pickChanged();
  }

  /**
   * @param {KeyboardEvent} event
   * @returns {Record<string, () => void>}
   */
  keys({ shiftKey }) {
    const camera = this.#camera;
    const arrows = shiftKey
      ? {
          ArrowLeft: () => camera.pan(PAN_STEP, 0),
          ArrowRight: () => camera.pan(-PAN_STEP, 0),
          ArrowUp: () => camera.pan(0, PAN_STEP),
          ArrowDown: () => camera.pan(0, -PAN_STEP),
        }
      : {
          ArrowLeft: () => this.#step(-1),
          ArrowRight: () => this.#step(1),
          ArrowUp: () => this.#pickNext(-1),
          ArrowDown: () => this.#pickNext(1),
        };
    return {
      ...this.#controls.keys(),
      ...arrows,
      z: () => this.#picked?.box && camera.closeUp(this.#picked.box),
      Escape: () => this.#context.go({ open: null }),
    };
  }

  /** One request at a time, so that dragging through a video leaves no queue behind. */
  async #fetchUntilCurrent() {
    if (this.#isFetching) return;
    this.#isFetching = true;
    this.element.ariaBusy = "true";
    if (!this.#shown) fill(this.#note, "Loading…");
    let fetched = "";
    while (this.#context.state.open && fetched !== this.#wanted) {
      fetched = this.#wanted;
      try {
        await this.#fetch(this.#context.state.open);
      } catch (error) {
        this.#forget();
        fill(this.#note, messageOf(error));
      }
    }
    this.#isFetching = false;
    this.element.ariaBusy = "false";
    this.#pickChanged();
  }

  /** @param {Item} item */
  async #fetch(item) {
    const { ask, state } = this.#context;
    const sample = await ask("sample", { query: state.query, item });
    const { width, height } = sample.columns;
    const image = imageOf(sample, state.band);
    const photo = image ? new Photo(ask, { query: state.query, item, band: image.band }) : null;
    const notes = [sample.rowsFrame !== sample.frame && "The labels are those of another capture."];
    const { scores, version } = this.#context.about;
    notes.push(
      scores !== null && scores.version !== version && `Hits and mistakes are of version ${scores.version}.`,
    );
    notes.push(
      photo
        ? await photo.fetch([0, 0, width, height]).then(() => false, messageOf)
        : "This frame has no photo.",
    );
    if (!this.#context.state.open) return photo?.close();
    const isSame = this.#shown !== null && keyOf(this.#shown.item) === keyOf(item);
    const pickedId = isSame ? this.#picked?.row.id : item.row;
    this.#photo?.close();
    this.#photo = photo;
    this.#shown = { item, sample };
    this.#shapes = sample.layers.flatMap(({ dataset, rows }, layer) =>
      rows.map((row) => new Shape(row, dataset, layer)),
    );
    this.#picked = this.#shapes.find((shape) => shape.row.id === pickedId) ?? null;
    this.#hovered = null;
    this.#camera.frame = { width, height };
    if (!isSame && this.#picked?.box) this.#camera.closeUp(this.#picked.box);
    else if (!isSame) this.#camera.fit();
    fill(this.#note, notes.filter(Boolean).join(" ") || null);
    this.#drawHead(item);
    this.#drawAll();
    this.#moved();
  }

  #forget() {
    this.#photo?.close();
    this.#photo = this.#shown = this.#picked = this.#hovered = null;
    this.#shapes = [];
    this.#drawAll();
  }

  /** @param {number} step */
  async #step(step) {
    const { at, open } = this.#context.state;
    const here = await this.#grid.tileAt(at);
    // An edit may have taken this sample out of the list, and then the next is in its place.
    const hasLeft = open && here && keyOf(here) !== keyOf(open);
    const place = hasLeft && step > 0 ? at : at + step;
    if (place >= 0) this.#grid.open(place, false);
  }

  /** @param {number} step */
  #pickNext(step) {
    const shapes = this.#visible();
    const place = this.#picked ? shapes.indexOf(this.#picked) + step : Math.min(step, 0);
    this.pick(shapes.at(place % shapes.length) ?? null);
  }

  #visible() {
    const { all, hidden } = this.#context.state;
    return this.#shapes
      .filter(
        (shape) => shape === this.#picked || ((all || shape.row.matches) && !hidden.includes(shape.label)),
      )
      .sort((a, b) => Number(b.isMistake) - Number(a.isMistake));
  }

  get #isBeside() {
    return this.#context.about.scores !== null && !this.#context.state.over;
  }

  /**
   * The shapes of one canvas, large ones first.
   * @param {number} side
   */
  #onStage(side) {
    const size = (/** @type {Shape} */ shape) => (shape.kind === "raster" ? Number.MAX_VALUE : shape.area);
    return this.#visible()
      .filter((shape) => !this.#isBeside || shape.layer === side)
      .sort((a, b) => size(b) - size(a));
  }

  /**
   * The shapes at a point, from the top down.
   * @param {number} side
   * @param {[number, number] | null} point
   */
  #under(side, point) {
    return point
      ? this.#onStage(side)
          .filter((shape) => shape.contains(...point))
          .reverse()
      : [];
  }

  /**
   * @param {number} side
   * @param {[number, number] | null} point
   */
  #hover(side, point) {
    const shapes = this.#under(side, point);
    const [x = 0, y = 0] = point?.map(Math.floor) ?? [];
    const names = shapes
      .slice(0, MOST_NAMED_UNDER_POINTER)
      .map(({ values, label, title }) =>
        values ? `${label} = ${values[y * this.#camera.frame.width + x]}` : title,
      );
    fill(this.#readout, point && [`x ${x}, y ${y}`, ...names].join(" · "));
    this.#highlight(shapes.at(0) ?? null);
  }

  /** @param {Shape | null} shape */
  #highlight(shape) {
    if (shape === this.#hovered) return;
    this.#hovered = shape;
    this.#drawSoon();
  }

  /**
   * @param {number} side
   * @param {[number, number] | null} point
   */
  #click(side, point) {
    const shapes = this.#under(side, point);
    const next = this.#picked ? shapes.indexOf(this.#picked) + 1 : 0;
    this.pick(shapes.at(next) ?? null);
  }

  /** @param {Item} item */
  #drawHead(item) {
    const context = this.#context;
    const { total } = this.#grid.list;
    refill(
      this.#head,
      button("← Grid", () => context.go({ open: null }), { title: "Back to the grid (Esc)" }),
      el("div", { className: "title grow" }, el("b", {}, item.sample), el("span", {}, item.dataset)),
      el(
        "span",
        { className: "faint" },
        total > 0 && `${digits(Math.min(context.state.at + 1, total))} of ${digits(total)}`,
      ),
      el(
        "div",
        { className: "switcher" },
        button("‹", () => this.#step(-1), { ariaLabel: "Previous" }),
        button("›", () => this.#step(1), { ariaLabel: "Next" }),
      ),
    );
  }

  #drawAll() {
    const sample = this.#shown?.sample;
    this.element.classList.toggle("blank", !sample);
    this.#stages[1].element.hidden = !this.#isBeside;
    if (!sample) return;
    this.#controls.draw(sample);
    this.#panel.draw(sample, this.#shapes, this.#visible(), this.#picked);
    for (const [side, { heading }] of this.#stages.entries()) {
      const names = sample.layers.map(({ dataset }, layer) =>
        this.#isBeside ? layer === side && dataset : el("span", {}, swatch(SIDE_COLORS[layer]), dataset),
      );
      const markers = this.#onStage(side).filter((shape) => shape.kind === "marker");
      fill(
        heading,
        ...(sample.layers.length > 1 ? names : []),
        ...markers.map(({ label }) => el("span", {}, swatch(this.#context.color(label)), label)),
      );
    }
    this.#drawSoon();
  }

  #moved() {
    this.#drawSoon();
    clearTimeout(this.#detailing);
    this.#detailing = setTimeout(async () => {
      if (!this.#photo?.pieces.length) return;
      await this.#photo.fetch(this.#camera.window).catch((error) => fill(this.#note, messageOf(error)));
      this.#drawSoon();
    }, DETAIL_WAIT_MS);
  }

  #drawSoon() {
    cancelAnimationFrame(this.#drawing);
    this.#drawing = requestAnimationFrame(() => {
      const context = this.#context;
      const { look, tags } = context.state;
      const isOver = context.about.scores !== null && !this.#isBeside;
      /** @param {Shape} shape */
      const color = (shape) => (isOver ? SIDE_COLORS[shape.layer] : context.color(shape.label));
      const scene = {
        photo: this.#photo,
        hovered: this.#hovered,
        picked: this.#picked,
        look,
        tags,
        isOver,
        color,
      };
      for (const [side, stage] of this.#stages.entries()) {
        if (!stage.element.hidden) stage.draw({ ...scene, shapes: this.#onStage(side) });
      }
      this.#controls.drawZoom();
    });
  }
}
