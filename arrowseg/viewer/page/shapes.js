// A sample's rows as shapes: which pixels each has, and where its edges are.

/** @import { Box, Change, Color, Context, Row } from "./types.js" */

// A run is y, x0 and x1. Runs are sorted by y and then x, and never touch within a row.
export const RUN_SIZE = 3;

/** @type {Color[]} */
const TRACK_COLORS = [
  [230, 85, 75],
  [60, 150, 235],
  [245, 190, 50],
  [70, 190, 110],
  [180, 110, 230],
  [250, 140, 190],
  [60, 205, 205],
];

/**
 * Its label's, or its track's, so that two objects of one class can be followed.
 * @param {Shape} shape
 * @param {Context} context
 */
export function colorOf({ track, label }, context) {
  return TRACK_COLORS[Number(track ?? Number.NaN) % TRACK_COLORS.length] ?? context.color(label);
}

/** @param {string} base64 */
function bytesOf(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return bytes.buffer;
}

/**
 * The index of the first run that is not above row `y`.
 * @param {Int32Array} runs
 * @param {number} y
 */
export function firstRunFrom(runs, y) {
  let [low, high] = [0, runs.length / RUN_SIZE];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (runs[middle * RUN_SIZE] < y) low = middle + 1;
    else high = middle;
  }
  return low * RUN_SIZE;
}

export class Shape {
  /** @type {Int32Array | null} */
  #levelEdges = null;

  /**
   * @param {Row} row
   * @param {string} dataset
   * @param {number} layer 0, or 1 for the predictions of a comparison.
   */
  constructor(row, dataset, layer) {
    const { x0, y0, x1, y1 } = row.columns;
    this.row = row;
    this.dataset = dataset;
    this.layer = layer;
    this.kind = row.columns.kind;
    /** What has been decided of it, and is not in `row`. @type {Change} */
    this.change = {};
    this.track = row.columns.track_id;
    this.area = row.columns.area ?? 0;
    /** @type {Box | null} */
    this.box = x0 === null || y0 === null || x1 === null || y1 === null ? null : [x0, y0, x1, y1];
    this.runs = new Int32Array(bytesOf(row.runs ?? ""));
    this.values = row.values === undefined ? null : new Uint16Array(bytesOf(row.values));
    this.low = this.values?.reduce((a, b) => Math.min(a, b)) ?? 0;
    this.high = this.values?.reduce((a, b) => Math.max(a, b)) ?? 0;
  }

  get label() {
    return this.change.label ?? this.row.columns.label;
  }

  get status() {
    return this.change.status ?? this.row.columns.status;
  }

  get title() {
    const track = this.track !== null && `#${this.track}`;
    return [this.label, track, this.row.columns.confidence?.toFixed(2)].filter(Boolean).join(" ");
  }

  /** Whether it is no label any more, and so is only outlined. */
  get isHollow() {
    return this.status === "rejected" || Boolean(this.change.isReplaced);
  }

  get isMistake() {
    return ["fp", "fn"].includes(this.row.match?.outcome ?? "");
  }

  /** The title, and whatever is wrong with the row. */
  get tag() {
    const isRejected = this.status === "rejected";
    const outcome = this.isMistake && this.row.match?.outcome.toUpperCase();
    const { isReplaced, isAdopted } = this.change;
    const fate = (isReplaced && "replaced") || (isAdopted && "accepted") || outcome;
    return [fate, isRejected && "rejected", this.title].filter(Boolean).join(" · ");
  }

  /**
   * @param {number} x Inside the frame, and not rounded.
   * @param {number} y
   */
  contains(x, y) {
    if (this.kind === "raster") return this.values !== null;
    if (!this.box || x < this.box[0] || y < this.box[1] || x >= this.box[2] || y >= this.box[3]) return false;
    if (this.kind === "box") return true;
    const { runs } = this;
    const line = Math.floor(y);
    for (let at = firstRunFrom(runs, line); runs[at] === line; at += RUN_SIZE) {
      if (runs[at + 1] <= x && x < runs[at + 2]) return true;
    }
    return false;
  }

  /**
   * A point of the shape for its tag: the middle of the widest run of its middle row, or a box's top.
   * @returns {[number, number] | null}
   */
  get anchor() {
    const { runs, box } = this;
    if (!box || this.kind === "raster") return null;
    if (!runs.length) return [(box[0] + box[2]) / 2, box[1]];
    let widest = firstRunFrom(runs, Math.floor((box[1] + box[3] - 1) / 2));
    for (let at = widest; runs[at] === runs[widest]; at += RUN_SIZE) {
      if (runs[at + 2] - runs[at + 1] > runs[widest + 2] - runs[widest + 1]) widest = at;
    }
    return [(runs[widest + 1] + runs[widest + 2]) / 2, runs[widest] + 0.5];
  }

  /** The level parts of the outline, in the form of runs. Each lies along the top of its row. */
  get levelEdges() {
    this.#levelEdges ??= findLevelEdges(this.runs);
    return this.#levelEdges;
  }
}

/**
 * An edge lies where just one of two neighbouring rows is set: between each pair of their sorted run ends.
 * @param {Int32Array} runs
 */
function findLevelEdges(runs) {
  /** @type {Map<number, number[]>} */
  const ends = new Map();
  for (let at = 0; at < runs.length; at += RUN_SIZE) {
    for (const y of [runs[at], runs[at] + 1]) {
      const own = ends.get(y) ?? [];
      own.push(runs[at + 1], runs[at + 2]);
      ends.set(y, own);
    }
  }
  const edges = [];
  for (const [y, xs] of ends) {
    xs.sort((a, b) => a - b);
    for (let at = 0; at < xs.length; at += 2) {
      if (xs[at] < xs[at + 1]) edges.push(y, xs[at], xs[at + 1]);
    }
  }
  return Int32Array.from(edges);
}
