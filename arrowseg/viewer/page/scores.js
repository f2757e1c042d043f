// A comparison's scores by class. Each count leads to the rows behind it.

import { button, digits, el, refill } from "./dom.js";
import { NO_FILTER } from "./state.js";

/** @import { Context, Scores } from "./types.js" */

/** @type {[string, string][]} */
const OUTCOMES = [
  ["tp", "Hits"],
  ["fp", "False positives"],
  ["fn", "Misses"],
];
const MOST_SUMMARY_SCORES = 3;
const shortCount = new Intl.NumberFormat("en-US", { notation: "compact" });

/** @param {unknown} score */
function scoreText(score) {
  return typeof score === "number" ? score.toFixed(3) : "–";
}

export class ScoreTable {
  element = el("section", { className: "scores", ariaLabel: "Scores" });
  #context;
  #rescore;
  #sorting = { column: "", sign: 1 };

  /**
   * @param {Context} context
   * @param {() => void} rescore
   */
  constructor(context, rescore) {
    this.#context = context;
    this.#rescore = rescore;
  }

  draw() {
    const { about, saver } = this.#context;
    const { scores } = about;
    this.element.hidden = !scores;
    if (!scores) return;
    const isBehind = scores.version !== saver.version || saver.unsaved > 0;
    this.element.classList.toggle("behind", isBehind);
    const summary = Object.entries(scores.summary).slice(0, MOST_SUMMARY_SCORES);
    const warnings = scores.warnings.map((warning) => el("p", {}, warning));
    refill(
      this.element,
      el("h3", {}, `${scores.predictions} against ${scores.truth}`),
      el(
        "div",
        { className: "figures" },
        ...summary.map(([name, score]) => el("div", {}, el("b", {}, scoreText(score)), name)),
      ),
      isBehind &&
        el(
          "p",
          { className: "faint" },
          `These are of version ${scores.version}. `,
          button("Score again", this.#rescore, { className: "link" }),
        ),
      warnings.length > 0 &&
        el("details", {}, el("summary", {}, `Warnings (${warnings.length})`), ...warnings),
      this.#table(scores),
    );
  }

  /** @param {Scores} scores */
  #table({ labels, hasOutcomes }) {
    const [, metric = ""] = Object.keys(labels[0] ?? {});
    const outcomes = OUTCOMES.filter(([outcome]) => labels.some((row) => outcome in row));
    const unit = hasOutcomes ? "" : ", in pixels";
    const headings = outcomes.map(([outcome, title]) =>
      this.#heading(outcome, outcome.toUpperCase(), title + unit),
    );
    const { column, sign } = this.#sorting;
    /** @param {Record<string, unknown>} row */
    const value = (row) => Number(row[column] ?? Number.NEGATIVE_INFINITY);
    const sorted = [...labels].sort(
      (a, b) => sign * (column === "label" ? a.label.localeCompare(b.label) : value(a) - value(b) || 0),
    );
    /** @param {string} outcome */
    const total = (outcome) => labels.reduce((sum, row) => sum + Number(row[outcome]), 0);
    /**
     * @param {string | null} label
     * @param {string} score
     * @param {(outcome: string) => number} count
     */
    const line = (label, score, count) =>
      el(
        "tr",
        {},
        el("th", {}, this.#link(label ?? "All", label, "", "Truth")),
        el("td", {}, score),
        ...outcomes.map(([outcome, title]) => {
          const value = count(outcome);
          const text = hasOutcomes ? digits(value) : shortCount.format(value);
          return el("td", {}, value ? this.#link(text, label, outcome, title) : text);
        }),
      );
    return el(
      "table",
      {},
      el("tr", {}, this.#heading("label", "Class"), this.#heading(metric, metric), ...headings),
      line(null, "", total),
      ...sorted.map((row) => line(row.label, scoreText(row[metric]), (outcome) => Number(row[outcome]))),
    );
  }

  /**
   * @param {string} column
   * @param {string} text
   */
  #heading(column, text, title = "") {
    const { sign } = this.#sorting;
    const isSorted = this.#sorting.column === column;
    const sort = () => {
      this.#sorting = { column, sign: isSorted ? -sign : 1 };
      this.draw();
    };
    const [ariaSort, arrow] = sign > 0 ? ["ascending", "↑"] : ["descending", "↓"];
    const control = button(isSorted ? `${text}${arrow}` : text, sort, {
      className: "link",
      name: `sort ${column}`,
    });
    return el("th", { title, ariaSort: isSorted ? ariaSort : null }, control);
  }

  /**
   * @param {string} text
   * @param {string | null} label Null is every class.
   * @param {string} outcome Empty is the truth.
   * @param {string} title
   */
  #link(text, label, outcome, title) {
    const context = this.#context;
    const hasOutcomes = Boolean(context.about.scores?.hasOutcomes);
    // A pixel is no row, so its count leads to the masks of that class, on the worst samples first.
    const rows = hasOutcomes ? outcome : outcome === "fp" ? "predictions" : "";
    const labels = label === null ? [] : [label];
    const { query } = context.state;
    const isShown = query.rows === outcome && JSON.stringify(query.label) === JSON.stringify(labels);
    const name = `${title} of ${label ?? "all classes"}`;
    const show = () =>
      context.filter({ ...NO_FILTER, rows, label: labels }, { crops: hasOutcomes && rows !== "" });
    return button(text, show, { className: "link", name, title: name, ariaPressed: String(isShown) });
  }
}
