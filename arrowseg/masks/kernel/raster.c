/* The values of a raster_zstd blob. */
#include "scan.h"

/* The plane holds each pixel minus the one above it: all the low bytes, then any high bytes. */
void raster_decode(Image values, const uint8_t *plane) {
    const size_t width = values.width, pixels = width * values.height;
    if (values.depth == 1) {
        for (size_t i = 0; i < pixels; i++) values.data[i] = plane[i] + (i < width ? 0 : values.data[i - width]);
        return;
    }
    for (size_t i = 0; i < pixels; i++) {
        uint16_t value = (plane[i] | plane[pixels + i] << 8) + (i < width ? 0 : load_pixel(values.data, i - width, 2));
        memcpy(values.data + 2 * i, &value, 2);
    }
}
