/* Between runs and the packed rows that bitpack_zstd compresses. */
#include "scan.h"

static size_t row_bytes(Box crop) { return ((size_t)(crop.x1 - crop.x0) + 7) / 8; }

size_t bitpack_size(Box crop) { return row_bytes(crop) * (crop.y1 - crop.y0); }

static inline void store_word(uint8_t *at, uint64_t word) { memcpy(at, &word, 8); }

/* Each bit becomes the parity of itself and all above it, starting from `carry`, which is all ones or all zeros. */
static inline uint64_t fill_between(uint64_t edges, uint64_t carry) {
    for (int shift = 1; shift < 64; shift *= 2) edges ^= edges >> shift;
    return edges ^ carry;
}

/* The plane is one long row of bits. Each end of a run flips a bit, and one pass fills between them, so no branch depends
 * on a run's length. The bytes after the last whole word wait in `tail`. */
void bitpack_encode(uint8_t *plane, const Mask *mask) {
    const Box box = mask->box;
    const size_t row_bits = 8 * row_bytes(box), size = bitpack_size(box), words = size / 8;
    uint8_t tail[8] = {0};
    memset(plane, 0, size);
    for (size_t i = 0, count = mask->count; i < count; i++) {
        const Run run = mask->runs[i];
        const size_t start = (run.y - box.y0) * row_bits + (run.x0 - box.x0), ends[] = {start, start + (run.x1 - run.x0)};
        for (int end = 0; end < 2; end++) {
            uint8_t *at = ends[end] / 64 < words ? plane + ends[end] / 64 * 8 : tail;
            store_word(at, load_word(at) ^ (uint64_t)1 << (63 - ends[end] % 64));
        }
    }
    uint64_t carry = 0;
    for (size_t word = 0; word < words; word++) {
        const uint64_t bits = fill_between(load_word(plane + 8 * word), carry);
        store_word(plane + 8 * word, __builtin_bswap64(bits));
        carry = -(bits & 1);
    }
    store_word(tail, __builtin_bswap64(fill_between(load_word(tail), carry)));
    memcpy(plane + 8 * words, tail, size % 8);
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

/* Narrow a header to the rows from y0 to y1, and return where they start in its plane. */
size_t bitpack_narrow(Header *header, int64_t y0, int64_t y1) {
    Box *crop = &header->crop;
    const int32_t top = (int32_t)smaller(larger(y0, crop->y0), crop->y1);
    const size_t skipped = (top - crop->y0) * row_bytes(*crop);
    *crop = (Box){crop->x0, top, crop->x1, (int32_t)larger(smaller(y1, crop->y1), top)};
    header->plane_size = bitpack_size(*crop);
    return skipped;
}
