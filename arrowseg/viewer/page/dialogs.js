// The dialogs: a screen's Python, the list of keys, and the question before an edit that reaches far.

import { button, el, fill, messageOf } from "./dom.js";

/** @import { Context } from "./types.js" */

const KEY_LISTS = {
  Grid: {
    "← ↑ → ↓": "Move",
    Enter: "Open",
    Space: "Pick. So does Ctrl-click, and Shift-click picks a range",
    Esc: "Pick nothing",
    "/": "Type a SQL condition",
    C: "Samples or objects",
    V: "Review the objects one by one",
    P: "The Python for this screen",
  },
  "One sample": {
    "← →": "The sample before or after",
    "↑ ↓": "Pick an annotation. Clicking again picks the one beneath",
    "+ − 0": "Zoom in, zoom out, fit. The wheel zooms too",
    Z: "Zoom to the picked annotation",
    "Shift ← ↑ → ↓": "Pan. So does dragging",
    ", .": "The frame or capture before or after",
    "[ ]": "The band before or after",
    O: "Fill, outline or photo alone",
    L: "Labels on or off",
    B: "Predictions beside or over the truth",
    Esc: "Back to the grid",
  },
  Mending: {
    "A R": "Approve or reject what is picked. In a review, the next object then opens",
    "Shift A R": "Approve or reject all that is drawn, or all that the grid has",
    N: "Relabel",
    "S M": "Add to a split, or move to one and out of all others",
    Y: "Accept what is suspected",
    K: "Keep the truth as it is, or your side of a conflict",
    Delete: "Delete",
    U: "Undo the last decision",
  },
};

export class Dialogs {
  element = el("dialog");
  #context;
  #python;

  /**
   * @param {Context} context
   * @param {() => Promise<string>} python
   */
  constructor(context, python) {
    this.#context = context;
    this.#python = python;
  }

  async showPython() {
    const code = el("pre", { tabIndex: 0 }, "Loading…");
    const copy = button("Copy", async () => {
      getSelection()?.selectAllChildren(code);
      await navigator.clipboard?.writeText(code.textContent);
    });
    this.#open("The Python for this screen", [code], copy);
    code.textContent = await this.#python().catch(messageOf);
  }

  /**
   * @param {string} question
   * @param {() => unknown} act
   */
  confirm(question, act) {
    const agree = button("Do it", () => {
      this.element.close();
      act();
    });
    this.#open("Are you sure?", [el("p", { className: "question" }, question)], agree);
  }

  showKeys() {
    const lists = Object.entries(KEY_LISTS).filter(
      ([name]) => name !== "Mending" || this.#context.about.canEdit,
    );
    const sections = lists.flatMap(([name, keys]) => [
      el("h3", {}, name),
      el("dl", {}, ...Object.entries(keys).flatMap(([key, text]) => [el("dt", {}, key), el("dd", {}, text)])),
    ]);
    this.#open("Keys", sections);
  }

  /** @returns {Record<string, () => void>} */
  keys() {
    return { p: () => void this.showPython(), "?": () => this.showKeys() };
  }

  /**
   * @param {string} title
   * @param {HTMLElement[]} content
   * @param {HTMLElement[]} buttons
   */
  #open(title, content, ...buttons) {
    const close = button("Close", () => this.element.close());
    fill(this.element, el("div", { className: "bar" }, el("h2", {}, title), ...buttons, close), ...content);
    this.element.ariaLabel = title;
    this.element.showModal();
  }
}
