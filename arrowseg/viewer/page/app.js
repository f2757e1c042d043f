// The page as a whole: it owns the state, and tells each part when to draw.

import { askThrough, Turns } from "./ask.js";
import { Dialogs } from "./dialogs.js";
import { button, counted, el, fill, messageOf } from "./dom.js";
import { Facets } from "./facets.js";
import { Grid } from "./grid.js";
import { Inspector } from "./inspector.js";
import { MendBar } from "./mend-bar.js";
import { ScoreTable } from "./scores.js";
import { FACETS, formatState, itemOf, NO_FILTER, parseState } from "./state.js";
import { Toolbar } from "./toolbar.js";

/** @import { About, Ask, Color, Context, Place, Query, State, Transport } from "./types.js" */

const WATCH_MS = 3000;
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
  let isStopped = false;

  async function start() {
    fill(root, el("p", { className: "message", role: "status" }, "Opening the store…"));
    try {
      const app = new App(root, ask, place, await ask("about", {}));
      if (takesKeyboard) app.focus();
      const watch = async () => {
        if (!document.hidden && root.isConnected) await app.lookForNewVersion();
        if (!isStopped) timer = setTimeout(watch, WATCH_MS);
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
    isStopped = true;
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

  /**
   * @param {HTMLElement} root
   * @param {Ask} ask
   * @param {Place} place
   * @param {About} about
   */
  constructor(root, ask, place, about) {
    this.ask = ask;
    this.about = about;
    this.state = parseState(place.read());
    this.#place = place;
    this.#colors = new Map(about.colors);
    this.#dialogs = new Dialogs(this, () => this.#tellScreen());
    this.#toolbar = new Toolbar(this, this.#dialogs, () => root.classList.toggle("side-toggled"));
    this.#facets = new Facets(this);
    this.#scores = new ScoreTable(this, () => this.#reloadAfter("rescore"));
    this.#grid = new Grid(this, () => this.#pickChanged());
    this.#inspector = new Inspector(this, this.#grid, () => this.#pickChanged());
    this.#mendBar = new MendBar(this, {
      picked: () => this.#picked(),
      unpick: () => (this.state.open ? this.#inspector.pick(null) : this.#grid.unpick()),
      changed: () => this.#reload(),
      refused: () => this.lookForNewVersion(),
      focus: () => this.focus(),
    });
    const side = el("aside", { ariaLabel: "Counts" }, this.#scores.element, this.#facets.element);
    const main = el("main", {}, this.#summary, this.#grid.element);
    this.#browser = el("div", { className: "browser" }, this.#toolbar.element, side, main);
    const body = el("div", { className: "body" }, this.#browser, this.#inspector.element);
    fill(root, this.#banner, body, this.#mendBar.element, this.#dialogs.element);
    root.addEventListener("keydown", (event) => this.#pressed(event));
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
    this.go({ query: { ...this.state.query, ...changes }, at: 0, open: null, ...more });
  }

  focus() {
    (this.state.open ? this.#inspector : this.#grid).focus();
  }

  async lookForNewVersion() {
    try {
      const seen = this.about.version;
      const { newest, summary } = await this.ask("versions", {});
      // The page's own edit may have been made, and not yet been answered.
      if (this.#mendBar.isBusy || seen !== this.about.version) return;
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
    this.#announce("");
    this.#show(this.state, true);
  }

  /** @param {State} state */
  #show(state, isNewVersion = false) {
    const before = this.state;
    this.state = state;
    const isNewQuery = JSON.stringify(before.query) !== JSON.stringify(state.query);
    const isNewList = isNewQuery || before.crops !== state.crops;
    this.#browser.inert = state.open !== null;
    // The picked tiles may have left the screen, and nobody should mend what they cannot see.
    if (isNewList || isNewVersion) this.#grid.unpick();
    if (isNewList || isNewVersion) {
      this.#grid.load();
      this.#toolbar.draw();
      this.#scores.draw();
    }
    if (isNewQuery || isNewVersion) this.#count();
    if (before.at !== state.at) this.#grid.followCursor();
    this.#inspector.show(isNewQuery || isNewVersion);
    const isNewMode = Boolean(before.open) !== Boolean(state.open);
    if (isNewMode) this.focus();
    if (isNewMode || isNewVersion) this.#pickChanged();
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
      if (isLast()) fill(this.#summary, clear); // The grid says what is wrong.
    }
    if (isLast()) this.#summary.ariaBusy = "false";
  }

  #picked() {
    return (this.state.open ? this.#inspector.picked : this.#grid.picked).map(itemOf);
  }

  #pickChanged() {
    this.#mendBar.draw();
    this.#tellScreen().catch(() => {}); // The grid says what is wrong.
  }

  /** The session keeps it for a notebook's `selection`, and answers with its Python. */
  async #tellScreen() {
    return (await this.ask("screen", { query: this.state.query, picked: this.#picked() })).python;
  }

  /** @param {KeyboardEvent} event */
  #pressed(event) {
    const { target, key } = event;
    const isTyping = target instanceof Element && target.matches("input, select, dialog *, dialog");
    const pressesButton =
      target instanceof HTMLElement && target.matches("button, summary") && [" ", "Enter"].includes(key);
    if (isTyping && key === "Escape" && !this.#dialogs.element.open) this.focus();
    if (isTyping || pressesButton || event.altKey || event.ctrlKey || event.metaKey) return;
    const own = this.state.open
      ? this.#inspector.keys(event)
      : { ...this.#grid.keys(event), ...this.#toolbar.keys() };
    const action = { ...this.#dialogs.keys(), ...(event.repeat ? {} : this.#mendBar.keys()), ...own }[key];
    if (action) {
      event.preventDefault();
      action();
    }
  }
}
