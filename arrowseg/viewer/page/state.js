// The page's state, as the text after the # of its URL.

/** @import { Facet, Item, State } from "./types.js" */

/** @type {Facet[]} */
export const FACETS = ["dataset", "split", "status", "label"];

export const NO_FILTER = { rows: "", dataset: [], split: [], label: [], status: [], where: "" };

/**
 * The group of the list that these rows are, or "" if they are no list.
 * @param {string} rows
 */
export function groupOf(rows) {
  return /^(conflicts|suspects|findings)/.exec(rows)?.[0] ?? "";
}

/**
 * Conflicts and suspects have a tile each, and cannot be shown by sample.
 * @param {string} rows
 */
export function hasCases(rows) {
  return ["conflicts", "suspects"].includes(groupOf(rows));
}

/**
 * @param {string} text
 * @returns {State}
 */
export function parseState(text) {
  const found = new URLSearchParams(text);
  /** @param {string} name */
  const count = (name) => Math.max(Number.parseInt(found.get(name) ?? "", 10) || 0, 0);
  const sample = found.get("sample");
  return {
    query: {
      rows: found.get("rows") ?? "",
      dataset: found.getAll("dataset"),
      split: found.getAll("split"),
      label: found.getAll("label"),
      status: found.getAll("status"),
      where: found.get("where") ?? "",
      order: found.get("order") ?? "",
    },
    crops: found.has("crops") || hasCases(found.get("rows") ?? ""),
    at: count("at"),
    top: count("top"),
    picks: found.getAll("picks").map((pick) => {
      const [dataset = "", sample = "", row, conflict] = pick.split("/").map(decodeURIComponent);
      return { dataset, sample, frame: 0, row: row || undefined, conflict };
    }),
    pick: found.get("pick") ?? found.get("row") ?? "",
    view: found.get("view")?.split("_").map(Number) ?? [],
    review: found.has("review"),
    open:
      sample === null
        ? null
        : {
            dataset: found.get("in") ?? "",
            sample,
            frame: count("frame"),
            row: found.get("row") ?? undefined,
            conflict: found.get("conflict") ?? undefined,
          },
    band: found.get("band") ?? "",
    look: found.get("look") ?? "fill",
    tags: !found.has("untagged"),
    over: found.has("over"),
    all: found.has("all"),
    hidden: found.getAll("hide"),
  };
}

/** @param {State} state */
export function formatState(state) {
  const { query, open } = state;
  /** @type {[string, string | number | boolean | undefined][]} */
  const optional = [
    ["rows", query.rows],
    ["where", query.where],
    ["order", query.order],
    ["crops", state.crops],
    ["at", state.at],
    ["top", state.top],
    ["pick", open !== null && state.pick !== open.row && state.pick],
    ["view", open !== null && state.view.join("_")],
    ["review", open !== null && state.review],
    ["in", open?.dataset],
    ["frame", open?.frame],
    ["row", open?.row],
    ["conflict", open?.conflict],
    ["band", state.band],
    ["look", state.look !== "fill" && state.look],
    ["untagged", !state.tags],
    ["over", state.over],
    ["all", state.all],
  ];
  return new URLSearchParams([
    ...FACETS.flatMap((facet) => query[facet].map((name) => [facet, name])),
    ...optional.filter(([, value]) => value).map(([name, value]) => [name, String(value)]),
    ...(open ? [["sample", open.sample]] : []),
    ...state.picks.map(({ dataset, sample, row, conflict }) => [
      "picks",
      [dataset, sample, ...(conflict ? ["", conflict] : row ? [row] : [])].map(encodeURIComponent).join("/"),
    ]),
    ...state.hidden.map((label) => ["hide", label]),
  ]).toString();
}

/**
 * What a tile is, without its caption.
 * @param {Item} tile
 * @returns {Item}
 */
export function itemOf({ dataset, sample, frame, row, conflict }) {
  return { dataset, sample, frame, row, conflict };
}

/** @param {Item} item */
export function keyOfSample({ dataset, sample }) {
  return keyOf({ dataset, sample, frame: 0 });
}

/** @param {Item} item */
export function keyOf(item) {
  return JSON.stringify([item.dataset, item.sample, item.row ?? item.conflict]);
}
