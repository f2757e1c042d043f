/* Dilation and erosion by a small disc, as the union or the intersection of the mask's shifts up and down.
 *
 * That is one pass over the runs for each pixel of the radius. No pass has a branch that depends on the shape, which
 * makes this quicker than the sweep in distances.c until the passes are many. */
#include "kernel.h"

/* A run as two positions in reading order. Rows lie so far apart that no widening takes one into the next. */
typedef struct {
    int64_t start, end;
} Stretch;

static const int64_t ROW = (int64_t)1 << 32, OUTSIDE = 1 << 15;

/* Margins above and to the left keep positions over 0. LAST follows each list, and every run however they are shifted. */
static const int64_t ORIGIN = ((int64_t)1 << 48) + (1 << 16), BEFORE_LAST = INT64_MAX / 8 * 5;
static const Stretch LAST = {INT64_MAX / 8 * 6, INT64_MAX / 8 * 6};

static inline int64_t least(int64_t a, int64_t b, int64_t c) { return smaller(a, smaller(b, c)); }
static inline int64_t most(int64_t a, int64_t b, int64_t c) { return larger(a, larger(b, c)); }

/* A pass joins `a`, widened or narrowed by `reach`, with the source moved down and up by `shift`, and returns the count.
 * `out` has room for all three and LAST. Most runs meet just one of each other list, and a step then takes all three. */

static size_t unite(Stretch *restrict out, const Stretch *a, int64_t reach, const Stretch *source, int64_t shift) {
    const Stretch *b = source, *c = source;
    Stretch *next = out;
    for (int64_t end = 0;;) {
        const Stretch p = {a->start - reach, a->end + reach}, q = {b->start + shift, b->end + shift}, r = {c->start - shift, c->end - shift};
        const int64_t start = least(p.start, q.start, r.start), first_end = least(p.end, q.end, r.end);
        if (start > BEFORE_LAST) return next - out;
        /* All ones for those that begin after another has ended. The others share a point. */
        const int64_t a_waits = (first_end - p.start) >> 63, b_waits = (first_end - q.start) >> 63, c_waits = (first_end - r.start) >> 63;
        a += 1 + a_waits, b += 1 + b_waits, c += 1 + c_waits;
        next->start = start;
        next += start > end;
        next[-1].end = end = larger(end, most(p.end & ~a_waits, q.end & ~b_waits, r.end & ~c_waits));
    }
}

static size_t intersect(Stretch *restrict out, const Stretch *a, int64_t reach, const Stretch *source, int64_t shift) {
    const Stretch *b = source, *c = source;
    for (Stretch *next = out;;) {
        const int64_t a_end = a->end - reach, b_end = b->end + shift, c_end = c->end - shift;
        const Stretch all = {most(a->start + reach, b->start + shift, c->start - shift), least(a_end, b_end, c_end)};
        if (all.start > BEFORE_LAST) return next - out;
        *next = all;
        next += all.start < all.end;
        const int64_t next_start = least(a[1].start + reach, b[1].start + shift, c[1].start - shift);
        a += a_end <= next_start, b += b_end <= next_start, c += c_end <= next_start;
    }
}

static inline Stretch stretch(int64_t y, int64_t x0, int64_t x1) { return (Stretch){y * ROW + ORIGIN + x0, y * ROW + ORIGIN + x1}; }

/* For an erosion, all that lies outside the frame is set. */
static size_t list_stretches(Stretch *out, const Mask *mask, int32_t radius, bool erodes) {
    const int64_t left = erodes ? -OUTSIDE : 0, right = mask->width - left;
    size_t count = 0;
    for (int32_t y = -radius; erodes && mask->box.y0 == 0 && y < 0; y++) out[count++] = stretch(y, left, right);
    for (size_t i = 0; i < mask->count; i++) {
        const Run run = mask->runs[i];
        out[count++] = stretch(run.y, run.x0 ? run.x0 : left, run.x1 < mask->width ? run.x1 : right);
    }
    for (int32_t dy = 0; erodes && mask->box.y1 == mask->height && dy < radius; dy++) out[count++] = stretch(mask->height + dy, left, right);
    out[count] = LAST;
    return count;
}

/* Keep what lies in the frame, once each stretch has grown by `reach`. */
static bool keep_runs(Mask *out, const Stretch *stretches, size_t count, int64_t reach) {
    if (!mask_reserve(out, count)) return false;
    Run last = {-1, 0, 0};
    for (size_t i = 0; i < count; i++) {
        const int64_t y = (stretches[i].start >> 32) - (ORIGIN >> 32), origin = y * ROW + ORIGIN;
        const Run run = {(int32_t)y, (int32_t)larger(stretches[i].start - origin - reach, 0), (int32_t)smaller(stretches[i].end - origin + reach, out->width)};
        if (y < 0 || y >= out->height || run.x0 >= run.x1) continue;
        if (reach > 0 && last.y == run.y && last.x1 >= run.x0) out->runs[out->count - 1].x1 = last.x1 = run.x1;
        else out->runs[out->count++] = last = run;
    }
    mask_measure(out);
    return true;
}

/* What is there so far grows by the step between two rows of the disc before the next rows join, as in Horner's rule. */
Fault mask_by_shifts(Mask *out, const Mask *mask, Disc disc, bool erodes) {
    *out = (Mask){.height = mask->height, .width = mask->width};
    Stretch *source = malloc((mask->count + 2 * disc.radius + 1) * sizeof *source);
    if (!source) return OUT_OF_MEMORY;
    const size_t source_count = list_stretches(source, mask, disc.radius, erodes);
    Buffer results[2] = {0};
    const Stretch *so_far = source;
    size_t count = source_count;
    bool room = true;
    for (int32_t dy = 1; dy <= disc.radius; dy++) {
        if (!(room = buffer_reserve(results + dy % 2, (count + 2 * source_count + 1) * sizeof(Stretch)))) break;
        Stretch *next = (Stretch *)(void *)results[dy % 2].data;
        count = (erodes ? intersect : unite)(next, so_far, disc.half_widths[dy - 1] - disc.half_widths[dy], source, dy * ROW);
        next[count] = LAST;
        so_far = next;
    }
    room = room && keep_runs(out, so_far, count, erodes ? -disc.half_widths[disc.radius] : disc.half_widths[disc.radius]);
    free(source);
    free(results[0].data);
    free(results[1].data);
    return room ? NULL : OUT_OF_MEMORY;
}
