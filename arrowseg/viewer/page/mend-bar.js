// The bar at the foot: what is picked, what can be done to it, and what is not saved yet.

import { button, counted, el, fill, messageOf, refill } from "./dom.js";

/** @import { Dialogs } from "./dialogs.js" */
/** @import { Action, Context, Decision, Item, Reach } from "./types.js" */

/**
 * @typedef {object} MendHooks
 * @property {() => Item[]} picked Rows, or in the grid whole samples.
 * @property {() => Item[]} drawn The rows of the open sample that are drawn.
 * @property {() => void} unpick
 * @property {() => Promise<void>} decided
 * @property {(decision: Decision | undefined) => Promise<void>} undone
 */

/** @type {[Action, string, string][]} */
const ACTIONS = [
  ["approve", "Approve", "a"],
  ["reject", "Reject", "r"],
  ["relabel", "Relabel…", "n"],
  ["split", "Add to split…", "s"],
  ["delete", "Delete", "Delete"],
];

/** @param {Item[]} items */
const datasetsOf = (items) => [...new Set(items.map((item) => item.dataset))];

export class MendBar {
  #context;
  #dialogs;
  #hooks;
  #buttons = el("div", { className: "group" });
  #report = el("span", { className: "report name", role: "status" });
  #saving = el("div", { className: "group" });
  #labels = el("datalist", { id: `arrowseg-${Math.random().toString(36).slice(2)}` });
  #name = el("input", { hidden: true, spellcheck: false });
  element = el(
    "footer",
    { className: "bar" },
    this.#buttons,
    this.#name,
    this.#labels,
    this.#report,
    this.#saving,
  );

  /**
   * @param {Context} context
   * @param {Dialogs} dialogs
   * @param {MendHooks} hooks
   */
  constructor(context, dialogs, hooks) {
    this.#context = context;
    this.#dialogs = dialogs;
    this.#hooks = hooks;
    this.#name.onblur = () => {
      this.#name.hidden = true;
    };
  }

  draw() {
    const { about, state, saver } = this.#context;
    const picked = this.#hooks.picked();
    const inTurn = (/** @type {() => unknown} */ action) => this.#context.inTurn(action);
    const noun = picked[0]?.row === undefined ? "sample" : "annotation";
    const subject = picked.length
      ? `${counted(picked.length, noun)} of ${datasetsOf(picked)
          .map((name) => this.#named(name))
          .join(", ")} picked`
      : `Pick ${state.open ? "an annotation" : "tiles"}${about.canEdit ? " to mend" : ""}`;
    const allows = (/** @type {Action} */ action) =>
      (action === "split" ? this.#samples() : picked).length > 0;
    const all = state.open ? "all drawn" : "all";
    refill(
      this.#buttons,
      el("span", { className: "subject" }, subject),
      picked.length > 0 && button("Clear", this.#hooks.unpick, { className: "link" }),
      ...(about.canEdit
        ? [
            ...ACTIONS.map(([action, text]) =>
              button(text, () => inTurn(() => this.#start(action)), { disabled: !allows(action) }),
            ),
            button(`Approve ${all}…`, () => this.#decideAll("approve"), { className: "quiet" }),
            button(`Reject ${all}…`, () => this.#decideAll("reject"), { className: "quiet" }),
          ]
        : [el("span", { className: "faint" }, "Read only. To mend labels, open the viewer with --edit.")]),
    );
    const { undoable, unsaved, report, undoesNoVersion } = saver;
    const last = undoesNoVersion ? "the last decision" : undoable?.summary;
    const title = last ? `Undo: ${last}` : "The last change of the store is no edit.";
    refill(
      this.#saving,
      unsaved > 0 &&
        el("b", { className: "unsaved", role: "status" }, `${counted(unsaved, "decision")} not saved`),
      unsaved > 0 && report.isError && button("Discard", () => this.#discard()),
      about.canEdit && button("Undo", () => inTurn(() => this.#undo()), { disabled: !last, title }),
    );
  }

  drawReport() {
    const { report, unsaved } = this.#context.saver;
    if (report.isError) this.tell(`Saving failed, and is tried again. ${report.text}`, true);
    else this.tell(unsaved ? "" : report.text);
    this.draw();
  }

  /** @param {string} text */
  tell(text, isError = false) {
    Object.assign(this.#report, { textContent: text, title: text, role: isError ? "alert" : "status" });
  }

  /** @returns {Record<string, () => unknown>} */
  keys() {
    if (!this.#context.about.canEdit) return {};
    const keys = ACTIONS.map(([action, , key]) => [key, () => this.#start(action)]);
    const onAll = { A: () => this.#decideAll("approve"), R: () => this.#decideAll("reject") };
    return { ...Object.fromEntries(keys), ...onAll, u: () => this.#undo() };
  }

  /** @param {string} dataset */
  #named(dataset) {
    const { scores } = this.#context.about;
    return scores ? `${dataset} (the ${dataset === scores.truth ? "truth" : "predictions"})` : dataset;
  }

  /** What goes into a split. In a comparison it is the truth's sample. */
  #samples() {
    const { about, state } = this.#context;
    const items = state.open ? [state.open] : this.#hooks.picked();
    return items.map(({ dataset, sample }) => ({
      dataset: about.scores?.truth ?? dataset,
      sample,
      frame: 0,
    }));
  }

  /** @param {Action} action */
  #start(action) {
    const picked = action === "split" ? this.#samples() : this.#hooks.picked();
    if (!picked.length) return this.tell("Nothing is picked, so nothing was changed.", true);
    if (action !== "relabel" && action !== "split") return this.#decide(action, picked, "");
    const input = this.#name;
    const lists = datasetsOf(picked).map((name) => new Map(this.#context.about.labels).get(name) ?? []);
    const labels =
      action === "split" ? [] : lists[0].filter((label) => lists.every((own) => own.includes(label)));
    fill(this.#labels, ...labels.sort().map((value) => el("option", { value })));
    input.setAttribute("list", this.#labels.id);
    input.ariaLabel = action === "relabel" ? "New label" : "Split";
    Object.assign(input, { hidden: false, value: "", placeholder: `${input.ariaLabel}, then Enter` });
    let doubted = "";
    input.onkeydown = (event) => {
      if (event.key !== "Enter" || event.isComposing || !input.value.trim()) return;
      event.preventDefault();
      const name = input.value.trim();
      // A slip of the finger should not make a class.
      if (action === "relabel" && !labels.includes(name) && name !== doubted) {
        doubted = name;
        return this.tell(
          `“${name}” is a new label in ${datasetsOf(picked).join(", ")}. Press Enter again to make it.`,
        );
      }
      this.#context.focus();
      this.#context.inTurn(() => this.#decide(action, picked, name));
    };
    input.focus();
  }

  /**
   * @param {Action} action
   * @param {Item[]} picked
   * @param {string} name
   */
  #decide(action, picked, name) {
    const { about, ask, state, saver } = this.#context;
    if (action === "split") return saver.add({ action, name, rows: [], samples: picked });
    const rows = picked.flatMap((item) => item.row ?? []);
    if (!rows.length)
      return this.#confirm(action, name, () => ask("reach", { query: state.query, picked, action }));
    const { at, open, pick, review } = state;
    saver.add({ action, name, rows, place: { at, open, pick, review }, shownVersion: about.version });
    return this.#hooks.decided();
  }

  /** @param {"approve" | "reject"} action */
  #decideAll(action) {
    const { ask, state } = this.#context;
    const picked = state.open ? this.#hooks.drawn() : [];
    if (state.open && !picked.length)
      return this.tell("No annotation is drawn, so nothing was changed.", true);
    return this.#confirm(action, "", () => ask("reach", { query: state.query, picked, action }));
  }

  /**
   * @param {Action} action
   * @param {string} name
   * @param {() => Promise<Reach>} count
   */
  async #confirm(action, name, count) {
    const { saver } = this.#context;
    await this.#attempt(async () => {
      await saver.flush();
      const { rows, datasets, spared } = await count();
      const rest = spared ? ` ${counted(spared, "rejected annotation")} will stay rejected.` : "";
      if (!rows.length) return this.tell(`There is no annotation to ${action}.${rest}`);
      const whose = datasets.map((dataset) => this.#named(dataset)).join(", ");
      const question = `This will ${action} ${counted(rows.length, "annotation")} of ${whose}${name && ` as “${name}”`}.`;
      this.#dialogs.confirm(question + rest, () => {
        saver.add({ action, name, rows });
        this.#hooks.unpick();
      });
    });
  }

  async #undo() {
    const { saver } = this.#context;
    const undo = () => this.#attempt(async () => this.#hooks.undone(await saver.undo()));
    if (saver.undoesNoVersion || !saver.undoable || saver.undoable.isOwn) return undo();
    const { version, summary } = saver.undoable;
    const question = `This will undo version ${version}, which was not made in this run: ${summary}.`;
    this.#dialogs.confirm(question, () => this.#context.inTurn(undo));
  }

  #discard() {
    const { saver } = this.#context;
    this.#dialogs.confirm(`This will give up ${counted(saver.unsaved, "decision")}.`, () => saver.discard());
  }

  /** @param {() => Promise<void>} work */
  async #attempt(work) {
    try {
      await work();
    } catch (error) {
      this.tell(messageOf(error), true);
    }
  }
}
