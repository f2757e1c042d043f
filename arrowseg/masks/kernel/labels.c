/* Label images as spans of equal value, and the masks in them. Neighbours in a row differ in value. */
#include "scan.h"

/* A row of int64 values, as the bits of int32 values. */
static Fault read_wide_row(Labels *labels, const uint8_t *row, int32_t width) {
    for (size_t x = 0; x < (size_t)width;) {
        const uint64_t value = load_word(row + 8 * x);
        if ((int64_t)value != (int32_t)value) return "a value does not fit 32 bits";
        for (x++; x + 8 <= (size_t)width; x += 8) {
            uint64_t different = 0;
            for (size_t part = 0; part < 8; part++) different |= load_word(row + 8 * (x + part)) ^ value;
            if (different) break;
        }
        while (x < (size_t)width && load_word(row + 8 * x) == value) x++;
        labels->spans[labels->count++] = (Span){(int32_t)x, (uint32_t)value};
    }
    return NULL;
}

Fault labels_from_image(Labels *labels, Image image, size_t max_spans) {
    labels->height = image.height;
    labels->width = image.width;
    for (int32_t y = 0; y < image.height && image.width; y++) {
        const uint8_t *row = image.data + (size_t)y * image.width * image.depth;
        if (!labels_reserve(labels, image.width)) return OUT_OF_MEMORY;
        const Fault fault = image.depth == 8 ? read_wide_row(labels, row, image.width) : NULL;
        if (fault) return fault;
        if (image.depth < 8) labels->count = spans_of_any_row(labels->spans + labels->count, row, image.width, image.depth) - labels->spans;
        if (labels->count > max_spans) return PAST_RUN_LIMIT;
    }
    return NULL;
}

/* Each value in `old`, which is sorted, replaced by the one in `new`. */
Fault labels_recode(Labels *out, const Labels *labels, const int64_t *old, const int64_t *new, size_t count) {
    *out = (Labels){.height = labels->height, .width = labels->width};
    if (!labels_reserve(out, labels->count)) return OUT_OF_MEMORY;
    for (size_t i = 0; i < labels->count; i++) {
        const Span span = labels->spans[i];
        size_t low = 0, high = count;
        while (low < high) {
            const size_t middle = low + (high - low) / 2;
            if (old[middle] < span.value) low = middle + 1;
            else high = middle;
        }
        if (low == count || old[low] != span.value) return "a value has no replacement";
        const Span *last = i ? out->spans + out->count - 1 : NULL;
        out->count -= last && last->end < out->width && last->value == (uint32_t)new[low];
        out->spans[out->count++] = (Span){span.end, (uint32_t)new[low]};
    }
    return NULL;
}

/* Step a run on to the next span. Start with a run of all zeros. */
static inline Run next_run(Run run, Span span, int32_t width) {
    bool wraps = run.x1 == width;
    return (Run){run.y + wraps, wraps ? 0 : run.x1, span.end};
}

void labels_paint(const Labels *labels, Image image) {
    Run run = {0};
    for (size_t i = 0; i < labels->count; i++) {
        run = next_run(run, labels->spans[i], labels->width);
        size_t start = (size_t)run.y * image.width + run.x0;
        fill_pixels(image.data + start * image.depth, run.x1 - run.x0, image.depth, labels->spans[i].value);
    }
}

static inline size_t hash_value(uint64_t value, int bits) { return value * 0x9e3779b97f4a7c15u >> (64 - bits); }

/* Every value present, as uint32. A small cache drops nearly all repeats, and the caller drops the rest. */
Fault labels_values(Buffer *values, const Labels *labels) {
    enum { CACHE_BITS = 10 };
    int64_t seen[1 << CACHE_BITS];
    memset(seen, 0xff, sizeof seen);
    for (size_t i = 0; i < labels->count; i++) {
        uint32_t value = labels->spans[i].value;
        int64_t *slot = seen + hash_value(value, CACHE_BITS);
        if (*slot != value && !buffer_append(values, &value, sizeof value)) return OUT_OF_MEMORY;
        *slot = value;
    }
    return NULL;
}

static void finish_masks(Mask *masks, size_t count, const Labels *labels) {
    for (size_t i = 0; i < count; i++) {
        masks[i].height = labels->height;
        masks[i].width = labels->width;
        mask_measure(masks + i);
    }
}

/* An open hash table from a value to where its runs go. It is so sparse that a probe nearly always ends at once. */
typedef struct {
    int64_t value;
    Mask *mask; /* the first that asked for the value, or NULL in a free slot */
} Slot;

static inline Slot *find_slot(Slot *slots, int bits, int64_t value) {
    size_t at = hash_value(value, bits);
    while (slots[at].value != value && slots[at].mask) at = (at + 1) & (((size_t)1 << bits) - 1);
    return slots + at;
}

Fault labels_split(Mask *masks, const Labels *labels, const int64_t *values, size_t count) {
    int bits = 8;
    while ((size_t)1 << bits < 4 * count) bits++;
    Slot *slots = calloc((size_t)1 << bits, sizeof *slots);
    if (!slots) return OUT_OF_MEMORY;
    for (size_t i = count; i--;) *find_slot(slots, bits, values[i]) = (Slot){values[i], masks + i};
    const int32_t width = labels->width;
    bool room = true;
    Run run = {0};
    for (const Span *span = labels->spans, *end = span + labels->count; span < end; span++) {
        run = next_run(run, *span, width);
        Mask *mask = find_slot(slots, bits, span->value)->mask;
        if (!mask) continue;
        if (mask->count == mask->capacity && !(room = mask_reserve(mask, 256))) break;
        mask->runs[mask->count++] = run;
    }
    for (size_t i = 0; room && i < count; i++) {
        const Mask *first = find_slot(slots, bits, values[i])->mask;
        if (first == masks + i || !first->count || !(room = mask_reserve(masks + i, first->count))) continue;
        memcpy(masks[i].runs, first->runs, (masks[i].count = first->count) * sizeof(Run));
    }
    free(slots);
    finish_masks(masks, count, labels);
    return room ? NULL : OUT_OF_MEMORY;
}

Fault labels_split_bits(Mask *masks, const Labels *labels, const int64_t *bits, size_t count) {
    Run run = {0};
    for (size_t i = 0; i < labels->count; i++) {
        run = next_run(run, labels->spans[i], labels->width);
        for (size_t k = 0; k < count; k++) {
            bool set = (uint64_t)bits[k] < 32 && labels->spans[i].value >> bits[k] & 1;
            if (set && !mask_append(masks + k, run.y, run.x0, run.x1)) return OUT_OF_MEMORY;
        }
    }
    finish_masks(masks, count, labels);
    return NULL;
}
