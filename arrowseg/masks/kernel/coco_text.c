/* COCO's polygons straight from their JSON, so that no Python object is made for a coordinate. Only the usual form is
 * read: no white space, no exponent, and three points or more in each polygon. A JSON library reads all others. */
#include <stdio.h>

#include "kernel.h"

static const char UNUSUAL[] = "not the usual form of polygons";

enum { MOST_DIGITS = 19, FEWEST_POINTS = 3 };

typedef struct {
    const uint8_t *at, *end;
} Cursor;

static inline bool take_sign(Cursor *text, char sign) {
    if (text->at == text->end || *text->at != sign) return false;
    text->at++;
    return true;
}

/* Go on with the digits of a whole number, and say how many there were. Past MOST_DIGITS it wraps round. */
static inline size_t take_digits(Cursor *text, uint64_t *whole) {
    const uint8_t *first = text->at;
    for (; text->at < text->end && *text->at >= '0' && *text->at <= '9'; text->at++) *whole = 10 * *whole + (*text->at - '0');
    return text->at - first;
}

/* The double that is nearest to whole / 10^decimals. A division rounds rightly if both of its numbers are exact. */
static inline double nearest_double(uint64_t whole, size_t decimals) {
    static const double TENS[MOST_DIGITS] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8, 1e9,
                                             1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18};
    if (whole <= (uint64_t)1 << 53) return (double)whole / TENS[decimals];
    /* With no decimal point, the locale does not matter. */
    char text[2 * MOST_DIGITS + 8];
    snprintf(text, sizeof text, "%llue-%zu", (unsigned long long)whole, decimals);
    return strtod(text, NULL);
}

static inline bool take_number(Cursor *text, double *number) {
    const bool is_negative = take_sign(text, '-');
    uint64_t whole = 0;
    const size_t digits = take_digits(text, &whole), decimals = take_sign(text, '.') ? take_digits(text, &whole) : 0;
    if (!digits || digits + decimals > MOST_DIGITS) return false;
    *number = is_negative ? -nearest_double(whole, decimals) : nearest_double(whole, decimals);
    return true;
}

static bool take_polygon(Cursor *text, Point *points, size_t *count) {
    if (!take_sign(text, '[')) return false;
    *count = 0;
    do {
        Point *point = points + (*count)++;
        if (!take_number(text, &point->x) || !take_sign(text, ',') || !take_number(text, &point->y)) return false;
    } while (take_sign(text, ','));
    return take_sign(text, ']') && *count >= FEWEST_POINTS;
}

static bool take_polygons(Cursor *text, Point *points, Path *paths, size_t *count) {
    if (!take_sign(text, '[')) return false;
    do {
        Path *path = paths + (*count)++;
        path->points = points;
        if (!take_polygon(text, points, &path->count)) return false;
        points += path->count;
    } while (take_sign(text, ','));
    return take_sign(text, ']') && text->at == text->end;
}

Fault draw_coco_text(Mask *mask, Bytes text, int64_t *budget) {
    /* A point takes at least four signs, as in "1,2,". */
    const size_t most_points = text.size / 4 + 1;
    Point *points = malloc(most_points * sizeof *points);
    Path *paths = malloc((most_points / FEWEST_POINTS + 1) * sizeof *paths);
    size_t count = 0;
    Fault fault = points && paths ? NULL : OUT_OF_MEMORY;
    if (!fault && !take_polygons(&(Cursor){text.data, text.data + text.size}, points, paths, &count)) fault = UNUSUAL;
    if (!fault) fault = shape_draw(mask, paths, count, COCO_POLYGONS, budget);
    free(points);
    free(paths);
    return fault;
}
