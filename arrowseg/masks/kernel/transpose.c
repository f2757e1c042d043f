/* From row runs to column runs, in time that grows with the outline and not with the area. */
#include "kernel.h"

/* Columns x0 to x1 change colour on entering row y. A Run has just the fields for that. */
static inline void add_change(Mask *changes, int32_t y, int32_t a, int32_t b) {
    changes->runs[changes->count] = (Run){y, a < b ? a : b, a < b ? b : a};
    changes->count += a != b;
}

/* Pair the k-th edge of one row with the k-th of the other while their runs overlap, which is nearly always.
 * A run that overlaps nothing, or the rest of one that overlaps several, changes as a whole. */
static inline void compare_rows(Mask *changes, int32_t y, const Run *a, const Run *a_end, const Run *b, const Run *b_end) {
    int32_t done = 0; /* every column before this one is settled */
    while (a < a_end && b < b_end) {
        int32_t a0 = (int32_t)larger(a->x0, done), b0 = (int32_t)larger(b->x0, done);
        if (a->x1 <= b0) {
            add_change(changes, y, a0, a++->x1);
        } else if (b->x1 <= a0) {
            add_change(changes, y, b0, b++->x1);
        } else {
            add_change(changes, y, a0, b0);
            if ((a + 1 < a_end && a[1].x0 < b->x1) || (b + 1 < b_end && b[1].x0 < a->x1)) {
                if (a->x1 < b->x1) done = a++->x1;
                else done = b++->x1;
            } else {
                add_change(changes, y, a++->x1, b++->x1);
            }
        }
    }
    for (; a < a_end; a++) add_change(changes, y, (int32_t)larger(a->x0, done), a->x1);
    for (; b < b_end; b++) add_change(changes, y, (int32_t)larger(b->x0, done), b->x1);
}

/* Each run meets two other rows, and each meeting adds at most one change for it. */
static bool find_changes(Mask *changes, const Mask *mask) {
    if (!mask_reserve(changes, 2 * mask->count + 1)) return false;
    const Run *runs = mask->runs;
    size_t above = 0, first = 0;
    for (int32_t y = runs[0].y; above < mask->count;) {
        size_t end = row_end(mask, first, y);
        compare_rows(changes, y, runs + above, runs + first, runs + first, runs + end);
        y = first == end && end < mask->count ? runs[end].y : y + 1;
        above = first;
        first = end;
    }
    return true;
}

/* A counting sort by column. A column's changes come in order of y, so they open and close runs in turn. */
static bool sort_changes(Mask *out, const Mask *changes, Box box) {
    const size_t columns = box.x1 - box.x0;
    size_t *cursors = calloc(columns + 1, sizeof *cursors), total = 0, crossing = 0;
    if (!cursors) return false;
    for (size_t i = 0; i < changes->count; i++) {
        cursors[changes->runs[i].x0 - box.x0]++;
        cursors[changes->runs[i].x1 - box.x0]--;
    }
    for (size_t x = 0; x < columns; x++) {
        crossing += cursors[x];
        cursors[x] = total;
        total += crossing;
    }
    bool room = mask_reserve(out, total / 2);
    for (size_t i = 0; room && i < changes->count; i++) {
        Run change = changes->runs[i];
        for (int32_t x = change.x0; x < change.x1; x++) {
            size_t at = cursors[x - box.x0]++;
            Run *run = out->runs + at / 2;
            run->y = x;
            *(at % 2 ? &run->x1 : &run->x0) = change.y;
        }
    }
    if (room) out->count = total / 2;
    free(cursors);
    return room;
}

Fault mask_transpose(Mask *out, const Mask *mask) {
    Box box = mask->box;
    Mask changes = {0};
    *out = (Mask){.height = mask->width, .width = mask->height, .box = {box.y0, box.x0, box.y1, box.x1}, .area = mask->area};
    bool room = !mask->count || (find_changes(&changes, mask) && sort_changes(out, &changes, box));
    free(changes.runs);
    return room ? NULL : OUT_OF_MEMORY;
}
