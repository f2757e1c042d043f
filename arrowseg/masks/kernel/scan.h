/* Cutting a row into spans of equal pixels: the inner loop of every reader of pixels. */
#ifndef ARROWSEG_SCAN_H
#define ARROWSEG_SCAN_H

#include "kernel.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

static inline uint64_t load_word(const uint8_t *at) {
    uint64_t word;
    memcpy(&word, at, 8);
    return word;
}

/* Eight bits, one for each byte of a word, the first byte's lowest. */
static inline uint64_t non_zero_bytes(uint64_t word) {
    const uint64_t LOW_BITS = 0x7f7f7f7f7f7f7f7fu, GATHER_TOP_BITS = 0x0002040810204081u;
    return ((((word & LOW_BITS) + LOW_BITS) | word) & ~LOW_BITS) * GATHER_TOP_BITS >> 56;
}

static inline uint32_t load_pixel(const uint8_t *row, size_t x, int depth) {
    if (depth == 1) return row[x];
    if (depth == 2) return row[2 * x] | (uint32_t)row[2 * x + 1] << 8;
    uint32_t value;
    memcpy(&value, row + 4 * x, 4);
    return value;
}

#ifdef __SSE2__ /* part of every x86-64 processor */
INLINE __m128i same_bytes(const uint8_t *bytes, int depth) {
    const __m128i own = _mm_loadu_si128((const __m128i *)bytes), next = _mm_loadu_si128((const __m128i *)(bytes + depth));
    return depth == 1 ? _mm_cmpeq_epi8(own, next) : depth == 2 ? _mm_cmpeq_epi16(own, next) : _mm_cmpeq_epi32(own, next);
}
#endif

enum { BLOCK_PIXELS = 64 };

/* A bit for each pixel of a block that differs from the next. */
INLINE uint64_t changing_pixels(const uint8_t *block, int depth) {
    uint64_t bits = 0;
#ifdef __SSE2__
    for (int x = 0; x < BLOCK_PIXELS; x += 16) {
        const uint8_t *at = block + x * depth;
        __m128i same = same_bytes(at, depth);
        if (depth > 1) same = _mm_packs_epi16(same, same_bytes(at + 16, depth));
        if (depth > 2) same = _mm_packs_epi16(same, _mm_packs_epi16(same_bytes(at + 32, depth), same_bytes(at + 48, depth)));
        bits |= (uint64_t)_mm_movemask_epi8(same) << x;
    }
    return ~bits;
#else
    for (int at = 0; at < BLOCK_PIXELS * depth; at += 8) bits |= load_word(block + at) ^ load_word(block + at + depth);
    if (!bits) return 0;
    uint8_t changes[BLOCK_PIXELS];
    for (int x = 0; x < BLOCK_PIXELS; x++) changes[x] = load_pixel(block, x, depth) != load_pixel(block, x + 1, depth);
    bits = 0;
    for (int x = 0; x < BLOCK_PIXELS; x += 8) bits |= non_zero_bytes(load_word(changes + x)) << x;
    return bits;
#endif
}

/* Pixels that end a span, as bits from the pixel `first` on. */
typedef struct {
    size_t first;
    uint64_t bits;
} Ends;

INLINE Span *add_spans(Span *out, const uint8_t *row, int depth, Ends ends) {
    do {
        const size_t last = ends.first + (unsigned)__builtin_ctzll(ends.bits);
        *out++ = (Span){(int32_t)last + 1, load_pixel(row, last, depth)};
    } while (ends.bits &= ends.bits - 1);
    return out;
}

/* Write a row's spans, at most `width` of them, and return their end. The width is not 0, and the depth is 1, 2 or 4.
 * The blocks that have a change are listed first, with no branch for the processor to guess wrongly. */
INLINE Span *spans_of_row(Span *out, const uint8_t *row, int32_t width, int depth) {
    enum { LISTED = 64 };
    const size_t last = width - 1;
    size_t x = 0;
    while (x < last && last >= BLOCK_PIXELS) {
        Ends listed[LISTED + 1], *end = listed;
        const size_t stop = smaller(x + LISTED * BLOCK_PIXELS, last);
        for (; x + BLOCK_PIXELS <= stop; x += BLOCK_PIXELS) {
            const uint64_t bits = changing_pixels(row + x * depth, depth);
            *end = (Ends){x, bits};
            end += bits != 0;
        }
        if (x < stop) { /* One more block, which overlaps the one before. */
            *end = (Ends){x, changing_pixels(row + (last - BLOCK_PIXELS) * depth, depth) >> (x + BLOCK_PIXELS - last)};
            end += end->bits != 0;
            x = last;
        }
        for (const Ends *ends = listed; ends < end; ends++) out = add_spans(out, row, depth, *ends);
    }
    for (; x < last; x++) {
        if (load_pixel(row, x, depth) != load_pixel(row, x + 1, depth)) *out++ = (Span){(int32_t)x + 1, load_pixel(row, x, depth)};
    }
    *out++ = (Span){width, load_pixel(row, last, depth)};
    return out;
}

/* Constant arguments give each depth a loop of its own. */
static inline Span *spans_of_any_row(Span *out, const uint8_t *row, int32_t width, int depth) {
    if (depth == 1) return spans_of_row(out, row, width, 1);
    return depth == 2 ? spans_of_row(out, row, width, 2) : spans_of_row(out, row, width, 4);
}

#endif
