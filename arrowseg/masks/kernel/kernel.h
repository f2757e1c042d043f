/* The mask kernel: plain C that knows nothing of Python. Every codec and source converts to row runs, and
 * every result comes from them. */
#ifndef ARROWSEG_KERNEL_H
#define ARROWSEG_KERNEL_H

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__ || SIZE_MAX < UINT64_MAX
#error "arrowseg needs a 64-bit little-endian machine"
#endif

/* For a function whose constant arguments must fold away. */
#define INLINE static inline __attribute__((always_inline))

/* NULL for success, else a static description of what is wrong with the input. */
typedef const char *Fault;
extern const char OUT_OF_MEMORY[], PAST_PIXEL_LIMIT[], PAST_RUN_LIMIT[], WILD_COORDINATE[];

/* A side fits in 31 bits with room to spare, so a coordinate plus a small step never overflows. */
enum { MAX_SIDE = 1 << 30 };

static inline int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }

/* mask.c */

typedef struct {
    uint8_t *data;
    size_t size, capacity;
} Buffer;

typedef struct {
    const uint8_t *data;
    size_t size;
} Bytes;

typedef struct {
    int32_t x0, y0, x1, y1;
} Box;

typedef struct {
    int32_t y, x0, x1;
} Run;

/* Runs lie inside the frame, are not empty, are sorted by y and then x, and never touch within a row.
 * The box and the area hold after mask_measure. Whoever zeroed a Mask frees its runs, also after a fault. */
typedef struct {
    int32_t height, width;
    Box box;
    int64_t area;
    Run *runs;
    size_t count, capacity;
} Mask;

void *grow(void *items, size_t *capacity, size_t needed, size_t item_size);
bool buffer_reserve(Buffer *buffer, size_t extra);
bool buffer_append(Buffer *buffer, const void *data, size_t size);
bool mask_reserve(Mask *mask, size_t extra);
bool mask_copy(Mask *out, const Mask *mask);
void mask_measure(Mask *mask);

/* Add a run after all the others, joining it to the last if they touch. */
static inline bool mask_append(Mask *mask, int32_t y, int32_t x0, int32_t x1) {
    if (mask->count && mask->runs[mask->count - 1].x1 == x0 && mask->runs[mask->count - 1].y == y) {
        mask->runs[mask->count - 1].x1 = x1;
        return true;
    }
    if (mask->count == mask->capacity && !mask_reserve(mask, 1)) return false;
    mask->runs[mask->count++] = (Run){y, x0, x1};
    return true;
}

/* A number that sorts pixels in reading order. */
static inline int64_t position(int32_t y, int32_t x) { return (int64_t)y << 32 | x; }

/* The index just past the runs of row y, looking from `first` on. */
static inline size_t row_end(const Mask *mask, size_t first, int32_t y) {
    while (first < mask->count && mask->runs[first].y == y) first++;
    return first;
}

/* pixels.c */

/* Rows without padding, of unsigned values `depth` bytes wide. */
typedef struct {
    uint8_t *data;
    int32_t height, width;
    int depth;
} Image;

void fill_pixels(uint8_t *start, size_t count, int depth, uint64_t value);
Fault mask_from_image(Mask *mask, Image image, int32_t y0, int32_t x0);
void mask_paint(const Mask *mask, Image image, int32_t y0, int32_t x0, uint64_t value);

/* header.c */

enum { BITPACK_ZSTD = 1, RASTER_ZSTD = 128, EDGE_DELTA = 129 };

typedef struct {
    int codec, depth;
    int32_t height, width;
    Box crop;
    Bytes payload;
    size_t plane_size; /* what the payload must hold once zstd has expanded it; 0 if it is no zstd frame */
} Header;

uint8_t check_byte(const uint8_t *data, size_t size);
Fault header_read(Header *header, Bytes blob, int64_t max_pixels);
Fault header_write(Buffer *out, const Mask *mask, int codec);

/* bitpack.c, raster.c: `plane` holds header->plane_size bytes. */

size_t bitpack_size(Box crop);
void bitpack_encode(uint8_t *plane, const Mask *mask);
Fault bitpack_decode(Mask *mask, const Header *header, const uint8_t *plane);
size_t bitpack_narrow(Header *header, int64_t y0, int64_t y1);

/* Each plane is followed by BITPACK_SLACK bytes that may be read. */
enum { BITPACK_SLACK = 16 };
int64_t bitpack_overlap(Box crop, const uint8_t *plane, Box other_crop, const uint8_t *other_plane);

void raster_decode(Image values, const uint8_t *plane);

/* edges.c: the encoder appends a whole blob; the decoder is given a crop that is not empty. */

Fault edges_encode(Buffer *out, const Mask *mask);
Fault edges_decode(Mask *mask, const Header *header);

/* algebra.c. Bit 2a + b of a truth table says whether a pixel is kept. */

enum { EITHER = 0xe, FIRST_ALONE = 0x4 };

bool mask_contains(const Mask *mask, int64_t x, int64_t y);
int64_t mask_overlap(const Mask *a, const Mask *b);
Fault mask_combine(Mask *out, const Mask *a, const Mask *b, int truth_table);
Fault mask_union(Mask *out, const Mask *masks, size_t count);
size_t mask_regions(size_t *regions, const Mask *mask, bool diagonal);
Fault mask_scatter(Mask *out, size_t count, const Mask *mask, const size_t *regions);

/* distances.c, shifts.c, regions.c: a radius is from 0 to MAX_RADIUS, and an area is not negative. */

enum { MAX_RADIUS = 1 << 15 };

/* The row dy from its centre reaches half_widths[dy] to each side. */
typedef struct {
    int32_t *half_widths, radius;
} Disc;

Fault mask_by_shifts(Mask *out, const Mask *mask, Disc disc, bool erodes);
Fault mask_dilate(Mask *out, const Mask *mask, double radius);
Fault mask_erode(Mask *out, const Mask *mask, double radius);
Fault mask_distance(double *distance, const Mask *a, const Mask *b);
Fault mask_remove_small(Mask *out, const Mask *mask, double min_area);
Fault mask_holes(Mask *out, const Mask *mask, double max_area);

/* measures.c */

typedef struct {
    double count, mean, deviation, least, greatest;
} Summary;

void mask_centroid(double *centre, const Mask *mask);
void mask_perimeter(double *sides, const Mask *mask);
void mask_moments(double *moments, const Mask *mask);
enum { GRID = 16 };
void mask_spread(int64_t *cells, const Mask *mask);
/* The values are aligned and fill the mask's frame. They are unsigned of 1 or 2 bytes, or doubles, whose NaNs do not count. */
Summary mask_summarise(const Mask *mask, Image values);

/* blob.c */

Fault blob_decode(Mask *mask, const Header *header, const uint8_t *plane);
Fault blob_pack(Buffer *out, Box *crop, const Header *header, const uint8_t *plane);

/* transpose.c */

Fault mask_transpose(Mask *out, const Mask *mask);

/* sort.c: each turns a mask's unordered runs into a sound mask, in place. */

Fault mask_from_pieces(Mask *mask);
Fault mask_from_crossings(Mask *mask);

/* shapes.c, coco_polygons.c, pixel_paths.c */

enum { MAX_COORDINATE = 1000000000 };

typedef struct {
    double x, y;
} Point;

typedef struct {
    const Point *points;
    size_t count;
} Path;

/* A shape's paths are polygons to unite, an exterior ring and its holes, or a line. */
typedef enum { COCO_POLYGONS, RINGS, LINE } Rule;

/* The mask has its height and width, and no runs. Each row or column that an edge crosses takes one from the budget. */
Fault shape_draw(Mask *mask, const Path *paths, size_t count, Rule rule, int64_t *budget);

/* features.c */

enum { TRACE, CLOCKWISE, ANTICLOCKWISE };

/* A line, a point or a ring, of the points from `start` up to `end`. It has at least one. Neighbouring rings of one
 * part fill by the even-odd rule, and a feature is the union of its parts. */
typedef struct {
    int64_t feature, part, kind, start, end;
} FeaturePath;

/* The ring is closed, and y points up. */
bool ring_is_clockwise(Path ring);
Fault feature_draw(Mask *mask, const Point *points, const FeaturePath *paths, size_t count, int64_t *budget);

/* coco_text.c: `shape_draw` for the JSON of a COCO object, which is appended to `out`. If its segmentation gave pixels, a
 * string stands for it there. Otherwise the mask stays empty, whatever the cause. */

Fault draw_coco_object(Mask *mask, Buffer *out, Bytes json, int64_t *budget);

/* outlines.c, loops.c: each call appends one mask. An end is an int64 count of the items one level down. */

typedef struct {
    Buffer points, ring_ends, polygon_ends, mask_ends;
} Outlines;

typedef struct {
    Buffer points, loop_ends, mask_ends;
    Buffer strays; /* an int64 for each mask: the pixels outside it that its bridges pass through */
} Loops;

Fault outlines_add(Outlines *out, const Mask *mask);
Fault loops_add(Loops *out, const Mask *mask, bool by_region);

/* rle.c: counts are int64, in a Buffer. */

Fault rle_from_columns(Buffer *counts, const Mask *columns);
Fault rle_from_mask(Buffer *counts, const Mask *mask);
Fault rle_to_mask(Mask *mask, const Buffer *counts);
Fault rle_format(Buffer *text, const Buffer *counts);
Fault rle_parse(Buffer *counts, Bytes text);

/* resample.c */

/* For each row and column of a patch, the one of the frame that it shows, or -1. The others never fall, and lie together. */
typedef struct {
    const int64_t *rows, *columns;
    int32_t height, width;
    bool is_mirrored; /* whether the patch is then mirrored left and right */
} Patch;

Fault masks_resample(Mask *out, const Mask *masks, size_t count, Patch patch);

/* decimals.c */

Fault format_shares(Buffer *text, Path path, Point size, int digits);

/* matching.c */

/* Prediction i may take the truths at starts[i] to starts[i + 1]. Predictions are listed in the order of their turns. */
typedef struct {
    const int64_t *starts, *truths;
    size_t predictions, truth_count;
} Candidates;

/* A lane is one of the matchings that run side by side, and has one bit in each of these words. */
enum { MAX_LANES = 64 };

typedef struct {
    uint64_t matched, on_ignored;
    int64_t first_lane_pair; /* the candidate that it took in lane 0, or -1 */
} Verdict;

typedef struct {
    uint64_t ignored; /* the lanes in which it does not count */
    uint64_t is_crowd;
} Truth;

Fault match_greedily(Verdict *verdicts, Candidates candidates, const double *ious, const Truth *truths, const double *thresholds, size_t lanes);
Fault match_most(int64_t *partners, Candidates candidates);
Fault precision_curve(double *curve, const uint64_t *hits, const uint64_t *misses, size_t count, int lane, int64_t truths, const double *recalls, size_t points);

/* boxes.c */

enum { AXES = 3 };

typedef struct {
    double low[AXES], high[AXES];
} Extent;

Fault boxes_meeting(Buffer *pairs, const Extent *first, size_t first_count, const Extent *second, size_t second_count, size_t enough);

/* stacks.c */

typedef struct {
    int64_t first, second, pixels;
} Share;

Fault stacks_compare(Buffer *shares, int64_t *shown, const Mask *masks, size_t first, const int64_t *counts);

/* labels.c, png.c */

typedef struct {
    int32_t end;
    uint32_t value;
} Span;

/* Spans cover the frame row by row. A span starts where the last ended, and a row's last ends at the width. */
typedef struct {
    int32_t height, width;
    Span *spans;
    size_t count, capacity;
} Labels;

bool labels_reserve(Labels *labels, size_t extra);
Fault labels_from_image(Labels *labels, Image image, size_t max_spans);
Fault labels_from_scanlines(Labels *labels, Bytes scanlines, int depth, size_t max_spans);
Fault labels_recode(Labels *out, const Labels *labels, const int64_t *old, const int64_t *new, size_t count);
void labels_paint(const Labels *labels, Image image);
Fault labels_values(Buffer *values, const Labels *labels);
Fault labels_split(Mask *masks, const Labels *labels, const int64_t *values, size_t count);
Fault labels_split_bits(Mask *masks, const Labels *labels, const int64_t *bits, size_t count);

#endif
