/* Rings and lines whose vertices name pixels, as scikit-image draws them. A fraction is cut off toward zero, and all
 * that follows is exact: MAX_COORDINATE keeps every product inside 64 bits. */
#include "shapes.h"

static inline Vertex pixel_vertex(Path path, size_t index) {
    const Point point = path.points[index < path.count ? index : 0];
    return (Vertex){(int64_t)point.x, (int64_t)point.y};
}

static inline Range rows_touched(Vertex a, Vertex b, int32_t height) { return range_inside(smaller(a.y, b.y), larger(a.y, b.y) + 1, height); }

/* Take from the budget, and give, the number of rows that the path's first edges touch. Or -1 if that is too many. */
static int64_t spend_rows(Path path, size_t edges, int32_t height, int64_t *budget) {
    int64_t total = 0;
    for (size_t i = 0; i < edges; i++) {
        const Range rows = rows_touched(pixel_vertex(path, i), pixel_vertex(path, i + 1), height);
        if ((total += rows.end - rows.first) > *budget) return -1;
    }
    *budget -= total;
    return total;
}

/* A ring covers its vertices, and each pixel that is inside it when nudged right and down or when nudged left and up.
 * That takes in its edges, but for those that it runs along twice. */
typedef enum { RIGHT_AND_DOWN, LEFT_AND_UP } Nudge;

static void add_crossings(Mask *crossings, Vertex a, Vertex b, Nudge nudge) {
    const Vertex top = a.y < b.y ? a : b, bottom = a.y < b.y ? b : a;
    const int64_t rise = bottom.y - top.y;
    const Range rows = nudge == RIGHT_AND_DOWN ? range_inside(top.y, bottom.y, crossings->height)
                                               : range_inside(top.y + 1, bottom.y + 1, crossings->height);
    /* A row changes at the first pixel that is on or right of the edge, or for the other nudge strictly right of it. */
    const int64_t rounding = nudge == RIGHT_AND_DOWN ? rise - 1 : rise;
    for (int64_t y = rows.first; y < rows.end; y++) {
        const int64_t x = top.x + floor_divide((y - top.y) * (bottom.x - top.x) + rounding, rise);
        add_piece(crossings, y, clamp(x, 0, crossings->width), 0);
    }
}

static Fault fill_nudged(Mask *mask, Path ring, size_t rows, Nudge nudge) {
    if (!mask_reserve(mask, rows)) return OUT_OF_MEMORY;
    for (size_t i = 0; i < ring.count; i++) add_crossings(mask, pixel_vertex(ring, i), pixel_vertex(ring, i + 1), nudge);
    return mask_from_crossings(mask);
}

static Fault mark_vertices(Mask *mask, Path ring) {
    if (!mask_reserve(mask, ring.count)) return OUT_OF_MEMORY;
    for (size_t i = 0; i < ring.count; i++) {
        const Vertex at = pixel_vertex(ring, i);
        if (at.x >= 0 && at.y >= 0 && at.x < mask->width && at.y < mask->height) add_piece(mask, at.y, at.x, at.x + 1);
    }
    return mask_from_pieces(mask);
}

Fault draw_ring(Mask *mask, Path ring, int64_t *budget) {
    const int64_t rows = spend_rows(ring, ring.count, mask->height, budget);
    if (rows < 0) return PAST_RUN_LIMIT;
    Mask down = *mask, up = *mask, vertices = *mask, inside = {0};
    Fault fault = fill_nudged(&down, ring, rows, RIGHT_AND_DOWN);
    if (!fault) fault = fill_nudged(&up, ring, rows, LEFT_AND_UP);
    if (!fault) fault = mark_vertices(&vertices, ring);
    if (!fault) fault = mask_combine(&inside, &down, &up, EITHER);
    if (!fault) fault = mask_combine(mask, &inside, &vertices, EITHER);
    free(down.runs);
    free(up.runs);
    free(vertices.runs);
    free(inside.runs);
    return fault;
}

/* A line takes the nearest pixel at each step along its longer axis, and in a tie the one further from its start.
 * These are the columns that it takes `down` rows from its start, counted from its start. */
static inline Range columns_taken(int64_t wide, int64_t tall, int64_t down) {
    if (tall > wide) {
        const int64_t column = (2 * wide * down + tall) / (2 * tall);
        return (Range){column, column + 1};
    }
    const int64_t first = down == 0 ? 0 : ((2 * down - 1) * wide + 2 * tall - 1) / (2 * tall);
    const int64_t end = down == tall ? wide + 1 : ((2 * down + 1) * wide + 2 * tall - 1) / (2 * tall);
    return (Range){first, end};
}

static void add_segment(Mask *pieces, Vertex a, Vertex b) {
    const Range rows = rows_touched(a, b, pieces->height);
    for (int64_t y = rows.first; y < rows.end; y++) {
        const Range taken = columns_taken(llabs(b.x - a.x), llabs(b.y - a.y), llabs(y - a.y));
        const Range run = b.x > a.x ? range_inside(a.x + taken.first, a.x + taken.end, pieces->width)
                                    : range_inside(a.x + 1 - taken.end, a.x + 1 - taken.first, pieces->width);
        if (run.first < run.end) add_piece(pieces, y, run.first, run.end);
    }
}

Fault draw_line(Mask *mask, Path line, int64_t *budget) {
    const int64_t rows = spend_rows(line, line.count - 1, mask->height, budget);
    if (rows < 0) return PAST_RUN_LIMIT;
    if (!mask_reserve(mask, rows)) return OUT_OF_MEMORY;
    for (size_t i = 0; i + 1 < line.count; i++) add_segment(mask, pixel_vertex(line, i), pixel_vertex(line, i + 1));
    return mask_from_pieces(mask);
}
