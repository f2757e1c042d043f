/* The packed rows that bitpack_zstd compresses: to and from runs, and what two of them share. */
#include "scan.h"

static size_t row_bytes(Box crop) { return ((size_t)(crop.x1 - crop.x0) + 7) / 8; }

size_t bitpack_size(Box crop) { return row_bytes(crop) * (crop.y1 - crop.y0); }

typedef uint64_t Strip __attribute__((vector_size(16)));
typedef uint8_t StripBytes __attribute__((vector_size(16)));
enum { STRIP_PIXELS = 8 * sizeof(Strip) };

static inline Strip load_strip(const uint8_t *at) {
    Strip strip;
    memcpy(&strip, at, sizeof strip);
    return strip;
}

/* The plane is one long row of bits. Each end of a run flips the rest of its byte. Then one pass flips all that follows a byte
 * whose last bit is set, so no branch depends on a run's length. */
void bitpack_encode(uint8_t *restrict plane, const Mask *mask) {
    static const uint8_t FROM_BIT[] = {255, 127, 63, 31, 15, 7, 3, 1};
    const Box box = mask->box;
    const size_t row_bits = 8 * row_bytes(box), size = bitpack_size(box), origin = box.y0 * row_bits + box.x0;
    memset(plane, 0, size);
    for (const Run *run = mask->runs, *stop = run + mask->count; run < stop; run++) {
        const size_t row = run->y * row_bits - origin, start = row + run->x0, end = row + run->x1;
        plane[start / 8] ^= FROM_BIT[start % 8];
        if (end / 8 < size) plane[end / 8] ^= FROM_BIT[end % 8];
    }
    uint64_t carry = 0;
    size_t at = 0;
    for (; at + sizeof(Strip) <= size; at += sizeof(Strip)) {
        const Strip bytes = load_strip(plane + at);
        Strip flips = bytes & 0x0101010101010101u;
        for (int shift = 8; shift < 64; shift *= 2) flips ^= flips << shift;
        flips = (Strip)-(StripBytes)flips;
        const uint64_t first = (uint64_t)((int64_t)flips[0] >> 63), second = (uint64_t)((int64_t)flips[1] >> 63);
        const Strip filled = bytes ^ flips << 8 ^ (Strip){carry, carry ^ first};
        memcpy(plane + at, &filled, sizeof filled);
        carry ^= first ^ second;
    }
    for (; at < size; at++) carry = -(uint64_t)((plane[at] ^= (uint8_t)carry) & 1);
}

/* Decoding also takes the plane as one long row. It lists the edges of a chunk of bytes, and then pairs them into runs. An
 * edge is a pixel that differs from the one before it. */
enum { BLOCK = 64, CHUNK = 32 * BLOCK };

/* A bit for each byte of a block that has an edge. The byte before the block is read too. */
static inline uint64_t find_edged_bytes(const uint8_t *block) {
    uint64_t edged = 0;
#ifdef __SSE2__
    const __m128i one = _mm_set1_epi8(1);
    for (int at = 0; at < BLOCK; at += 16) {
        const __m128i colours = _mm_cmpeq_epi8(_mm_and_si128(_mm_loadu_si128((const __m128i *)(block + at - 1)), one), one);
        edged |= (uint64_t)_mm_movemask_epi8(_mm_cmpeq_epi8(_mm_loadu_si128((const __m128i *)(block + at)), colours)) << at;
    }
    return ~edged;
#else
    for (int at = 0; at < BLOCK; at += 8) {
        const uint64_t colours = (load_word(block + at - 1) & 0x0101010101010101u) * 255;
        edged |= non_zero_bytes(load_word(block + at) ^ colours) << at;
    }
    return edged;
#endif
}

/* For each byte, how many of its bits are set, and their places from the left. */
typedef uint16_t Places __attribute__((vector_size(16)));
static uint8_t BIT_COUNTS[256];
static Places BIT_PLACES[256];

__attribute__((constructor)) static void list_bit_places(void) {
    for (int byte = 0; byte < 256; byte++) {
        for (uint16_t place = 0; place < 8; place++) {
            if (byte << place & 128) BIT_PLACES[byte][BIT_COUNTS[byte]++] = place;
        }
    }
}

/* Write the edges of the block at `first`, counted from its chunk's start, and return their end. Zeros stand in on both
 * sides of the plane. A byte always writes eight places, so that no branch depends on how many are edges. */
static inline uint16_t *list_edges(uint16_t *edges, Bytes plane, size_t first) {
    const uint8_t *block = plane.data + first;
    uint8_t padded[1 + BLOCK];
    if (!first || plane.size - first < BLOCK) {
        memset(padded, 0, sizeof padded);
        if (first) padded[0] = block[-1];
        block = memcpy(padded + 1, block, smaller(plane.size - first, BLOCK));
    }
    for (uint64_t edged = find_edged_bytes(block); edged; edged &= edged - 1) {
        const int64_t at = __builtin_ctzll(edged);
        const unsigned pixels = block[at - 1] << 8 | block[at];
        const uint8_t changes = (uint8_t)(pixels ^ pixels >> 1);
        const Places places = BIT_PLACES[changes] + (uint16_t)(8 * (first % CHUNK + at));
        memcpy(edges, &places, sizeof places);
        edges += BIT_COUNTS[changes];
    }
    return edges;
}

/* How the long row folds into those of a crop. */
typedef struct {
    Box crop;
    int64_t row_bits;
    double rows_per_bit;
} Folding;

/* Write the runs of the set bits from `start` to `end`, which may go on through padding and over several rows. */
static inline Run *fold_stretch(Run *out, Folding folding, int64_t start, int64_t end) {
    const Box crop = folding.crop;
    /* Exact for any plane that fits in memory, and far quicker than a division. */
    int64_t row = (int64_t)(((double)start + 0.5) * folding.rows_per_bit);
    int64_t x0 = start - row * folding.row_bits, x1 = end - row * folding.row_bits;
    do {
        const Run run = {(int32_t)(crop.y0 + row++), (int32_t)(crop.x0 + x0), (int32_t)smaller(crop.x0 + x1, crop.x1)};
        if (run.x0 < run.x1) *out++ = run;
        x0 = 0;
    } while ((x1 -= folding.row_bits) > 0);
    return out;
}

Fault bitpack_decode(Mask *mask, const Header *header, const uint8_t *bits) {
    const Box crop = header->crop;
    const Bytes plane = {bits, header->plane_size};
    const Folding folding = {crop, 8 * row_bytes(crop), 1.0 / (double)(8 * row_bytes(crop))};
    if (!mask_reserve(mask, smaller(2 * (int64_t)(crop.y1 - crop.y0), 8192))) return OUT_OF_MEMORY;
    int64_t open_start = 0;
    /* The last block may hold no pixel at all, and only close a stretch. */
    for (size_t first = 0; first <= plane.size; first += CHUNK) {
        uint16_t edges[8 * CHUNK], *end = edges;
        for (size_t at = first; at <= plane.size && at < first + CHUNK; at += BLOCK) end = list_edges(end, plane, at);
        if (end == edges) continue;
        const bool is_open = first && bits[first - 1] & 1;
        const int64_t offset = 8 * first, row_ends = (offset + end[-1] - (is_open ? open_start : offset + *edges)) / folding.row_bits + 1;
        if (!mask_reserve(mask, (end - edges + 1) / 2 + row_ends)) return OUT_OF_MEMORY;
        const uint16_t *edge = edges;
        Run *out = mask->runs + mask->count;
        if (is_open) out = fold_stretch(out, folding, open_start, offset + *edge++);
        for (; end - edge >= 2; edge += 2) out = fold_stretch(out, folding, offset + edge[0], offset + edge[1]);
        if (edge < end) open_start = offset + *edge;
        mask->count = out - mask->runs;
    }
    mask_measure(mask);
    return NULL;
}

/* How many bits are set in each byte. */
static inline Strip count_bits(Strip bits) {
    bits -= bits >> 1 & 0x5555555555555555u;
    bits = (bits & 0x3333333333333333u) + (bits >> 2 & 0x3333333333333333u);
    return (bits + (bits >> 4)) & 0x0f0f0f0f0f0f0f0fu;
}

static inline int64_t sum_bytes(Strip bytes) {
    const Strip sums = (bytes & 0x00ff00ff00ff00ffu) + (bytes >> 8 & 0x00ff00ff00ff00ffu);
    return (sums[0] + sums[1]) * 0x0001000100010001u >> 48;
}

/* The shared box is walked down in strips, on the bytes of the crop that starts further right. */
int64_t bitpack_overlap(Box crop, const uint8_t *plane, Box other_crop, const uint8_t *other_plane) {
    if (crop.x0 < other_crop.x0) return bitpack_overlap(other_crop, other_plane, crop, plane);
    enum { ROWS_THAT_FIT_A_BYTE = 255 / 8 };
    const int64_t y0 = larger(crop.y0, other_crop.y0), rows = smaller(crop.y1, other_crop.y1) - y0;
    const int64_t width = smaller(crop.x1, other_crop.x1) - crop.x0, offset = crop.x0 - other_crop.x0, shift = offset % 8;
    const size_t stride = row_bytes(crop), other_stride = row_bytes(other_crop);
    const uint64_t from_own_byte = (uint8_t)(255 << shift) * 0x0101010101010101u;
    int64_t area = 0;
    for (int64_t x = 0; x < width && rows > 0; x += STRIP_PIXELS) {
        uint8_t inside[sizeof(Strip) + 1] = {0};
        const int64_t pixels = smaller(width - x, STRIP_PIXELS);
        memset(inside, 255, pixels / 8);
        inside[pixels / 8] = (uint8_t)(0xff00 >> pixels % 8);
        const Strip own_bits = load_strip(inside) & from_own_byte, next_bits = load_strip(inside) & ~from_own_byte;
        const uint8_t *ours = plane + (y0 - crop.y0) * stride + x / 8;
        const uint8_t *theirs = other_plane + (y0 - other_crop.y0) * other_stride + (offset + x) / 8;
        for (int64_t row = 0; row < rows;) {
            Strip counts = {0};
            for (const int64_t stop = smaller(row + ROWS_THAT_FIT_A_BYTE, rows); row < stop; row++) {
                const uint8_t *at = theirs + row * other_stride;
                const Strip shifted = (load_strip(at) << shift & own_bits) | (load_strip(at + 1) >> (8 - shift) & next_bits);
                counts += count_bits(shifted & load_strip(ours + row * stride));
            }
            area += sum_bytes(counts);
        }
    }
    return area;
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
