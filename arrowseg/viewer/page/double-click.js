// A double click whose first half opens or closes a sample. Its second half lands on whatever has come to lie there.

/**
 * Keep that half from selecting text, picking an object or pressing a button.
 * @param {HTMLElement} root
 * @param {() => boolean} isOpen
 */
export function ignoreStrayClicks(root, isOpen) {
  let wasOpen = isOpen();
  let isStray = false;
  const first = { capture: true };
  root.addEventListener(
    "pointerdown",
    () => {
      isStray = false;
    },
    first,
  );
  // Only the mouse's own events count the clicks.
  root.addEventListener(
    "mousedown",
    (event) => {
      if (event.detail <= 1) wasOpen = isOpen();
      isStray = wasOpen !== isOpen();
      if (isStray) event.preventDefault();
    },
    first,
  );
  root.addEventListener("pointerup", (event) => isStray && event.stopPropagation(), first);
  root.addEventListener("click", (event) => isStray && event.detail > 1 && event.stopPropagation(), first);
}
