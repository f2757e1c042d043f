/* What lies within a distance of a mask: dilation, erosion, and the gap between two masks.
 *
 * All sweep down the rows with a frontier, which holds the lowest set pixel so far of each column. No other pixel of
 * that column can be nearer to the current row. A frontier has no more pieces than columns, nor than twice the runs that
 * are in reach, so a row never costs more than its width, whatever the radius. */
#include "kernel.h"

/* Pieces are runs of any rows, sorted by x and with no column twice. */
typedef struct {
    Mask pieces, spare;
} Frontier;

/* Lay a row's runs over the frontier, and drop the pieces above the row `oldest`. */
static inline bool advance(Frontier *frontier, const Run *run, size_t count, int64_t oldest) {
    Mask next = frontier->spare;
    next.count = 0;
    const size_t needed = frontier->pieces.count + 2 * count + 1;
    if (needed > next.capacity && !mask_reserve(&next, needed)) return false;
    Run *out = next.runs;
    const Run *end = run + count;
    int32_t covered = 0;
    for (size_t i = 0; i < frontier->pieces.count; i++) {
        Run piece = frontier->pieces.runs[i];
        if (piece.y < oldest) continue;
        for (piece.x0 = (int32_t)larger(piece.x0, covered); run < end && run->x0 < piece.x1; run++) {
            *out = (Run){piece.y, piece.x0, run->x0};
            out += piece.x0 < run->x0;
            *out++ = *run;
            piece.x0 = (int32_t)larger(piece.x0, covered = run->x1);
        }
        *out = piece;
        out += piece.x0 < piece.x1;
    }
    while (run < end) *out++ = *run++;
    next.count = out - next.runs;
    *frontier = (Frontier){next, frontier->pieces};
    return true;
}

static void free_frontier(Frontier *frontier) {
    free(frontier->pieces.runs);
    free(frontier->spare.runs);
}

/* Up to this radius, shifts.c is the quicker. */
enum { SMALL_RADIUS = 16 };

static Disc new_disc(double radius, int32_t height) {
    const int64_t square = (int64_t)(radius * radius);
    /* The root of a whole number this small never rounds up to a whole number. */
    Disc disc = {.radius = (int32_t)smaller((int64_t)sqrt((double)square), height)};
    disc.half_widths = malloc((disc.radius + 1) * sizeof *disc.half_widths);
    for (int64_t dy = 0; disc.half_widths && dy <= disc.radius; dy++) disc.half_widths[dy] = (int32_t)sqrt((double)(square - dy * dy));
    return disc;
}

/* Add row y of the discs around the pieces. A widened piece may swallow those before it, but cannot lie left of them. */
static inline bool add_reach(Mask *out, const Mask *pieces, int32_t y, Disc disc) {
    if (out->count + pieces->count > out->capacity && !mask_reserve(out, pieces->count)) return false;
    Run *const first = out->runs + out->count, *end = first;
    for (size_t i = 0; i < pieces->count; i++) {
        const Run piece = pieces->runs[i];
        const int32_t reach = disc.half_widths[y - piece.y];
        Run run = {y, (int32_t)larger(piece.x0 - reach, 0), (int32_t)smaller(piece.x1 + reach, out->width)};
        for (; end > first && end[-1].x1 >= run.x0; end--) {
            run.x0 = (int32_t)smaller(run.x0, end[-1].x0);
            run.x1 = (int32_t)larger(run.x1, end[-1].x1);
        }
        *end++ = run;
    }
    out->count = end - out->runs;
    return true;
}

/* Dilate by the lower half of the disc, as far as the row `bottom`. */
static bool dilate_down(Mask *out, const Mask *mask, Disc disc, int32_t bottom) {
    Frontier frontier = {0};
    bool room = mask_reserve(out, mask->count + disc.radius);
    size_t first = 0;
    for (int32_t y = 0; room && (frontier.pieces.count || first < mask->count); y++) {
        if (!frontier.pieces.count) y = mask->runs[first].y;
        if (y >= bottom) break;
        const size_t end = row_end(mask, first, y);
        room = advance(&frontier, mask->runs + first, end - first, y - disc.radius) && add_reach(out, &frontier.pieces, y, disc);
        first = end;
    }
    free_frontier(&frontier);
    return room;
}

/* Turn a mask's runs by half a circle in their frame. */
static void turn(Mask *mask) {
    const int32_t last_row = mask->height - 1, width = mask->width;
    for (size_t i = 0; 2 * i < mask->count; i++) {
        const Run a = mask->runs[i], b = mask->runs[mask->count - 1 - i];
        mask->runs[i] = (Run){last_row - b.y, width - b.x1, width - b.x0};
        mask->runs[mask->count - 1 - i] = (Run){last_row - a.y, width - a.x1, width - a.x0};
    }
}

/* The dilation, which may lack its rows outside those from `top` to `bottom`. It frees the runs of `own`. */
static Fault dilate_own(Mask *out, Mask own, Disc disc, int32_t top, int32_t bottom) {
    Mask below = {.height = own.height, .width = own.width}, above = below;
    bool room = dilate_down(&below, &own, disc, bottom);
    turn(&own);
    room = room && dilate_down(&above, &own, disc, own.height - top);
    turn(&above);
    const Fault fault = room ? mask_combine(out, &above, &below, EITHER) : OUT_OF_MEMORY;
    free(own.runs);
    free(below.runs);
    free(above.runs);
    return fault;
}

static Fault dilate(Mask *out, const Mask *mask, Disc disc) {
    Mask copy;
    return mask_copy(&copy, mask) ? dilate_own(out, copy, disc, 0, mask->height) : OUT_OF_MEMORY;
}

/* The unset pixels of the frame in the mask's box and next to it. The nearest to any set pixel is among them. */
static bool find_surroundings(Mask *out, const Mask *mask) {
    const int32_t left = (int32_t)larger(mask->box.x0 - 1, 0), right = (int32_t)smaller(mask->box.x1 + 1, mask->width);
    const int32_t top = (int32_t)larger(mask->box.y0 - 1, 0), bottom = (int32_t)smaller(mask->box.y1 + 1, mask->height);
    if (!mask_reserve(out, mask->count + (bottom - top))) return false;
    size_t at = 0;
    for (int32_t y = top; y < bottom; y++) {
        int32_t x = left;
        for (; at < mask->count && mask->runs[at].y == y; x = mask->runs[at++].x1) {
            if (x < mask->runs[at].x0) out->runs[out->count++] = (Run){y, x, mask->runs[at].x0};
        }
        if (x < right) out->runs[out->count++] = (Run){y, x, right};
    }
    return true;
}

static Fault erode(Mask *out, const Mask *mask, Disc disc) {
    Mask unset = {.height = mask->height, .width = mask->width}, reached = {0};
    Fault fault = find_surroundings(&unset, mask) ? dilate_own(&reached, unset, disc, mask->box.y0, mask->box.y1) : OUT_OF_MEMORY;
    if (!fault) fault = mask_combine(out, mask, &reached, FIRST_ALONE);
    free(reached.runs);
    return fault;
}

static Fault apply_disc(Mask *out, const Mask *mask, double radius, bool erodes) {
    const Disc disc = new_disc(radius, mask->height);
    if (!disc.half_widths) return OUT_OF_MEMORY;
    const Fault fault = radius <= SMALL_RADIUS ? mask_by_shifts(out, mask, disc, erodes) : (erodes ? erode : dilate)(out, mask, disc);
    free(disc.half_widths);
    return fault;
}

Fault mask_dilate(Mask *out, const Mask *mask, double radius) { return apply_disc(out, mask, radius, false); }
Fault mask_erode(Mask *out, const Mask *mask, double radius) { return apply_disc(out, mask, radius, true); }

/* The least squared distance from the pieces to a row's runs, if that is under `least`. */
static int64_t nearest_piece(const Mask *pieces, const Run *runs, size_t count, int64_t least) {
    for (size_t i = 0, at = 0; i < pieces->count; i++) {
        const Run piece = pieces->runs[i];
        while (at < count && runs[at].x1 <= piece.x0) at++;
        int64_t dx = at < count ? larger(runs[at].x0 - piece.x1 + 1, 0) : MAX_SIDE;
        if (at) dx = smaller(dx, piece.x0 - runs[at - 1].x1 + 1);
        const int64_t dy = runs->y - piece.y;
        least = smaller(least, dx * dx + dy * dy);
    }
    return least;
}

/* Lower `least` to the squared distance of the nearest pair whose pixel of `upper` is not below that of `lower`. */
static bool nearest_below(int64_t *least, const Mask *upper, const Mask *lower) {
    Frontier frontier = {0};
    bool room = true;
    for (size_t taken = 0, first = 0, end; room && *least && first < lower->count; first = end) {
        const int32_t y = lower->runs[first].y;
        const int64_t oldest = y - (int64_t)sqrt((double)*least);
        if (upper->box.y1 <= oldest) break;
        for (size_t next; room && taken < upper->count && upper->runs[taken].y <= y; taken = next) {
            next = row_end(upper, taken, upper->runs[taken].y);
            room = advance(&frontier, upper->runs + taken, next - taken, oldest);
        }
        end = row_end(lower, first, y);
        *least = nearest_piece(&frontier.pieces, lower->runs + first, end - first, *least);
    }
    free_frontier(&frontier);
    return room;
}

/* Between the centres of the nearest two pixels. NaN if a mask is empty. */
Fault mask_distance(double *distance, const Mask *a, const Mask *b) {
    int64_t least = mask_overlap(a, b) ? 0 : INT64_MAX;
    if (!nearest_below(&least, a, b) || !nearest_below(&least, b, a)) return OUT_OF_MEMORY;
    *distance = a->area && b->area ? sqrt((double)least) : NAN;
    return NULL;
}
