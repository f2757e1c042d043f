/* Undoing PNG's row filters straight into spans, with no row of pixels ever built.
 *
 * A pixel is its residual plus a prediction from its left, upper and upper-left neighbours. Where neither the
 * residual nor the row above changes, a pixel that equals its left neighbour is followed by more of the same.
 * So the work is a few steps per span, plus one fast scan of the residuals. */
#include "scan.h"

enum { NONE, SUB, UP, AVERAGE, PAETH };

static inline int paeth(int left, int up, int corner) {
    int from_left = abs(up - corner), from_up = abs(left - corner), from_corner = abs(left + up - 2 * corner);
    return from_left <= from_up && from_left <= from_corner ? left : from_up <= from_corner ? up : corner;
}

/* Filters work on each byte of a pixel alone. Values here have at most two. */
static inline uint32_t unfilter(int filter, uint32_t residual, uint32_t left, uint32_t up, uint32_t corner) {
    uint32_t guess = filter == SUB ? left : filter == UP ? up : 0;
    if (filter == AVERAGE) guess = (left & up) + ((left ^ up) >> 1 & 0x7f7f);
    if (filter == PAETH) guess = left;
    if (filter == PAETH && up != corner) {
        guess = paeth(left & 255, up & 255, corner & 255) | paeth(left >> 8, up >> 8, corner >> 8) << 8;
    }
    return ((guess + residual) & 0xff) | (((guess & 0xff00) + (residual & 0xff00)) & 0xff00);
}

/* Write one row's spans, at most `width` of them, and return their end. */
INLINE Span *unfilter_row(Span *out, const Span *above, const uint8_t *row, int32_t width, int depth, int filter) {
    const bool looks_up = filter >= UP;
    uint32_t left = 0, corner = 0, residual = 0;
    for (int32_t x = 0, residual_end = 0; x < width;) {
        if (x == residual_end) {
            residual = load_pixel(row, x, depth);
            residual_end = stretch_end(row, x, width, depth, residual);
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
        uint32_t up = looks_up ? above->value : 0, value = unfilter(filter, residual, left, up, corner);
        bool repeats = unfilter(filter, residual, value, up, up) == value;
        out -= x && value == left;
        x = repeats ? (int32_t)smaller(residual_end, looks_up ? above->end : width) : x + 1;
        *out++ = (Span){x, value};
        if (looks_up) above += x == above->end;
        left = value;
        corner = up;
    }
    return out;
}

/* Constant arguments give each common filter and depth a loop of its own. */
INLINE Span *unfilter_any_row(Span *out, const Span *above, const uint8_t *line, int32_t width, int depth) {
    if (line[0] == UP) return unfilter_row(out, above, line + 1, width, depth, UP);
    if (line[0] == PAETH) return unfilter_row(out, above, line + 1, width, depth, PAETH);
    return unfilter_row(out, above, line + 1, width, depth, line[0]);
}

/* The labels' height and width are set already, and are not 0. The depth is 1 or 2 bytes. */
Fault labels_from_scanlines(Labels *labels, Bytes scanlines, int depth) {
    const int32_t width = labels->width;
    const size_t stride = (size_t)width * depth + 1;
    const Span blank = {width, 0};
    if (scanlines.size != stride * labels->height) return "its pixel data does not have the size that its header gives";
    for (size_t y = 0, previous = 0; y < (size_t)labels->height; y++) {
        const uint8_t *line = scanlines.data + y * stride;
        if (line[0] > PAETH) return "a row has a filter that PNG does not define";
        if (!labels_reserve(labels, width)) return OUT_OF_MEMORY;
        const Span *above = y ? labels->spans + previous : &blank;
        Span *out = labels->spans + (previous = labels->count);
        out = depth == 1 ? unfilter_any_row(out, above, line, width, 1) : unfilter_any_row(out, above, line, width, 2);
        labels->count = out - labels->spans;
    }
    return NULL;
}
