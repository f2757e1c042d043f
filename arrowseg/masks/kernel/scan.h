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

/* A bit for each of 64 bytes that differs from the one `depth` places on. */
INLINE uint64_t changing_bytes(const uint8_t *bytes, int depth) {
    uint64_t bits = 0;
#ifdef __SSE2__ /* part of every x86-64 processor */
    __m128i same[4];
    for (int part = 0; part < 4; part++) {
        same[part] = _mm_cmpeq_epi8(_mm_loadu_si128((const __m128i *)bytes + part), _mm_loadu_si128((const __m128i *)(bytes + depth) + part));
    }
    if (_mm_movemask_epi8(_mm_and_si128(_mm_and_si128(same[0], same[1]), _mm_and_si128(same[2], same[3]))) == 0xffff) return 0;
    for (int part = 0; part < 4; part++) bits |= (uint64_t)_mm_movemask_epi8(same[part]) << 16 * part;
    return ~bits;
#else
    for (int at = 0; at < 64; at += 8) bits |= load_word(bytes + at) ^ load_word(bytes + at + depth);
    if (!bits) return 0;
    bits = 0;
    for (int at = 0; at < 64; at += 8) bits |= non_zero_bytes(load_word(bytes + at) ^ load_word(bytes + at + depth)) << at;
    return bits;
#endif
}

/* Add the spans that end among the pixels from `first` on. `bytes` marks those of their bytes that differ from the next pixel's. */
INLINE Span *add_spans(Span *out, const uint8_t *row, size_t first, int depth, uint64_t bytes) {
    if (depth == 2) bytes = (bytes | bytes >> 1) & 0x5555555555555555u;
    if (depth == 4) bytes = (bytes | bytes >> 1 | bytes >> 2 | bytes >> 3) & 0x1111111111111111u;
    for (; bytes; bytes &= bytes - 1) {
        const size_t last = first + (unsigned)__builtin_ctzll(bytes) / depth;
        *out++ = (Span){(int32_t)last + 1, load_pixel(row, last, depth)};
    }
    return out;
}

/* Write a row's spans, at most `width` of them, and return their end. The width is not 0, and the depth is 1, 2 or 4. */
INLINE Span *spans_of_row(Span *out, const uint8_t *row, int32_t width, int depth) {
    const size_t last = width - 1, block = 64 / depth;
    size_t x = 0;
    for (; x + block <= last; x += block) out = add_spans(out, row, x, depth, changing_bytes(row + x * depth, depth));
    if (x && x < last) { /* One more block, which overlaps the one before. */
        out = add_spans(out, row, x, depth, changing_bytes(row + (last - block) * depth, depth) >> (x + block - last) * depth);
        x = last;
    }
    for (; x < last; x++) out = add_spans(out, row, x, depth, load_pixel(row, x, depth) != load_pixel(row, x + 1, depth));
    *out++ = (Span){width, load_pixel(row, last, depth)};
    return out;
}

/* Constant arguments give each depth a loop of its own. */
static inline Span *spans_of_any_row(Span *out, const uint8_t *row, int32_t width, int depth) {
    if (depth == 1) return spans_of_row(out, row, width, 1);
    return depth == 2 ? spans_of_row(out, row, width, 2) : spans_of_row(out, row, width, 4);
}

#endif
