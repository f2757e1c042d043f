/* A mask as polygons with holes, along the edges of its pixels. They are valid by the rules of simple features. */
#include "sides.h"

static bool add_ring(Outlines *out, Sides *sides, size_t first) {
    const size_t start = out->points.size;
    for (size_t side = first; !(sides->flags[side] & VISITED); side = sides->next[side]) {
        sides->flags[side] |= VISITED;
        const int32_t from = side_x(sides, side), to = side_x(sides, sides->next[side]), y = side_end_y(sides, side);
        if (from != to && !(add_point(&out->points, from, y) && add_point(&out->points, to, y))) return false;
    }
    const Point opening = *(Point *)(out->points.data + start);
    return add_point(&out->points, opening.x, opening.y) && add_offset(&out->ring_ends, &out->points, sizeof(Point));
}

/* A region's first run lies on its exterior, so that ring comes before its holes. */
static bool add_polygon(Outlines *out, Sides *sides, size_t region) {
    for (size_t at = sides->starts[region]; at < sides->starts[region + 1]; at++) {
        for (size_t side = 2 * sides->order[at]; side < 2 * sides->order[at] + 2; side++) {
            if (!(sides->flags[side] & VISITED) && !add_ring(out, sides, side)) return false;
        }
    }
    return add_offset(&out->polygon_ends, &out->ring_ends, sizeof(int64_t));
}

Fault outlines_add(Outlines *out, const Mask *mask) {
    Sides sides;
    bool room = sides_link(&sides, mask, false);
    for (size_t region = 0; room && region < sides.region_count; region++) room = add_polygon(out, &sides, region);
    sides_free(&sides);
    return room && add_offset(&out->mask_ends, &out->polygon_ends, sizeof(int64_t)) ? NULL : OUT_OF_MEMORY;
}
