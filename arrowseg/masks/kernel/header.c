/* The headers of all codecs, as schema/codecs.md specifies them. */
#include "scan.h"

enum { BITPACK_HEADER = 25, RASTER_HEADER = 10 };
enum { FRAME_H, FRAME_W, CROP_Y0, CROP_X0, CROP_H, CROP_W, FIELDS };

/* No zstd block is smaller than 4 bytes or expands to more than 128 KiB. */
enum { ZSTD_BEST_RATIO = 32768 };

static const char CUT_SHORT[] = "its header is cut short";

/* Seven bits to a byte, low bits first, with 128 added while more follow. */
static Fault read_varint(uint64_t *number, size_t *at, Bytes blob) {
    for (int shift = 0; shift < 35; shift += 7) {
        if (*at == blob.size) return CUT_SHORT;
        *number |= (uint64_t)(blob.data[*at] & 127) << shift;
        if (blob.data[(*at)++] < 128) return NULL;
    }
    return "a number in its header is too long";
}

static Fault read_fields(Header *header, uint64_t *fields, Bytes blob) {
    size_t size = 1;
    if (!blob.size) return "it has no bytes";
    header->codec = blob.data[0];
    if (header->codec == BITPACK_ZSTD) {
        if (blob.size < (size = BITPACK_HEADER)) return CUT_SHORT;
        for (int i = 0; i < FIELDS; i++) fields[i] = load_pixel(blob.data + 1, i, 4);
    } else if (header->codec == RASTER_ZSTD) {
        if (blob.size < (size = RASTER_HEADER)) return CUT_SHORT;
        fields[FRAME_H] = fields[CROP_H] = load_pixel(blob.data + 1, 0, 4);
        fields[FRAME_W] = fields[CROP_W] = load_pixel(blob.data + 1, 1, 4);
        if (blob.data[9] != 8 && blob.data[9] != 16) return "its values have neither 8 nor 16 bits";
        header->depth = blob.data[9] / 8;
    } else if (header->codec == EDGE_DELTA) {
        for (int i = 0; i < FIELDS; i++) {
            Fault fault = read_varint(fields + i, &size, blob);
            if (fault) return fault;
        }
    } else {
        return "its first byte names no codec that this version knows";
    }
    header->payload = (Bytes){blob.data + size, blob.size - size};
    return NULL;
}

/* A decompressor allocates the size that it is told, or that the frame states, so doubt both first. */
static Fault check_zstd_frame(Bytes frame, size_t plane_size) {
    if (frame.size < 9 || memcmp(frame.data, "\x28\xb5\x2f\xfd", 4)) return "no zstd frame follows its header";
    if (plane_size / ZSTD_BEST_RATIO > frame.size) return "it is too short for the size in its header";
    int descriptor = frame.data[4], single_segment = descriptor >> 5 & 1;
    size_t at = 5 + !single_segment + (1 << (descriptor & 3)) / 2;
    size_t length = descriptor >> 6 ? 1 << (descriptor >> 6) : single_segment;
    if (at + length > frame.size) return "its zstd frame is cut short";
    uint64_t stated = 0;
    memcpy(&stated, frame.data + at, length);
    if (length && stated + (length == 2 ? 256 : 0) != plane_size) return "its header and its zstd frame differ in size";
    return NULL;
}

uint8_t check_byte(const uint8_t *data, size_t size) {
    uint32_t sum = 0;
    for (size_t i = 0; i < size; i++) sum = 31 * sum + data[i];
    return (uint8_t)sum;
}

Fault header_read(Header *header, Bytes blob, int64_t max_pixels) {
    uint64_t fields[FIELDS] = {0};
    *header = (Header){0};
    Fault fault = read_fields(header, fields, blob);
    if (fault) return fault;
    if (fields[FRAME_H] > MAX_SIDE || fields[FRAME_W] > MAX_SIDE) return "a side of its frame is past the limit of 2^30 pixels";
    header->height = (int32_t)fields[FRAME_H];
    header->width = (int32_t)fields[FRAME_W];
    if ((int64_t)header->height * header->width > max_pixels) return PAST_PIXEL_LIMIT;
    uint64_t y1 = fields[CROP_Y0] + fields[CROP_H], x1 = fields[CROP_X0] + fields[CROP_W];
    if (y1 > fields[FRAME_H] || x1 > fields[FRAME_W]) return "its crop lies outside its frame";
    if (!fields[CROP_H] || !fields[CROP_W]) return header->payload.size ? "bytes follow the header of an empty mask" : NULL;
    header->crop = (Box){(int32_t)fields[CROP_X0], (int32_t)fields[CROP_Y0], (int32_t)x1, (int32_t)y1};
    if (header->codec == EDGE_DELTA) {
        if (header->payload.size < 2) return "it ends with its header";
        header->payload.size--;
        return check_byte(blob.data, blob.size - 1) == blob.data[blob.size - 1] ? NULL : "its check byte is wrong";
    }
    header->plane_size = header->codec == BITPACK_ZSTD ? bitpack_size(header->crop) : y1 * x1 * header->depth;
    return check_zstd_frame(header->payload, header->plane_size);
}

Fault header_write(Buffer *out, const Mask *mask, int codec) {
    Box box = mask->box;
    uint32_t fields[FIELDS] = {mask->height, mask->width, box.y0, box.x0, box.y1 - box.y0, box.x1 - box.x0};
    if (!buffer_reserve(out, 1 + 5 * FIELDS)) return OUT_OF_MEMORY;
    out->data[out->size++] = (uint8_t)codec;
    if (codec == BITPACK_ZSTD) return buffer_append(out, fields, sizeof fields) ? NULL : OUT_OF_MEMORY;
    for (int i = 0; i < FIELDS; i++) {
        for (; fields[i] >= 128; fields[i] >>= 7) out->data[out->size++] = (uint8_t)(fields[i] | 128);
        out->data[out->size++] = (uint8_t)fields[i];
    }
    return NULL;
}
