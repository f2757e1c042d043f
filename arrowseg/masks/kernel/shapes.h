/* What the rules for drawing a path share. Only the part of an edge inside the frame is walked, so a far vertex costs
 * no more than one on the border. */
#ifndef ARROWSEG_SHAPES_H
#define ARROWSEG_SHAPES_H

#include "kernel.h"

typedef struct {
    int64_t x, y;
} Vertex;

/* The whole numbers from `first` up to, but not with, `end`. */
typedef struct {
    int64_t first, end;
} Range;

static inline int64_t clamp(int64_t value, int64_t low, int64_t high) { return smaller(larger(value, low), high); }
static inline Range range_inside(int64_t first, int64_t end, int64_t size) { return (Range){clamp(first, 0, size), clamp(end, 0, size)}; }

/* The divisor is positive. */
static inline int64_t floor_divide(int64_t value, int64_t divisor) { return value / divisor - (value % divisor < 0); }

/* Add a run in no particular order, where room has been reserved. */
static inline void add_piece(Mask *pieces, int64_t y, int64_t x0, int64_t x1) {
    pieces->runs[pieces->count++] = (Run){(int32_t)y, (int32_t)x0, (int32_t)x1};
}

/* Each draws one path into a mask that has its height and width, and takes what that costs from the budget before
 * it takes any memory. COCO's rule goes by columns, so its mask is the frame on its side. */
Fault draw_coco_ring(Mask *columns, Path ring, int64_t *budget);
Fault draw_ring(Mask *mask, Path ring, int64_t *budget);
Fault draw_line(Mask *mask, Path line, int64_t *budget);

/* A COCO shape, as `shape_draw` gives it and on its side. */
Fault draw_coco_shape(Mask *mask, Mask *columns, const Path *paths, size_t count, int64_t *budget);

#endif
