/* Polygons, lines and points of a map, with the pixels that GDAL burns for them. A tie is settled by how doubles
 * round, so each formula must keep the order of its operations. */
#include "shapes.h"

/* Edges at a corner that are shorter than this, in the map's own units, do not show which way a ring turns. */
static const double TINY = 1e-5;

static inline bool is_near(Point a, Point b) { return fabs(a.x - b.x) < TINY && fabs(a.y - b.y) < TINY; }

static double twice_the_area(Path ring) {
    double sum = 0;
    for (size_t i = 0; i < ring.count; i++) {
        const Point before = ring.points[i ? i - 1 : ring.count - 1], after = ring.points[i + 1 < ring.count ? i + 1 : 0];
        sum += ring.points[i].x * (after.y - before.y);
    }
    return sum;
}

/* By the turn at its lowest corner, of those the rightmost, which also settles a ring that crosses itself. */
bool ring_is_clockwise(Path ring) {
    if (ring.count < 2) return true;
    const size_t corners = ring.count - 1;
    size_t lowest = 0;
    bool is_repeated = false;
    for (size_t i = 1; i < corners; i++) {
        const Point own = ring.points[i], best = ring.points[lowest];
        if (own.y < best.y || (own.y == best.y && own.x > best.x)) lowest = i, is_repeated = false;
        else is_repeated |= own.y == best.y && own.x == best.x;
    }
    const Point at = ring.points[lowest], before = ring.points[(lowest + corners - 1) % corners], after = ring.points[(lowest + 1) % corners];
    const double turn = (after.x - at.x) * (before.y - at.y) - (before.x - at.x) * (after.y - at.y);
    const bool is_clear = turn != 0 && !is_repeated && !is_near(before, at) && !is_near(after, at);
    return (is_clear ? turn : twice_the_area(ring)) < 0;
}

/* The whole part of a value that is held to 0 to `size`. Written so that NaN gives 0. */
static inline int64_t floor_inside(double value, int32_t size) { return value > 0 ? (value < size ? (int64_t)value : size) : 0; }

/* The first row whose centre is at y or below it. */
static inline int64_t first_row(double y, int32_t height) {
    const int64_t row = floor_inside(y, height);
    return row + (row < height && row + 0.5 < y);
}

static Fault spend(Mask *mask, int64_t count, int64_t *budget) {
    if ((*budget -= count) < 0) return PAST_RUN_LIMIT;
    return mask_reserve(mask, count) ? NULL : OUT_OF_MEMORY;
}

static Fault add_crossings(Mask *crossings, Point a, Point b, int64_t *budget) {
    const Point top = a.y < b.y ? a : b, bottom = a.y < b.y ? b : a;
    const int64_t first = first_row(top.y, crossings->height), end = larger(first, first_row(bottom.y, crossings->height));
    const Fault fault = spend(crossings, end - first, budget);
    for (int64_t y = first; !fault && y < end; y++) {
        const double x = (y + 0.5 - top.y) * (bottom.x - top.x) / (bottom.y - top.y) + top.x;
        add_piece(crossings, y, floor_inside(x + 0.5, crossings->width), 0);
    }
    return fault;
}

/* An edge along the centres of a row covers them if it runs leftwards in a clockwise ring. */
static Fault add_level_edge(Mask *pieces, Point from, Point to, int64_t *budget) {
    const int64_t y = floor_inside(from.y, pieces->height);
    const int64_t x0 = floor_inside(to.x + 0.5, pieces->width), x1 = floor_inside(from.x + 0.5, pieces->width);
    if (y == pieces->height || y + 0.5 != from.y || x0 >= x1) return NULL;
    const Fault fault = spend(pieces, 1, budget);
    if (!fault) add_piece(pieces, y, x0, x1);
    return fault;
}

static Fault add_ring(Mask *pieces, Mask *crossings, Path ring, bool is_clockwise, int64_t *budget) {
    Fault fault = NULL;
    for (size_t i = 0; !fault && i < ring.count; i++) {
        const Point a = ring.points[i ? i - 1 : ring.count - 1], b = ring.points[i];
        if (a.y != b.y) fault = add_crossings(crossings, a, b, budget);
        else fault = is_clockwise ? add_level_edge(pieces, a, b, budget) : add_level_edge(pieces, b, a, budget);
    }
    return fault;
}

/* Between the pixels that hold its vertices, GDAL's line is scikit-image's. A point is a line of no length. */
static Fault draw_trace(Mask *mask, Path path, int64_t *budget) {
    const size_t count = larger(path.count, 2);
    Point *pixels = malloc(count * sizeof *pixels);
    if (!pixels) return OUT_OF_MEMORY;
    for (size_t i = 0; i < count; i++) {
        const Point own = path.points[smaller(i, path.count - 1)];
        pixels[i] = (Point){floor(own.x), floor(own.y)};
    }
    const Fault fault = shape_draw(mask, &(Path){pixels, count}, 1, LINE, budget);
    free(pixels);
    return fault;
}

/* Leaves `part` empty. */
static Fault move_runs(Mask *pieces, Mask *part) {
    if (!mask_reserve(pieces, part->count)) return OUT_OF_MEMORY;
    for (size_t i = 0; i < part->count; i++) pieces->runs[pieces->count++] = part->runs[i];
    part->count = 0;
    return NULL;
}

Fault feature_draw(Mask *mask, const Point *points, const FeaturePath *paths, size_t count, int64_t *budget) {
    Mask part = *mask;
    Fault fault = NULL;
    for (size_t i = 0; !fault && i < count; i++) {
        const FeaturePath own = paths[i];
        const Path path = {points + own.start, own.end - own.start};
        if (own.kind == TRACE) {
            fault = draw_trace(&part, path, budget);
        } else {
            fault = add_ring(mask, &part, path, own.kind == CLOCKWISE, budget);
            if (i + 1 < count && paths[i + 1].part == own.part && paths[i + 1].kind != TRACE) continue;
            if (!fault) fault = mask_from_crossings(&part);
        }
        if (!fault) fault = move_runs(mask, &part);
    }
    free(part.runs);
    return fault ? fault : mask_from_pieces(mask);
}
