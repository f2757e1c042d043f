/* Between runs and the packed rows that bitpack_zstd compresses. */
#include "scan.h"

static size_t row_bytes(Box crop) { return ((size_t)(crop.x1 - crop.x0) + 7) / 8; }

size_t bitpack_size(Box crop) { return row_bytes(crop) * (crop.y1 - crop.y0); }

void bitpack_encode(uint8_t *plane, const Mask *mask) {
    const Box box = mask->box;
    const size_t stride = row_bytes(box);
    memset(plane, 0, bitpack_size(box));
    for (size_t i = 0; i < mask->count; i++) {
        Run run = mask->runs[i];
        uint8_t *row = plane + (run.y - box.y0) * stride;
        size_t first = run.x0 - box.x0, last = run.x1 - 1 - box.x0;
        /* Most runs of a noisy mask lie in one byte or two, and which it is cannot be predicted. */
        const uint8_t head = 0xff >> first % 8, tail = (uint8_t)(0xff00 >> (last % 8 + 1)), apart = -(first / 8 != last / 8);
        row[first / 8] |= head & (tail | apart);
        row[last / 8] |= tail & apart;
        if (last / 8 - first / 8 > 1) memset(row + first / 8 + 1, 0xff, last / 8 - first / 8 - 1);
    }
}

/* 64 pixels, the leftmost in the top bit. Zeros stand in for what lies past the plane's end. */
static inline uint64_t load_bits(const uint8_t *at, const uint8_t *end) {
    uint64_t word = 0;
    if (end - at >= 8) word = load_word(at);
    else memcpy(&word, at, end - at);
    return __builtin_bswap64(word);
}

/* The places, among 64 pixels from (x, y) on, where a row changes colour. */
typedef struct {
    uint64_t bits;
    int32_t x, y;
} Changes;

enum { CHANGES_AT_ONCE = 512 };

/* Every row has an even number of edges, so across rows they open and close runs in turn. Where outlines fall
 * cannot be predicted, so neither this loop nor its caller's branches on it. */
static bool add_edges(Mask *mask, size_t *edge_count, const Changes *words, size_t count) {
    size_t edges = *edge_count;
    uint64_t bits = words->bits;
    for (const Changes *end = words + count; words < end; edges++) {
        if (edges / 2 == mask->capacity) {
            mask->count = mask->capacity;
            if (!mask_reserve(mask, 1)) return false;
        }
        const int top = 63 - __builtin_clzll(bits);
        Run *run = mask->runs + edges / 2;
        run->y = words->y;
        memcpy((char *)run + offsetof(Run, x0) + edges % 2 * sizeof run->x0, &(int32_t){words->x + 63 - top}, sizeof run->x0);
        bits ^= (uint64_t)1 << top;
        const uint64_t is_done = bits == 0;
        bits |= words[1].bits & -is_done;
        words += is_done;
    }
    *edge_count = edges;
    return true;
}

Fault bitpack_decode(Mask *mask, const Header *header, const uint8_t *plane) {
    const Box crop = header->crop;
    const uint8_t *end = plane + header->plane_size;
    const int32_t whole_words = (crop.x1 - crop.x0) / 64;
    /* The last word may hold no pixel at all: it closes a run that reaches the crop's right side. */
    const uint64_t last_pixels = ~(UINT64_MAX >> (crop.x1 - crop.x0) % 64);
    Changes words[CHANGES_AT_ONCE + 1];
    size_t count = 0, edges = 0;
    bool room = mask_reserve(mask, smaller(2 * (int64_t)(crop.y1 - crop.y0), 8192));
    for (int32_t y = crop.y0; room && y < crop.y1; y++, plane += row_bytes(crop)) {
        uint64_t previous = 0;
        for (int32_t word = 0; word <= whole_words; word++) {
            const uint8_t *at = plane + 8 * (size_t)word;
            const uint64_t bits = word < whole_words ? __builtin_bswap64(load_word(at)) : load_bits(at, end) & last_pixels;
            const uint64_t changes = bits ^ (bits >> 1 | previous << 63);
            previous = bits;
            words[count] = (Changes){changes, crop.x0 + 64 * word, y};
            if ((count += changes != 0) < CHANGES_AT_ONCE) continue;
            words[count].bits = 0;
            if (!(room = add_edges(mask, &edges, words, count))) break;
            count = 0;
        }
    }
    if (!room) return OUT_OF_MEMORY;
    words[count].bits = 0;
    if (!add_edges(mask, &edges, words, count)) return OUT_OF_MEMORY;
    mask->count = edges / 2;
    mask_measure(mask);
    return NULL;
}
