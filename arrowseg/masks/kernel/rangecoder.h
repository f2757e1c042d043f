/* The adaptive binary range coder of edge_delta, as schema/codecs.md specifies it.
 *
 * Each function codes a value and returns it: the given one when encoding, the one read when decoding. So the
 * model is written once, and `decoding`, a constant at every call, leaves only one side in the machine code. */
#ifndef ARROWSEG_RANGECODER_H
#define ARROWSEG_RANGECODER_H

#include "kernel.h"

/* The chance of a 0, out of 65536. Adaptation keeps it away from both ends. */
typedef uint16_t Chance;

enum { ADAPTATION = 5, LENGTH_CHANCES = 12, NUMBER_CHANCES = 16, BYTES_AHEAD = 3 };

typedef struct {
    uint32_t range;
    uint32_t value; /* encoding: the low end of the range; decoding: how far above it the blob's number lies */
    Bytes input;
    size_t taken; /* may pass the input's size: zeros follow its end */
    Buffer *output;
    bool failed; /* no memory for the output */
} Coder;

INLINE uint32_t take_byte(Coder *coder) {
    size_t at = coder->taken++;
    return at < coder->input.size ? coder->input.data[at] : 0;
}

INLINE void put_byte(Coder *coder) {
    coder->failed |= !buffer_append(coder->output, &(uint8_t){coder->value >> 24}, 1);
}

/* The whole number stays below 1, so a carry always stops inside the bytes that this coder wrote. */
INLINE void raise_low(Coder *coder, uint32_t step) {
    coder->value += step;
    if (coder->value >= step || coder->failed) return;
    for (uint8_t *at = coder->output->data + coder->output->size; !++*--at;) {}
}

INLINE Coder start_decoding(Bytes input) {
    Coder coder = {.range = UINT32_MAX, .input = input};
    for (int i = 0; i <= BYTES_AHEAD; i++) coder.value = coder.value << 8 | take_byte(&coder);
    return coder;
}

/* The range spans at least 2^24, so it holds a number whose last three bytes are zero and can be left out. */
INLINE void finish_encoding(Coder *coder) {
    raise_low(coder, (1 << 24) - 1);
    put_byte(coder);
}

INLINE bool code_bit(Coder *coder, Chance *chance, bool bit, bool decoding) {
    const uint32_t bound = (uint64_t)coder->range * *chance >> 16;
    if (decoding) bit = coder->value >= bound;
    if (bit) {
        if (decoding) coder->value -= bound;
        else raise_low(coder, bound);
        coder->range -= bound;
        *chance -= *chance >> ADAPTATION;
    } else {
        coder->range = bound;
        *chance += (65535 - *chance) >> ADAPTATION;
    }
    while (__builtin_expect(coder->range < 1 << 24, 0)) {
        if (!decoding) put_byte(coder);
        coder->value = coder->value << 8 | (decoding ? take_byte(coder) : 0);
        coder->range <<= 8;
    }
    return bit;
}

static inline int bit_length(uint32_t number) { return number ? 32 - __builtin_clz(number) : 0; }

/* A number from 1 to 2^31 - 1: how many bits follow its leading 1, in unary, and then those bits. */
INLINE int64_t code_number(Coder *coder, Chance *chances, int64_t number, bool decoding) {
    const int wanted = bit_length((uint32_t)number) - 1;
    int bits = 0;
    while (bits < 30 && code_bit(coder, chances + smaller(bits, LENGTH_CHANCES - 1), bits < wanted, decoding)) bits++;
    int64_t coded = 1;
    for (int bit = bits - 1; bit >= 0; bit--) {
        Chance even = 32768, *first = chances + smaller(LENGTH_CHANCES + bit, NUMBER_CHANCES - 1);
        coded = coded << 1 | code_bit(coder, coded == 1 ? first : &even, number >> bit & 1, decoding);
    }
    return coded;
}

#endif
