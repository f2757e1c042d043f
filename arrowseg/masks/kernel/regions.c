/* Choosing among the connected regions of a mask, and of what it leaves unset. */
#include "kernel.h"

/* The regions whose areas lie from `least` to `most`, less those with a run that `is_barred`, which may be NULL. */
static Fault keep_regions(Mask *out, const Mask *mask, bool diagonal, double least, double most, const bool *is_barred) {
    *out = (Mask){.height = mask->height, .width = mask->width};
    size_t *regions = malloc((mask->count + 1) * sizeof *regions);
    double *areas = regions ? calloc(mask_regions(regions, mask, diagonal) + 1, sizeof *areas) : NULL;
    const bool room = areas && mask_reserve(out, mask->count);
    for (size_t i = 0; room && i < mask->count; i++) {
        areas[regions[i]] += is_barred && is_barred[i] ? -INFINITY : (double)(mask->runs[i].x1 - mask->runs[i].x0);
    }
    for (size_t i = 0; room && i < mask->count; i++) {
        if (least <= areas[regions[i]] && areas[regions[i]] <= most) out->runs[out->count++] = mask->runs[i];
    }
    mask_measure(out);
    free(regions);
    free(areas);
    return room ? NULL : OUT_OF_MEMORY;
}

Fault mask_remove_small(Mask *out, const Mask *mask, double min_area) { return keep_regions(out, mask, true, min_area, INFINITY, NULL); }

/* From the start of a row's first run to the end of its last. All else in the row leads to the frame's edge. */
static Run extent(const Mask *mask, size_t first, size_t end) {
    return first < end ? (Run){mask->runs[first].y, mask->runs[first].x0, mask->runs[end - 1].x1} : (Run){0};
}

static inline bool covers(Run row, int32_t y, Run gap) { return row.y == y && row.x0 <= gap.x0 && gap.x1 <= row.x1; }

/* Only a gap between two runs of a row can be part of a hole. It is open if it passes the extent of a row beside it. */
static void find_gaps(Mask *gaps, bool *is_open, const Mask *mask) {
    Run above = {0};
    for (size_t first = 0, end = mask->count ? row_end(mask, 0, mask->runs->y) : 0, next; first < mask->count; first = end, end = next) {
        next = end < mask->count ? row_end(mask, end, mask->runs[end].y) : end;
        for (size_t i = first + 1; i < end; i++) {
            const Run gap = {mask->runs[i].y, mask->runs[i - 1].x1, mask->runs[i].x0};
            is_open[gaps->count] = !covers(above, gap.y - 1, gap) || !covers(extent(mask, end, next), gap.y + 1, gap);
            gaps->runs[gaps->count++] = gap;
        }
        above = extent(mask, first, end);
    }
}

/* The pixels of all the holes that have no more than `max_area` each. */
Fault mask_holes(Mask *out, const Mask *mask, double max_area) {
    Mask gaps = {.height = mask->height, .width = mask->width};
    bool *is_open = malloc(mask->count + 1);
    const bool room = is_open && mask_reserve(&gaps, mask->count);
    if (room) find_gaps(&gaps, is_open, mask);
    const Fault fault = room ? keep_regions(out, &gaps, false, 0, max_area, is_open) : OUT_OF_MEMORY;
    free(gaps.runs);
    free(is_open);
    return fault;
}
