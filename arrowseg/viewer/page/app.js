// The page as a whole: it owns the state, and tells each part when to draw.

import { askThrough, randomName, Turns } from "./ask.js";
import { Dialogs } from "./dialogs.js";
import { button, counted, el, fill, messageOf } from "./dom.js";
import { ignoreStrayClicks } from "./double-click.js";
import { Facets } from "./facets.js";
import { Grid } from "./grid.js";
import { Inspector } from "./inspector.js";
import { Keyboard } from "./keyboard.js";
import { Lists } from "./lists.js";
import { MendBar } from "./mend-bar.js";
import { SaveBar } from "./save-bar.js";
import { Saver } from "./saver.js";
import { ScoreTable } from "./scores.js";
import { Stash } from "./stash.js";
import { FACETS, formatState, NO_FILTER, parseState } from "./state.js";
import { Toolbar } from "./toolbar.js";
import { firstAbout, Updates } from "./updates.js";

/** @import { About, Ask, Color, Context, Decision, Item, Place, Query, State, Transport } from "./types.js" */

const WATCH_MS = 3000;
/** @type {Color} */
const UNKNOWN_COLOR = [140, 140, 140];
/** @type {Record<string, string>} */
const ROW_NAMES = { predictions: "Predictions", tp: "Hits", fp: "False positives", fn: "Misses" };

/**
 * Show the viewer inside `parent`. The result stops it, and saves what still waits.
 * @param {HTMLElement} parent
 * @param {Transport} transport
 * @param {Place} place
 * @param {{takesKeyboard: boolean}} options
 */
export function mount(parent, transport, place, { takesKeyboard }) {
  const root = el("div", { className: "arrowseg", tabIndex: -1 });
  const page = randomName();
  const ask = askThrough(transport, page);
  /** @type {App | undefined} */
  let app;
  let timer = 0;
  const stopping = new AbortController();

  async function start() {
    fill(root, el("p", { className: "message", role: "status" }, "Opening the store…"));
    try {
      const about = await firstAbout(ask);
      app = new App(root, ask, place, about, new Stash(about.store, page), stopping.signal);
      if (takesKeyboard) app.focus();
      const watch = async () => {
        if (!document.hidden && root.isConnected) await app?.watch();
        if (!stopping.signal.aborted) timer = setTimeout(watch, WATCH_MS);
      };
      // At once, since a reload is how a person looks for what another writer has done.
      await watch();
    } catch (error) {
      fill(
        root,
        el("p", { className: "message", role: "alert" }, messageOf(error), button("Try again", start)),
      );
    }
  }

  parent.append(root);
  start();
  return async () => {
    stopping.abort();
    clearTimeout(timer);
    await app?.saver.flush();
  };
}

/** @implements {Context} */
class App {
  #place;
  /** @type {Map<string, Color>} */
  #colors;
  #countTurns = new Turns();
  #summary = el("div", { className: "summary" });
  #browser;
  #toolbar;
  #facets;
  #scores;
  #lists;
  #grid;
  #inspector;
  #mendBar;
  #saveBar;
  #updates;
  #dialogs;
  #keyboard;
  #untold = 0;

  /**
   * @param {HTMLElement} root
   * @param {Ask} ask
   * @param {Place} place
   * @param {About} about
   * @param {Stash} stash
   * @param {AbortSignal} signal
   */
  constructor(root, ask, place, about, stash, signal) {
    this.ask = ask;
    this.about = about;
    this.state = parseState(place.read() || about.start);
    this.saver = new Saver(ask, stash, (isOfRows) => this.#decisionsChanged(isOfRows));
    this.saver.show(about);
    this.#place = place;
    this.#colors = new Map(about.colors);
    this.#dialogs = new Dialogs(this, () => ask("python", this.#screen()));
    this.#updates = new Updates(this, {
      show: (own) => this.#showVersion(own),
      isIdle: () => this.#keyboard.isIdle,
    });
    this.#toolbar = new Toolbar(this, this.#dialogs, {
      toggleSide: () => root.classList.toggle("side-toggled"),
      review: () => this.#review(),
    });
    this.#facets = new Facets(this);
    this.#scores = new ScoreTable(this, () => this.#updates.reloadAfter());
    this.#lists = new Lists(this, {
      review: () => this.#startReview(),
      lookAgain: () => this.#updates.reloadAfter("look_again"),
    });
    this.#grid = new Grid(this);
    this.#inspector = new Inspector(this, this.#grid, () => this.#mendBar.draw());
    this.#saveBar = new SaveBar(this, this.#dialogs, (decision) => this.#undone(decision));
    this.#mendBar = new MendBar(this, this.#dialogs, this.#saveBar, {
      picked: () => this.#picked(),
      drawn: () => this.#inspector.drawn,
      unpick: () => this.go(this.state.open ? { pick: "" } : { picks: [] }, false),
      decided: (isOfOpened) => this.#decided(isOfOpened),
    });
    const side = el(
      "aside",
      { ariaLabel: "Counts" },
      this.#lists.element,
      this.#scores.element,
      this.#facets.element,
    );
    const main = el("main", {}, this.#summary, this.#grid.element);
    this.#browser = el("div", { className: "browser" }, this.#toolbar.element, side, main);
    const body = el("div", { className: "body" }, this.#browser, this.#inspector.element);
    fill(root, this.#saveBar.offer, this.#updates.banner, body, this.#mendBar.element, this.#dialogs.element);
    this.#keyboard = new Keyboard(
      root,
      (event) => this.#keys(event),
      () => this.focus(),
      signal,
    );
    ignoreStrayClicks(root, () => this.state.open !== null);
    addEventListener("beforeunload", (event) => this.saver.unsaved && event.preventDefault(), { signal });
    place.watch(() => this.#show(parseState(place.read())));
    this.#show(this.state, true);
    this.#saveBar.drawOffer();
  }

  /** @param {string} label */
  color(label) {
    return this.#colors.get(label) ?? UNKNOWN_COLOR;
  }

  /** @param {Partial<State>} changes */
  go(changes, isStep = true) {
    const state = { ...this.state, ...changes };
    this.#place.write(formatState(state), isStep);
    this.#show(state);
  }

  /**
   * @param {Partial<Query>} changes
   * @param {Partial<State>} [more]
   */
  filter(changes, more = {}) {
    this.go({ query: { ...this.state.query, ...changes }, at: 0, top: 0, picks: [], open: null, ...more });
  }

  focus() {
    (this.state.open ? this.#inspector : this.#grid).focus();
  }

  /** @param {() => unknown} action */
  inTurn(action) {
    this.#keyboard.inTurn(action);
  }

  /** @param {Item} item */
  async caseOf(item) {
    await this.#grid.loaded;
    return this.#grid.list.caseOf(item);
  }

  async watch() {
    this.#saveBar.drawOffer();
    await this.#updates.lookForNewVersion();
  }

  /** @param {About} about */
  async #showVersion(about) {
    this.about = about;
    this.#colors = new Map(about.colors);
    this.saver.show(about);
    this.#show(this.state, true);
    await this.#grid.loaded;
  }

  /** @param {boolean} isOfRows */
  #decisionsChanged(isOfRows) {
    this.#saveBar.drawReport();
    this.#mendBar.draw();
    if (!this.state.open) this.#drawDecided();
    else if (isOfRows) this.#inspector.draw();
    this.#catchUpSoon();
  }

  /** What shows decisions outside the inspector. */
  #drawDecided() {
    this.#grid.describe();
    this.#scores.draw();
    this.#lists.draw();
  }

  #catchUpSoon() {
    this.#summary.classList.toggle("behind", this.saver.isAhead || this.saver.unsaved > 0);
    this.#updates.catchUpSoon();
  }

  async #review() {
    if (!this.state.crops) this.filter({}, { crops: true });
    await this.#startReview();
  }

  async #startReview() {
    await this.#grid.open(this.state.at, true, { review: true });
  }

  /** @param {boolean} isOfOpened */
  async #decided(isOfOpened) {
    const { open, review } = this.state;
    if (!open) this.go({ picks: [] }, false);
    else if (review && isOfOpened && !(await this.#inspector.step(1))) this.go({ open: null });
  }

  /** @param {Decision | undefined} decision */
  async #undone(decision) {
    if (decision?.seen !== this.about.version) await this.#updates.reloadAfter();
    else if (decision.place) this.go(decision.place, false);
  }

  /** @param {State} state */
  #show(state, isNewVersion = false) {
    const before = this.state;
    this.state = state;
    const isNewQuery = JSON.stringify(before.query) !== JSON.stringify(state.query);
    const isNewList = isNewQuery || before.crops !== state.crops;
    this.#browser.inert = state.open !== null;
    if (isNewList || isNewVersion) {
      this.#grid.load(isNewList);
      this.#toolbar.draw();
      this.#scores.draw();
      this.#lists.draw();
    }
    if (isNewQuery || isNewVersion) this.#count();
    if (isNewVersion) this.#lists.load();
    // Behind an open sample, new tiles would only hold up the next one.
    if (!state.open && (before.open || before.at !== state.at)) this.#grid.followCursor();
    if (before.open && !state.open) this.#drawDecided();
    else if (before.picks !== state.picks) this.#grid.describe();
    this.#inspector.show(isNewQuery || isNewVersion);
    const isNewMode = Boolean(before.open) !== Boolean(state.open);
    if (isNewMode) this.focus();
    const isNewPick =
      before.picks !== state.picks || before.open !== state.open || before.pick !== state.pick;
    if (isNewPick || isNewQuery || isNewVersion) this.#pickChanged();
    this.#catchUpSoon();
  }

  async #count() {
    const isLast = this.#countTurns.take();
    const { query } = this.state;
    const isFiltered = query.rows || query.where || FACETS.some((facet) => query[facet].length);
    const clear = isFiltered
      ? button("Clear filters", () => this.filter(NO_FILTER), { className: "link" })
      : null;
    this.#summary.ariaBusy = "true";
    try {
      const counts = await this.ask("counts", { query });
      if (!isLast()) return;
      const rows = counts.list?.title ?? ROW_NAMES[query.rows];
      const rest = counts.rowless ? `, and ${counted(counts.rowless, "conflict")} with none` : "";
      const totals = `${counted(counts.annotations, "annotation")} in ${counted(counts.samples, "sample")}${rest}`;
      const about = counts.list && el("i", { className: "name" }, counts.list.about);
      fill(this.#summary, el("span", { role: "status" }, rows ? `${rows}: ${totals}` : totals), clear, about);
      this.#facets.draw(counts);
    } catch {
      if (!isLast()) return;
      fill(this.#summary, clear); // The grid says what is wrong.
      this.#facets.drawUncounted();
    }
    if (isLast()) this.#summary.ariaBusy = "false";
  }

  #picked() {
    return this.state.open ? this.#inspector.picked : this.state.picks;
  }

  #pickChanged() {
    this.#saveBar.tell("");
    this.#mendBar.draw();
    this.#tellScreenSoon();
  }

  /** One request at a time, so that quick keys leave no queue in front of the next sample. */
  async #tellScreenSoon() {
    if (this.#untold++) return;
    for (let told = 0; told < this.#untold; ) {
      told = this.#untold;
      await this.ask("screen", this.#screen()).catch(() => {}); // The grid says what is wrong.
    }
    this.#untold = 0;
  }

  /** The session keeps it for a notebook's `selection`. */
  #screen() {
    const { query, open } = this.state;
    const picked = this.#picked();
    return { query, picked: open && !picked.length ? [open] : picked };
  }

  /** @param {KeyboardEvent} event */
  #keys(event) {
    if (this.#dialogs.element.open) return {};
    const own = this.state.open
      ? this.#inspector.keys(event)
      : { ...this.#grid.keys(event), ...this.#toolbar.keys() };
    return { ...this.#dialogs.keys(), ...(event.repeat ? {} : this.#mendBar.keys()), ...own };
  }
}
