/* edge_delta: each row's edges, coded against those of the row above. schema/codecs.md specifies every bit,
 * and none may change. Only the choice of which edges to pair up, in `choose`, is the encoder's own. */
#include "edges.h"

typedef struct {
    int32_t x;
    int32_t shifts[2]; /* in the last row, and in the one before */
    int16_t context, heading, rest, last_rest, turn;
    bool is_new;
} Edge;

typedef struct {
    Edge *edges;
    size_t count, capacity;
    bool is_calm; /* no pair ended or began in it */
} Row;

/* What the encoder has yet to code of a row. Its edges are x0 and x1 of each run in turn. */
typedef struct {
    const Run *runs;
    size_t count;
    int32_t origin;
} Target;

typedef enum { CONTINUES, PAIR_ENDS, PAIR_BEGINS } Step;

static inline int32_t target_edge(Target target, size_t at) {
    return (at % 2 ? target.runs[at / 2].x1 : target.runs[at / 2].x0) - target.origin;
}

/* Edges are paired up as the outline joins them, corners included. `left` edges of the row above remain. */
static inline Step choose(const Edge *above, size_t left, Target target, size_t done) {
    if (left >= 2 && (done == target.count || above[1].x < target_edge(target, done))) return PAIR_ENDS;
    if (done + 2 <= target.count && (!left || target_edge(target, done + 1) < above->x)) return PAIR_BEGINS;
    return CONTINUES;
}

static const uint8_t SIZE_CLASS[17] = {0, 1, 2, 3, 4, 4, 5, 5, 5, 6, 6, 6, 6, 6, 6, 6, 7};
static const uint8_t GAP_CLASS[33] = {0, 0, 1, 2, 3, 4, 4, 5, 5, 5, 5, 6, 6, 6, 6, 6, 6,
                                      7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 8};

static inline int size_class(int64_t size) { return SIZE_CLASS[smaller(size, 16)]; }
static inline int near(int64_t difference) { return (int)larger(smaller(difference, 2), -2) + 2; }

static inline int event_context(const Edge *above, size_t left) {
    if (left < 2) return LAST_EDGE_EVENT;
    int64_t closing = (int64_t)above[0].shifts[0] - above[1].shifts[0];
    int trend = above[0].is_new && above[1].is_new ? 5 : (closing >= 0) + (closing >= 1) + (closing >= 2) + (closing >= 4);
    return (GAP_CLASS[smaller(above[1].x - above[0].x, 32)] * 6 + trend) * 2 + left % 2;
}

static inline void keep_off_sides(Edge *edge, int32_t width) {
    if (edge->x != 0 && edge->x != width) return;
    edge->heading = edge->x ? -1 : 1;
    edge->context = 0;
}

static inline Edge new_edge(int64_t x, int heading, int64_t pair_width, int32_t width) {
    Edge edge = {.x = (int32_t)x, .heading = heading, .turn = 2, .is_new = true};
    edge.context = NEW_CONTEXTS + smaller(bit_length((uint32_t)pair_width) - 1, 4);
    keep_off_sides(&edge, width);
    return edge;
}

static inline void stay(Edge *edge) {
    const int rest = edge->rest + (edge->rest < 63);
    edge->shifts[1] = edge->shifts[0];
    edge->shifts[0] = 0;
    edge->rest = rest;
    if (edge->context < NEW_CONTEXTS) edge->context = 1 + (rest >= 4);
    else edge->context = RESTING_CONTEXTS + ((size_class(rest) - 1) * 5 + near(rest - edge->last_rest)) * 3 + edge->turn;
}

static inline void move(Edge *edge, int32_t size, bool back, int32_t width) {
    const int heading = back ? -edge->heading : edge->heading;
    const int before = near((int64_t)edge->shifts[0] * heading - size), earlier = near((int64_t)edge->shifts[1] * heading - size);
    edge->context = MOVING_CONTEXTS + ((size_class(size) - 1) * 5 + before) * 5 + earlier;
    edge->heading = heading;
    edge->shifts[1] = edge->shifts[0];
    edge->shifts[0] = size * heading;
    edge->x += size * heading;
    edge->last_rest = edge->rest;
    edge->rest = 0;
    edge->turn = size > 1 ? 2 : back;
    keep_off_sides(edge, width);
}

/* Continue `edge` into the next row, at `x` when encoding. False if it would leave the crop. */
INLINE bool code_shift(Coder *coder, Model *model, Edge *edge, int32_t x, int32_t width, bool decoding) {
    Chance *chances = model->shift[edge->context];
    const int64_t ahead = ((int64_t)x - edge->x) * edge->heading, wanted = ahead < 0 ? -ahead : ahead;
    edge->is_new = false;
    if (!code_bit(coder, chances, ahead, decoding)) {
        stay(edge);
        return true;
    }
    const bool back = code_bit(coder, chances + 1, ahead < 0, decoding);
    int64_t size = 1;
    while (!back && size <= 3 && code_bit(coder, chances + 1 + size, wanted > size, decoding)) size++;
    if (back || size > 3) {
        Chance *number = model->size[back * 8 + size_class(abs(edge->shifts[0]))];
        size += code_number(coder, number, wanted - size + 1, decoding) - 1;
    }
    if ((uint64_t)(edge->x + (back ? -size : size) * edge->heading) > (uint64_t)width) return false;
    move(edge, (int32_t)size, back, width);
    return true;
}

/* Add two edges from `low` to `high`, both included. False if they do not fit there. */
INLINE bool code_pair(Coder *coder, Model *model, Row *row, Target target, int64_t low, int64_t high, int32_t width,
                      bool is_first_row, bool decoding) {
    if (high <= low) return false;
    const int64_t x0 = decoding ? 0 : target_edge(target, row->count), x1 = decoding ? 0 : target_edge(target, row->count + 1);
    const int kind = is_first_row ? 2 + (row->count > 0) : row->count % 2;
    const bool from_high = code_bit(coder, model->side + kind, high - x1 < x0 - low, decoding);
    Chance *by_room = model->distance[smaller(bit_length((uint32_t)(high - low)) - 1, 9)];
    const int64_t distance = code_number(coder, by_room, (from_high ? high - x1 : x0 - low) + 1, decoding) - 1;
    const int64_t size = code_number(coder, model->width[2 * kind + !distance], x1 - x0, decoding);
    if (distance + size > high - low) return false;
    const int64_t start = from_high ? high - distance - size : low + distance;
    row->edges[row->count++] = new_edge(start, -1, size, width);
    row->edges[row->count++] = new_edge(start + size, 1, size, width);
    return true;
}

static inline bool row_reserve(Row *row, size_t needed) {
    if (needed <= row->capacity) return true;
    size_t capacity = row->capacity; /* so that the row can stay in registers */
    Edge *edges = grow(row->edges, &capacity, needed, sizeof(Edge));
    if (edges) *row = (Row){edges, row->count, capacity, row->is_calm};
    return edges;
}

static const char OFF_COURSE[] = "its edges cross, or leave its crop";
static const char ENDS_EARLY[] = "it ends before its last row";

/* A row in which pairs end or begin. */
INLINE Fault code_events(Coder *coder, Model *model, Row *row, const Row *previous, Target target, int32_t width,
                         bool is_first_row, bool decoding) {
    const Edge *above = previous->edges;
    size_t left = previous->count;
    row->count = 0;
    if (!row_reserve(row, left + 2)) return OUT_OF_MEMORY;
    for (int64_t low = 0, had_event = 0;;) {
        const Step step = decoding ? CONTINUES : choose(above, left, target, row->count);
        if (left) {
            Chance *event = model->event[event_context(above, left)] + 2 * had_event;
            if (!code_bit(coder, event, step != CONTINUES, decoding)) {
                Edge *edge = row->edges + row->count;
                *edge = *above++;
                const int32_t x = decoding ? 0 : target_edge(target, row->count);
                if (!code_shift(coder, model, edge, x, width, decoding) || edge->x < low) return OFF_COURSE;
                low = edge->x + 1;
                row->count++;
                left--;
                continue;
            }
            had_event = 1;
            if (left >= 2 && code_bit(coder, event + 1, step == PAIR_ENDS, decoding)) {
                above += 2;
                left -= 2;
                continue;
            }
        } else {
            Chance *more = model->more + 2 * is_first_row + had_event;
            if (low >= width || !code_bit(coder, more, step == PAIR_BEGINS, decoding)) return NULL;
            had_event = 1;
        }
        /* Only a new pair makes a row longer, so this is where a blob could ask for memory that it has not earned. */
        if (decoding && coder->taken > coder->input.size + BYTES_AHEAD) return ENDS_EARLY;
        if (!row_reserve(row, row->count + left + 2)) return OUT_OF_MEMORY;
        if (!code_pair(coder, model, row, target, low, left ? above->x - 1 : width, width, is_first_row, decoding)) return OFF_COURSE;
        low = row->edges[row->count - 1].x + 1;
    }
}

static inline bool is_calm(const Row *above, Target target) {
    size_t done = 0;
    while (done < above->count && choose(above->edges + done, above->count - done, target, done) == CONTINUES) done++;
    return done == above->count && done == target.count;
}

/* Turn `row` into the next. Most rows are calm, which one decision says, and change in place. */
INLINE Fault code_row(Coder *coder, Model *model, Row *row, Row *spare, Target target, int32_t width, bool is_first_row,
                      bool decoding) {
    Edge *edges = row->edges;
    const size_t count = row->count;
    int32_t narrowest = 32;
    for (size_t i = 1; i < count; i++) narrowest = (int32_t)smaller(narrowest, edges[i].x - edges[i - 1].x);
    Chance *calm = model->calm[2 * smaller(count / 2, 3) + row->is_calm] + GAP_CLASS[narrowest];
    if (!is_first_row && code_bit(coder, calm, !decoding && is_calm(row, target), decoding)) {
        int32_t low = 0;
        for (size_t i = 0; i < count; low = edges[i++].x + 1) {
            const int32_t x = decoding ? 0 : target_edge(target, i);
            if (!code_shift(coder, model, edges + i, x, width, decoding) || edges[i].x < low) return OFF_COURSE;
        }
        row->is_calm = true;
        return NULL;
    }
    const Row above = *row;
    *row = *spare;
    *spare = above;
    row->is_calm = false;
    return code_events(coder, model, row, spare, target, width, is_first_row, decoding);
}

Fault edges_encode(Buffer *out, const Mask *mask) {
    const Box box = mask->box;
    const size_t start = out->size;
    Fault fault = header_write(out, mask, EDGE_DELTA);
    if (fault || !mask->area) return fault;
    Coder coder = {.range = UINT32_MAX, .output = out};
    Model model = PRIORS;
    Row row = {0}, spare = {0};
    size_t first = 0;
    for (int32_t y = box.y0; !fault && y < box.y1; y++) {
        size_t end = row_end(mask, first, y);
        Target target = {mask->runs + first, 2 * (end - first), box.x0};
        fault = code_row(&coder, &model, &row, &spare, target, box.x1 - box.x0, y == box.y0, false);
        first = end;
    }
    finish_encoding(&coder);
    free(row.edges);
    free(spare.edges);
    const uint8_t check = check_byte(out->data + start, out->size - start);
    return coder.failed || !buffer_append(out, &check, 1) ? OUT_OF_MEMORY : fault;
}

Fault edges_decode(Mask *mask, const Header *header) {
    const Box crop = header->crop;
    Coder coder = start_decoding(header->payload);
    Model model = PRIORS;
    Row row = {0}, spare = {0};
    Fault fault = mask_reserve(mask, smaller(2 * (int64_t)(crop.y1 - crop.y0), 8192)) ? NULL : OUT_OF_MEMORY;
    for (int32_t y = crop.y0; !fault && y < crop.y1; y++) {
        if ((fault = code_row(&coder, &model, &row, &spare, (Target){0}, crop.x1 - crop.x0, y == crop.y0, true))) break;
        const size_t count = row.count / 2;
        if (coder.taken > coder.input.size + BYTES_AHEAD) fault = ENDS_EARLY;
        else if (mask->count + count > mask->capacity && !mask_reserve(mask, count)) fault = OUT_OF_MEMORY;
        if (fault) break;
        Run *runs = mask->runs + mask->count;
        for (size_t i = 0; i < count; i++) runs[i] = (Run){y, crop.x0 + row.edges[2 * i].x, crop.x0 + row.edges[2 * i + 1].x};
        mask->count += count;
    }
    free(row.edges);
    free(spare.edges);
    mask_measure(mask);
    if (fault) return fault;
    if (coder.taken != coder.input.size + BYTES_AHEAD) return "bytes follow its last row";
    return memcmp(&mask->box, &crop, sizeof crop) ? "its pixels do not reach the sides of its crop" : NULL;
}
