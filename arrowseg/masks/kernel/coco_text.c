/* A COCO object's mask straight from its JSON, so that no Python object is made for a coordinate or a count. Only the usual
 * forms are read: polygons of three points or more with no exponent, or an RLE of the frame's size with no other key. A
 * JSON library reads all others. */
#include <stdio.h>

#include "shapes.h"

static const char UNUSUAL[] = "not the usual form of a segmentation";

enum { MOST_DIGITS = 19, FEWEST_POINTS = 3 };

typedef struct {
    const uint8_t *at, *end;
} Cursor;

static inline bool take_sign(Cursor *text, char sign) {
    if (text->at == text->end || *text->at != sign) return false;
    text->at++;
    return true;
}

static inline void skip_space(Cursor *text) {
    while (text->at < text->end && *text->at <= ' ') text->at++;
}

/* A token, with the white space around it. */
static inline bool take(Cursor *text, const char *token) {
    const size_t size = strlen(token);
    skip_space(text);
    if ((size_t)(text->end - text->at) < size || memcmp(text->at, token, size)) return false;
    text->at += size;
    skip_space(text);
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
    if (!take(text, "[")) return false;
    *count = 0;
    do {
        Point *point = points + (*count)++;
        if (!take_number(text, &point->x) || !take(text, ",") || !take_number(text, &point->y)) return false;
    } while (take(text, ","));
    return take(text, "]") && *count >= FEWEST_POINTS;
}

static bool take_polygons(Cursor *text, Point *points, Path *paths, size_t *count) {
    do {
        Path *path = paths + (*count)++;
        path->points = points;
        if (!take_polygon(text, points, &path->count)) return false;
        points += path->count;
    } while (take(text, ","));
    return take(text, "]");
}

static uint32_t CRC_STEPS[256];

__attribute__((constructor)) static void list_crc_steps(void) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0);
        CRC_STEPS[byte] = crc;
    }
}

static inline uint32_t crc_after(uint32_t crc, uint8_t sign) { return CRC_STEPS[(crc ^ sign) & 255] ^ crc >> 8; }

/* The CRC-32 of the JSON of a mask's compressed RLE. Here the mask is at hand on its side, which spares turning it back. */
static Fault find_checksum(uint32_t *checksum, const Mask *columns) {
    Buffer counts = {0}, text = {0};
    char head[64];
    Fault fault = rle_from_columns(&counts, columns);
    if (!fault) fault = rle_format(&text, &counts);
    snprintf(head, sizeof head, "{\"size\":[%d,%d],\"counts\":\"", columns->width, columns->height);
    uint32_t crc = UINT32_MAX;
    for (const char *sign = head; *sign; sign++) crc = crc_after(crc, *sign);
    for (size_t i = 0; i < text.size; i++) crc = crc_after(text.data[i] == '\\' ? crc_after(crc, '\\') : crc, text.data[i]);
    *checksum = ~crc_after(crc_after(crc, '"'), '}');
    free(counts.data);
    free(text.data);
    return fault;
}

/* What stands for a segmentation that was drawn starts with a word. */
enum { WORD_SIZE = 12 };

/* The word is their checksum. */
static Fault draw_polygons(Mask *mask, char *word, Cursor *text, int64_t *budget) {
    /* A point takes at least four signs, as in "1,2,". */
    const size_t most_points = (text->end - text->at) / 4 + 1;
    Point *points = malloc(most_points * sizeof *points);
    Path *paths = malloc((most_points / FEWEST_POINTS + 1) * sizeof *paths);
    size_t count = 0;
    Fault fault = points && paths ? NULL : OUT_OF_MEMORY;
    if (!fault && !take_polygons(text, points, paths, &count)) fault = UNUSUAL;
    Mask columns = {0};
    uint32_t checksum = 0;
    if (!fault) fault = draw_coco_shape(mask, &columns, paths, count, budget);
    if (!fault) fault = find_checksum(&checksum, &columns);
    snprintf(word, WORD_SIZE, "%u ", checksum);
    free(columns.runs);
    free(points);
    free(paths);
    return fault;
}

static bool take_wholes(Cursor *text, Buffer *numbers) {
    if (!take(text, "[")) return false;
    do {
        uint64_t whole = 0;
        const size_t digits = take_digits(text, &whole);
        if (!digits || digits >= MOST_DIGITS || !buffer_append(numbers, &whole, sizeof whole)) return false;
    } while (take(text, ","));
    return take(text, "]");
}

/* Of the signs of compressed counts, JSON escapes only the backslash. */
static bool take_counts(Cursor *text, Buffer *counts, char *word) {
    const bool is_text = take_sign(text, '"');
    strcpy(word, is_text ? "text" : "list");
    if (!is_text) return take_wholes(text, counts);
    const uint8_t *at = text->at, *end = memchr(at, '"', text->end - at);
    uint8_t *signs = end ? malloc(end - at + 1) : NULL, *out = signs;
    bool sound = signs;
    while (sound && at < end) {
        if ((*out++ = *at++) == '\\') sound = *at++ == '\\';
    }
    if (sound) text->at = at;
    sound = sound && take_sign(text, '"') && !rle_parse(counts, (Bytes){signs, out - signs});
    free(signs);
    return sound;
}

/* Its two keys, in either order. */
static bool take_rle(Cursor *text, Buffer *size, Buffer *counts, char *word) {
    for (int key = 0; key < 2; key++) {
        const bool is_size = take(text, "\"size\"");
        if (!(is_size || take(text, "\"counts\"")) || !take(text, ":")) return false;
        if (!(is_size ? take_wholes(text, size) : take_counts(text, counts, word)) || !take(text, key ? "}" : ",")) return false;
    }
    return counts->size;
}

/* The word is the form of its counts. */
static Fault draw_rle(Mask *mask, char *word, Cursor *text, int64_t *budget) {
    const int64_t frame[] = {mask->height, mask->width};
    Buffer size = {0}, counts = {0};
    const bool is_usual = take_rle(text, &size, &counts, word) && size.size == sizeof frame && !memcmp(size.data, frame, sizeof frame);
    const Fault fault = !is_usual ? UNUSUAL : *budget <= 0 ? PAST_RUN_LIMIT : rle_to_mask(mask, &counts);
    *budget -= mask->count;
    free(size.data);
    free(counts.data);
    return fault;
}

static void skip_string(Cursor *text) {
    for (text->at++; text->at < text->end && !take_sign(text, '"');) text->at += *text->at == '\\' && text->end - text->at > 1 ? 2 : 1;
}

/* Where the value of an object's key "segmentation" starts, or else the object's end. */
static const uint8_t *find_segmentation(Cursor text) {
    for (int64_t depth = 0; text.at < text.end;) {
        const uint8_t sign = *text.at;
        if (sign != '"') text.at++, depth += (sign == '{') - (sign == '}');
        else if (depth != 1 || !take(&text, "\"segmentation\"")) skip_string(&text);
        else if (take(&text, ":")) break;
    }
    return text.at;
}

/* There is room for it. */
static void append_without_space(Buffer *out, Cursor text) {
    uint8_t *at = out->data + out->size;
    for (; text.at < text.end; at += *text.at++ > ' ') *at = *text.at;
    out->size = at - out->data;
}

Fault draw_coco_object(Mask *mask, Buffer *out, Bytes json, int64_t *budget) {
    const uint8_t *end = json.data + json.size, *start = find_segmentation((Cursor){json.data, end});
    if (!buffer_reserve(out, json.size + WORD_SIZE + 2)) return OUT_OF_MEMORY;
    Cursor text = {start, end};
    Mask drawn = *mask;
    char word[WORD_SIZE];
    Fault fault = UNUSUAL;
    if (take(&text, "[")) fault = draw_polygons(&drawn, word, &text, budget);
    else if (take(&text, "{")) fault = draw_rle(&drawn, word, &text, budget);
    if (fault || !drawn.area) {
        free(drawn.runs);
        buffer_append(out, json.data, json.size);
        return NULL;
    }
    *mask = drawn;
    buffer_append(out, json.data, start - json.data);
    buffer_append(out, "\"", 1);
    buffer_append(out, word, strlen(word));
    if (*start == '[') append_without_space(out, (Cursor){start, text.at});
    buffer_append(out, "\"", 1);
    buffer_append(out, text.at, end - text.at);
    return NULL;
}
