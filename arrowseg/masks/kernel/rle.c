/* COCO's run-length encoding: the lengths of clear and set stretches in turn, column by column. */
#include "kernel.h"

static const char WRONG_SUM[] = "its counts do not sum to its height times its width";

/* `columns` is a mask on its side. */
Fault rle_from_columns(Buffer *counts, const Mask *columns) {
    counts->size = 0;
    if (!buffer_reserve(counts, (2 * columns->count + 1) * sizeof(int64_t))) return OUT_OF_MEMORY;
    int64_t *lengths = (int64_t *)counts->data, done = 0, pixels = (int64_t)columns->height * columns->width;
    size_t count = 0;
    for (size_t i = 0; i < columns->count; i++) {
        Run run = columns->runs[i];
        int64_t start = (int64_t)run.y * columns->width + run.x0;
        if (count && start == done) {
            lengths[count - 1] += run.x1 - run.x0;
        } else {
            lengths[count++] = start - done;
            lengths[count++] = run.x1 - run.x0;
        }
        done = start + run.x1 - run.x0;
    }
    if (done < pixels || !count) lengths[count++] = pixels - done;
    counts->size = count * sizeof(int64_t);
    return NULL;
}

Fault rle_from_mask(Buffer *counts, const Mask *mask) {
    Mask columns;
    Fault fault = mask_transpose(&columns, mask);
    if (!fault) fault = rle_from_columns(counts, &columns);
    free(columns.runs);
    return fault;
}

static Fault check_counts(const int64_t *lengths, size_t count, int64_t pixels) {
    for (size_t i = 0; i < count; pixels -= lengths[i++]) {
        if (lengths[i] < 0) return "one of its counts is negative";
        if (lengths[i] > pixels) return WRONG_SUM;
    }
    return pixels ? WRONG_SUM : NULL;
}

/* The mask's height and width are set already. */
Fault rle_to_mask(Mask *mask, const Buffer *counts) {
    const int64_t *lengths = (const int64_t *)counts->data, height = mask->height;
    const size_t count = counts->size / sizeof *lengths;
    Mask columns = {.height = mask->width, .width = mask->height};
    Fault fault = check_counts(lengths, count, height * mask->width);
    /* The next pixel is y pixels on from the top of column x. Most steps pass one column at most, and need no division. */
    int64_t x = 0, y = 0;
    for (size_t i = 1; !fault && i < count; i += 2) {
        y += lengths[i - 1];
        for (int64_t left = lengths[i]; !fault && left;) {
            const int64_t passed = y < 2 * height ? y >= height : y / height;
            x += passed;
            y -= passed * height;
            const int64_t taken = smaller(left, height - y);
            if (!mask_append(&columns, (int32_t)x, (int32_t)y, (int32_t)(y + taken))) fault = OUT_OF_MEMORY;
            y += taken;
            left -= taken;
        }
    }
    mask_measure(&columns);
    if (!fault) fault = mask_transpose(mask, &columns);
    free(columns.runs);
    return fault;
}

/* In the string form, each count from the fourth on is a difference from the count two before it. A number is
 * written five bits to a character, low bits first; 32 marks that more follow, and the last bit is the sign. */
enum { FIRST_CHARACTER = 48, MORE = 32, SIGN = 16, LONGEST_NUMBER = 13 };

Fault rle_format(Buffer *text, const Buffer *counts) {
    const int64_t *lengths = (const int64_t *)counts->data;
    const size_t count = counts->size / sizeof *lengths;
    text->size = 0;
    if (!buffer_reserve(text, count * LONGEST_NUMBER)) return OUT_OF_MEMORY;
    uint8_t *out = text->data;
    for (size_t i = 0; i < count; i++) {
        int64_t number = lengths[i] - (i > 2 ? lengths[i - 2] : 0);
        for (; number < -SIGN || number >= SIGN; number >>= 5) *out++ = FIRST_CHARACTER + MORE + (number & 31);
        *out++ = FIRST_CHARACTER + (number & 31);
    }
    text->size = out - text->data;
    return NULL;
}

Fault rle_parse(Buffer *counts, Bytes text) {
    counts->size = 0;
    if (!buffer_reserve(counts, text.size * sizeof(int64_t))) return OUT_OF_MEMORY;
    int64_t *lengths = (int64_t *)counts->data;
    size_t count = 0;
    for (size_t at = 0; at < text.size; count++) {
        uint64_t number = 0;
        int shift = 0, digit = MORE;
        for (; digit & MORE; shift += 5) {
            if (at == text.size) return "its counts end in the middle of a number";
            digit = text.data[at++] - FIRST_CHARACTER;
            if (digit < 0 || digit > 63) return "its counts hold a character that the encoding does not use";
            if (shift == 5 * LONGEST_NUMBER) return WRONG_SUM;
            number |= (uint64_t)(digit & 31) << shift;
        }
        if (digit & SIGN && shift < 64) number |= UINT64_MAX << shift;
        lengths[count] = (int64_t)(number + (count > 2 ? lengths[count - 2] : 0));
    }
    counts->size = count * sizeof *lengths;
    return NULL;
}
