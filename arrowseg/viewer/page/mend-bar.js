// The bar at the foot: what is picked, and what can be done to it.

import { randomName } from "./ask.js";
import { button, counted, el, fill, refill } from "./dom.js";
import { groupOf } from "./state.js";

/** @import { Dialogs } from "./dialogs.js" */
/** @import { SaveBar } from "./save-bar.js" */
/** @import { Action, Context, Decision, Item } from "./types.js" */

/**
 * @typedef {object} MendHooks
 * @property {() => Item[]} picked Rows, or in the grid whole samples.
 * @property {() => Item[]} drawn The rows of the open sample that are drawn.
 * @property {() => void} unpick
 * @property {(isOfOpened: boolean) => Promise<void>} decided Whether it was on the object that was opened.
 */

/** @type {[Action, string, string][]} */
const ACTIONS = [
  ["approve", "Approve", "a"],
  ["reject", "Reject", "r"],
  ["relabel", "Relabel…", "n"],
  ["split", "Add to split…", "s"],
  ["move", "Move to split…", "m"],
  ["delete", "Delete", "Delete"],
];
/** The further ones of a group of lists. @type {Record<string, [Action, string, string][]>} */
const VERDICTS = {
  suspects: [
    ["accept", "Accept", "y"],
    ["keep", "Keep the truth", "k"],
  ],
  conflicts: [["keep", "Keep mine", "k"]],
};

/** @param {Item[]} items */
const datasetsOf = (items) => [...new Set(items.map((item) => item.dataset))];
/** @param {Action} action */
const isOfSplits = (action) => action === "split" || action === "move";
/** @param {Action} action */
const isVerdict = (action) => action === "accept" || action === "keep";

export class MendBar {
  #context;
  #dialogs;
  #saveBar;
  #hooks;
  #subject = el("div", { className: "group" });
  #buttons = el("div", { className: "group actions" });
  #labels = el("datalist", { id: `arrowseg-${randomName()}` });
  #name = el("input", { hidden: true, spellcheck: false });

  /**
   * @param {Context} context
   * @param {Dialogs} dialogs
   * @param {SaveBar} saveBar
   * @param {MendHooks} hooks
   */
  constructor(context, dialogs, saveBar, hooks) {
    this.#context = context;
    this.#dialogs = dialogs;
    this.#saveBar = saveBar;
    this.#hooks = hooks;
    this.#name.onblur = () => {
      this.#name.hidden = true;
    };
    // The buttons have the last line to themselves, so that no message moves them from under the pointer.
    const parts = [this.#subject, this.#name, this.#labels, saveBar.report, saveBar.buttons];
    const status = el("div", { className: "group status" }, ...parts);
    this.element = el("footer", { className: "bar" }, status, this.#buttons);
  }

  draw() {
    const { about, state } = this.#context;
    const picked = this.#hooks.picked();
    const noun = picked[0]?.conflict ? "conflict" : picked[0]?.row ? "annotation" : "sample";
    const whose = datasetsOf(picked).map((name) => this.#named(name));
    const subject = picked.length
      ? `${counted(picked.length, noun)} of ${whose.join(", ")} picked`
      : `Pick ${state.open ? "an annotation" : "tiles"}${about.canEdit ? " to mend" : ""}`;
    const actions = this.#actions().map(([action, text, key]) =>
      button(text, () => this.#context.inTurn(() => this.#start(action)), {
        disabled: !this.#reached(action).length,
        title: key.length > 1 ? key : key.toUpperCase(),
      }),
    );
    const all = state.open ? "all drawn" : "all";
    const onAll = [
      button(`Approve ${all}…`, () => this.#decideAll("approve"), { className: "quiet" }),
      button(`Reject ${all}…`, () => this.#decideAll("reject"), { className: "quiet" }),
    ];
    refill(
      this.#subject,
      el("span", { className: "subject name" }, subject),
      picked.length > 0 && button("Clear", this.#hooks.unpick, { className: "link" }),
      !about.canEdit &&
        el("span", { className: "faint name" }, "Read only. To mend labels, open the viewer with --edit."),
    );
    this.#buttons.hidden = !about.canEdit;
    if (about.canEdit) refill(this.#buttons, ...actions, ...(this.#group === "suspects" ? [] : onAll));
    this.#saveBar.draw();
  }

  /** @returns {Record<string, () => unknown>} */
  keys() {
    if (!this.#context.about.canEdit) return {};
    const keys = this.#actions().map(([action, , key]) => [key, () => this.#start(action)]);
    const onAll = { A: () => this.#decideAll("approve"), R: () => this.#decideAll("reject") };
    return {
      ...Object.fromEntries(keys),
      ...(this.#group !== "suspects" && onAll),
      u: () => this.#saveBar.undo(),
    };
  }

  get #group() {
    return groupOf(this.#context.state.query.rows);
  }

  #actions() {
    const own = ACTIONS.filter(([action]) => this.#group !== "suspects" || !isOfSplits(action));
    return [...(VERDICTS[this.#group] ?? []), ...own];
  }

  /** @param {string} dataset */
  #named(dataset) {
    const { scores } = this.#context.about;
    return scores ? `${dataset} (the ${dataset === scores.truth ? "truth" : "predictions"})` : dataset;
  }

  /**
   * What an action would be about.
   * @param {Action} action
   * @returns {Item[]}
   */
  #reached(action) {
    const { about, state } = this.#context;
    const tiles = state.open ? [state.open] : state.picks;
    if (isVerdict(action)) return tiles;
    // In a comparison it is the truth's sample that has splits.
    if (isOfSplits(action))
      return tiles.map(({ dataset, sample }) => ({
        dataset: about.scores?.truth ?? dataset,
        sample,
        frame: 0,
      }));
    // Among suspects no key changes the predictions, which would flatter the model.
    return this.#hooks
      .picked()
      .filter(
        (item) => !item.conflict && (this.#group !== "suspects" || item.dataset === about.scores?.truth),
      );
  }

  /** @param {Action} action */
  #start(action) {
    const items = this.#reached(action);
    this.#saveBar.tell("");
    if (!items.length) {
      const what = this.#hooks.picked().length ? "No stored truth" : "Nothing";
      return this.#saveBar.tell(`${what} is picked, so nothing was changed.`, true);
    }
    if (isVerdict(action)) return this.#judge(action, items);
    return action === "relabel" || isOfSplits(action)
      ? this.#askName(action, items)
      : this.#decide(action, items, "");
  }

  /**
   * @param {Action} action
   * @param {Item[]} picked
   */
  #askName(action, picked) {
    const input = this.#name;
    const lists = datasetsOf(picked).map((name) => new Map(this.#context.about.labels).get(name) ?? []);
    const labels =
      action === "relabel" ? lists[0].filter((label) => lists.every((own) => own.includes(label))) : [];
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
        return this.#saveBar.tell(
          `“${name}” is a new label in ${datasetsOf(picked).join(", ")}. Press Enter again to make it.`,
        );
      }
      this.#saveBar.tell("");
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
    const { state, saver } = this.#context;
    if (isOfSplits(action)) {
      saver.add([{ action, name, rows: [], samples: picked, place: this.#place() }]);
      return this.#hooks.decided(!state.open?.row);
    }
    const rows = picked.flatMap((item) => item.row ?? []);
    if (!rows.length) return this.#confirm(action, name, picked);
    saver.add([{ ...this.#onRows(action, name, rows), place: this.#place() }]);
    return this.#hooks.decided(state.pick === state.open?.row);
  }

  /**
   * Accept what is suspected of each of these, or keep it as it is.
   * @param {Action} action
   * @param {Item[]} items
   */
  async #judge(action, items) {
    const { saver } = this.#context;
    /** @type {Decision[]} */
    const decisions = [];
    for (const item of items) {
      const found = await this.#context.caseOf(item);
      const isAccepted = saver.changeOf(item.row).verdict === "accepted";
      if (isAccepted && action === "accept") continue;
      let refusal = "";
      if (!found) refusal = "This is no longer on the list";
      else if (isAccepted) refusal = "This has been accepted already";
      else if (action === "accept" && !found.accepts) refusal = "This has nothing to accept";
      if (refusal) return this.#saveBar.tell(`${refusal}, so nothing was changed.`, true);
      const rows = item.row && (action === "accept" || found?.key) ? [item.row] : [];
      const settles = found?.key ? [found.key] : [];
      decisions.push({ action, name: "", rows, settles, suspect: found?.suspect, place: this.#place() });
    }
    saver.add(decisions);
    await this.#hooks.decided(true);
  }

  /**
   * @param {Action} action
   * @param {string} name
   * @param {string[]} rows
   * @returns {Decision}
   */
  #onRows(action, name, rows) {
    return { action, name, rows, settles: this.#group === "conflicts" ? rows : [] };
  }

  #place() {
    const { query, crops, at, open, pick, review } = this.#context.state;
    return { query, crops, at, open, pick, review };
  }

  /** @param {"approve" | "reject"} action */
  #decideAll(action) {
    const { open } = this.#context.state;
    const picked = open ? this.#hooks.drawn() : [];
    if (open && !picked.length)
      return this.#saveBar.tell("No annotation is drawn, so nothing was changed.", true);
    return this.#confirm(action, "", picked);
  }

  /**
   * @param {Action} action
   * @param {string} name
   * @param {Item[]} picked With none, it is all that the grid has.
   */
  async #confirm(action, name, picked) {
    const { ask, saver, state } = this.#context;
    await this.#saveBar.attempt(async () => {
      await saver.flush();
      const { rows, datasets, spared } = await ask("reach", { query: state.query, picked, action });
      const rest = spared ? ` ${counted(spared, "rejected annotation")} will stay rejected.` : "";
      if (!rows.length) return this.#saveBar.tell(`There is no annotation to ${action}.${rest}`);
      const whose = datasets.map((dataset) => this.#named(dataset)).join(", ");
      const question = `This will ${action} ${counted(rows.length, "annotation")} of ${whose}${name && ` as “${name}”`}.`;
      this.#dialogs.confirm(question + rest, () => {
        saver.add([this.#onRows(action, name, rows)]);
        this.#hooks.unpick();
      });
    });
  }
}
