/* Masks as a patch shows them: cropped, resized to the nearest pixel and mirrored, from runs to runs. */
#include "kernel.h"

/* The places of a table, from `first` to `end`, that are not -1. */
typedef struct {
    const int64_t *sources;
    int32_t first, end;
} Shown;

static Shown find_shown(const int64_t *sources, int32_t count) {
    Shown shown = {sources, 0, count};
    while (shown.first < shown.end && sources[shown.first] < 0) shown.first++;
    while (shown.first < shown.end && sources[shown.end - 1] < 0) shown.end--;
    return shown;
}

/* The first place that shows `source` or a later one. */
static int32_t first_showing(Shown shown, int64_t source) {
    int32_t low = shown.first, high = shown.end;
    while (low < high) {
        const int32_t middle = low + (high - low) / 2;
        if (shown.sources[middle] < source) low = middle + 1;
        else high = middle;
    }
    return low;
}

/* The same for every column from `left` to `right`, looked up. */
typedef struct {
    int32_t *places;
    int64_t left, right;
} Columns;

static inline int32_t place_of(Columns columns, int64_t x) {
    return columns.places[larger(smaller(x, columns.right), columns.left) - columns.left];
}

static bool add_row(Mask *out, int32_t y, const Run *runs, size_t count, Columns columns, bool is_mirrored) {
    for (size_t i = 0; i < count; i++) {
        const Run run = runs[is_mirrored ? count - 1 - i : i];
        const int32_t x0 = place_of(columns, run.x0), x1 = place_of(columns, run.x1);
        if (x0 < x1 && !mask_append(out, y, is_mirrored ? out->width - x1 : x0, is_mirrored ? out->width - x0 : x1)) return false;
    }
    return true;
}

static inline bool ends_by(Run run, int64_t y, int64_t x) { return run.y < y || (run.y == y && run.x1 <= x); }

/* The first run from `low` on that ends after (x, y). Its strides double, so a chip of a large mask skips the rest. */
static size_t first_after(const Mask *mask, size_t low, int64_t y, int64_t x) {
    size_t high = low;
    for (size_t stride = 1; high < mask->count && ends_by(mask->runs[high], y, x); stride *= 2) {
        low = high + 1;
        high += stride;
    }
    if (high > mask->count) high = mask->count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (ends_by(mask->runs[middle], y, x)) low = middle + 1;
        else high = middle;
    }
    return low;
}

static bool resample(Mask *out, const Mask *mask, Shown rows, Columns columns, bool is_mirrored) {
    size_t first = 0, stop = 0;
    for (int32_t y = first_showing(rows, mask->box.y0), end = first_showing(rows, mask->box.y1); y < end; y++) {
        const int64_t source = rows.sources[y];
        if (y == rows.first || source != rows.sources[y - 1]) {
            first = stop = first_after(mask, stop, source, columns.left);
            while (stop < mask->count && mask->runs[stop].y == source && mask->runs[stop].x0 < columns.right) stop++;
        }
        if (!add_row(out, y, mask->runs + first, stop - first, columns, is_mirrored)) return false;
    }
    mask_measure(out);
    return true;
}

Fault masks_resample(Mask *out, const Mask *masks, size_t count, Patch patch) {
    for (size_t i = 0; i < count; i++) out[i] = (Mask){.height = patch.height, .width = patch.width};
    const Shown rows = find_shown(patch.rows, patch.height), shown = find_shown(patch.columns, patch.width);
    if (shown.first == shown.end) return NULL;
    Columns columns = {NULL, patch.columns[shown.first], patch.columns[shown.end - 1] + 1};
    if (!(columns.places = malloc((columns.right - columns.left + 1) * sizeof(int32_t)))) return OUT_OF_MEMORY;
    for (int64_t x = columns.left, place = shown.first; x <= columns.right; x++) {
        while (place < shown.end && patch.columns[place] < x) place++;
        columns.places[x - columns.left] = (int32_t)place;
    }
    bool room = true;
    for (size_t i = 0; room && i < count; i++) room = resample(out + i, masks + i, rows, columns, patch.is_mirrored);
    free(columns.places);
    return room ? NULL : OUT_OF_MEMORY;
}
