/* Linking the sides of runs into rings. */
#include "sides.h"

/* Join the two ends of a level stretch of outline on the grid line y. One side ends on that line, and one starts. */
static void join(Sides *sides, size_t a, size_t b, int32_t y) {
    if (side_end_y(sides, a) == y) sides->next[a] = b;
    else sides->next[b] = a;
}

static void mark_crossing(Sides *sides, size_t side, int32_t y) {
    sides->flags[side] |= side_end_y(sides, side) == y ? CROSSES_AT_END : CROSSES_AT_START;
}

/* A stretch from the side `open` reaches a saddle, where another begins. Return the side that opens that one.
 * The outline crosses a saddle within a region and turns away from one between two, so that no ring touches itself
 * where regions are joined by sides only. */
static size_t pass_saddle(Sides *sides, size_t open, size_t upper, size_t lower, int32_t y) {
    const size_t ending = is_right(upper) ? upper : lower, beginning = is_right(upper) ? lower : upper;
    if (sides->regions[upper / 2] != sides->regions[lower / 2]) {
        join(sides, open, ending, y);
        return beginning;
    }
    mark_crossing(sides, upper, y);
    mark_crossing(sides, lower, y);
    join(sides, open, beginning, y);
    return ending;
}

/* From left to right, the sides of the rows above and below the grid line y open and close its stretches in turn. */
static void link_line(Sides *sides, int32_t y, size_t upper, size_t upper_end, size_t lower, size_t lower_end) {
    const size_t NONE = SIZE_MAX;
    for (size_t open = NONE; upper < upper_end || lower < lower_end;) {
        const int32_t upper_x = upper < upper_end ? side_x(sides, upper) : INT32_MAX;
        const int32_t lower_x = lower < lower_end ? side_x(sides, lower) : INT32_MAX;
        if (upper_x == lower_x && open != NONE) {
            open = pass_saddle(sides, open, upper++, lower++, y);
            continue;
        }
        const size_t side = upper_x <= lower_x ? upper++ : lower++;
        if (open != NONE) join(sides, open, side, y);
        open = open == NONE ? side : NONE;
    }
}

static void link_rows(Sides *sides, const Mask *mask) {
    size_t above = 0, first = 0;
    for (int32_t y = mask->box.y0; above < mask->count;) {
        const size_t end = row_end(mask, first, y);
        link_line(sides, y, 2 * above, 2 * first, 2 * first, 2 * end);
        y = first == end && end < mask->count ? mask->runs[end].y : y + 1;
        above = first;
        first = end;
    }
}

/* A counting sort. Each region's cursor sits one place late, and so ends as the next region's start. */
static void order_runs(Sides *sides, size_t runs) {
    for (size_t i = 0; i < runs; i++) sides->starts[sides->regions[i] + 2]++;
    for (size_t region = 0; region < sides->region_count; region++) sides->starts[region + 2] += sides->starts[region + 1];
    for (size_t i = 0; i < runs; i++) sides->order[sides->starts[sides->regions[i] + 1]++] = i;
}

bool sides_link(Sides *sides, const Mask *mask, bool diagonal) {
    *sides = (Sides){.runs = mask->runs, .count = 2 * mask->count};
    sides->next = malloc((sides->count + 1) * sizeof(size_t));
    sides->flags = calloc(sides->count + 1, 1);
    sides->regions = malloc((mask->count + 1) * sizeof(size_t));
    sides->order = malloc((mask->count + 1) * sizeof(size_t));
    if (!sides->next || !sides->flags || !sides->regions || !sides->order) return false;
    sides->region_count = mask_regions(sides->regions, mask, diagonal);
    if (!(sides->starts = calloc(sides->region_count + 2, sizeof(size_t)))) return false;
    order_runs(sides, mask->count);
    link_rows(sides, mask);
    return true;
}

void sides_free(Sides *sides) {
    free(sides->next);
    free(sides->flags);
    free(sides->regions);
    free(sides->order);
    free(sides->starts);
}
