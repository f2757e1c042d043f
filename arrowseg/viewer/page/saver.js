// The person's decisions. Each shows at once, waits in a queue, and leaves it only when the store has it.

import { ConflictError, randomName } from "./ask.js";
import { changesOf } from "./changes.js";
import { clamp, messageOf } from "./dom.js";

/** @import { Stash } from "./stash.js" */
/** @import { About, Ask, Batch, Change, Decision, Saved, Undoable } from "./types.js" */

/**
 * A batch that the store has. One that changed nothing is idle.
 * @typedef {object} Commit
 * @property {Decision[]} decisions
 * @property {boolean} isIdle
 * @property {number} version The store's, after it.
 * @property {number | undefined} undoable The version of the last edit then: its own, unless it is idle.
 */

// Decisions that come this close together share a commit.
const GATHER_MS = 600;
// Where saves are slow, they wait as long as the last one took, and so leave time for the next objects.
const LONGEST_GATHER_MS = 4000;
const RETRY_MS = 1500;
// A notebook's message or a tunnel's packet may be lost with no error.
const PATIENCE_MS = 20_000;
// So that a request stays within the server's limit.
const MOST_BATCH_ROWS = 100_000;
const SAVED_ALONE = ["delete", "split", "move"];

export class Saver {
  /** What the last save did, or why it failed. */
  report = { text: "", isError: false, isConflict: false };
  /** The newest version that the page knows of, and what an undo would take back there. */
  version = 0;
  /** @type {Undoable | null} */
  undoable = null;
  stash;
  #ask;
  #changed;
  #shownVersion = 0;
  /** Those that have not been sent. @type {Decision[]} */
  #queue = [];
  /** It has been sent, so the store may have it even if no answer came. @type {Batch | null} */
  #batch = null;
  /** @type {Commit[]} */
  #commits = [];
  /** The one that the batch is taking back. It stands again if that comes to nothing. @type {Commit[]} */
  #undoing = [];
  #isRefused = false;
  /** @type {Map<string | null, Change> | null} */
  #changes = null;
  /** @type {Promise<void> | null} */
  #saving = null;
  #timer = 0;
  #gather = GATHER_MS;

  /**
   * @param {Ask} ask
   * @param {Stash} stash
   * @param {(isOfRows: boolean) => void} changed Unless it is of rows, only the state of saving has.
   */
  constructor(ask, stash, changed) {
    this.#ask = ask;
    this.stash = stash;
    this.#changed = changed;
  }

  get unsaved() {
    return this.#queue.length + this.underWay;
  }

  /** How many decisions the batch has that is being saved. An undo is at least one. */
  get underWay() {
    return this.#batch ? Math.max(this.#batch.decisions.length, 1) : 0;
  }

  /** Whether the screen's version lacks an edit of this page. */
  get isAhead() {
    return this.version > this.#shownVersion;
  }

  /** Whether an undo would take back a decision of this page, and not somebody's whole version. */
  get undoesOwn() {
    return this.unsaved > 0 || this.#lastCommit !== undefined;
  }

  /** The page's last batch, unless another's edit has followed it. */
  get #lastCommit() {
    const commit = this.#commits.at(-1);
    return commit?.undoable === this.undoable?.version ? commit : undefined;
  }

  get #waiting() {
    return [...(this.#batch?.decisions ?? []), ...this.#queue];
  }

  /** @param {About} about */
  show({ version, undoable }) {
    this.#shownVersion = version;
    this.#changes = null;
    if (version >= this.version) Object.assign(this, { version, undoable });
  }

  /**
   * What has been decided of a row or a conflict, and is not in the screen's version.
   * @param {string | undefined} key
   */
  changeOf(key) {
    if (!this.#changes) {
      this.#changes = new Map();
      const saved = this.#commits.filter(
        ({ version, isIdle }) => version + Number(isIdle) > this.#shownVersion,
      );
      for (const decision of [...saved.flatMap((commit) => commit.decisions), ...this.#waiting])
        this.#note(decision);
    }
    return this.#changes.get(key ?? "") ?? {};
  }

  /** @param {Decision[]} decisions */
  add(decisions) {
    for (const decision of decisions) {
      this.#queue.push(Object.assign(decision, { seen: decision.seen ?? this.#shownVersion }));
      this.#note(decision);
    }
    this.#saveAfter(this.#gather);
    this.#tell(true);
  }

  /** Save all that waits. It throws if a save fails. */
  async flush() {
    while (this.unsaved) {
      await this.#save();
      if (this.report.isError) throw new Error(this.report.text);
    }
  }

  /** Take back the last decision. The result is that decision, if this page made it. */
  async undo() {
    if (!this.#queue.length) await this.flush();
    const commit = this.#queue.length ? undefined : this.#lastCommit;
    if (commit?.isIdle) {
      // Those before the last are saved again, since the last may be what cancelled them.
      this.#commits.pop();
      this.#queue = commit.decisions;
      this.#saveAfter(GATHER_MS);
    }
    if (this.#queue.length) {
      const last = this.#queue.pop();
      this.#forget("Took back the last decision.");
      return last;
    }
    if (!this.undoable)
      throw new Error("The last change of the store is no edit, so there is nothing to undo.");
    this.#undoing = commit ? this.#commits.splice(-1) : [];
    const decisions = commit?.decisions.slice(0, -1) ?? [];
    this.#batch = { id: randomName(), decisions, seen: null, undoes: this.undoable.version };
    this.#saveAfter(RETRY_MS);
    this.#forget("");
    await this.flush();
    if (this.#isRefused) throw new Error(this.report.text);
    return commit?.decisions.at(-1);
  }

  /** Save the batch that is held up, over what another writer has done to its rows. */
  insist() {
    if (this.#batch) this.#batch.seen = null;
    return this.#save();
  }

  /** Give up the batch that cannot be saved. The decisions behind it go on. */
  async discard() {
    const batch = this.#batch;
    await this.#saving;
    if (batch !== this.#batch) return;
    this.#batch = null;
    this.#commits.push(...this.#undoing.splice(0));
    this.#forget("Discarded what could not be saved.");
  }

  /**
   * After a decision has gone. An error stays for as long as its batch does.
   * @param {string} text
   */
  #forget(text) {
    this.#changes = null;
    if (!(this.report.isError && this.#batch)) this.report = { text, isError: false, isConflict: false };
    this.#tell(true);
  }

  /** @param {boolean} isOfRows */
  #tell(isOfRows) {
    this.stash.keep(this.#waiting);
    this.#changed(isOfRows);
  }

  /** @param {Decision} decision */
  #note(decision) {
    for (const [key, change] of changesOf(decision))
      this.#changes?.set(key, { ...this.#changes.get(key), ...change });
  }

  /** @param {number} wait */
  #saveAfter(wait) {
    this.#timer ||= setTimeout(async () => {
      await this.#save();
      this.#timer = 0;
      if (this.unsaved) this.#saveAfter(this.report.isError ? RETRY_MS : this.#gather);
    }, wait);
  }

  #save() {
    const isUndo = this.#undoing.length > 0;
    this.#saving ??= this.#sendBatch().finally(() => {
      this.#saving = null;
      this.#tell(isUndo);
    });
    return this.#saving;
  }

  async #sendBatch() {
    // A batch that failed goes again as it was, so that it still makes one commit.
    this.#batch ??= this.#nextBatch();
    if (!this.#batch) return;
    const { decisions } = this.#batch;
    /** @type {Promise<never>} */
    const silence = new Promise((_, fail) => {
      setTimeout(() => fail(new Error("No answer has come.")), PATIENCE_MS);
    });
    const start = performance.now();
    try {
      this.#record(await Promise.race([this.#ask("save", this.#batch), silence]), decisions);
      this.#gather = clamp(performance.now() - start, GATHER_MS, LONGEST_GATHER_MS);
    } catch (error) {
      this.report = { text: messageOf(error), isError: true, isConflict: error instanceof ConflictError };
    }
  }

  /** @returns {Batch | null} */
  #nextBatch() {
    let rows = 0;
    const end = this.#queue.findIndex((decision) => {
      rows += decision.rows.length;
      return SAVED_ALONE.includes(decision.action) || rows > MOST_BATCH_ROWS;
    });
    const decisions = this.#queue.splice(0, end < 0 ? this.#queue.length : Math.max(end, 1));
    const seen = Math.min(...decisions.map((decision) => decision.seen ?? 0));
    return decisions.length ? { id: randomName(), decisions, seen } : null;
  }

  /**
   * @param {Saved} saved
   * @param {Decision[]} decisions
   */
  #record({ version, undoable, done, isMade, isRefused = false }, decisions) {
    const undone = this.#undoing.splice(0);
    if (isRefused) this.#commits.push(...undone);
    else if (decisions.length)
      this.#commits.push({ decisions, isIdle: !isMade, version, undoable: undoable?.version });
    if (undone.length) this.#changes = null;
    this.#batch = null;
    this.#isRefused = isRefused;
    this.report = { text: `Version ${version}: ${done}.`, isError: false, isConflict: false };
    if (version >= this.version) Object.assign(this, { version, undoable });
  }
}
