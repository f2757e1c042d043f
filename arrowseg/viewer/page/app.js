// The page as a whole: it owns the state, and tells each part when to draw.

import { askThrough, Turns } from "./ask.js";
import { Dialogs } from "./dialogs.js";
import { button, counted, el, fill, messageOf } from "./dom.js";
import { Facets } from "./facets.js";
import { Grid } from "./grid.js";
import { Inspector } from "./inspector.js";
import { Keyboard } from "./keyboard.js";
import { MendBar } from "./mend-bar.js";
import { Saver } from "./saver.js";
import { ScoreTable } from "./scores.js";
import { FACETS, formatState, NO_FILTER, parseState } from "./state.js";
import { Toolbar } from "./toolbar.js";

/** @import { About, Ask, Color, Context, Decision, Place, Query, State, Transport } from "./types.js" */

const WATCH_MS = 3000;
// The grid catches up with saved edits once it has been left alone for this long.
const CATCH_UP_MS = 1200;
/** @type {Color} */
const UNKNOWN_COLOR = [140, 140, 140];
/** @type {Record<string, string>} */
const ROW_NAMES = { predictions: "Predictions", tp: "Hits", fp: "False positives", fn: "Misses" };

/**
 * Show the viewer inside `parent`. The result stops it.
 * @param {HTMLElement} parent
 * @param {Transport} transport
 * @param {Place} place
 * @param {{takesKeyboard: boolean}} options
 */
export function mount(parent, transport, place, { takesKeyboard }) {
  const root = el("div", { className: "arrowseg", tabIndex: -1 });
  const ask = askThrough(transport);
  let timer = 0;
  const stopping = new AbortController();

  async function start() {
    fill(root, el("p", { className: "message", role: "status" }, "Opening the store…"));
    try {
      const app = new App(root, ask, place, await ask("about", {}), stopping.signal);
      if (takesKeyboard) app.focus();
      const watch = async () => {
        if (!document.hidden && root.isConnected) await app.lookForNewVersion();
        if (!stopping.signal.aborted) timer = setTimeout(watch, WATCH_MS);
      };
      timer = setTimeout(watch, WATCH_MS);
    } catch (error) {
      fill(
        root,
        el("p", { className: "message", role: "alert" }, messageOf(error), button("Try again", start)),
      );
    }
  }

  parent.append(root);
  start();
  return () => {
    stopping.abort();
    clearTimeout(timer);
  };
}

/** @implements {Context} */
class App {
  #place;
  /** @type {Map<string, Color>} */
  #colors;
  #countTurns = new Turns();
  #banner = el("div", { className: "banner", role: "status" });
  #summary = el("div", { className: "summary" });
  #browser;
  #toolbar;
  #facets;
  #scores;
  #grid;
  #inspector;
  #mendBar;
  #dialogs;
  #keyboard;
  #catchingUp = 0;
  #untold = 0;

  /**
   * @param {HTMLElement} root
   * @param {Ask} ask
   * @param {Place} place
   * @param {About} about
   * @param {AbortSignal} signal
   */
  constructor(root, ask, place, about, signal) {
    this.ask = ask;
    this.about = about;
    this.state = parseState(place.read());
    this.saver = new Saver(ask, () => this.#decisionsChanged());
    this.saver.show(about);
    this.#place = place;
    this.#colors = new Map(about.colors);
    this.#dialogs = new Dialogs(this, () => this.#tellScreen());
    this.#toolbar = new Toolbar(this, this.#dialogs, {
      toggleSide: () => root.classList.toggle("side-toggled"),
      review: () => this.#review(),
    });
    this.#facets = new Facets(this);
    this.#scores = new ScoreTable(this, () => this.#reloadAfter("rescore"));
    this.#grid = new Grid(this);
    this.#inspector = new Inspector(this, this.#grid, () => this.#mendBar.draw());
    this.#mendBar = new MendBar(this, this.#dialogs, {
      picked: () => this.#picked(),
      drawn: () => this.#inspector.drawn,
      unpick: () => this.go(this.state.open ? { pick: "" } : { picks: [] }, false),
      decided: () => this.#decided(),
      undone: (decision) => this.#undone(decision),
    });
    const side = el("aside", { ariaLabel: "Counts" }, this.#scores.element, this.#facets.element);
    const main = el("main", {}, this.#summary, this.#grid.element);
    this.#browser = el("div", { className: "browser" }, this.#toolbar.element, side, main);
    const body = el("div", { className: "body" }, this.#browser, this.#inspector.element);
    fill(root, this.#banner, body, this.#mendBar.element, this.#dialogs.element);
    this.#keyboard = new Keyboard(
      root,
      (event) => this.#keys(event),
      () => this.focus(),
      signal,
    );
    addEventListener("beforeunload", (event) => this.saver.unsaved && event.preventDefault(), { signal });
    place.watch(() => this.#show(parseState(place.read())));
    this.#show(this.state, true);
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

  async lookForNewVersion() {
    try {
      const { saver } = this;
      const seen = saver.version;
      const { newest, summary } = await this.ask("versions", {});
      // The page's own edit may have been made, and not yet been answered.
      if ((saver.unsaved && !saver.report.isError) || !this.#keyboard.isIdle || seen !== saver.version)
        return;
      const news = newest === seen ? "" : `Another writer has made version ${newest}: ${summary}.`;
      this.#announce(news, news && "Show it");
    } catch (error) {
      this.#announce(messageOf(error));
    }
  }

  /** @param {string} text */
  #announce(text, offer = "") {
    if (this.#banner.firstChild?.textContent === text) return;
    fill(this.#banner, text || null, offer ? button(offer, () => this.#reloadAfter("refresh")) : null);
  }

  /** @param {"refresh" | "rescore"} request */
  async #reloadAfter(request) {
    this.#announce(request === "rescore" ? "Scoring…" : "Opening the newest version…");
    try {
      await this.ask(request, {});
      await this.#reload();
      this.focus();
    } catch (error) {
      this.#announce(messageOf(error));
    }
  }

  async #reload() {
    this.about = await this.ask("about", {});
    this.#colors = new Map(this.about.colors);
    this.saver.show(this.about);
    this.#announce("");
    this.#show(this.state, true);
  }

  #decisionsChanged() {
    this.#mendBar.drawReport();
    this.#grid.describe();
    this.#inspector.draw();
    this.#scores.draw();
    this.#catchUpSoon();
  }

  /** Lists, counts and scores follow the edits, but never while that could move a tile from under a key. */
  #catchUpSoon() {
    clearTimeout(this.#catchingUp);
    this.#summary.classList.toggle("behind", this.saver.isAhead || this.saver.unsaved > 0);
    if (!this.saver.isAhead || this.saver.unsaved || this.state.open || this.state.picks.length) return;
    this.#catchingUp = setTimeout(() => this.inTurn(() => this.#catchUp()), CATCH_UP_MS);
  }

  async #catchUp() {
    try {
      if (this.about.scores) await this.ask("rescore", {});
      await this.#reload();
      await this.#grid.loaded;
    } catch (error) {
      this.#announce(messageOf(error));
    }
  }

  async #review() {
    if (!this.state.crops) this.filter({}, { crops: true });
    await this.#grid.open(this.state.at, true, { review: true });
  }

  async #decided() {
    const { open, review, pick } = this.state;
    if (!open) this.go({ picks: [] }, false);
    else if (review && pick === open.row && !(await this.#inspector.step(1))) this.go({ open: null });
  }

  /** @param {Decision | undefined} decision */
  async #undone(decision) {
    if (decision?.place && decision.shownVersion === this.about.version) this.go(decision.place, false);
    else await this.#catchUp();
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
    }
    if (isNewQuery || isNewVersion) this.#count();
    // Behind an open sample, new tiles would only hold up the next one.
    if (!state.open && (before.open || before.at !== state.at)) this.#grid.followCursor();
    if (before.picks !== state.picks) this.#grid.describe();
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
      const rows = ROW_NAMES[query.rows];
      const totals = `${counted(counts.annotations, "annotation")} in ${counted(counts.samples, "sample")}`;
      fill(this.#summary, el("span", { role: "status" }, rows ? `${rows}: ${totals}` : totals), clear);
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
    this.#mendBar.draw();
    this.#tellScreenSoon();
  }

  /** One request at a time, so that quick keys leave no queue in front of the next sample. */
  async #tellScreenSoon() {
    if (this.#untold++) return;
    for (let told = 0; told < this.#untold; ) {
      told = this.#untold;
      await this.#tellScreen().catch(() => {}); // The grid says what is wrong.
    }
    this.#untold = 0;
  }

  /** The session keeps it for a notebook's `selection`, and answers with its Python. */
  async #tellScreen() {
    const { query, open } = this.state;
    const picked = this.#picked();
    return (await this.ask("screen", { query, picked: open && !picked.length ? [open] : picked })).python;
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
