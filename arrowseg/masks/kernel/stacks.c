/* Stacks of masks, in which the first mask that has a pixel shows there, and what two stacks show in the same places. */
#include "kernel.h"

/* Part of a run that shows. Its ends are in reading order, with the row in the upper half. */
typedef struct {
    int64_t start, end, mask;
} Piece;

/* Pieces are in order, and do not overlap. */
typedef struct {
    Piece *items;
    size_t count;
} Pieces;

/* All of `upper`, and what it leaves of `lower`. Each upper piece cuts at most one lower piece in two. */
static Pieces lay_over(Pieces upper, Pieces lower) {
    Piece *const items = upper.items && lower.items ? malloc((2 * upper.count + lower.count + 1) * sizeof(Piece)) : NULL;
    if (!items) return (Pieces){0};
    Piece *out = items;
    const Piece *over = upper.items, *const stop = over + upper.count;
    for (size_t i = 0; i < lower.count; i++) {
        Piece left = lower.items[i];
        for (; over < stop && over->start < left.end; *out++ = *over++) {
            if (left.start < over->start) *out++ = (Piece){left.start, over->start, left.mask};
            left.start = larger(left.start, over->end);
            if (over->end > left.end) break;
        }
        if (left.start < left.end) *out++ = left;
    }
    while (over < stop) *out++ = *over++;
    return (Pieces){items, out - items};
}

/* Halving keeps the work at n log n runs, and no pair of masks is ever looked at. No items means no memory. */
static Pieces flatten(const Mask *masks, size_t first, size_t count) {
    if (count > 1) {
        const Pieces upper = flatten(masks, first, count / 2), lower = flatten(masks, first + count / 2, count - count / 2);
        const Pieces both = lay_over(upper, lower);
        free(upper.items);
        free(lower.items);
        return both;
    }
    const size_t runs = count ? masks[first].count : 0;
    Piece *items = malloc((runs + 1) * sizeof(Piece));
    for (size_t i = 0; items && i < runs; i++) {
        const Run run = masks[first].runs[i];
        items[i] = (Piece){(int64_t)run.y << 32 | run.x0, (int64_t)run.y << 32 | run.x1, first};
    }
    return (Pieces){items, items ? runs : 0};
}

/* A small cache finds nearly every pair that has been listed before, and the caller sums the rest. */
static bool add_shared(Buffer *shares, Pieces first, Pieces second) {
    enum { CACHE_BITS = 9 };
    size_t listed[1 << CACHE_BITS] = {0};
    for (const Piece *p = first.items, *q = second.items; p < first.items + first.count && q < second.items + second.count;) {
        const Share share = {p->mask, q->mask, smaller(p->end, q->end) - larger(p->start, q->start)};
        const int64_t p_end = p->end, q_end = q->end;
        p += p_end <= q_end;
        q += q_end <= p_end;
        if (share.pixels <= 0) continue;
        size_t *end = listed + (((uint64_t)share.first << 32 ^ share.second) * 0x9e3779b97f4a7c15u >> (64 - CACHE_BITS));
        Share *known = *end ? (Share *)(shares->data + *end) - 1 : NULL;
        if (known && known->first == share.first && known->second == share.second) known->pixels += share.pixels;
        else if (buffer_append(shares, &share, sizeof share)) *end = shares->size;
        else return false;
    }
    return true;
}

/* The stacks are `counts[0]` masks from `first` on, and the `counts[1]` after them. `shown` gains each mask's pixels that show. */
Fault stacks_compare(Buffer *shares, int64_t *shown, const Mask *masks, size_t first, const int64_t *counts) {
    const Pieces stacks[] = {flatten(masks, first, counts[0]), flatten(masks, first + counts[0], counts[1])};
    const bool room = stacks[0].items && stacks[1].items && add_shared(shares, stacks[0], stacks[1]);
    for (const Pieces *stack = stacks; stack < stacks + 2; stack++) {
        for (size_t i = 0; i < stack->count; i++) shown[stack->items[i].mask] += stack->items[i].end - stack->items[i].start;
        free(stack->items);
    }
    return room ? NULL : OUT_OF_MEMORY;
}
