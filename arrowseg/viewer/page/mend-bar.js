// The bar at the foot: what is picked and, if the viewer may edit, what can be done to it.

import { button, counted, el, fill, messageOf, refill } from "./dom.js";

/** @import { Action, Context, Item } from "./types.js" */

/**
 * @typedef {object} MendHooks
 * @property {() => Item[]} picked
 * @property {() => void} unpick
 * @property {() => Promise<void>} changed
 * @property {() => void} refused
 * @property {() => void} focus
 */

/** @type {[Action, string, string][]} */
const ACTIONS = [
  ["approve", "Approve", "a"],
  ["reject", "Reject", "r"],
  ["relabel", "Relabel…", "n"],
  ["split", "Add to split…", "s"],
  ["delete", "Delete", "Delete"],
];

export class MendBar {
  isBusy = false;
  #context;
  #hooks;
  #buttons = el("div", { className: "group" });
  #report = el("span", { className: "report name", role: "status" });
  #undoPlace = el("div");
  #labels = el("datalist", { id: `arrowseg-${Math.random().toString(36).slice(2)}` });
  #name = el("input", { hidden: true, spellcheck: false });
  element = el(
    "footer",
    { className: "bar" },
    this.#buttons,
    this.#name,
    this.#labels,
    this.#report,
    this.#undoPlace,
  );

  /**
   * @param {Context} context
   * @param {MendHooks} hooks
   */
  constructor(context, hooks) {
    this.#context = context;
    this.#hooks = hooks;
    this.#name.onblur = () => {
      this.#name.hidden = true;
    };
  }

  draw() {
    const { about, state } = this.#context;
    const picked = this.#hooks.picked();
    const areRows = picked.some((item) => item.row !== undefined);
    const isWholeSample = state.open !== null && !areRows;
    let subject = `${counted(picked.length, areRows ? "annotation" : "sample")} picked`;
    if (picked.length === 0)
      subject = state.open ? "Pick an annotation to mend it" : "Pick tiles to mend them";
    else if (isWholeSample) subject = "This sample";
    const disabled = picked.length === 0;
    const title = areRows ? "" : "Acts on the annotations that pass the filter, in every frame";
    this.element.hidden = !about.canEdit && (disabled || state.open !== null);
    refill(
      this.#buttons,
      el("span", { className: "subject" }, subject),
      !disabled && !isWholeSample && button("Clear", this.#hooks.unpick, { className: "link" }),
      ...(about.canEdit ? ACTIONS : []).map(([action, text]) =>
        button(text, () => this.#start(action), {
          disabled: !this.#allows(action),
          title: action === "split" ? "" : title,
        }),
      ),
    );
    const undo = { disabled: !about.undoable, title: about.undoable ? `Undo: ${about.undoable}` : "" };
    refill(this.#undoPlace, about.canEdit && button("Undo", () => this.#undo(), undo));
  }

  /** @returns {Record<string, () => void>} */
  keys() {
    if (!this.#context.about.canEdit) return {};
    const keys = ACTIONS.map(([action, , key]) => [key, () => this.#start(action)]);
    return { ...Object.fromEntries(keys), u: () => this.#undo() };
  }

  /**
   * Deleting a row leaves its sample picked, and a second press must not take all the rest.
   * @param {Action} action
   */
  #allows(action) {
    const [first] = this.#hooks.picked();
    const needsRow = this.#context.state.open !== null && ["delete", "relabel"].includes(action);
    return first !== undefined && (first.row !== undefined || !needsRow);
  }

  /** @param {Action} action */
  #start(action) {
    if (!this.#allows(action)) return;
    const picked = this.#hooks.picked();
    if (action !== "relabel" && action !== "split") return this.#mend(action, picked, "");
    const input = this.#name;
    const labels = action === "relabel" ? this.#context.about.colors.map(([label]) => label).sort() : [];
    fill(this.#labels, ...labels.map((value) => el("option", { value })));
    input.setAttribute("list", this.#labels.id);
    input.ariaLabel = action === "relabel" ? "New label" : "Split";
    Object.assign(input, { hidden: false, value: "", placeholder: `${input.ariaLabel}, then Enter` });
    let doubted = "";
    input.onkeydown = (event) => {
      if (event.key !== "Enter" || event.isComposing || !input.value.trim()) return;
      const name = input.value.trim();
      // A slip of the finger should not make a class.
      if (action === "relabel" && !labels.includes(name) && name !== doubted) {
        doubted = name;
        return this.#tell(`“${name}” is a new label. Press Enter again to make it.`);
      }
      this.#mend(action, picked, name);
    };
    input.focus();
  }

  /**
   * @param {Action} action
   * @param {Item[]} picked
   * @param {string} name
   */
  #mend(action, picked, name) {
    const { ask, state, about } = this.#context;
    this.#commit(() => ask("mend", { query: state.query, picked, action, name, version: about.version }));
  }

  #undo() {
    const { ask, about } = this.#context;
    if (about.undoable) this.#commit(() => ask("undo", { version: about.version }));
  }

  /** @param {() => Promise<{done: string}>} request */
  async #commit(request) {
    if (this.isBusy) return;
    this.isBusy = true;
    this.#hooks.focus();
    this.#tell("Saving…");
    try {
      const { done } = await request();
      await this.#hooks.changed();
      this.#tell(`Version ${this.#context.about.version}: ${done}.`);
    } catch (error) {
      this.#tell(messageOf(error), true);
      this.#hooks.refused();
    }
    this.isBusy = false;
  }

  /** @param {string} text */
  #tell(text, isError = false) {
    Object.assign(this.#report, { textContent: text, title: text, role: isError ? "alert" : "status" });
  }
}
