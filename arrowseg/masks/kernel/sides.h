/* A mask's outline as a chain of the sides of its runs. Side 2i is the left side of run i and is walked upward, and side
 * 2i + 1 is its right side and is walked downward, so the mask is always on the walker's right hand. */
#ifndef ARROWSEG_SIDES_H
#define ARROWSEG_SIDES_H

#include "kernel.h"

/* A side's flags. At a saddle two pixels of the mask meet by a corner alone, and the outline may cross between them. */
enum { CROSSES_AT_START = 1, CROSSES_AT_END = 2, VISITED = 4 };

typedef struct {
    const Run *runs;
    size_t count, region_count;
    size_t *next;    /* the side that the outline reaches after each side */
    uint8_t *flags;  /* of each side */
    size_t *regions; /* of each run */
    size_t *order;   /* the runs by region, and within a region in reading order */
    size_t *starts;  /* where each region begins in `order`, and where the last ends */
} Sides;

static inline bool is_right(size_t side) { return side % 2; }
static inline int32_t side_x(const Sides *sides, size_t side) { return is_right(side) ? sides->runs[side / 2].x1 : sides->runs[side / 2].x0; }
static inline int32_t side_row(const Sides *sides, size_t side) { return sides->runs[side / 2].y; }
static inline int32_t side_end_y(const Sides *sides, size_t side) { return side_row(sides, side) + is_right(side); }

static inline bool add_point(Buffer *points, double x, double y) { return buffer_append(points, &(Point){x, y}, sizeof(Point)); }

/* Append to `offsets` the number of items in `items`, as an int64. */
static inline bool add_offset(Buffer *offsets, const Buffer *items, size_t item_size) {
    return buffer_append(offsets, &(int64_t){items->size / item_size}, sizeof(int64_t));
}

/* The caller calls sides_free, also after a failure. */
bool sides_link(Sides *sides, const Mask *mask, bool diagonal);
void sides_free(Sides *sides);

#endif
