// The lists that wait for a decision: conflicts, suspects and findings. A click browses or reviews one.

import { Turns } from "./ask.js";
import { button, digits, el, messageOf, refill } from "./dom.js";
import { groupOf, NO_FILTER } from "./state.js";

/** @import { Context, Group, ListEntry } from "./types.js" */

/**
 * @typedef {object} Section
 * @property {Group} name
 * @property {string} title
 * @property {HTMLElement} element
 * @property {Turns} turns
 * @property {ListEntry[] | null} entries Null until they have come.
 * @property {string} note Why there are none.
 */

/** @type {[Group, string][]} */
const GROUPS = [
  ["conflicts", "Conflicts"],
  ["suspects", "Suspects"],
  ["findings", "Findings"],
];

export class Lists {
  element = el("div", { className: "lists" });
  #context;
  #on;
  /** @type {Section[]} */
  #sections;

  /**
   * @param {Context} context
   * @param {{review: () => Promise<void>, lookAgain: () => Promise<void>}} on
   */
  constructor(context, on) {
    this.#context = context;
    this.#on = on;
    this.#sections = GROUPS.map(([name, title]) => {
      const element = el("section", { ariaLabel: title, hidden: true });
      return { name, title, element, turns: new Turns(), entries: null, note: "" };
    });
    this.element.append(...this.#sections.map(({ element }) => element));
  }

  /** Fetch those that are quick, or that have been asked for before. */
  load() {
    const { about, state } = this.#context;
    const wanted = [...about.groups, groupOf(state.query.rows)];
    for (const section of this.#sections) if (wanted.includes(section.name)) this.#fetch(section);
  }

  draw() {
    const { query } = this.#context.state;
    for (const section of this.#sections) {
      const { name, title, element, entries, note } = section;
      const isBusy = element.ariaBusy === "true";
      const listed = entries?.filter(({ count, rows }) => count > 0 || rows === query.rows) ?? [];
      const hasNews = listed.length > 0 || note !== "";
      element.hidden = !(hasNews || name === "findings" || (name === "suspects" && (isBusy || entries)));
      const words = !listed.length && (isBusy ? "Looking…" : note || (entries && "None found"));
      refill(
        element,
        el("h3", {}, title),
        ...listed.map((entry) => this.#entry(entry, entry.title === title ? "All" : entry.title)),
        ...(entries ?? []).map(({ title, doubt }) =>
          doubt ? el("p", { className: "faint" }, `${title}: ${doubt}`) : null,
        ),
        words ? el("p", { className: "faint" }, words) : null,
        name === "findings" && !isBusy && this.#offer(section),
      );
    }
  }

  /**
   * @param {Section} section
   * @param {() => Promise<void>} [first]
   */
  async #fetch(section, first) {
    const isLast = section.turns.take();
    section.element.ariaBusy = "true";
    this.draw();
    await first?.();
    const found = await this.#context.ask("lists", { group: section.name }).then(
      (entries) => ({ entries, note: "" }),
      (error) => ({ entries: null, note: messageOf(error) }),
    );
    if (!isLast()) return;
    Object.assign(section, found);
    section.element.ariaBusy = "false";
    this.draw();
  }

  /**
   * Findings are slow to make, so they are made only when asked for.
   * @param {Section} section
   */
  #offer(section) {
    const version = section.entries?.[0]?.version;
    if (version === this.#context.saver.version) return null;
    const isFirst = version === undefined && !section.note;
    const look = () => {
      section.entries = null;
      this.#fetch(section, isFirst ? undefined : this.#on.lookAgain);
    };
    return el(
      "p",
      { className: "faint" },
      version !== undefined && `These are of version ${version}. `,
      button(isFirst ? "Look for faults" : "Look again", look, { className: "link" }),
    );
  }

  /**
   * @param {ListEntry} entry
   * @param {string} text
   */
  #entry({ rows, title, about, count, ofSamples }, text) {
    const context = this.#context;
    const isShown = context.state.query.rows === rows;
    const show = () => context.filter({ ...NO_FILTER, rows, order: "" }, { crops: !ofSamples });
    const review = () =>
      context.inTurn(() => {
        show();
        return this.#on.review();
      });
    const onclick = () => (isShown ? context.filter({ ...NO_FILTER }) : show());
    return el(
      "div",
      { className: "listed" },
      el(
        "button",
        { className: "entry", name: rows, title: about, ariaPressed: String(isShown), onclick },
        el("span", { className: "name" }, text),
        el("span", { className: "count" }, digits(count)),
      ),
      context.about.canEdit &&
        button("Review", review, { className: "link", name: `review ${rows}`, ariaLabel: `Review ${title}` }),
    );
  }
}
