// Moving the screen to a newer version: after the page's own edits, and when another writer has made one.

import { button, el, fill, messageOf } from "./dom.js";

/** @import { About, Ask, Context } from "./types.js" */

// The grid catches up with saved edits once it has been left alone for this long.
const CATCH_UP_MS = 1200;

/**
 * What a page starts from. One that edits gets no stale scores, whose suspects might be mended already.
 * @param {Ask} ask
 */
export async function firstAbout(ask) {
  const about = await ask("about", {});
  if (!about.canEdit || !about.scores || about.scores.version === about.version) return about;
  await ask("rescore", {}).catch(() => {}); // The scores then say that they are old.
  return ask("about", {});
}

export class Updates {
  banner = el("div", { className: "banner", role: "status" });
  #context;
  #on;
  #timer = 0;
  #isScoring = false;

  /**
   * @param {Context} context
   * @param {{show: (about: About) => Promise<void>, isIdle: () => boolean}} on
   */
  constructor(context, on) {
    this.#context = context;
    this.#on = on;
  }

  async lookForNewVersion() {
    try {
      const { saver, ask } = this.#context;
      const seen = saver.version;
      const { newest, summary } = await ask("versions", {});
      // The page's own edit may have been made, and not yet been answered.
      if ((saver.unsaved && !saver.report.isError) || !this.#on.isIdle() || seen !== saver.version) return;
      const news = newest === seen ? "" : `Another writer has made version ${newest}: ${summary}.`;
      this.#announce(news, news && "Show it");
    } catch (error) {
      this.#announce(messageOf(error));
    }
  }

  /** Lists, counts and scores follow the edits, but never while that could move a tile from under a key. */
  catchUpSoon() {
    clearTimeout(this.#timer);
    if (this.#isDue && !this.#isScoring) this.#timer = setTimeout(() => this.#catchUp(), CATCH_UP_MS);
  }

  /**
   * Show the newest version now, with its scores.
   * @param {("refresh" | "look_again")[]} requests
   */
  async reloadAfter(...requests) {
    const { ask } = this.#context;
    try {
      for (const request of requests) await ask(request, {});
      await this.#show(await this.#rescore());
      this.#context.focus();
    } catch (error) {
      this.#announce(messageOf(error));
    }
  }

  get #isDue() {
    const { saver, state } = this.#context;
    return saver.isAhead && !saver.unsaved && !state.open && !state.picks.length;
  }

  /** Keys go on while it scores. If they have been used, the new scores wait. */
  async #catchUp() {
    const { saver } = this.#context;
    const { version } = saver;
    const failure = await this.#rescore();
    this.#context.inTurn(async () => {
      if (!this.#isDue || version !== saver.version) return this.catchUpSoon();
      await this.#show(failure).catch((error) => this.#announce(messageOf(error)));
    });
  }

  /** The result says why that failed, if it did. */
  async #rescore() {
    if (!this.#context.about.scores) return "";
    this.#isScoring = true;
    const failure = await this.#context.ask("rescore", {}).then(() => "", messageOf);
    this.#isScoring = false;
    return failure;
  }

  /** @param {string} announcement */
  async #show(announcement) {
    const about = await this.#context.ask("about", {});
    this.#announce(announcement);
    await this.#on.show(about);
  }

  /** @param {string} text */
  #announce(text, offer = "") {
    if (this.banner.firstChild?.textContent === text) return;
    const accept = () => {
      this.#announce("Opening the newest version…");
      this.#context.inTurn(() => this.reloadAfter("refresh"));
    };
    fill(this.banner, text || null, offer ? button(offer, accept) : null);
  }
}
