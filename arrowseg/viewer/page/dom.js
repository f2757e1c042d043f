// Building elements. Text only ever becomes a text node, so no label or id can be taken for markup.

/** @import { Color } from "./types.js" */

/** @typedef {Node | string | null | undefined | false} Child */

const PRESS_MS = 30;
/** The timers of those that wait. @type {WeakMap<Element, number>} */
const refills = new WeakMap();

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[NoInfer<Tag>]>} [properties]
 * @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function el(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  fill(element, ...children);
  return element;
}

/**
 * @param {Element} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren(...children.filter((child) => child instanceof Node || typeof child === "string"));
}

/**
 * Fill it again, and give the keyboard back to the control that has the same `name` as the one that had it.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function refill(parent, ...children) {
  clearTimeout(refills.get(parent));
  // A click is lost if its button is replaced between the press and the release.
  if (parent.querySelector("button:active")) {
    refills.set(parent, setTimeout(refill, PRESS_MS, parent, ...children));
    return;
  }
  const focused = parent.querySelector(":focus")?.getAttribute("name");
  fill(parent, ...children);
  if (focused) {
    const again = [...parent.querySelectorAll("button")].find((control) => control.name === focused);
    again?.focus({ preventScroll: true });
  }
}

/**
 * @param {string} text
 * @param {() => void} onclick
 * @param {Partial<HTMLButtonElement>} [properties]
 */
export function button(text, onclick, properties = {}) {
  return el("button", { type: "button", name: text, onclick, ...properties }, text);
}

/**
 * Buttons of which one is pressed.
 * @param {string} name
 * @param {[string, string][]} choices Each value, and its text.
 * @param {string} chosen
 * @param {(value: string) => void} choose
 */
export function switcher(name, choices, chosen, choose) {
  const buttons = choices.map(([value, text]) =>
    button(text, () => choose(value), { ariaPressed: String(value === chosen) }),
  );
  return el("div", { className: "switcher", role: "group", ariaLabel: name }, ...buttons);
}

/** @param {Color} color */
export function cssColor(color) {
  return `rgb(${color.join(" ")})`;
}

/** @param {Color} color */
export function swatch(color) {
  const square = el("span", { className: "swatch" });
  square.style.background = cssColor(color);
  return square;
}

/** @param {number} value */
export function digits(value) {
  return value.toLocaleString("en-US");
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${digits(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/**
 * @param {number} value
 * @param {number} low
 * @param {number} high
 */
export function clamp(value, low, high) {
  return Math.max(low, Math.min(value, high));
}

/**
 * The list with `name` added, or without it if it was there.
 * @param {string[]} names
 * @param {string} name
 */
export function toggled(names, name) {
  return names.includes(name) ? names.filter((other) => other !== name) : [...names, name];
}
