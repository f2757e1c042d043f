/* Between runs and arrays of pixels. */
#include "scan.h"

void fill_pixels(uint8_t *start, size_t count, int depth, uint64_t value) {
    if (depth == 1) {
        memset(start, (uint8_t)value, count);
    } else if (depth == 2) {
        for (size_t i = 0; i < count; i++) memcpy(start + 2 * i, &(uint16_t){(uint16_t)value}, 2);
    } else if (depth == 4) {
        for (size_t i = 0; i < count; i++) memcpy(start + 4 * i, &(uint32_t){(uint32_t)value}, 4);
    } else {
        for (size_t i = 0; i < count; i++) memcpy(start + 8 * i, &value, 8);
    }
}

/* The non-zero pixels of an image that lies inside the mask's frame with its corner at (x0, y0). */
Fault mask_from_image(Mask *mask, Image image, int32_t y0, int32_t x0) {
    Span *spans = malloc((image.width + 1) * sizeof *spans);
    bool room = spans;
    for (int32_t y = 0; room && y < image.height && image.width; y++) {
        const Span *end = spans_of_any_row(spans, image.data + (size_t)y * image.width * image.depth, image.width, image.depth);
        int32_t x = 0;
        for (const Span *span = spans; span < end; x = span++->end) {
            if (span->value) room &= mask_append(mask, y0 + y, x0 + x, x0 + span->end);
        }
    }
    free(spans);
    mask_measure(mask);
    return room ? NULL : OUT_OF_MEMORY;
}

/* The image's corner is at (x0, y0) of the frame, and the image covers the mask's box. */
void mask_paint(const Mask *mask, Image image, int32_t y0, int32_t x0, uint64_t value) {
    const Run *runs = mask->runs;
    for (size_t i = 0, count = mask->count; i < count; i++) {
        size_t start = (size_t)(runs[i].y - y0) * image.width + (runs[i].x0 - x0);
        fill_pixels(image.data + start * image.depth, runs[i].x1 - runs[i].x0, image.depth, value);
    }
}
