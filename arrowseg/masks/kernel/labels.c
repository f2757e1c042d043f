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

/* Most maps have only values under this, which index a table as they are. */
enum { SMALL = 256 };

/* Every value present, as uint32. A small cache drops nearly all repeats of the large ones, and the caller drops the rest. */
Fault labels_values(Buffer *values, const Labels *labels) {
    enum { CACHE_BITS = 10 };
    uint32_t seen[1 << CACHE_BITS] = {0};
    bool is_present[SMALL] = {0};
    for (const Span *span = labels->spans, *end = span + labels->count; span < end; span++) {
        if (__builtin_expect(span->value < SMALL, true)) {
            is_present[span->value] = true;
            continue;
        }
        uint32_t *slot = seen + hash_value(span->value, CACHE_BITS);
        if (*slot != span->value && !buffer_append(values, &span->value, sizeof span->value)) return OUT_OF_MEMORY;
        *slot = span->value;
    }
    for (uint32_t value = 0; value < SMALL; value++) {
        if (is_present[value] && !buffer_append(values, &value, sizeof value)) return OUT_OF_MEMORY;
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

/* Where the runs of one value go. A slot that nobody asked for has no mask, and so no room. */
typedef struct {
    Run *next, *end;
    Mask *mask;
    int64_t value;
} Slot;

/* After the slots of the small values comes an open hash table, so sparse that a probe nearly always ends at once. */
static inline Slot *find_slot(Slot *slots, int bits, int64_t value) {
    if (__builtin_expect((uint64_t)value < SMALL, true)) return slots + value;
    size_t at = hash_value(value, bits);
    while (slots[SMALL + at].value != value && slots[SMALL + at].mask) at = (at + 1) & (((size_t)1 << bits) - 1);
    return slots + SMALL + at;
}

static bool make_room(Slot *slot, size_t extra) {
    Mask *mask = slot->mask;
    mask->count = mask->capacity;
    if (!mask_reserve(mask, extra)) return false;
    slot->next = mask->runs + mask->count;
    slot->end = mask->runs + mask->capacity;
    return true;
}

static bool deal_spans(Slot *slots, int bits, const Labels *labels, size_t first_room) {
    const Span *span = labels->spans;
    for (int32_t y = 0, height = labels->height, width = labels->width; y < height; y++) {
        for (int32_t x = 0; x < width; span++) {
            const Run run = {y, x, span->end};
            Slot *slot = find_slot(slots, bits, span->value);
            x = run.x1;
            if (__builtin_expect(slot->next == slot->end, false)) {
                if (!slot->mask) continue;
                if (!make_room(slot, first_room)) return false;
            }
            *slot->next++ = run;
        }
    }
    return true;
}

Fault labels_split(Mask *masks, const Labels *labels, const int64_t *values, size_t count) {
    int bits = 7;
    while ((size_t)1 << bits < 4 * count) bits++;
    Slot *slots = calloc(SMALL + ((size_t)1 << bits), sizeof *slots);
    if (!slots) return OUT_OF_MEMORY;
    for (size_t i = count; i--;) *find_slot(slots, bits, values[i]) = (Slot){.mask = masks + i, .value = values[i]};
    bool room = !count || deal_spans(slots, bits, labels, labels->count / count + 1);
    for (size_t i = 0; room && i < count; i++) {
        const Slot *slot = find_slot(slots, bits, values[i]);
        if (!slot->next) continue;
        const size_t runs = slot->next - slot->mask->runs;
        /* The first mask that asked for a value got its runs, and any other gets a copy. */
        if (slot->mask != masks + i && (room = mask_reserve(masks + i, runs))) memcpy(masks[i].runs, slot->mask->runs, runs * sizeof(Run));
        if (room) masks[i].count = runs;
    }
    free(slots);
    if (room) finish_masks(masks, count, labels);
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
