// Keys. Each waits for the one before, so however fast they come, none acts on the wrong object or is dropped.

/** @typedef {(event: KeyboardEvent) => Record<string, (() => unknown) | undefined>} KeyMap */

const KEYS_OF_CONTROLS = [
  { selector: "input:not([type=range]), dialog, dialog *", keys: /./ },
  { selector: "select", keys: /^(ArrowUp|ArrowDown|Enter| )$/ },
  { selector: "input[type=range]", keys: /^(Arrow|Home|End|Page)/ },
  { selector: "button, summary", keys: /^(Enter| )$/ },
];

export class Keyboard {
  /** @type {Promise<unknown>} */
  #last = Promise.resolve();
  #waiting = 0;

  /**
   * @param {HTMLElement} root
   * @param {KeyMap} keyMap
   * @param {() => void} focus
   * @param {AbortSignal} signal
   */
  constructor(root, keyMap, focus, signal) {
    /** @param {KeyboardEvent} event */
    const pressed = (event) => {
      const { target, key } = event;
      if (!(target instanceof Element) || event.defaultPrevented) return;
      if (key === "Escape" && target.matches("input:not([type=range])")) {
        // A search box would empty itself, and leave its filter on.
        event.preventDefault();
        return focus();
      }
      const isTaken = KEYS_OF_CONTROLS.some(
        ({ selector, keys }) => target.matches(selector) && keys.test(key),
      );
      if (isTaken || event.altKey || event.ctrlKey || event.metaKey || !keyMap(event)[key]) return;
      event.preventDefault();
      if (!event.repeat || !this.#waiting) this.inTurn(() => keyMap(event)[key]?.());
    };
    root.addEventListener("keydown", pressed);

    // When the focused button goes away, keys go to the document's body.
    let isOurs = false;
    for (const name of ["focusin", "pointerdown"]) {
      document.addEventListener(
        name,
        (event) => {
          isOurs = event.composedPath().includes(root);
        },
        { signal },
      );
    }
    document.addEventListener(
      "keydown",
      (event) => {
        if (!isOurs || event.target !== document.body) return;
        event.stopPropagation();
        focus();
        pressed(event);
      },
      { signal, capture: true },
    );
  }

  get isIdle() {
    return this.#waiting === 0;
  }

  /** @param {() => unknown} action */
  inTurn(action) {
    this.#waiting++;
    this.#last = this.#last
      .then(action)
      .catch(reportError)
      .finally(() => this.#waiting--);
  }
}
