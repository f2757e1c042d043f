/* From a blob of any codec to runs. */
#include "kernel.h"

/* As a mask, a raster is its non-zero pixels: the ones that the `area` column counts. */
static Fault non_zero_pixels(Mask *mask, const Header *header, const uint8_t *plane) {
    Image values = {malloc(header->plane_size), header->height, header->width, header->depth};
    if (!values.data) return OUT_OF_MEMORY;
    raster_decode(values, plane);
    Fault fault = mask_from_image(mask, values, 0, 0);
    free(values.data);
    return fault;
}

Fault blob_decode(Mask *mask, const Header *header, const uint8_t *plane) {
    mask->height = header->height;
    mask->width = header->width;
    if (!header->crop.x1) return NULL;
    if (header->codec == BITPACK_ZSTD) return bitpack_decode(mask, header, plane);
    if (header->codec == EDGE_DELTA) return edges_decode(mask, header);
    return non_zero_pixels(mask, header, plane);
}

/* Append a blob's pixels as packed rows, whatever its codec, and give their crop. */
Fault blob_pack(Buffer *out, Box *crop, const Header *header, const uint8_t *plane) {
    *crop = header->crop;
    if (plane && header->codec == BITPACK_ZSTD) return buffer_append(out, plane, header->plane_size) ? NULL : OUT_OF_MEMORY;
    Mask mask = {0};
    Fault fault = blob_decode(&mask, header, plane);
    if (!fault && !buffer_reserve(out, bitpack_size(*crop = mask.box))) fault = OUT_OF_MEMORY;
    if (!fault) bitpack_encode(out->data + out->size, &mask), out->size += bitpack_size(mask.box);
    free(mask.runs);
    return fault;
}
