/* COCO's rule for the pixels of a polygon, as pycocotools defines it.
 *
 * Vertices are rounded to a grid five times as fine as the pixels, and each edge becomes the nearest fine point at every
 * step along its longer axis. Where such a chain passes a column's centre, the column changes colour from the first
 * pixel whose centre is not above the higher of the two points. Ties depend on the order of the floating-point
 * operations in `fine_vertex` and `across_at`, so that order is part of the rule. */
#include "shapes.h"

/* A pixel's centre lies between its fine points 2 and 3. */
enum { FINE = 5, BEFORE_CENTRE = 2 };

/* An edge, from the end that is lower on its longer axis. */
typedef struct {
    int64_t along, across, steps;
    double slope;
} Chain;

static inline Vertex fine_vertex(Path ring, size_t index) {
    const Point point = ring.points[index < ring.count ? index : 0];
    return (Vertex){(int64_t)(FINE * point.x + 0.5), (int64_t)(FINE * point.y + 0.5)};
}

/* Here x is the longer axis. */
static inline Chain new_chain(Vertex a, Vertex b) {
    const Vertex start = a.x < b.x ? a : b, end = a.x < b.x ? b : a;
    return (Chain){start.x, start.y, end.x - start.x, (double)(end.y - start.y) / (double)(end.x - start.x)};
}

static inline int64_t across_at(Chain chain, int64_t step) { return (int64_t)((double)chain.across + chain.slope * (double)step + 0.5); }

/* The first pixel whose centre lies after a fine point that is at least `fine`. */
static inline int64_t pixel_from(int64_t fine) { return floor_divide(fine - BEFORE_CENTRE + FINE - 1, FINE); }

static inline Range columns_passed(Vertex a, Vertex b, int32_t width) {
    return range_inside(pixel_from(smaller(a.x, b.x)), pixel_from(larger(a.x, b.x)), width);
}

/* Of the two points of a shallow chain that lie on either side of x + 1/2, the y of the higher. */
static inline int64_t shallow_crossing(Chain chain, int64_t x) {
    return smaller(across_at(chain, x - chain.along), across_at(chain, x - chain.along + 1));
}

static inline bool has_passed(Chain chain, int64_t step, int64_t x) { return (across_at(chain, step) > x) == (chain.slope > 0); }

/* The same for a steep chain. Division all but finds the step; bisection settles what rounding leaves open. */
static inline int64_t steep_crossing(Chain chain, int64_t x) {
    const int64_t guess = (int64_t)(((double)(x - chain.across) + 0.5) / chain.slope);
    int64_t before = clamp(guess - 1, 0, chain.steps), after = clamp(guess + 1, 0, chain.steps);
    if (has_passed(chain, before, x)) before = 0;
    if (!has_passed(chain, after, x)) after = chain.steps;
    while (after - before > 1) {
        const int64_t middle = before + (after - before) / 2;
        if (has_passed(chain, middle, x)) after = middle;
        else before = middle;
    }
    return chain.along + before;
}

/* `columns` is the frame on its side, so its width is the frame's height. */
static void add_crossings(Mask *columns, Vertex a, Vertex b) {
    const Range passed = columns_passed(a, b, columns->height);
    if (passed.first == passed.end) return;
    const bool is_steep = llabs(b.y - a.y) > llabs(b.x - a.x);
    const Chain chain = is_steep ? new_chain((Vertex){a.y, a.x}, (Vertex){b.y, b.x}) : new_chain(a, b);
    for (int64_t column = passed.first; column < passed.end; column++) {
        const int64_t x = FINE * column + BEFORE_CENTRE;
        const int64_t y = is_steep ? steep_crossing(chain, x) : shallow_crossing(chain, x);
        add_piece(columns, column, clamp(pixel_from(y), 0, columns->width), 0);
    }
}

Fault draw_coco_ring(Mask *columns, Path ring, int64_t *budget) {
    int64_t crossings = 0;
    for (size_t i = 0; i < ring.count; i++) {
        const Range passed = columns_passed(fine_vertex(ring, i), fine_vertex(ring, i + 1), columns->height);
        if ((crossings += passed.end - passed.first) > *budget) return PAST_RUN_LIMIT;
    }
    *budget -= crossings;
    if (!mask_reserve(columns, crossings)) return OUT_OF_MEMORY;
    for (size_t i = 0; i < ring.count; i++) add_crossings(columns, fine_vertex(ring, i), fine_vertex(ring, i + 1));
    return mask_from_crossings(columns);
}
