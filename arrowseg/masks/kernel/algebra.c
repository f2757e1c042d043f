/* Set operations and regions, over runs. Masks that meet here have frames of one size. */
#include "kernel.h"

/* The index of the first run that ends after (x, y) in reading order. */
static size_t first_run_after(const Mask *mask, int32_t y, int32_t x) {
    size_t low = 0, high = mask->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (position(mask->runs[middle].y, mask->runs[middle].x1) <= position(y, x)) low = middle + 1;
        else high = middle;
    }
    return low;
}

bool mask_contains(const Mask *mask, int64_t x, int64_t y) {
    if (x < 0 || y < 0 || x >= mask->width || y >= mask->height) return false;
    size_t at = first_run_after(mask, (int32_t)y, (int32_t)x);
    return at < mask->count && mask->runs[at].y == y && mask->runs[at].x0 <= x;
}

/* Move past whichever run ends first, and return what the two share. */
INLINE int64_t overlap_step(const Run **p, const Run **q) {
    const int64_t p_end = position((*p)->y, (*p)->x1), q_end = position((*q)->y, (*q)->x1);
    const int64_t start = larger(position((*p)->y, (*p)->x0), position((*q)->y, (*q)->x0));
    *p += p_end <= q_end;
    *q += q_end <= p_end;
    return larger(smaller(p_end, q_end) - start, 0);
}

/* Each step waits for the one before it, so the upper and the lower half of the rows are walked side by side. */
int64_t mask_overlap(const Mask *a, const Mask *b) {
    if (a->runs == b->runs) return a->area;
    const int32_t y0 = (int32_t)larger(a->box.y0, b->box.y0), y1 = (int32_t)smaller(a->box.y1, b->box.y1), y = y0 + (y1 - y0) / 2;
    if (y0 >= y1 || larger(a->box.x0, b->box.x0) >= smaller(a->box.x1, b->box.x1)) return 0;
    const Run *p = a->runs + first_run_after(a, y0, 0), *p_half = a->runs + first_run_after(a, y, 0), *p_end = a->runs + a->count;
    const Run *q = b->runs + first_run_after(b, y0, 0), *q_half = b->runs + first_run_after(b, y, 0), *q_end = b->runs + b->count;
    const Run *r = p_half, *s = q_half;
    int64_t area = 0;
    while (p < p_half && q < q_half && r < p_end && s < q_end) area += overlap_step(&p, &q) + overlap_step(&r, &s);
    while (p < p_half && q < q_half) area += overlap_step(&p, &q);
    while (r < p_end && s < q_end) area += overlap_step(&r, &s);
    return area;
}

/* A mask's edges are numbered in reading order, two to a run, so after an odd count of them it is set. */
static inline int64_t edge_position(const Mask *mask, size_t edge) {
    if (edge == 2 * mask->count) return INT64_MAX;
    const Run run = mask->runs[edge / 2];
    return position(run.y, edge % 2 ? run.x1 : run.x0);
}

Fault mask_combine(Mask *out, const Mask *a, const Mask *b, int truth_table) {
    if (!b->count && truth_table & FIRST_ALONE) return mask_copy(out, a) ? NULL : OUT_OF_MEMORY;
    *out = (Mask){.height = a->height, .width = a->width};
    int64_t start = 0;
    bool was_set = false;
    for (size_t i = 0, j = 0; i < 2 * a->count || j < 2 * b->count;) {
        const int64_t p = edge_position(a, i), q = edge_position(b, j), at = smaller(p, q);
        i += p == at;
        j += q == at;
        const bool is_set = truth_table >> (i % 2 * 2 + j % 2) & 1;
        if (is_set && !was_set) start = at;
        if (was_set && !is_set && !mask_append(out, (int32_t)(at >> 32), (int32_t)start, (int32_t)at)) return OUT_OF_MEMORY;
        was_set = is_set;
    }
    mask_measure(out);
    return NULL;
}

/* Halving keeps the work at n log n runs, where adding masks one by one would be quadratic. */
Fault mask_union(Mask *out, const Mask *masks, size_t count) {
    if (count <= 2) return mask_combine(out, masks, masks + count - 1, EITHER);
    Mask first = {0}, second = {0};
    Fault fault = mask_union(&first, masks, count / 2);
    if (!fault) fault = mask_union(&second, masks + count / 2, count - count / 2);
    if (!fault) fault = mask_combine(out, &first, &second, EITHER);
    free(first.runs);
    free(second.runs);
    return fault;
}

static size_t find_root(size_t *parents, size_t run) {
    while (parents[run] != run) run = parents[run] = parents[parents[run]];
    return run;
}

/* Give each run the number of its region, counting regions in reading order. Return how many there are. */
size_t mask_regions(size_t *regions, const Mask *mask, bool diagonal) {
    const Run *runs = mask->runs;
    for (size_t i = 0, above = 0; i < mask->count; i++) {
        regions[i] = i;
        const int32_t y = runs[i].y - 1, x0 = runs[i].x0 - diagonal, x1 = runs[i].x1 + diagonal;
        while (runs[above].y < y || (runs[above].y == y && runs[above].x1 <= x0)) above++;
        for (size_t k = above; runs[k].y == y && runs[k].x0 < x1; k++) {
            size_t ours = find_root(regions, i), theirs = find_root(regions, k);
            regions[larger(ours, theirs)] = smaller(ours, theirs);
        }
    }
    /* A run's parent comes before it, and so has its region's number by then. */
    size_t count = 0;
    for (size_t i = 0; i < mask->count; i++) regions[i] = regions[i] == i ? count++ : regions[regions[i]];
    return count;
}

/* Room is taken exactly, as a noisy mask has a great many regions of one run. */
Fault mask_scatter(Mask *out, size_t count, const Mask *mask, const size_t *regions) {
    for (size_t i = 0; i < mask->count; i++) out[regions[i]].capacity++;
    for (size_t k = 0; k < count; k++) {
        out[k].height = mask->height;
        out[k].width = mask->width;
        if (!(out[k].runs = malloc(out[k].capacity * sizeof(Run)))) return OUT_OF_MEMORY;
    }
    for (size_t i = 0; i < mask->count; i++) out[regions[i]].runs[out[regions[i]].count++] = mask->runs[i];
    for (size_t k = 0; k < count; k++) mask_measure(out + k);
    return NULL;
}
