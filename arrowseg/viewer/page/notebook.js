// The page in a notebook: requests go as the widget's messages, and the state is kept in memory.

import { mount } from "./app.js";
import { randomName } from "./ask.js";

/** @import { Place, Transport } from "./types.js" */

/**
 * The part of anywidget's model that is used.
 * @typedef {object} Model
 * @property {(message: object) => void} send
 * @property {(event: "msg:custom", listener: Listener) => void} on
 * @property {(event: "msg:custom", listener: Listener) => void} off
 */

/** @typedef {(reply: {id: string, status: number, type: string}, buffers: DataView<ArrayBuffer>[]) => void} Listener */

/** So that a cell which is scrolled away, or shown twice, comes back as it was. @type {WeakMap<Model, string>} */
const keptStates = new WeakMap();

/** @param {{model: Model, el: HTMLElement}} widget */
function render({ model, el: cell }) {
  /** @type {Map<string, (response: Response) => void>} */
  const waiting = new Map();
  // Every view of a widget hears every reply.
  const view = randomName();
  let sent = 0;

  /** @type {Listener} */
  const receive = ({ id, status, type }, [content]) => {
    waiting.get(id)?.(new Response(content, { status, headers: { "content-type": type } }));
    waiting.delete(id);
  };

  /** @type {Transport} */
  const send = (name, body) =>
    new Promise((resolve) => {
      const id = `${view}/${sent++}`;
      waiting.set(id, resolve);
      model.send({ id, name, body });
    });

  /** @type {Place} */
  const memory = {
    read: () => keptStates.get(model) ?? "",
    write: (text) => void keptStates.set(model, text),
    watch() {},
  };

  model.on("msg:custom", receive);
  // Otherwise Jupyter takes keys for its own commands, and two Ds delete the cell.
  cell.addEventListener("keydown", (event) => event.stopPropagation());
  const stop = mount(cell, send, memory, { takesKeyboard: false });
  // A cell's output may be cleared just after a decision, whose save must still hear its answer.
  return () => void stop().finally(() => model.off("msg:custom", receive));
}

export default { render };
