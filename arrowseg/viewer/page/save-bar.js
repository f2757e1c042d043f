// The right half of the bar at the foot: what is not saved yet, what went wrong, and undo.

import { button, counted, el, messageOf, refill } from "./dom.js";

/** @import { Dialogs } from "./dialogs.js" */
/** @import { Context, Decision } from "./types.js" */

export class SaveBar {
  report = el("span", { className: "report name", role: "status" });
  buttons = el("div", { className: "group" });
  /** The offer of the decisions that an earlier page left. */
  offer = el("div", { className: "banner left", role: "status" });
  #context;
  #dialogs;
  #undone;
  #insist = button("Save mine", () => this.#context.saver.insist());
  #giveUp = button("Discard", () => this.#discard());
  #notice = { text: "", isError: false };

  /**
   * @param {Context} context
   * @param {Dialogs} dialogs
   * @param {(decision: Decision | undefined) => Promise<void>} undone
   */
  constructor(context, dialogs, undone) {
    this.#context = context;
    this.#dialogs = dialogs;
    this.#undone = undone;
  }

  draw() {
    const { about, saver } = this.#context;
    const { undoable, unsaved, report, undoesOwn } = saver;
    const last = undoesOwn ? "the last decision" : undoable?.summary;
    const title = last ? `Undo: ${last}` : "The last change of the store is no edit.";
    const undo = () => this.#context.inTurn(() => this.undo());
    refill(
      this.buttons,
      unsaved > 0 &&
        el("b", { className: "unsaved", role: "status" }, `${counted(unsaved, "decision")} not saved`),
      report.isConflict && this.#insist,
      report.isError && this.#giveUp,
      about.canEdit && button("Undo", undo, { disabled: !last, title }),
    );
  }

  /** A failing save comes first, and then the answer to the person's last key. */
  drawReport() {
    const { report, unsaved } = this.#context.saver;
    let { text, isError } = this.#notice;
    if (report.isConflict) [text, isError] = [`Saving waits. ${report.text}`, true];
    else if (report.isError) [text, isError] = [`Saving failed, and is tried again. ${report.text}`, true];
    else if (!text && !unsaved) text = report.text;
    Object.assign(this.report, { textContent: text, title: text, role: isError ? "alert" : "status" });
  }

  drawOffer() {
    const { about, saver } = this.#context;
    const left = about.canEdit ? saver.stash.left : [];
    const text = `An earlier page left ${counted(left.length, "decision")} unsaved.`;
    /** @param {boolean} isWanted */
    const answer = (isWanted) => {
      if (isWanted) saver.add(saver.stash.left);
      saver.stash.forgetLeft();
      this.drawOffer();
    };
    const forget = () => this.#dialogs.confirm("This will give those decisions up.", () => answer(false));
    if (!left.length) refill(this.offer);
    else
      refill(
        this.offer,
        text,
        button("Save them", () => answer(true)),
        button("Discard them", forget),
      );
  }

  /**
   * It stays until the next action or pick.
   * @param {string} text
   */
  tell(text, isError = false) {
    this.#notice = { text, isError };
    this.drawReport();
  }

  /** @param {() => Promise<void>} work */
  async attempt(work) {
    this.tell("");
    try {
      await work();
    } catch (error) {
      // A save that has failed says so itself, for just as long as that is true.
      if (!this.#context.saver.report.isError) this.tell(messageOf(error), true);
    }
  }

  async undo() {
    const { saver } = this.#context;
    const undo = () => this.attempt(async () => this.#undone(await saver.undo()));
    if (saver.undoesOwn || !saver.undoable) return undo();
    const { version, summary } = saver.undoable;
    const question = `This will undo version ${version}, which this page did not make: ${summary}.`;
    this.#dialogs.confirm(question, () => this.#context.inTurn(undo));
  }

  #discard() {
    const { saver } = this.#context;
    const question = `This will give up the ${counted(saver.underWay, "decision")} that could not be saved.`;
    this.#dialogs.confirm(question, () => saver.discard());
  }
}
