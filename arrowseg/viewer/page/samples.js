// Open samples with their photos. A few are kept, so that the next ones can be fetched before they are asked for.

import { imageOf } from "./controls.js";
import { messageOf } from "./dom.js";
import { Photo } from "./photo.js";

/** @import { Context, Item, Sample } from "./types.js" */

/** @typedef {{sample: Sample, photo: Photo | null, note: string}} Loaded */

const SAMPLES_KEPT = 10;

export class Samples {
  #context;
  /** The one that was used last is last. @type {Map<string, Promise<Loaded>>} */
  #kept = new Map();

  /** @param {Context} context */
  constructor(context) {
    this.#context = context;
  }

  /** @param {Item} item */
  get({ dataset, sample, frame }) {
    const { state, about } = this.#context;
    const key = JSON.stringify([
      dataset,
      sample,
      frame,
      state.band,
      state.query,
      about.version,
      about.scores?.version,
    ]);
    const loading = this.#kept.get(key) ?? this.#fetch({ dataset, sample, frame });
    this.#kept.delete(key);
    this.#kept.set(key, loading);
    loading.catch(() => this.#kept.delete(key));
    for (const [old, loaded] of [...this.#kept].slice(0, -SAMPLES_KEPT)) {
      this.#kept.delete(old);
      loaded.then(({ photo }) => photo?.close()).catch(() => {});
    }
    return loading;
  }

  /**
   * @param {Item} item
   * @returns {Promise<Loaded>}
   */
  async #fetch(item) {
    const { ask, state } = this.#context;
    const sample = await ask("sample", { query: state.query, item });
    const image = imageOf(sample, state.band);
    if (!image) return { sample, photo: null, note: "This frame has no photo." };
    const photo = new Photo(ask, { query: state.query, item, band: image.band });
    const note = await photo
      .fetch([0, 0, sample.columns.width, sample.columns.height])
      .then(() => "", messageOf);
    return { sample, photo, note };
  }
}
