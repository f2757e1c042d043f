// The endless grid. Only the tiles in sight exist.

import { randomName } from "./ask.js";
import { clamp, el, fill, messageOf } from "./dom.js";
import { Scroller } from "./scroller.js";
import { groupOf, itemOf, keyOf } from "./state.js";
import { TileView } from "./tile.js";
import { TileList } from "./tile-list.js";

/** @import { Context, Item, State } from "./types.js" */

const GRID_GAP = 10;
const CAPTION_HEIGHT = 40;
const CROP_WIDTH = 128;
const SAMPLE_WIDTH = 200;
const SAMPLE_SHAPE = 0.75;
// Few enough that a quick scroll leaves no queue of tiles that are out of sight.
const TILES_AT_ONCE = 4;
const MOST_IN_A_RANGE = 5000;
const SETTLE_MS = 300;
const EMPTY_SCREEN = "no sample passes these filters, or the store has none.";
const EMPTY_LIST = "nothing on this list is left, or passes these filters.";

export class Grid {
  list;
  loaded = Promise.resolve();
  #context;
  #scroller = new Scroller(() => this.#arrange());
  #message = el("p", { className: "message", role: "status" });
  #id = `arrowseg-${randomName()}`;
  /** By their place in the list. @type {Map<number, TileView>} */
  #views = new Map();
  /** The keys of the state's picks. @type {Set<string>} */
  #picked = new Set();
  #cell = { columns: 1, width: 0, picture: 0, height: 1 };
  #isLoaded = false;
  #loading = 0;
  #settling = 0;

  /** @param {Context} context */
  constructor(context) {
    this.#context = context;
    this.list = new TileList(context.ask, context.state.query, context.state.crops);
    const box = this.#scroller.element;
    Object.assign(box, { tabIndex: 0, role: "listbox", ariaLabel: "Tiles", ariaMultiSelectable: "true" });
    this.element = el("div", { className: "grid" }, box, this.#message);
    new ResizeObserver(() => this.#measure()).observe(box);
  }

  focus() {
    this.#scroller.element.focus({ preventScroll: true });
  }

  /** Bring the tiles' picks and captions up to date. */
  describe() {
    this.#picked = new Set(this.#context.state.picks.map(keyOf));
    for (const [place, view] of this.#views) {
      if (view.tile) view.describe(this.#context, view.tile);
      this.#mark(place, view);
    }
  }

  /**
   * Fetch the state's list. The old tiles stay, faded, until it is there.
   * @param {boolean} isNew If not, it is the same list at another version, and the cursor stays on its tile.
   */
  load(isNew) {
    const followed = this.#context.state.open ?? this.#views.get(this.#cursor)?.tile;
    this.loaded = this.#load(isNew ? undefined : followed);
  }

  /** @param {Item | undefined} followed */
  async #load(followed) {
    const { ask, state } = this.#context;
    const list = new TileList(ask, state.query, state.crops);
    const before = this.list.total;
    this.list = list;
    this.#isLoaded = false;
    this.element.ariaBusy = "true";
    this.#say("Loading…");
    try {
      await list.at(state.at);
      let at = followed && (await list.placeOf(followed, state.at));
      // The old place may be past objects that have not been seen.
      if (followed && before) at ??= Math.max(state.at - Math.max(before - list.total, 0), 0);
      else if (followed && state.review) at ??= 0;
      if (list !== this.list) return;
      if (at !== undefined && at !== state.at) this.#context.go({ at }, false);
      this.#say(
        list.total ? "" : `Nothing to show: ${groupOf(state.query.rows) ? EMPTY_LIST : EMPTY_SCREEN}`,
      );
    } catch (error) {
      if (list !== this.list) return;
      this.#say(messageOf(error), true);
    }
    this.#isLoaded = true;
    this.element.ariaBusy = "false";
    this.describe();
    this.#measure();
    this.#scroller.scrollTo(Math.floor(state.top / this.#cell.columns) * this.#cell.height);
    if (!this.#views.has(this.#cursor)) this.followCursor();
  }

  followCursor() {
    const { columns, height } = this.#cell;
    const { top, element } = this.#scroller;
    const start = Math.floor(this.#cursor / columns) * height;
    const isFar = Math.abs(start - top) > 2 * element.clientHeight;
    this.#scroller.scrollTo(
      isFar ? start : clamp(top, start + height + GRID_GAP - element.clientHeight, start),
    );
  }

  /**
   * @param {KeyboardEvent} event
   * @returns {Record<string, () => unknown>}
   */
  keys({ shiftKey }) {
    const { columns, height } = this.#cell;
    const page = columns * Math.max(Math.floor(this.#scroller.element.clientHeight / height), 1);
    /** @param {number} step */
    const move = (step) => async () => {
      await this.loaded;
      const at = clamp(this.#cursor + step, 0, this.list.total - 1);
      if (shiftKey) await this.#pickRange(this.#cursor, at);
      this.focus();
      this.#context.go({ at }, false);
    };
    return {
      ArrowLeft: move(-1),
      ArrowRight: move(1),
      ArrowUp: move(-columns),
      ArrowDown: move(columns),
      PageUp: move(-page),
      PageDown: move(page),
      Home: move(-Infinity),
      End: move(Infinity),
      Enter: () => this.open(this.#cursor),
      " ": () => this.#togglePick(this.#cursor),
      Escape: () => this.#context.go({ picks: [] }, false),
    };
  }

  /**
   * The result says whether there is such a tile.
   * @param {number} place
   * @param {Partial<State>} [more]
   */
  async open(place, isStep = true, more = { review: false }) {
    const tile = await this.tileAt(place);
    if (tile)
      this.#context.go({ at: place, open: itemOf(tile), pick: tile.row ?? "", view: [], ...more }, isStep);
    return tile !== undefined;
  }

  get #cursor() {
    const { at } = this.#context.state;
    return this.#isLoaded ? clamp(at, 0, this.list.total - 1) : at;
  }

  /** @param {string} text */
  #say(text, isError = false) {
    this.#message.role = isError ? "alert" : "status";
    fill(this.#message, text || null);
  }

  /** @param {number} place */
  async tileAt(place) {
    const { list } = this;
    try {
      const tile = await list.at(place);
      return list === this.list ? tile : undefined;
    } catch (error) {
      if (list === this.list) this.#say(messageOf(error), true);
      return undefined;
    }
  }

  #measure() {
    const room = this.#scroller.element.clientWidth - GRID_GAP;
    if (room <= 0 || !this.#isLoaded) return;
    const { state, about } = this.#context;
    const pictures = about.scores ? 2 : 1;
    const least = (state.crops ? CROP_WIDTH : SAMPLE_WIDTH) * (about.scores ? 1.6 : 1);
    const columns = Math.max(Math.floor(room / (least + GRID_GAP)), 1);
    const width = room / columns - GRID_GAP;
    const picture = Math.round((width / pictures) * (state.crops ? 1 : SAMPLE_SHAPE));
    const before = this.#cell;
    this.#cell = { columns, width, picture, height: picture + CAPTION_HEIGHT + GRID_GAP };
    this.#scroller.setHeight(Math.ceil(this.list.total / columns) * this.#cell.height + GRID_GAP);
    if (before.columns !== columns) this.followCursor();
    this.#arrange();
  }

  #arrange() {
    if (!this.#isLoaded) return;
    const { columns, width, picture, height } = this.#cell;
    const { top, element, content } = this.#scroller;
    const first = Math.floor(top / height) * columns;
    const end = Math.min((Math.ceil((top + element.clientHeight) / height) + 1) * columns, this.list.total);
    for (const [place, view] of this.#views) {
      if (place >= first - columns && place < end) continue;
      view.list = null;
      view.release();
      view.element.remove();
      this.#views.delete(place);
    }
    for (let place = first; place < end; place++) {
      if (!this.#views.has(place)) content.append(this.#newView(place).element);
    }
    for (const [place, view] of this.#views) {
      const x = GRID_GAP + (place % columns) * (width + GRID_GAP);
      const y = this.#scroller.placed(GRID_GAP + Math.floor(place / columns) * height);
      Object.assign(view.element.style, {
        translate: `${Math.round(x)}px ${Math.round(y)}px`,
        width: `${width}px`,
        gridTemplateRows: `${picture}px ${CAPTION_HEIGHT}px`,
      });
      if (view.list !== this.list) view.element.ariaBusy = "true";
      this.#mark(place, view);
    }
    element.setAttribute("aria-activedescendant", `${this.#id}-${this.#cursor}`);
    this.#loadMore();
    clearTimeout(this.#settling);
    this.#settling = setTimeout(() => this.#keepCursorInSight(), SETTLE_MS);
  }

  /** So that a reload comes back to where the person had scrolled. */
  #keepCursorInSight() {
    const { state } = this.#context;
    if (!this.#isLoaded || state.open || !this.#views.size) return;
    const top = Math.round(this.#scroller.top / this.#cell.height) * this.#cell.columns;
    const at = this.#views.has(this.#cursor)
      ? state.at
      : Math.ceil(this.#scroller.top / this.#cell.height) * this.#cell.columns;
    if (top !== state.top || at !== state.at) this.#context.go({ top, at }, false);
  }

  /**
   * @param {number} place
   * @param {TileView} view
   */
  #mark(place, view) {
    view.element.ariaSelected = String(view.tile !== undefined && this.#picked.has(keyOf(view.tile)));
    view.element.classList.toggle("cursor", place === this.#cursor);
  }

  /** @param {number} place */
  #newView(place) {
    const view = new TileView();
    view.element.id = `${this.#id}-${place}`;
    view.element.onclick = (event) => {
      const isPick = event.target === view.tick || event.ctrlKey || event.metaKey;
      if (event.shiftKey) this.#pickRange(this.#cursor, place);
      else if (isPick) this.#togglePick(place);
      else this.open(place);
      if (event.shiftKey || isPick) this.#context.go({ at: place }, false);
    };
    this.#views.set(place, view);
    return view;
  }

  #loadMore() {
    const waiting = [...this.#views].filter(([, view]) => view.list !== this.list).sort(([a], [b]) => a - b);
    for (const [place, view] of waiting.slice(0, TILES_AT_ONCE - this.#loading)) this.#fillView(place, view);
  }

  /**
   * @param {number} place
   * @param {TileView} view
   */
  async #fillView(place, view) {
    const { list } = this;
    view.list = list;
    this.#loading++;
    const tile = await this.tileAt(place);
    if (tile && view.list === list) {
      view.describe(this.#context, tile);
      this.#mark(place, view);
      await view.paint(this.#context, list, this.#cell.width, this.#cell.picture);
    }
    this.#loading--;
    if (this.#isLoaded) this.#loadMore();
  }

  /** @param {number} place */
  async #togglePick(place) {
    const tile = await this.tileAt(place);
    if (!tile) return;
    const others = this.#context.state.picks.filter((pick) => keyOf(pick) !== keyOf(tile));
    this.#context.go({ picks: this.#picked.has(keyOf(tile)) ? others : [...others, itemOf(tile)] }, false);
  }

  /**
   * @param {number} from
   * @param {number} to
   */
  async #pickRange(from, to) {
    if (Math.abs(to - from) >= MOST_IN_A_RANGE) {
      this.#say(
        `A range can have ${MOST_IN_A_RANGE} tiles. For more, filter, and use the screen's Python.`,
        true,
      );
      return;
    }
    const added = [];
    for (let place = Math.min(from, to); place <= Math.max(from, to); place++) {
      const tile = await this.tileAt(place);
      if (!tile) return;
      if (!this.#picked.has(keyOf(tile))) added.push(itemOf(tile));
    }
    this.#say("");
    this.#context.go({ picks: [...this.#context.state.picks, ...added] }, false);
  }
}
