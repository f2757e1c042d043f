/* Masks from pieces that come in any order. */
#include "kernel.h"

enum { FEW_RUNS = 24 };

static int compare_runs(const void *first, const void *second) {
    const Run *a = first, *b = second;
    if (a->y != b->y) return a->y < b->y ? -1 : 1;
    return (a->x0 > b->x0) - (a->x0 < b->x0);
}

static void sort_row(Run *runs, size_t count) {
    if (count > FEW_RUNS) {
        qsort(runs, count, sizeof *runs, compare_runs);
        return;
    }
    for (size_t i = 1; i < count; i++) {
        const Run run = runs[i];
        size_t at = i;
        for (; at && runs[at - 1].x0 > run.x0; at--) runs[at] = runs[at - 1];
        runs[at] = run;
    }
}

/* Put the pieces in reading order, by a counting sort on rows unless the rows far outnumber them. */
static bool sort_pieces(Mask *pieces) {
    if (!pieces->count) return true;
    int64_t top = MAX_SIDE, bottom = 0;
    for (size_t i = 0; i < pieces->count; i++) {
        top = smaller(top, pieces->runs[i].y);
        bottom = larger(bottom, pieces->runs[i].y);
    }
    const size_t rows = bottom - top + 1;
    if (rows > 16 * pieces->count) {
        qsort(pieces->runs, pieces->count, sizeof(Run), compare_runs);
        return true;
    }
    size_t *cursors = calloc(rows + 1, sizeof *cursors);
    Run *sorted = cursors ? malloc(pieces->count * sizeof *sorted) : NULL;
    if (sorted) {
        for (size_t i = 0; i < pieces->count; i++) cursors[pieces->runs[i].y - top + 1]++;
        for (size_t row = 0; row < rows; row++) cursors[row + 1] += cursors[row];
        for (size_t i = 0; i < pieces->count; i++) sorted[cursors[pieces->runs[i].y - top]++] = pieces->runs[i];
        for (size_t row = 0, start = 0; row < rows; start = cursors[row++]) sort_row(sorted + start, cursors[row] - start);
        free(pieces->runs);
        pieces->runs = sorted;
        pieces->capacity = pieces->count;
    }
    free(cursors);
    return sorted;
}

/* Turn runs that may overlap into the mask of their union. */
Fault mask_from_pieces(Mask *mask) {
    if (!sort_pieces(mask)) return OUT_OF_MEMORY;
    size_t kept = 0;
    for (size_t i = 0; i < mask->count; i++) {
        const Run run = mask->runs[i];
        Run *last = kept ? mask->runs + kept - 1 : NULL;
        if (last && last->y == run.y && run.x0 <= last->x1) last->x1 = (int32_t)larger(last->x1, run.x1);
        else mask->runs[kept++] = run;
    }
    mask->count = kept;
    mask_measure(mask);
    return NULL;
}

/* The even-odd rule. Each run gives only a place, y and x0, from which its row changes colour. A row has an even
 * number of them, so the runs that they pair into never overtake the places still to be read. */
Fault mask_from_crossings(Mask *mask) {
    if (!sort_pieces(mask)) return OUT_OF_MEMORY;
    const size_t count = mask->count;
    mask->count = 0;
    for (size_t i = 0; i + 1 < count; i += 2) {
        const Run start = mask->runs[i], end = mask->runs[i + 1];
        if (start.x0 < end.x0) mask_append(mask, start.y, start.x0, end.x0);
    }
    mask_measure(mask);
    return NULL;
}
