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
        uint8_t head = 0xff >> first % 8, tail = (uint8_t)(0xff00 >> (last % 8 + 1)), before = row[first / 8];
        memset(row + first / 8, 0xff, last / 8 - first / 8 + 1);
        row[first / 8] = before | head;
        row[last / 8] &= tail;
    }
}

/* 64 pixels, the leftmost in the top bit. Zeros stand in for what lies past the plane's end. */
static inline uint64_t load_bits(const uint8_t *at, const uint8_t *end) {
    uint64_t word = 0;
    if (end - at >= 8) word = load_word(at);
    else memcpy(&word, at, end - at);
    return __builtin_bswap64(word);
}

/* Write the columns where the row changes colour, an even number of them, and return their end. */
static inline int32_t *find_edges(int32_t *edges, const uint8_t *row, const uint8_t *end, Box crop) {
    uint64_t previous = 0;
    /* The last word may hold no pixel at all: it closes a run that reaches the crop's right side. */
    for (int32_t x = crop.x0; x <= crop.x1; x += 64) {
        uint64_t bits = load_bits(row + (x - crop.x0) / 8, end);
        if (crop.x1 - x < 64) bits &= ~(UINT64_MAX >> (crop.x1 - x));
        uint64_t changes = bits ^ (bits >> 1 | previous << 63);
        previous = bits;
        while (changes) {
            int offset = __builtin_clzll(changes);
            *edges++ = x + offset;
            changes ^= (uint64_t)1 << (63 - offset);
        }
    }
    return edges;
}

Fault bitpack_decode(Mask *mask, const Header *header, const uint8_t *plane) {
    const Box crop = header->crop;
    const uint8_t *end = plane + header->plane_size;
    int32_t *edges = malloc(((size_t)(crop.x1 - crop.x0) + 1) * sizeof *edges);
    bool room = edges && mask_reserve(mask, smaller(2 * (int64_t)(crop.y1 - crop.y0), 8192));
    for (int32_t y = crop.y0; room && y < crop.y1; y++, plane += row_bytes(crop)) {
        size_t count = (find_edges(edges, plane, end, crop) - edges) / 2;
        if (mask->count + count > mask->capacity && !(room = mask_reserve(mask, count))) break;
        for (size_t i = 0; i < count; i++) mask->runs[mask->count++] = (Run){y, edges[2 * i], edges[2 * i + 1]};
    }
    free(edges);
    mask_measure(mask);
    return room ? NULL : OUT_OF_MEMORY;
}
