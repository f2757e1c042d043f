// The person's decisions. Each shows at once, waits in a queue, and leaves it only when the store has it.

import { messageOf } from "./dom.js";

/** @import { About, Ask, Change, Decision, Saved, Undoable } from "./types.js" */

// Decisions that come this close together share a commit.
const GATHER_MS = 600;
const RETRY_MS = 1500;
// So that a request stays within the server's limit.
const MOST_BATCH_ROWS = 100_000;
const STATUS_OF = { approve: "approved", reject: "rejected" };

/** @param {Decision} decision */
const setsStatus = ({ action }) => action in STATUS_OF;

export class Saver {
  /** What the last save did, or why it failed. */
  report = { text: "", isError: false };
  /** The newest version that the page knows of, and what an undo would take back there. */
  version = 0;
  /** @type {Undoable | null} */
  undoable = null;
  #ask;
  #changed;
  #shownVersion = 0;
  /** @type {Decision[]} */
  #queue = [];
  // How many of the queue's first have been sent. The store may have those, even if no answer came.
  #sent = 0;
  // The page's version when they were first sent.
  #sentAt = 0;
  /**
   * A batch that changed nothing is idle, and has the version of the edit before it.
   * @type {{version: number, decisions: Decision[], isIdle: boolean}[]}
   */
  #commits = [];
  /** @type {Map<string, Change> | null} */
  #changes = null;
  /** @type {Promise<void> | null} */
  #saving = null;
  #timer = 0;

  /**
   * @param {Ask} ask
   * @param {() => void} changed
   */
  constructor(ask, changed) {
    this.#ask = ask;
    this.#changed = changed;
  }

  get unsaved() {
    return this.#queue.length;
  }

  /** Whether the screen's version lacks an edit of this page. */
  get isAhead() {
    return this.version > this.#shownVersion;
  }

  /** Whether an undo would take back a decision that is in no version. */
  get undoesNoVersion() {
    return this.unsaved > 0 || Boolean(this.#lastCommit?.isIdle);
  }

  /** The page's last batch, unless another's edit has followed it. */
  get #lastCommit() {
    const commit = this.#commits.at(-1);
    return commit?.version === (this.undoable?.version ?? 0) ? commit : undefined;
  }

  /** @param {About} about */
  show({ version, undoable }) {
    this.#shownVersion = version;
    this.#changes = null;
    if (version >= this.version) Object.assign(this, { version, undoable });
  }

  /**
   * What has been decided of a row, and is not in the screen's version.
   * @param {string | undefined} row
   */
  changeOf(row) {
    if (!this.#changes) {
      this.#changes = new Map();
      const saved = this.#commits.filter(({ version }) => version > this.#shownVersion);
      for (const decision of [...saved.flatMap((commit) => commit.decisions), ...this.#queue])
        this.#note(decision);
    }
    return this.#changes.get(row ?? "") ?? {};
  }

  /** @param {Decision} decision */
  add(decision) {
    this.#queue.push(decision);
    this.#note(decision);
    this.#saveAfter(GATHER_MS);
    this.#changed();
  }

  /** Save all that waits. It throws if a save fails. */
  async flush() {
    while (this.#queue.length) {
      await this.#save();
      if (this.report.isError) throw new Error(this.report.text);
    }
  }

  /** Take back the last decision. The result is that decision, if this page made it. */
  async undo() {
    if (this.#queue.length === this.#sent) await this.flush();
    const commit = this.#lastCommit;
    if (commit?.isIdle && !this.#queue.length) {
      // Those before the last are saved again, since the last may be what cancelled them.
      this.#commits.pop();
      this.#queue = commit.decisions;
      this.#saveAfter(GATHER_MS);
    }
    if (this.#queue.length) return this.#settle(this.#queue.pop(), "Took back the last decision.");
    if (!this.undoable)
      throw new Error("The last change of the store is no edit, so there is nothing to undo.");
    const { version } = this.undoable;
    const kept = commit?.decisions.slice(0, -1) ?? [];
    const saved = await this.#ask("undo", { version, decisions: kept });
    if (commit) this.#commits.pop();
    this.#record(saved, kept, this.version);
    return this.#settle(commit?.decisions.at(-1), this.report.text);
  }

  /** Give up the decisions that cannot be saved. */
  async discard() {
    await this.#saving;
    this.#queue = [];
    this.#sent = 0;
    this.#settle(undefined, "Discarded what was not saved.");
  }

  /**
   * @param {Decision | undefined} decision
   * @param {string} text
   */
  #settle(decision, text) {
    this.#changes = null;
    this.report = { text, isError: this.report.isError && this.#queue.length > 0 };
    this.#changed();
    return decision;
  }

  /** @param {Decision} decision */
  #note({ action, rows, name }) {
    /** @type {Change} */
    let change = { isDeleted: true };
    if (action === "approve" || action === "reject") change = { status: STATUS_OF[action] };
    else if (action === "relabel") change = { label: name };
    for (const row of rows) this.#changes?.set(row, { ...this.#changes.get(row), ...change });
  }

  /** @param {number} wait */
  #saveAfter(wait) {
    this.#timer ||= setTimeout(async () => {
      await this.#save();
      this.#timer = 0;
      if (this.#queue.length) this.#saveAfter(this.report.isError ? RETRY_MS : GATHER_MS);
    }, wait);
  }

  #save() {
    this.#saving ??= this.#sendBatch().finally(() => {
      this.#saving = null;
      this.#changed();
    });
    return this.#saving;
  }

  async #sendBatch() {
    // A batch that failed goes again as it was, so that it still makes one commit.
    if (!this.#sent) this.#sentAt = this.version;
    this.#sent ||= this.#batchLength();
    const decisions = this.#queue.slice(0, this.#sent);
    if (!decisions.length) return;
    try {
      this.#record(await this.#ask("save", { decisions }), decisions, this.#sentAt);
      this.#queue.splice(0, this.#sent);
      this.#sent = 0;
    } catch (error) {
      this.report = { text: messageOf(error), isError: true };
    }
  }

  #batchLength() {
    let rows = 0;
    const end = this.#queue.findIndex((decision) => {
      rows += decision.rows.length;
      return !setsStatus(decision) || rows > MOST_BATCH_ROWS;
    });
    return end < 0 ? this.#queue.length : Math.max(end, 1);
  }

  /**
   * @param {Saved} saved
   * @param {Decision[]} decisions
   * @param {number} sentAt
   */
  #record({ version, undoable, done }, decisions, sentAt) {
    const isIdle = !(undoable?.isOwn && undoable.version > sentAt);
    if (decisions.length) this.#commits.push({ version: undoable?.version ?? 0, decisions, isIdle });
    Object.assign(this, {
      version,
      undoable,
      report: { text: `Version ${version}: ${done}.`, isError: false },
    });
  }
}
