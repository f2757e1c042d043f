/* A mask as closed paths without holes, for formats that have no other.
 *
 * A loop runs just inside the edges of the mask's pixels. So it encloses their centres and no others, and it also passes
 * through no other pixel: a program that cuts vertices to whole pixels and draws the boundary gets the same mask.
 * A bridge goes out and back between two sides, first level and then upright. A hole's lies inside the mask. */
#include "sides.h"

/* How far inside a loop runs, and how far down its row a bridge leaves a side. Neither meets a pixel's centre. */
static const double INSET = 0.05, BRIDGE_DROP = 0.25;
static const size_t NO_BRIDGE = SIZE_MAX;
/* How many sides before and after its own, in reading order, a region looks for the nearest. */
enum { SEARCH_REACH = 48 };

static inline double inset_x(const Sides *sides, size_t side) { return side_x(sides, side) + (is_right(side) ? -INSET : INSET); }
static inline int32_t side_column(const Sides *sides, size_t side) { return side_x(sides, side) - is_right(side); }

static inline int64_t bridge_length(const Sides *sides, size_t a, size_t b) {
    return (int64_t)abs(side_column(sides, a) - side_column(sides, b)) + abs(side_row(sides, a) - side_row(sides, b));
}

static void visit_ring(Sides *sides, size_t side) {
    for (; !(sides->flags[side] & VISITED); side = sides->next[side]) sides->flags[side] |= VISITED;
}

/* In reading order an exterior is first met at a left side and a hole at a right side. The left side of that run is on
 * a ring that was met before, so a bridge along the run joins the hole to the rest of its region. */
static void bridge_holes(Sides *sides, size_t *bridges) {
    for (size_t side = 0; side < sides->count; side++) {
        if (is_right(side) && !(sides->flags[side] & VISITED)) {
            bridges[side] = side - 1;
            bridges[side - 1] = side;
        }
        visit_ring(sides, side);
    }
}

/* Join a region to an earlier one. A side bears one bridge. No hole uses a region's first run and its own bridge takes
 * at most one side of it, so the region before always has a side left. */
static void bridge_region(const Sides *sides, size_t *bridges, size_t region) {
    size_t ours = 2 * sides->order[sides->starts[region]], theirs = 2 * sides->order[sides->starts[region - 1]];
    if (bridges[theirs] != NO_BRIDGE) theirs++;
    int64_t shortest = bridge_length(sides, ours, theirs);
    for (size_t at = 2 * sides->starts[region]; at < 2 * sides->starts[region + 1]; at++) {
        const size_t side = 2 * sides->order[at / 2] + at % 2, end = smaller(side + SEARCH_REACH, sides->count);
        if (bridges[side] != NO_BRIDGE) continue;
        for (size_t other = larger((int64_t)side - SEARCH_REACH, 0); other < end; other++) {
            if (sides->regions[other / 2] >= region || bridges[other] != NO_BRIDGE) continue;
            if (bridge_length(sides, side, other) >= shortest) continue;
            shortest = bridge_length(sides, side, other);
            ours = side;
            theirs = other;
        }
    }
    bridges[ours] = theirs;
    bridges[theirs] = ours;
}

/* The bend is in the row of the earlier side, whichever way the bridge is crossed. */
static Point bridge_bend(const Sides *sides, size_t a, size_t b) {
    return (Point){inset_x(sides, larger(a, b)), side_row(sides, smaller(a, b)) + BRIDGE_DROP};
}

static bool add_bridge(Buffer *points, const Sides *sides, size_t from, size_t to) {
    const Point bend = bridge_bend(sides, from, to);
    const bool bends = side_row(sides, from) != side_row(sides, to);
    return add_point(points, inset_x(sides, from), side_row(sides, from) + BRIDGE_DROP) && (!bends || add_point(points, bend.x, bend.y)) &&
           add_point(points, inset_x(sides, to), side_row(sides, to) + BRIDGE_DROP);
}

/* The level stretch after a side. At a saddle the loop steps from corner to corner, as a turn would leave the mask. */
static bool add_stretch(Buffer *points, const Sides *sides, size_t side) {
    const size_t next = sides->next[side];
    const int32_t from = side_x(sides, side), to = side_x(sides, next), y = side_end_y(sides, side);
    if (from == to) return true;
    /* Heading right the mask is below, and heading left it is above. */
    const double inward = from < to ? INSET : -INSET;
    const bool opened = sides->flags[side] & CROSSES_AT_END
                            ? add_point(points, inset_x(sides, side), y - inward) && add_point(points, from + inward, y + inward)
                            : add_point(points, inset_x(sides, side), y + inward);
    if (sides->flags[next] & CROSSES_AT_START) {
        return opened && add_point(points, to - inward, y + inward) && add_point(points, inset_x(sides, next), y - inward);
    }
    return opened && add_point(points, inset_x(sides, next), y + inward);
}

static bool add_loop(Loops *out, const Sides *sides, const size_t *bridges, size_t first) {
    size_t side = first;
    do {
        if (bridges[side] != NO_BRIDGE) {
            if (!add_bridge(&out->points, sides, side, bridges[side])) return false;
            side = bridges[side];
        }
        if (!add_stretch(&out->points, sides, side)) return false;
        side = sides->next[side];
    } while (side != first);
    return add_offset(&out->loop_ends, &out->points, sizeof(Point));
}

/* The number of pixels outside the mask that the bridges between its regions pass through. Or -1, for want of memory. */
static int64_t count_strays(const Mask *mask, const Sides *sides, const size_t *bridges) {
    Mask drawn = {.height = mask->height, .width = mask->width};
    bool room = true;
    for (size_t side = 0; room && side < sides->count; side++) {
        const size_t other = bridges[side];
        if (other == NO_BRIDGE || other <= side || other / 2 == side / 2) continue;
        const int32_t from = side_column(sides, side), to = side_column(sides, other), top = side_row(sides, side);
        room = mask_append(&drawn, top, (int32_t)smaller(from, to), (int32_t)larger(from, to) + 1);
        for (int32_t y = top + 1; room && y < side_row(sides, other); y++) room = mask_append(&drawn, y, to, to + 1);
    }
    const int64_t strays = room && !mask_from_pieces(&drawn) ? drawn.area - mask_overlap(&drawn, mask) : -1;
    free(drawn.runs);
    return strays;
}

static bool add_loops(Loops *out, const Mask *mask, Sides *sides, size_t *bridges, bool by_region) {
    for (size_t side = 0; side < sides->count; side++) bridges[side] = NO_BRIDGE;
    bridge_holes(sides, bridges);
    const size_t loops = by_region ? sides->region_count : (size_t)smaller(sides->region_count, 1);
    for (size_t region = loops; region < sides->region_count; region++) bridge_region(sides, bridges, region);
    for (size_t region = 0; region < loops; region++) {
        if (!add_loop(out, sides, bridges, 2 * sides->order[sides->starts[region]])) return false;
    }
    const int64_t strays = loops < sides->region_count ? count_strays(mask, sides, bridges) : 0;
    return strays >= 0 && buffer_append(&out->strays, &strays, sizeof strays) && add_offset(&out->mask_ends, &out->loop_ends, sizeof(int64_t));
}

Fault loops_add(Loops *out, const Mask *mask, bool by_region) {
    Sides sides;
    size_t *bridges = sides_link(&sides, mask, true) ? malloc((sides.count + 1) * sizeof *bridges) : NULL;
    const bool room = bridges && add_loops(out, mask, &sides, bridges, by_region);
    free(bridges);
    sides_free(&sides);
    return room ? NULL : OUT_OF_MEMORY;
}
