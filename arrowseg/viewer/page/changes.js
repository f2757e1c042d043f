// What decisions do to rows, for the page to show before the screen's version has it.

import { keyOfSample } from "./state.js";

/** @import { Change, Decision, Suspect } from "./types.js" */

/** @type {Record<string, Change>} */
const PLAIN_CHANGES = {
  approve: { status: "approved" },
  reject: { status: "rejected" },
  delete: { isDeleted: true },
};

/**
 * @param {Suspect} suspect
 * @returns {[string | null, Change][]}
 */
function acceptedChanges({ kind, truth, prediction, label }) {
  if (kind === "label") return [[truth, { label: label ?? "" }]];
  if (kind === "spurious") return [[truth, { status: "rejected" }]];
  return [
    [truth, { isReplaced: true }],
    [prediction, { isAdopted: true }],
  ];
}

/**
 * Each is of a row's id, or of the key of a sample or a conflict.
 * @param {Decision} decision
 * @returns {[string | null, Change][]}
 */
export function changesOf({ action, rows, name, samples, suspect, settles = [] }) {
  if (samples)
    return samples.map((item) => [
      keyOfSample(item),
      { split: `${action === "move" ? "moved" : "added"} to ${name}` },
    ]);
  if (suspect) {
    const subject = suspect.truth ?? suspect.prediction;
    if (action === "keep") return [[subject, { verdict: "kept" }]];
    return [[subject, { verdict: "accepted" }], ...acceptedChanges(suspect)];
  }
  const change = action === "relabel" ? { label: name } : PLAIN_CHANGES[action];
  /** @type {[string, Change][]} */
  const changes = rows.map((row) => [row, change]);
  for (const key of settles) changes.push([key, { verdict: "settled" }]);
  return changes;
}
