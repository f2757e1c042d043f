/* Finding the end of a stretch of equal pixels: the inner loop of every reader of pixels. */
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

/* The first column after x whose pixel is not `value`, or the width. The depth is 1, 2 or 4. */
static inline int32_t stretch_end(const uint8_t *row, int32_t x, int32_t width, int depth, uint32_t value) {
    const int shift = depth / 2;
    const uint64_t pattern = value * (depth == 1 ? 0x0101010101010101u : depth == 2 ? 0x0001000100010001u : 0x100000001u);
    size_t at = (size_t)(x + 1) << shift, size = (size_t)width << shift;
#ifdef __SSE2__ /* part of every x86-64 processor */
    const __m128i wide = _mm_set1_epi64x((int64_t)pattern);
    for (; at + 64 <= size; at += 64) {
        __m128i same[4];
        for (int part = 0; part < 4; part++) same[part] = _mm_cmpeq_epi8(_mm_loadu_si128((const __m128i *)(row + at) + part), wide);
        if (_mm_movemask_epi8(_mm_and_si128(_mm_and_si128(same[0], same[1]), _mm_and_si128(same[2], same[3]))) == 0xffff) continue;
        uint64_t bits = 0;
        for (int part = 0; part < 4; part++) bits |= (uint64_t)_mm_movemask_epi8(same[part]) << 16 * part;
        return (int32_t)((at + __builtin_ctzll(~bits)) >> shift);
    }
#else
    for (; at + 32 <= size; at += 32) {
        uint64_t different = 0;
        for (int part = 0; part < 32; part += 8) different |= load_word(row + at + part) ^ pattern;
        if (different) break;
    }
#endif
    for (; at + 8 <= size; at += 8) {
        uint64_t different = load_word(row + at) ^ pattern;
        if (different) return (int32_t)((at + __builtin_ctzll(different) / 8) >> shift);
    }
    for (x = (int32_t)(at >> shift); x < width && load_pixel(row, x, depth) == value;) x++;
    return x;
}

#endif
