// The counts by dataset, split, label and status. A click adds a name to the filter, or takes it out.

import { button, digits, el, refill, swatch, toggled } from "./dom.js";
import { FACETS } from "./state.js";

/** @import { Context, Counts, Facet } from "./types.js" */

const MOST_NAMES = 20;
const MORE_NAMES = 200;
const HEADINGS = { dataset: "Dataset", split: "Split", label: "Label", status: "Status" };
const UNITS = { dataset: "samples", split: "samples", label: "annotations", status: "annotations" };

export class Facets {
  element = el("div");
  #context;
  /** @type {Counts | null} */
  #counts = null;
  #sections;
  #most = { dataset: MOST_NAMES, split: MOST_NAMES, label: MOST_NAMES, status: MOST_NAMES };

  /** @param {Context} context */
  constructor(context) {
    this.#context = context;
    this.#sections = FACETS.map((facet) => {
      const search = el("input", { type: "search", ariaLabel: `Find a ${facet}` });
      const list = el("div");
      const heading = el("h3", {}, HEADINGS[facet], el("span", {}, UNITS[facet]));
      const section = el("section", { ariaLabel: HEADINGS[facet], hidden: true }, heading, search, list);
      search.oninput = () => this.#counts && this.draw(this.#counts);
      this.element.append(section);
      return { facet, section, search, list };
    });
  }

  /** Just the names that are chosen, so that they can be taken out. */
  drawUncounted() {
    const { query } = this.#context.state;
    const names = FACETS.map((facet) => [facet, query[facet].map((name) => [name, Number.NaN])]);
    this.draw({ samples: 0, annotations: 0, facets: Object.fromEntries(names) });
  }

  /** @param {Counts} counts */
  draw(counts) {
    this.#counts = counts;
    for (const { facet, section, search, list } of this.#sections) {
      const all = counts.facets[facet];
      const chosen = this.#context.state.query[facet];
      section.hidden = all.length === 0;
      search.hidden = all.length <= MOST_NAMES;
      search.placeholder = `Find among ${digits(all.length)}`;
      const wanted = search.hidden ? "" : search.value.toLowerCase();
      const found = all.filter(([name]) => name.toLowerCase().includes(wanted) || chosen.includes(name));
      const most = wanted ? Math.max(this.#most[facet], MORE_NAMES) : this.#most[facet];
      const shown = found.filter(([name], place) => place < most || chosen.includes(name));
      const rest = found.length - shown.length;
      const showMore = () => {
        this.#most[facet] = most + MORE_NAMES;
        this.draw(counts);
      };
      refill(
        list,
        ...shown.map(([name, count]) => this.#entry(facet, name, count)),
        rest > 0 && button(`and ${digits(rest)} more`, showMore, { className: "link", name: "more" }),
      );
    }
  }

  /**
   * @param {Facet} facet
   * @param {string} name
   * @param {number} count
   */
  #entry(facet, name, count) {
    const context = this.#context;
    return el(
      "button",
      {
        className: "entry",
        name,
        title: name,
        ariaPressed: String(context.state.query[facet].includes(name)),
        onclick: () => context.filter({ [facet]: toggled(context.state.query[facet], name) }),
      },
      facet === "label" && swatch(context.color(name)),
      el("span", { className: "name" }, name),
      el("span", { className: "count" }, Number.isNaN(count) ? "" : digits(count)),
    );
  }
}
