// The bar above the grid: samples or objects, the SQL condition and the order.

import { button, el, fill, refill, switcher } from "./dom.js";
import { groupOf, hasCases } from "./state.js";

/** @import { Dialogs } from "./dialogs.js" */
/** @import { Context } from "./types.js" */

const ROWS_OF_SAMPLE = "count(*) OVER (PARTITION BY dataset, video_id)";
const OWN_ORDER = "SQL…";
/** The terms of each ORDER BY. A sample stands where its first row does. @type {[string, string][]} */
const ORDERS = [
  ["area DESC", "Largest first"],
  ["area", "Smallest first"],
  ["confidence DESC", "Most confident"],
  ["confidence", "Least confident"],
  [`${ROWS_OF_SAMPLE} DESC`, "Most annotations"],
  [ROWS_OF_SAMPLE, "Fewest annotations"],
  ["label", "By label"],
  ["video_id", "By id"],
  ["hash(video_id)", "Shuffled"],
];

export class Toolbar {
  #context;
  #review;
  // The query that the boxes were last given. Text that was typed since then stays.
  #drawn = { where: "", order: "" };
  #title = el("div", { className: "title" });
  #mode = el("div");
  #where = el("input", {
    type: "search",
    className: "sql",
    ariaLabel: "SQL condition",
    placeholder: "SQL condition, such as: area > 500 AND label != 'sky'",
    spellcheck: false,
  });
  #order = el("select", { ariaLabel: "Order" });
  #ownOrder = el("input", {
    className: "sql order",
    ariaLabel: "SQL order",
    placeholder: "x1 - x0 DESC",
    spellcheck: false,
  });

  /**
   * @param {Context} context
   * @param {Dialogs} dialogs
   * @param {{toggleSide: () => void, review: () => Promise<void>}} on
   */
  constructor(context, dialogs, on) {
    this.#context = context;
    this.#review = on.review;
    this.#where.onkeydown = ({ key }) => {
      if (key === "Enter") context.filter({ where: this.#where.value.trim() });
    };
    this.#where.oninput = () => {
      if (!this.#where.value && context.state.query.where) context.filter({ where: "" });
      this.#markDraft();
    };
    this.#ownOrder.onkeydown = ({ key }) => {
      if (key === "Enter") context.filter({ order: this.#ownOrder.value.trim() });
    };
    this.#order.onchange = () => {
      this.#ownOrder.hidden = this.#order.value !== OWN_ORDER;
      if (this.#ownOrder.hidden) context.filter({ order: this.#order.value });
      else this.#ownOrder.focus();
    };
    this.element = el(
      "header",
      { className: "bar" },
      button("☰", on.toggleSide, { ariaLabel: "Show or hide the counts", className: "quiet" }),
      this.#title,
      this.#mode,
      this.#where,
      this.#order,
      this.#ownOrder,
      context.about.canEdit &&
        button("Review", () => context.inTurn(on.review), { title: "Decide on one object at a time (V)" }),
      button("Python", () => dialogs.showPython(), { title: "The Python for this screen (P)" }),
      button("?", () => dialogs.showKeys(), { ariaLabel: "Keys", className: "quiet" }),
    );
  }

  draw() {
    const { about, state } = this.#context;
    const { where, order, rows } = state.query;
    const name = about.store.split("/").at(-1);
    fill(this.#title, el("b", { title: about.store }, name), el("span", {}, `version ${about.version}`));
    /** @type {[string, string][]} */
    const modes = [
      ["samples", "Samples"],
      ["crops", "Objects"],
    ];
    const choose = (/** @type {string} */ mode) => this.#context.filter({}, { crops: mode === "crops" });
    refill(this.#mode, switcher("Tiles", modes, state.crops ? "crops" : "samples", choose));
    this.#mode.hidden = hasCases(rows);
    let usual = about.scores && ["", "predictions"].includes(rows) ? "Worst first" : "Default order";
    if (groupOf(rows) === "suspects") usual = "Likeliest first";
    /** @type {[string, string][]} */
    const orders = [["", usual], ...ORDERS, [OWN_ORDER, OWN_ORDER]];
    fill(this.#order, ...orders.map(([value, text]) => el("option", { value }, text)));
    const isListed = orders.some(([value]) => value === order);
    this.#order.value = isListed ? order : OWN_ORDER;
    this.#ownOrder.hidden = isListed;
    if (order !== this.#drawn.order) this.#ownOrder.value = order;
    if (where !== this.#drawn.where) this.#where.value = where;
    this.#drawn = { where, order };
    this.#markDraft();
  }

  #markDraft() {
    const isDraft = this.#where.value.trim() !== this.#context.state.query.where;
    this.#where.classList.toggle("draft", isDraft);
    this.#where.title = isDraft ? "Not applied yet. Press Enter." : "";
  }

  /** @returns {Record<string, () => void>} */
  keys() {
    return {
      "/": () => this.#where.select(),
      ...(this.#context.about.canEdit && { v: this.#review }),
      ...(!this.#mode.hidden && { c: () => this.#context.filter({}, { crops: !this.#context.state.crops }) }),
    };
  }
}
