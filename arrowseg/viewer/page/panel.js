// The inspector's side: the labels to draw, the rows, and the columns of the picked row and of the sample.

import { button, counted, cssColor, digits, el, refill, swatch, toggled } from "./dom.js";
import { SCALE_STOPS } from "./overlay.js";
import { colorOf } from "./shapes.js";

/** @import { Shape } from "./shapes.js" */
/** @import { Context, Match, Sample } from "./types.js" */

const MOST_LISTED_ROWS = 200;
const LONGEST_VALUE = 2000;
// All that a float32 holds, and enough of a double for a centimetre on the globe.
const FLOAT_DIGITS = 7;
const DOUBLE_DIGITS = 12;

/**
 * @param {unknown} value
 * @param {number} precision
 */
function valueText(value, precision) {
  let text = String(value);
  if (typeof value === "number" && !Number.isInteger(value)) {
    text = String(Number(value.toPrecision(precision)));
  }
  return text.length > LONGEST_VALUE ? `${text.slice(0, LONGEST_VALUE)}…` : text;
}

/**
 * @param {object} columns
 * @param {number} precision
 */
function columnList(columns, precision) {
  const given = Object.entries(columns).filter(([, value]) => value !== null);
  return el(
    "dl",
    {},
    ...given.flatMap(([name, value]) => [el("dt", {}, name), el("dd", {}, valueText(value, precision))]),
  );
}

/** @param {Match | null | undefined} match */
function outcomeBadge(match) {
  return match && el("span", { className: `badge ${match.outcome}` }, match.outcome.toUpperCase());
}

/** @param {Shape} shape */
function rasterScale({ values, low, high }) {
  if (!values) return el("p", { className: "faint" }, "This raster is too large to draw here.");
  const bar = el("span");
  bar.style.background = `linear-gradient(to right, ${SCALE_STOPS.map(cssColor).join()})`;
  return el("div", { className: "scale" }, digits(low), bar, digits(high));
}

export class Panel {
  #labels = el("section", { ariaLabel: "Labels drawn" });
  #rows = el("section", { ariaLabel: "Annotations", className: "rows" });
  #columns = el("div");
  element = el("aside", { ariaLabel: "Details" }, this.#labels, this.#rows, this.#columns);
  #context;
  #on;
  #most = MOST_LISTED_ROWS;

  /**
   * @param {Context} context
   * @param {{hover: (shape: Shape | null) => void, pick: (shape: Shape | null) => void}} on
   */
  constructor(context, on) {
    this.#context = context;
    this.#on = on;
  }

  /**
   * @param {Sample} sample
   * @param {Shape[]} shapes All the frame's.
   * @param {Shape[]} shown
   * @param {Shape | null} picked
   */
  draw(sample, shapes, shown, picked) {
    this.#drawLabels(shapes);
    // The list is of a fixed length, and moves to hold the picked row.
    const start = Math.max((picked ? shown.indexOf(picked) : 0) - this.#most + 1, 0);
    const listed = shown.slice(start, start + this.#most);
    const isCompared = sample.layers.length > 1;
    const entries = listed.flatMap((shape, place) => [
      isCompared && shape.layer !== listed[place - 1]?.layer && el("h4", {}, shape.dataset),
      this.#entry(shape, shape === picked),
      shape.kind === "raster" && rasterScale(shape),
    ]);
    const rest = shown.length - listed.length;
    const scrolled = this.#rows.lastElementChild?.scrollTop ?? 0;
    const showMore = () => {
      this.#most *= 2;
      this.draw(sample, shapes, shown, picked);
    };
    const list = el(
      "div",
      {},
      ...entries,
      rest > 0 && button(`and ${digits(rest)} more`, showMore, { className: "link", name: "more" }),
    );
    const none = sample.columns.labelled ? "No annotations" : "Not labelled";
    const hidden = shapes.length > shown.length ? `, ${digits(shapes.length - shown.length)} hidden` : "";
    refill(
      this.#rows,
      el("h3", {}, shapes.length ? counted(shown.length, "annotation") + hidden : none),
      list,
    );
    list.scrollTop = scrolled;
    list.querySelector('[aria-pressed="true"]')?.scrollIntoView({ block: "nearest" });
    const { partner, ...match } = picked?.row.match ?? { partner: null };
    const splits = sample.splits.join(", ") || null;
    refill(
      this.#columns,
      picked &&
        el(
          "section",
          { ariaLabel: "Picked row" },
          el("h3", {}, "Picked row"),
          columnList(
            { ...match, matched: partner, ...picked.row.columns, label: picked.label, status: picked.status },
            FLOAT_DIGITS,
          ),
        ),
      el(
        "section",
        { ariaLabel: "Sample" },
        el("h3", {}, "Sample"),
        columnList({ splits, ...sample.columns }, DOUBLE_DIGITS),
      ),
    );
  }

  /** @param {Shape[]} shapes */
  #drawLabels(shapes) {
    const context = this.#context;
    const { hidden, all } = context.state;
    const others = shapes.filter((shape) => !shape.row.matches).length;
    const labels = new Set(shapes.filter((shape) => all || shape.row.matches).map((shape) => shape.label));
    const chips = [...labels].sort().map((label) => {
      const onclick = () => context.go({ hidden: toggled(hidden, label) }, false);
      const properties = { name: label, title: label, ariaPressed: String(!hidden.includes(label)), onclick };
      return el("button", properties, swatch(context.color(label)), el("span", { className: "name" }, label));
    });
    const offer = `${all ? "Hide" : "Show"} the ${digits(others)} that the filter leaves out`;
    refill(
      this.#labels,
      el("div", { className: "chips" }, ...chips),
      others > 0 &&
        button(offer, () => context.go({ all: !all }, false), { className: "link", name: "others" }),
    );
  }

  /**
   * @param {Shape} shape
   * @param {boolean} isPicked
   */
  #entry(shape, isPicked) {
    const { status } = shape;
    return el(
      "button",
      {
        className: "entry",
        name: shape.row.id,
        ariaPressed: String(isPicked),
        onclick: () => this.#on.pick(isPicked ? null : shape),
        onpointerenter: () => this.#on.hover(shape),
        onpointerleave: () => this.#on.hover(null),
      },
      swatch(colorOf(shape, this.#context)),
      el("span", { className: "name" }, shape.title),
      status !== "unreviewed" && el("span", { className: `badge ${status}` }, status),
      outcomeBadge(shape.row.match),
      el("span", { className: "count" }, shape.kind === "mask" ? `${digits(shape.area)} px` : shape.kind),
    );
  }
}
