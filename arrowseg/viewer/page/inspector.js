// One sample, down to its pixels.

import { Camera } from "./camera.js";
import { Controls } from "./controls.js";
import { el, fill, messageOf, swatch } from "./dom.js";
import { FrameShapes } from "./frame-shapes.js";
import { InspectorHead } from "./inspector-head.js";
import { Panel } from "./panel.js";
import { Samples } from "./samples.js";
import { colorOf } from "./shapes.js";
import { Stage } from "./stage.js";
import { keyOf } from "./state.js";

/** @import { Grid } from "./grid.js" */
/** @import { Photo } from "./photo.js" */
/** @import { Shape } from "./shapes.js" */
/** @import { Color, Context, Item, Sample } from "./types.js" */

/** The truth and the predictions, where one is drawn over the other. @type {Color[]} */
const SIDE_COLORS = [
  [40, 200, 255],
  [255, 140, 30],
];
const PAN_STEP = 60;
const DETAIL_WAIT_MS = 250;
const SAMPLES_AHEAD = 5;
// Fetching those would compete with painting the one that has just opened.
const AHEAD_WAIT_MS = 50;

/** @param {Shape} shape */
const trackOf = ({ dataset, track }) => JSON.stringify([dataset, track]);

export class Inspector {
  #context;
  #grid;
  #onLoad;
  #samples;
  #camera = new Camera(() => this.#moved());
  #head;
  #note = el("p", { className: "note", role: "status" });
  #readout = el("p", { className: "readout" });
  #stages;
  #controls;
  #panel;
  /** What is on the screen. @type {{item: Item, sample: Sample} | null} */
  #shown = null;
  /** @type {Photo | null} */
  #photo = null;
  #shapes;
  /** @type {Shape | null} */
  #hovered = null;
  /** The picked row's dataset and track, which is picked again on each frame that has it. */
  #track = "";
  // What the state asks for, which differs from what was fetched while a request is due.
  #wanted = "";
  /** @type {Promise<void> | null} */
  #fetching = null;
  #reloads = 0;
  #drawing = 0;
  // One key changes the state several times, and the panels are laid out once, with the next frame.
  #arePanelsDue = false;
  #detailing = 0;

  /**
   * @param {Context} context
   * @param {Grid} grid
   * @param {() => void} onLoad
   */
  constructor(context, grid, onLoad) {
    this.#context = context;
    this.#grid = grid;
    this.#onLoad = onLoad;
    this.#samples = new Samples(context);
    this.#shapes = new FrameShapes(context);
    this.#head = new InspectorHead(context, (step) => this.step(step));
    this.#stages = [0, 1].map(
      (side) =>
        new Stage(this.#camera, {
          hover: () => this.#highlight(this.#readPointer()),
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
    this.element = el(
      "div",
      properties,
      this.#head.element,
      stages,
      this.#controls.element,
      this.#panel.element,
    );
    new ResizeObserver(([{ contentRect }]) => {
      if (contentRect.width) this.#camera.resize(contentRect.width, contentRect.height);
    }).observe(this.#stages[0].element);
  }

  /**
   * The picked row. While a sample is on its way that can only be the one that was opened.
   * @returns {Item[]}
   */
  get picked() {
    const { open, pick } = this.#context.state;
    if (!open || !pick || this.#context.saver.changeOf(pick).isDeleted) return [];
    if (this.#fetching) return pick === open.row ? [open] : [];
    const { picked } = this.#shapes;
    return picked ? [{ ...open, dataset: picked.dataset, row: pick }] : [];
  }

  /**
   * The rows that are drawn of the open sample's own dataset.
   * @returns {Item[]}
   */
  get drawn() {
    const { open } = this.#context.state;
    if (!open || this.#fetching) return [];
    const own = this.#shapes.visible.filter((shape) => shape.dataset === open.dataset);
    return own.map((shape) => ({ ...open, row: shape.row.id }));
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
    this.draw();
    if (isNew) this.#fetching ??= this.#fetchUntilCurrent();
  }

  /** @param {Shape | null} shape */
  pick(shape) {
    this.#track = shape && shape.track !== null ? trackOf(shape) : "";
    this.#context.go({ pick: shape?.row.id ?? "" }, false);
  }

  /**
   * @param {KeyboardEvent} event
   * @returns {Record<string, () => unknown>}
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
          ArrowLeft: () => this.step(-1),
          ArrowRight: () => this.step(1),
          ArrowUp: () => this.#pickNext(-1),
          ArrowDown: () => this.#pickNext(1),
        };
    return {
      ...this.#controls.keys(),
      ...arrows,
      z: () => this.#shapes.picked?.box && camera.closeUp(this.#shapes.picked.box),
      Escape: () => this.#context.go({ open: null }),
    };
  }

  /** One request at a time, so that dragging through a video leaves no queue behind. */
  async #fetchUntilCurrent() {
    this.element.ariaBusy = "true";
    if (!this.#shown) fill(this.#note, "Loading…");
    let fetched = "";
    while (this.#context.state.open && fetched !== this.#wanted) {
      fetched = this.#wanted;
      try {
        await this.#fetch(this.#context.state.open);
      } catch (error) {
        await this.#grid.loaded;
        this.#forget();
        fill(this.#note, messageOf(error));
      }
    }
    this.#fetching = null;
    this.element.ariaBusy = "false";
    this.#onLoad();
    this.#fetchAhead(fetched).catch(() => {}); // It is tried again when such a sample is opened.
  }

  /** @param {string} wanted */
  async #fetchAhead(wanted) {
    await new Promise((resume) => setTimeout(resume, AHEAD_WAIT_MS));
    const { at } = this.#context.state;
    for (let step = 1; step <= SAMPLES_AHEAD && wanted === this.#wanted; step++) {
      const tile = await this.#grid.list.at(at + step);
      if (tile && !tile.isGone) await this.#samples.get(tile);
    }
  }

  /** @param {Item} item */
  async #fetch(item) {
    const [{ sample, photo, note }] = await Promise.all([this.#samples.get(item), this.#grid.loaded]);
    const { about, state } = this.#context;
    if (!state.open) return;
    const notes = [
      sample.rowsFrame !== sample.frame && "The labels are those of another capture.",
      about.scores &&
        about.scores.version !== about.version &&
        `Hits and mistakes are of version ${about.scores.version}.`,
      note,
    ];
    const isSame = this.#shown !== null && keyOf(this.#shown.item) === keyOf(item);
    this.#photo = photo;
    this.#shown = { item, sample };
    this.#shapes = new FrameShapes(this.#context, sample.layers);
    this.#hovered = null;
    this.#camera.frame = { width: sample.columns.width, height: sample.columns.height };
    const picked = this.#shapes.picked;
    if (picked || !isSame) this.#track = picked && picked.track !== null ? trackOf(picked) : "";
    const followed = !picked && this.#shapes.all.find((shape) => trackOf(shape) === this.#track);
    if (followed) this.pick(followed);
    if (!isSame && state.view.length === 3) this.#camera.view = state.view;
    else if (!isSame) this.#aim();
    fill(this.#note, notes.filter(Boolean).join(" ") || null);
    this.draw();
    this.#moved();
  }

  #forget() {
    this.#photo = this.#shown = this.#hovered = null;
    this.#shapes = new FrameShapes(this.#context);
    this.draw();
  }

  /**
   * The result says whether there is a tile to step to.
   * @param {number} step
   */
  async step(step) {
    await this.#grid.loaded;
    const { at, open, review } = this.#context.state;
    const here = await this.#grid.tileAt(at);
    // A newer version may lack this tile, and then the next is in its place.
    const hasLeft = open && here && keyOf(here) !== keyOf(open);
    const place = hasLeft && step > 0 ? at : at + step;
    return place >= 0 && this.#grid.open(place, false, { review });
  }

  /** @param {number} step */
  async #pickNext(step) {
    await this.#fetching;
    const shapes = this.#shapes.visible;
    const place = this.#shapes.picked ? shapes.indexOf(this.#shapes.picked) + step : Math.min(step, 0);
    this.pick(shapes.at(place % shapes.length) ?? null);
  }

  /** Say in the corner what is under the pointer. The result is the top shape there. */
  #readPointer() {
    const side = this.#stages.findIndex((stage) => stage.pointer);
    const pointer = this.#stages[side]?.pointer;
    const point = pointer ? this.#camera.under(...pointer) : null;
    const shapes = this.#shapes.under(side, point);
    const [x = 0, y = 0] = point?.map(Math.floor) ?? [];
    const names = shapes.map(({ values, label, title }) =>
      values ? `${label} = ${values[y * this.#camera.frame.width + x]}` : title,
    );
    fill(this.#readout, point && [`x ${x}, y ${y}`, ...names].join(" · "));
    return shapes.at(0) ?? null;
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
    const shapes = this.#shapes.under(side, point);
    const next = this.#shapes.picked ? shapes.indexOf(this.#shapes.picked) + 1 : 0;
    this.pick(shapes.at(next) ?? null);
  }

  /** What there is to decide about the open item, if it is on a list. */
  get #case() {
    const { open } = this.#context.state;
    return open ? this.#grid.list.caseOf(open) : undefined;
  }

  /** The rows of the open suspect. */
  get #marked() {
    const suspect = this.#case?.suspect;
    return [suspect?.truth, suspect?.prediction].flatMap((id) => this.#shapes.find(id) ?? []);
  }

  /** The source's side of the open conflict, if it is on this frame. */
  get #theirs() {
    const theirs = this.#case?.theirs;
    return theirs && theirs.frame === this.#shown?.sample.rowsFrame && theirs.box[2] > 0 ? theirs : null;
  }

  /** Show all that the decision is about. */
  #aim() {
    const boxes = [this.#shapes.picked, ...this.#marked, this.#theirs].flatMap((own) =>
      own?.box ? [own.box] : [],
    );
    const sides = (/** @type {number} */ side) => boxes.map((box) => box[side]);
    if (!boxes.length) return this.#camera.fit();
    this.#camera.closeUp([
      Math.min(...sides(0)),
      Math.min(...sides(1)),
      Math.max(...sides(2)),
      Math.max(...sides(3)),
    ]);
  }

  draw() {
    const sample = this.#shown?.sample;
    const { open } = this.#context.state;
    if (open) this.#head.draw(open, this.#grid.list.total, this.#case);
    this.element.classList.toggle("blank", !sample);
    this.#stages[1].element.hidden = !this.#shapes.isBeside;
    if (!sample) return;
    this.#shapes.noteChanges();
    this.#controls.draw(sample);
    this.#arePanelsDue = true;
    this.#drawSoon();
  }

  /** @param {Sample} sample */
  #drawPanels(sample) {
    const shapes = this.#shapes;
    this.#panel.draw(sample, shapes.existing, shapes.visible, shapes.picked);
    for (const [side, { heading }] of this.#stages.entries()) {
      const names = sample.layers.map(({ dataset }, layer) =>
        shapes.isBeside ? layer === side && dataset : el("span", {}, swatch(SIDE_COLORS[layer]), dataset),
      );
      const markers = shapes.onStage(side).filter((shape) => shape.kind === "marker");
      fill(
        heading,
        ...(sample.layers.length > 1 ? names : []),
        ...markers.map(({ label }) => el("span", {}, swatch(this.#context.color(label)), label)),
      );
    }
  }

  #moved() {
    this.#drawSoon();
    clearTimeout(this.#detailing);
    this.#detailing = setTimeout(async () => {
      const { view } = this.#camera;
      const { state } = this.#context;
      if (state.open && !this.#fetching && view.join() !== state.view.join())
        this.#context.go({ view }, false);
      if (!this.#photo?.pieces.length) return;
      const fetching = this.#photo.fetch(this.#camera.window);
      if (await fetching.catch((error) => fill(this.#note, messageOf(error)))) this.#drawSoon();
    }, DETAIL_WAIT_MS);
  }

  #drawSoon() {
    cancelAnimationFrame(this.#drawing);
    this.#drawing = requestAnimationFrame(() => {
      if (this.#arePanelsDue && this.#shown) this.#drawPanels(this.#shown.sample);
      this.#arePanelsDue = false;
      const context = this.#context;
      const { look, tags } = context.state;
      const isOver = context.about.scores !== null && !this.#shapes.isBeside;
      /** @param {Shape} shape */
      const color = (shape) => (isOver ? SIDE_COLORS[shape.layer] : colorOf(shape, context));
      const scene = {
        photo: this.#photo,
        hovered: this.#hovered,
        picked: this.#shapes.picked,
        marked: this.#marked,
        theirs: this.#theirs,
        look,
        tags,
        isOver,
        color,
      };
      for (const [side, stage] of this.#stages.entries()) {
        if (!stage.element.hidden) stage.draw({ ...scene, shapes: this.#shapes.onStage(side) });
      }
      this.#controls.drawZoom();
      this.#readPointer();
    });
  }
}
