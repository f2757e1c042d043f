/* Numbers from the runs of one mask, and from the values under them. */
#include "kernel.h"

/* The mean of the pixels' centres, as x and y. NaN for an empty mask. */
void mask_centroid(double *centre, const Mask *mask) {
    double x = 0, y = 0;
    for (size_t i = 0; i < mask->count; i++) {
        const Run run = mask->runs[i];
        const double length = run.x1 - run.x0;
        x += length * ((double)run.x0 + run.x1) / 2;
        y += length * (run.y + 0.5);
    }
    centre[0] = mask->area ? x / mask->area : NAN;
    centre[1] = mask->area ? y / mask->area : NAN;
}

/* A run has two ends, and each pixel a top and a bottom, but for those between two set pixels. */
void mask_perimeter(double *sides, const Mask *mask) {
    int64_t stacked = 0;
    for (size_t upper = 0, lower = 0; lower < mask->count && upper < mask->count;) {
        const Run a = mask->runs[upper], b = mask->runs[lower];
        const int64_t a_end = position(a.y + 1, a.x1), b_end = position(b.y, b.x1);
        stacked += larger(smaller(a_end, b_end) - larger(position(a.y + 1, a.x0), position(b.y, b.x0)), 0);
        upper += a_end <= b_end;
        lower += b_end <= a_end;
    }
    *sides = 2 * (double)((int64_t)mask->count + mask->area - stacked);
}

/* Sums of squares are kept whole, so that a symmetric shape has no skew at all. They wrap only once a mask's area times
 * its length nears 2^62. */
typedef unsigned __int128 Wide;

/* n² times the covariance of n pairs, from the sum of their products and the product of their sums. */
static double scatter(Wide n, Wide products, Wide sums) { return (double)(__int128)(n * products - sums); }

/* The variance of x, that of y, and their covariance, over the pixels. NaN for an empty mask. */
void mask_moments(double *moments, const Mask *mask) {
    Wide x = 0, y = 0, xx = 0, yy = 0, xy = 0;
    for (size_t i = 0; i < mask->count; i++) {
        /* In half pixels, a run's middle is whole, and its own variance is (length² - 1) / 3. */
        const Run run = mask->runs[i];
        const uint64_t length = run.x1 - run.x0, middle = 2 * (uint64_t)(run.x0 - mask->box.x0) + length, row = 2 * (uint64_t)(run.y - mask->box.y0);
        x += length * middle;
        y += length * row;
        xx += (Wide)length * (3 * middle * middle + length * length - 1);
        yy += (Wide)(length * row) * row;
        xy += (Wide)(length * middle) * row;
    }
    const double scale = mask->area ? 4.0 * mask->area * mask->area : NAN;
    moments[0] = scatter(mask->area, xx / 3, x * x) / scale;
    moments[1] = scatter(mask->area, yy, y * y) / scale;
    moments[2] = scatter(mask->area, xy, x * y) / scale;
}

/* The first pixel of a cell, along a side of this length. */
static inline int32_t cell_start(int cell, int32_t length) { return (int32_t)(((int64_t)cell * length + GRID - 1) / GRID); }

/* Add its pixels to GRID by GRID cells over its frame. Pixel x lies in column x * GRID / width, and likewise y. */
void mask_spread(int64_t *cells, const Mask *mask) {
    int32_t starts[GRID + 1];
    for (int column = 0; column <= GRID; column++) starts[column] = cell_start(column, mask->width);
    for (size_t i = 0, row = 0; i < mask->count; row++) {
        /* How many pixels of this row of cells lie left of each start. It is the same work for any run. */
        int64_t before[GRID + 1] = {0};
        for (const int32_t end = cell_start(row + 1, mask->height); i < mask->count && mask->runs[i].y < end; i++) {
            const int32_t x0 = mask->runs[i].x0, x1 = mask->runs[i].x1;
            for (int column = 1; column <= GRID; column++) {
                const int32_t reach = (starts[column] < x1 ? starts[column] : x1) - x0;
                before[column] += reach > 0 ? reach : 0;
            }
        }
        for (int column = 0; column < GRID; column++) cells[row * GRID + column] += before[column + 1] - before[column];
    }
}

/* A piece this long of 16-bit values has a sum that fits 32 bits, and so has the sum of squares of 8-bit ones. */
enum { PIECE = 1 << 16 };

/* Values lie side by side and the loop has no branch, so the compiler takes many at a time. */
#define SUMMARISE_WHOLE(name, Value, Squares)                                                                \
    static Summary name(const Mask *mask, const Value *values) {                                             \
        Wide sum = 0, squares = 0;                                                                           \
        Value least = (Value)-1, greatest = 0;                                                               \
        for (size_t i = 0; i < mask->count; i++) {                                                           \
            const Run run = mask->runs[i];                                                                   \
            const Value *row = values + (size_t)run.y * mask->width;                                         \
            for (int64_t x = run.x0; x < run.x1;) {                                                          \
                uint32_t own_sum = 0;                                                                        \
                Squares own_squares = 0;                                                                     \
                for (const int64_t end = smaller(x + PIECE, run.x1); x < end; x++) {                         \
                    own_sum += row[x];                                                                       \
                    own_squares += (uint32_t)row[x] * row[x];                                                \
                    least = row[x] < least ? row[x] : least;                                                 \
                    greatest = row[x] > greatest ? row[x] : greatest;                                        \
                }                                                                                            \
                sum += own_sum, squares += own_squares;                                                      \
            }                                                                                                \
        }                                                                                                    \
        const double count = (double)mask->area;                                                             \
        if (!count) return (Summary){0, NAN, NAN, NAN, NAN};                                                 \
        return (Summary){count, (double)sum / count, sqrt(scatter(mask->area, squares, sum * sum)) / count, least, greatest}; \
    }

SUMMARISE_WHOLE(summarise_8, uint8_t, uint32_t)
SUMMARISE_WHOLE(summarise_16, uint16_t, uint64_t)

/* Deviations are summed in a second pass, since squares of large values would cancel. */
static Summary summarise_doubles(const Mask *mask, const double *values) {
    double count = 0, sum = 0, deviations = 0, least = INFINITY, greatest = -INFINITY;
    for (int pass = 0; pass < 2; pass++) {
        const double mean = sum / count;
        for (size_t i = 0; i < mask->count; i++) {
            const double *row = values + (size_t)mask->runs[i].y * mask->width;
            for (int32_t x = mask->runs[i].x0; x < mask->runs[i].x1; x++) {
                if (isnan(row[x])) continue;
                if (pass) {
                    deviations += (row[x] - mean) * (row[x] - mean);
                } else {
                    count++, sum += row[x];
                    least = row[x] < least ? row[x] : least;
                    greatest = row[x] > greatest ? row[x] : greatest;
                }
            }
        }
    }
    return count ? (Summary){count, sum / count, sqrt(deviations / count), least, greatest} : (Summary){0, NAN, NAN, NAN, NAN};
}

Summary mask_summarise(const Mask *mask, Image values) {
    if (values.depth == 1) return summarise_8(mask, values.data);
    return values.depth == 2 ? summarise_16(mask, (const void *)values.data) : summarise_doubles(mask, (const void *)values.data);
}
