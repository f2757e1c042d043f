// The bars above an open sample: where it is in the list, and what there is to decide about it.

import { button, digits, el, fill, refill } from "./dom.js";
import { keyOfSample } from "./state.js";

/** @import { Case, Context, Item } from "./types.js" */

export class InspectorHead {
  #bar = el("header", { className: "bar" });
  #case = el("div", { className: "bar case", role: "note", ariaLabel: "To decide" });
  element = el("div", { className: "head" }, this.#bar, this.#case);
  #context;
  #step;

  /**
   * @param {Context} context
   * @param {(step: number) => unknown} step
   */
  constructor(context, step) {
    this.#context = context;
    this.#step = step;
  }

  /**
   * @param {Item} item
   * @param {number} total
   * @param {Case | undefined} found
   */
  draw(item, total, found) {
    const context = this.#context;
    const { at, review } = context.state;
    const { split } = context.saver.changeOf(keyOfSample(item));
    refill(
      this.#bar,
      button("← Grid", () => context.go({ open: null }), { title: "Back to the grid (Esc)" }),
      el("div", { className: "title grow" }, el("b", {}, item.sample), el("span", {}, item.dataset)),
      split && el("span", { className: "badge" }, split),
      review && el("progress", { max: Math.max(total, 1), value: at, ariaLabel: "Reviewed" }),
      el(
        "span",
        { className: "faint" },
        total > 0 && `${digits(Math.min(at + 1, total))} of ${digits(total)}`,
      ),
      el(
        "div",
        { className: "switcher" },
        button("‹", () => context.inTurn(() => this.#step(-1)), { ariaLabel: "Previous" }),
        button("›", () => context.inTurn(() => this.#step(1)), { ariaLabel: "Next" }),
      ),
    );
    this.#case.hidden = !found;
    if (found) this.#drawCase(item, found);
  }

  /**
   * @param {Item} item
   * @param {Case} found
   */
  #drawCase(item, { title, text, accepts, keeps, hint }) {
    const { about, saver } = this.#context;
    const { verdict } = saver.changeOf(item.row ?? item.conflict);
    /**
     * @param {string} key
     * @param {string | null | undefined} effect
     */
    const offer = (key, effect) =>
      about.canEdit && effect && el("span", {}, el("kbd", {}, key), `${effect}.`);
    fill(
      this.#case,
      el("span", { className: "badge" }, title),
      el("b", {}, text),
      verdict && el("span", { className: `badge ${verdict}` }, verdict),
      el("div", { className: "group" }, offer("Y", accepts), offer("K", keeps), hint && el("span", {}, hint)),
    );
  }
}
