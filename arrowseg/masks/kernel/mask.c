/* Growing arrays, and the box and area of a mask. */
#include "kernel.h"

const char OUT_OF_MEMORY[] = "out of memory";
const char PAST_PIXEL_LIMIT[] = "its frame is past the pixel limit";
const char PAST_RUN_LIMIT[] = "too many runs";

/* A larger block for at least `needed` items, or NULL with the old block untouched. */
void *grow(void *items, size_t *capacity, size_t needed, size_t item_size) {
    size_t wanted = larger(needed, larger(2 * *capacity, 64));
    if (needed > PTRDIFF_MAX / 2 / item_size || !(items = realloc(items, wanted * item_size))) return NULL;
    *capacity = wanted;
    return items;
}

bool buffer_reserve(Buffer *buffer, size_t extra) {
    if (buffer->data && buffer->size + extra <= buffer->capacity) return true;
    uint8_t *data = grow(buffer->data, &buffer->capacity, buffer->size + extra, 1);
    if (data) buffer->data = data;
    return data;
}

bool buffer_append(Buffer *buffer, const void *data, size_t size) {
    if (!buffer_reserve(buffer, size)) return false;
    memcpy(buffer->data + buffer->size, data, size);
    buffer->size += size;
    return true;
}

bool mask_reserve(Mask *mask, size_t extra) {
    if (mask->count + extra <= mask->capacity) return true;
    Run *runs = grow(mask->runs, &mask->capacity, mask->count + extra, sizeof(Run));
    if (runs) mask->runs = runs;
    return runs;
}

bool mask_copy(Mask *out, const Mask *mask) {
    *out = (Mask){.height = mask->height, .width = mask->width};
    if (!mask_reserve(out, mask->count)) return false;
    if ((out->count = mask->count)) memcpy(out->runs, mask->runs, mask->count * sizeof(Run));
    mask_measure(out);
    return true;
}

bool labels_reserve(Labels *labels, size_t extra) {
    if (labels->count + extra <= labels->capacity) return true;
    Span *spans = grow(labels->spans, &labels->capacity, labels->count + extra, sizeof(Span));
    if (spans) labels->spans = spans;
    return spans;
}

void mask_measure(Mask *mask) {
    int32_t x0 = MAX_SIDE, x1 = 0;
    int64_t area = 0;
    for (size_t i = 0; i < mask->count; i++) {
        Run run = mask->runs[i];
        x0 = run.x0 < x0 ? run.x0 : x0;
        x1 = run.x1 > x1 ? run.x1 : x1;
        area += run.x1 - run.x0;
    }
    mask->area = area;
    mask->box = area ? (Box){x0, mask->runs[0].y, x1, mask->runs[mask->count - 1].y + 1} : (Box){0};
}
