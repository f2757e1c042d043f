/* Points as text, in shares of their frame. */
#include "kernel.h"

/* A space and a share from 0 to 1, without the zeros at its end. `one` is 10 to the power of `digits`. */
static inline uint8_t *add_share(uint8_t *out, double share, uint64_t one, int digits) {
    uint64_t number = share > 0 ? (uint64_t)((share < 1 ? share : 1) * (double)one + 0.5) : 0;
    *out++ = ' ';
    *out++ = number < one ? '0' : '1';
    if (!number || number >= one) return out;
    *out = '.';
    for (int place = digits; place; place--, number /= 10) out[place] = (uint8_t)('0' + number % 10);
    for (out += digits; *out == '0';) out--;
    return out + 1;
}

/* `digits` is from 1 to 15. */
Fault format_shares(Buffer *text, Path path, Point size, int digits) {
    uint64_t one = 1;
    for (int i = 0; i < digits; i++) one *= 10;
    if (!buffer_reserve(text, path.count * 2 * (digits + 3))) return OUT_OF_MEMORY;
    uint8_t *out = text->data + text->size;
    for (size_t i = 0; i < path.count; i++) {
        out = add_share(out, path.points[i].x / size.x, one, digits);
        out = add_share(out, path.points[i].y / size.y, one, digits);
    }
    text->size = out - text->data;
    return NULL;
}
