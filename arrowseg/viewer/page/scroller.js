// Scrolling over any height. Browsers cap an element's, so past that the scroll bar is scaled.

import { clamp, el } from "./dom.js";

const TALLEST_ELEMENT = 8_000_000;

export class Scroller {
  /** How far down the content is scrolled, in its own pixels. */
  top = 0;
  content = el("div", { className: "content" });
  element = el("div", { className: "scroller" }, this.content);
  #height = 0;
  #moved;

  /** @param {() => void} moved */
  constructor(moved) {
    this.#moved = moved;
    this.element.addEventListener("scroll", () => {
      const isOwnMove = Math.abs(this.element.scrollTop - this.top / this.#ratio) < 1;
      if (!isOwnMove) this.top = this.element.scrollTop * this.#ratio;
      moved();
    });
    this.element.addEventListener(
      "wheel",
      (event) => {
        if (this.#ratio === 1 || event.ctrlKey) return;
        event.preventDefault();
        this.scrollTo(this.top + event.deltaY);
      },
      { passive: false },
    );
  }

  /** @param {number} height */
  setHeight(height) {
    this.#height = height;
    this.content.style.height = `${Math.min(height, TALLEST_ELEMENT)}px`;
  }

  /** @param {number} top */
  scrollTo(top) {
    this.top = clamp(top, 0, this.#height - this.element.clientHeight);
    this.element.scrollTop = this.top / this.#ratio;
    this.#moved();
  }

  /**
   * Where in the content element to put something that lies at `y`.
   * @param {number} y
   */
  placed(y) {
    return this.#ratio === 1 ? y : y - this.top + this.element.scrollTop;
  }

  get #ratio() {
    const seen = this.element.clientHeight;
    return Math.max((this.#height - seen) / (TALLEST_ELEMENT - seen), 1);
  }
}
