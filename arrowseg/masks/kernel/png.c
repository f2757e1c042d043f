/* Undoing PNG's row filters straight into spans. Only a busy row is built as pixels.
 *
 * A pixel is its residual plus a prediction from its left, upper and upper-left neighbours. Where neither the
 * residual nor the row above changes, a pixel that equals its left neighbour is followed by more of the same.
 * So the work is a few steps per span, plus one fast scan of the residuals. */
#include "scan.h"

enum { NONE, SUB, UP, AVERAGE, PAETH };

/* Paeth's choice without branches: the corner wins only if it lies between two thresholds. */
static inline int paeth(int left, int up, int corner) {
    const int threshold = 3 * corner - up - left, low = left < up ? left : up, high = left < up ? up : left;
    const int inner = high <= threshold ? low : corner;
    return threshold <= low ? high : inner;
}

/* Filters work on each byte of a pixel alone, so no sum here carries from one byte into the next. */
INLINE uint32_t unfilter(int filter, int depth, uint32_t residual, uint32_t left, uint32_t up, uint32_t corner) {
    const uint32_t LOW_BITS = 0x7f7f7f7f;
    uint32_t guess = filter == SUB ? left : filter == UP ? up : 0;
    if (filter == AVERAGE) guess = (left & up) + ((left ^ up) >> 1 & LOW_BITS);
    if (filter == PAETH && up == corner) guess = left;
    if (filter == PAETH && up != corner) {
        for (int shift = 0; shift < 8 * depth; shift += 8) {
            guess |= (uint32_t)paeth(left >> shift & 255, up >> shift & 255, corner >> shift & 255) << shift;
        }
    }
    return ((guess & LOW_BITS) + (residual & LOW_BITS)) ^ ((guess ^ residual) & ~LOW_BITS);
}

/* Write one row's spans, at most `width` of them, and return their end. */
INLINE Span *unfilter_row(Span *out, const Span *above, const Span *residuals, int32_t width, int depth, int filter) {
    const bool looks_up = filter >= UP;
    uint32_t left = 0, corner = 0, residual = 0;
    for (int32_t x = 0, residual_end = 0; x < width;) {
        if (x == residual_end) {
            residual = residuals->value;
            residual_end = residuals++->end;
            if (depth == 2) residual = __builtin_bswap16((uint16_t)residual);
        }
        /* The common case: with no residual, and the same pixels so far, the row above is copied span by span. */
        if (!residual && (filter == UP || (filter == PAETH && left == corner))) {
            out -= x && above->value == left;
            while (above->end < residual_end) *out++ = *above++;
            left = corner = above->value;
            *out++ = (Span){x = residual_end, left};
            above += x == above->end;
            continue;
        }
        uint32_t up = looks_up ? above->value : 0, value = unfilter(filter, depth, residual, left, up, corner);
        bool repeats = filter == SUB || filter == PAETH ? !residual : unfilter(filter, depth, residual, value, up, up) == value;
        out -= x && value == left;
        x = repeats ? (int32_t)smaller(residual_end, looks_up ? above->end : width) : x + 1;
        *out++ = (Span){x, value};
        if (looks_up) above += x == above->end;
        left = value;
        corner = up;
    }
    return out;
}

/* Constant arguments give each common filter and depth a loop of its own. `residuals` is room for a row's spans. */
INLINE Span *unfilter_any_row(Span *out, const Span *above, const uint8_t *row, Span *residuals, int32_t width, int depth, int filter) {
    spans_of_row(residuals, row, width, depth);
    if (filter == UP) return unfilter_row(out, above, residuals, width, depth, UP);
    if (filter == PAETH) return unfilter_row(out, above, residuals, width, depth, PAETH);
    return unfilter_row(out, above, residuals, width, depth, filter);
}

/* The residuals of red, green and blue as words, without alpha. Reading the byte before a pixel, which the first has
 * in its filter, keeps every load inside the line. */
INLINE const uint8_t *widen_colors(uint32_t *words, const uint8_t *line, int32_t width, int depth) {
    for (int32_t x = 0; x < width; x++) words[x] = load_pixel(line + (size_t)x * depth, 0, 4) >> 8;
    return (const uint8_t *)words;
}

/* Room for one row, as pixels and as the spans of its residuals. */
typedef struct {
    uint32_t *words;
    Span *residuals;
} Scratch;

static Span *unfilter_line(Span *out, const Span *above, const uint8_t *line, int32_t width, int depth, Scratch scratch) {
    if (depth == 1) return unfilter_any_row(out, above, line + 1, scratch.residuals, width, 1, line[0]);
    if (depth == 2) return unfilter_any_row(out, above, line + 1, scratch.residuals, width, 2, line[0]);
    return unfilter_any_row(out, above, widen_colors(scratch.words, line, width, depth), scratch.residuals, width, 4, line[0]);
}

/* Each byte becomes the sum of itself and all before it, which undoes the filter SUB. */
static void running_sums(uint8_t *restrict sums, const uint8_t *restrict steps, size_t width) {
    size_t x = 0;
#ifdef __SSE2__
    for (__m128i before = _mm_setzero_si128(); x + 16 <= width; x += 16) {
        __m128i own = _mm_loadu_si128((const __m128i *)(steps + x));
        own = _mm_add_epi8(own, _mm_slli_si128(own, 1));
        own = _mm_add_epi8(own, _mm_slli_si128(own, 2));
        own = _mm_add_epi8(own, _mm_slli_si128(own, 4));
        own = _mm_add_epi8(own, _mm_slli_si128(own, 8));
        _mm_storeu_si128((__m128i *)(sums + x), _mm_add_epi8(own, before));
        before = _mm_add_epi8(before, _mm_shuffle_epi32(_mm_shufflehi_epi16(_mm_unpackhi_epi8(own, own), 255), 255));
    }
#endif
    for (uint8_t left = x ? sums[x - 1] : 0; x < width; x++) sums[x] = left += steps[x];
}

/* Paeth predicts the left pixel wherever the row above does not change. So its residuals are those of SUB, once they are
 * corrected at the start of each span above. `sums` is room for a row. */
static const uint8_t *paeth_as_steps(uint8_t *restrict steps, uint8_t *restrict sums, const uint8_t *row, const Span *above, int32_t width) {
    running_sums(sums, memcpy(steps, row, width), width);
    uint8_t corrections = (uint8_t)above->value;
    steps[0] += corrections;
    for (; above->end < width; above++) {
        const uint8_t before = sums[above->end - 1], left = before + corrections;
        const uint8_t guess = (uint8_t)paeth(left, above[1].value, above->value);
        steps[above->end] += guess - left;
        corrections = guess - before;
    }
    return steps;
}

/* A row of one-byte pixels, in place of the row above it. `steps` is room for a row. */
static void unfilter_pixels(uint8_t *restrict pixels, const uint8_t *restrict row, const Span *above, size_t width, int filter, uint8_t *steps) {
    uint8_t left = 0;
    if (filter == NONE) memcpy(pixels, row, width);
    if (filter == SUB) running_sums(pixels, row, width);
    if (filter == PAETH) running_sums(pixels, paeth_as_steps(steps, pixels, row, above, (int32_t)width), width);
    for (size_t x = 0; filter == UP && x < width; x++) pixels[x] += row[x];
    for (size_t x = 0; filter == AVERAGE && x < width; x++) pixels[x] = left = (uint8_t)(row[x] + (left + pixels[x]) / 2);
}

/* In a row as busy as land cover's, the steps for each span cost more than one for each pixel. */
enum { PIXELS_TO_A_BUSY_SPAN = 64 };

static Fault unfilter_lines(Labels *labels, Bytes scanlines, int depth, size_t max_spans, Scratch scratch) {
    const int32_t width = labels->width;
    const size_t stride = (size_t)width * depth + 1;
    const Span blank = {width, 0};
    uint8_t *pixels = (uint8_t *)scratch.words;
    bool has_pixels = false;
    for (size_t y = 0, previous = 0; y < (size_t)labels->height; y++) {
        const uint8_t *line = scanlines.data + y * stride;
        if (line[0] > PAETH) return "a row has a filter that PNG does not define";
        if (!labels_reserve(labels, width)) return OUT_OF_MEMORY;
        Span *above = labels->spans + previous, *out = labels->spans + labels->count;
        const bool is_busy = depth == 1 && (out - above) * PIXELS_TO_A_BUSY_SPAN > width;
        if (is_busy && !has_pixels) labels_paint(&(Labels){1, width, above, out - above, 0}, (Image){pixels, 1, width, 1});
        if ((has_pixels = is_busy)) unfilter_pixels(pixels, line + 1, above, width, line[0], (uint8_t *)scratch.residuals);
        previous = labels->count;
        out = is_busy ? spans_of_row(out, pixels, width, 1) : unfilter_line(out, y ? above : &blank, line, width, depth, scratch);
        labels->count = out - labels->spans;
        if (labels->count > max_spans) return PAST_RUN_LIMIT;
    }
    return NULL;
}

/* The labels' height and width are set already, and are not 0. A depth of 1 or 2 bytes is a grey level or an index.
 * One of 3 or 4 is a colour, whose value is red + 256 green + 65536 blue. */
Fault labels_from_scanlines(Labels *labels, Bytes scanlines, int depth, size_t max_spans) {
    if (scanlines.size != ((size_t)labels->width * depth + 1) * labels->height) return "its pixel data does not have the size that its header gives";
    const Scratch scratch = {malloc(labels->width * (depth > 2 ? sizeof(uint32_t) : 1)), malloc(labels->width * sizeof(Span))};
    Fault fault = scratch.words && scratch.residuals ? unfilter_lines(labels, scanlines, depth, max_spans, scratch) : OUT_OF_MEMORY;
    free(scratch.words);
    free(scratch.residuals);
    return fault;
}
