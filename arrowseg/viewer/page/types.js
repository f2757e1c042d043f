// The messages between the page and its session. `messages.py` describes the requests too.

/**
 * What the person has filtered, and in what order.
 * @typedef {object} Query
 * @property {string} rows A list's name, or "predictions", "tp", "fp" or "fn". Empty is all, or the truth.
 * @property {string[]} dataset
 * @property {string[]} split
 * @property {string[]} label
 * @property {string[]} status
 * @property {string} where
 * @property {string} order
 */

/** @typedef {"dataset" | "split" | "label" | "status"} Facet */
/** @typedef {[number, number, number]} Color */
/** @typedef {[number, number, number, number]} Box x0, y0, x1, y1 */

/**
 * A frame of a sample, or with `row` one annotation.
 * @typedef {object} Item
 * @property {string} dataset
 * @property {string} sample
 * @property {number} frame
 * @property {string | undefined} [row]
 * @property {string | undefined} [conflict] The key of a conflict that has no stored row.
 */

/**
 * @typedef {object} Suspect
 * @property {"missing" | "label" | "outline" | "spurious"} kind
 * @property {string | null} truth
 * @property {string | null} prediction
 * @property {string | null} label
 */

/**
 * What there is to decide about an entry of a list.
 * @typedef {object} Case
 * @property {string} title
 * @property {string} text
 * @property {string | null} [accepts] What accepting it does.
 * @property {string} [keeps] What keeping it does.
 * @property {string} [hint]
 * @property {Suspect} [suspect]
 * @property {string} [key] A conflict's.
 * @property {{label: string, box: Box, frame: number} | null} [theirs] The source's side of a conflict.
 */

/** @typedef {"conflicts" | "suspects" | "findings"} Group */

/**
 * @typedef {object} ListEntry
 * @property {string} rows Its name in a query.
 * @property {string} title
 * @property {string} about
 * @property {number} count
 * @property {string} doubt Why it may be empty although there is something to find.
 * @property {boolean} ofSamples
 * @property {number} version The one that it was made from.
 */

/**
 * @typedef {object} Caption
 * @property {string | null} status Of all its annotations, if they agree.
 * @property {number} [annotations]
 * @property {boolean} [labelled]
 * @property {string} [mistakes] In a comparison.
 * @property {string} [label]
 * @property {number} [area]
 * @property {number | null} [confidence]
 * @property {Case | null} [case]
 * @property {boolean} [isGone] Whether it is of a sample that was deleted.
 */

/** @typedef {Item & Caption} Tile */

/**
 * @typedef {object} Scores
 * @property {string} predictions
 * @property {string} truth
 * @property {string} metric
 * @property {Record<string, number | null>} summary
 * @property {({label: string} & Record<string, unknown>)[]} labels
 * @property {boolean} hasOutcomes False if pixels were scored, and not objects.
 * @property {string[]} warnings
 * @property {number} version
 */

/**
 * @typedef {object} About
 * @property {string} store
 * @property {number} version
 * @property {boolean} canEdit
 * @property {Undoable | null} undoable
 * @property {[string, string[]][]} labels Each dataset's, if the viewer may edit.
 * @property {[string, Color][]} colors
 * @property {Scores | null} scores
 * @property {Group[]} groups Those of lists that are worked out without being asked for.
 * @property {string} start The state that a page starts in, as text.
 */

/**
 * @typedef {object} Counts
 * @property {number} samples
 * @property {number} annotations
 * @property {Record<Facet, [string, number][]>} facets
 * @property {number} [rowless] The conflicts that have no annotation.
 * @property {{title: string, about: string} | null} [list]
 */

/** @typedef {{outcome: string, reason: string | null, iou: number | null, partner: string | null}} Match */

/**
 * @typedef {object} RowColumns
 * @property {string} kind
 * @property {string} label
 * @property {string} status
 * @property {number | null} area
 * @property {number | null} confidence
 * @property {number | string | null} track_id
 * @property {number | null} x0
 * @property {number | null} y0
 * @property {number | null} x1
 * @property {number | null} y1
 */

/**
 * @typedef {object} Row
 * @property {string} id
 * @property {RowColumns} columns These, and all the others but `mask`.
 * @property {boolean} matches Whether it passes the filter.
 * @property {string} [runs] A mask's y, x0 and x1 for each run, as int32 in base64.
 * @property {string} [values] A raster's, as uint16 in base64.
 * @property {Match | null} [match]
 */

/**
 * @typedef {object} Sample
 * @property {{width: number, height: number, frame_count: number, labelled: boolean}} columns
 * @property {string[]} splits
 * @property {number} frame
 * @property {number} rowsFrame The frame that the rows are of.
 * @property {{band: string, capture: string | null, date: string | null}[]} images
 * @property {{dataset: string, rows: Row[]}[]} layers One, or the truth and then the predictions.
 */

/** @typedef {"approve" | "reject" | "relabel" | "delete" | "split" | "move" | "accept" | "keep"} Action */

/**
 * @typedef {object} Decision
 * @property {Action} action
 * @property {string[]} rows
 * @property {Item[]} [samples] Only for a split.
 * @property {string} name The new label, or the split.
 * @property {Partial<State>} [place] Where the page was, for an undo to go back to.
 * @property {number} [seen] The version that was on the screen.
 * @property {Suspect | undefined} [suspect]
 * @property {string[]} [settles] The keys of conflicts.
 */

/**
 * @typedef {object} Change
 * @property {string} [status]
 * @property {string} [label]
 * @property {boolean} [isDeleted]
 * @property {string} [split] What has become of a sample's splits, in words.
 * @property {"accepted" | "kept" | "settled"} [verdict]
 * @property {boolean} [isReplaced] Whether a prediction's outline has taken the place of this truth's.
 * @property {boolean} [isAdopted] Whether the truth has taken this prediction's shape.
 */

/** @typedef {{id: string, decisions: Decision[], seen: number | null, undoes?: number}} Batch */
/** @typedef {{version: number, summary: string}} Undoable */
/** @typedef {{version: number, undoable: Undoable | null, done: string, isMade: boolean, isRefused?: boolean}} Saved */
/** @typedef {{rows: string[], datasets: string[], spared: number}} Reach */

/**
 * Each request's body and its answer.
 * @typedef {object} Requests
 * @property {[object, About]} about
 * @property {[object, {newest: number, summary: string}]} versions
 * @property {[object, null]} refresh
 * @property {[object, null]} rescore
 * @property {[{query: Query}, Counts]} counts
 * @property {[object, null]} look_again
 * @property {[{group: Group}, ListEntry[]]} lists
 * @property {[{query: Query, picked: Item[]}, null]} screen
 * @property {[{query: Query, picked: Item[]}, string]} python
 * @property {[{query: Query, crops: boolean, start: number, count: number}, {total: number, items: Tile[]}]} items
 * @property {[{query: Query, item: Item, width: number, height: number}, Blob]} thumbnail
 * @property {[{query: Query, item: Item, band: string, window: Box, step: number}, Blob]} photo
 * @property {[{query: Query, item: Item}, Sample]} sample
 * @property {[{query: Query, picked: Item[], action: Action}, Reach]} reach
 * @property {[Batch, Saved]} save
 */

/** @typedef {<K extends keyof Requests>(name: K, body: Requests[K][0]) => Promise<Requests[K][1]>} Ask */
/** @typedef {(name: string, body: string) => Promise<Response>} Transport */

/**
 * All that a reload must bring back.
 * @typedef {object} State
 * @property {Query} query
 * @property {boolean} crops
 * @property {number} at The tile that has the cursor.
 * @property {number} top The first tile in sight.
 * @property {Item[]} picks The grid's.
 * @property {Item | null} open What the inspector shows.
 * @property {string} pick The id of the inspector's picked row.
 * @property {number[]} view The inspector's centre and scale, once the person has moved it.
 * @property {boolean} review Whether a decision steps on to the next object.
 * @property {string} band
 * @property {string} look "fill", "outline" or "none".
 * @property {boolean} tags
 * @property {boolean} over Whether predictions are drawn over the truth, and not beside it.
 * @property {boolean} all Whether the inspector also shows the rows that the filter leaves out.
 * @property {string[]} hidden Labels that the inspector does not draw.
 */

/**
 * Where the state is kept: the URL, or a notebook's memory.
 * @typedef {object} Place
 * @property {() => string} read
 * @property {(text: string, isStep: boolean) => void} write Back returns to the state before a step.
 * @property {(listener: () => void) => void} watch
 */

/**
 * What every part of the page shares.
 * @typedef {object} Context
 * @property {Ask} ask
 * @property {State} state
 * @property {About} about
 * @property {import("./saver.js").Saver} saver
 * @property {() => void} focus
 * @property {(action: () => unknown) => void} inTurn Runs it after the keys that were pressed before.
 * @property {(label: string) => Color} color
 * @property {(item: Item) => Promise<Case | undefined>} caseOf
 * @property {(changes: Partial<State>, isStep?: boolean) => void} go
 * @property {(changes: Partial<Query>, more?: Partial<State>) => void} filter
 */

export {};
