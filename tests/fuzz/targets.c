/* A fuzz target for each of the kernel's parsers, chosen with -DTARGET=. Whatever one accepts must be a sound
 * mask, and must survive every encoder. */
#include <assert.h>

#include "../../arrowseg/masks/kernel/kernel.h"

enum { MAX_PIXELS = 1 << 13 };

static void assert_same(const Mask *a, Mask *b) {
    assert(a->count == b->count && (!a->count || !memcmp(a->runs, b->runs, a->count * sizeof(Run))));
    free(b->runs);
}

static void check_edge_delta(const Mask *mask) {
    Buffer blob = {0};
    Header header;
    Mask again = {0};
    assert(!edges_encode(&blob, mask));
    assert(!header_read(&header, (Bytes){blob.data, blob.size}, INT64_MAX) && !blob_decode(&again, &header, NULL));
    assert_same(mask, &again);
    free(blob.data);
}

/* One stack has `a` over `b`, and the other only `b`. */
static void check_stacks(const Mask *a, const Mask *b) {
    Buffer shares = {0};
    int64_t shown[3] = {0}, shared[2] = {0}, both = mask_overlap(a, b);
    assert(!stacks_compare(&shares, shown, (Mask[]){*a, *b, *b}, 0, (int64_t[]){2, 1}));
    for (size_t i = 0; i < shares.size / sizeof(Share); i++) shared[((Share *)shares.data)[i].first] += ((Share *)shares.data)[i].pixels;
    assert(shown[0] == a->area && shown[1] == b->area - both && shown[2] == b->area && shared[0] == both && shared[1] == shown[1]);
    free(shares.data);
}

static void check_bitpack(const Mask *mask) {
    Header header = {.crop = mask->box, .plane_size = bitpack_size(mask->box)};
    uint8_t *plane = malloc(header.plane_size);
    Mask again = {0};
    bitpack_encode(plane, mask);
    assert(!bitpack_decode(&again, &header, plane));
    assert_same(mask, &again);
    plane = realloc(plane, header.plane_size + BITPACK_SLACK);
    const int32_t dx = mask->area % 19, dy = mask->area % 3;
    const Box box = mask->box, moved = {box.x0 + dx, box.y0 + dy, box.x1 + dx, box.y1 + dy};
    Mask other = {0};
    assert(!bitpack_decode(&other, &(Header){.crop = moved, .plane_size = header.plane_size}, plane));
    assert(bitpack_overlap(box, plane, moved, plane) == mask_overlap(mask, &other));
    check_stacks(mask, &other);
    free(other.runs);
    free(plane);
}

static void check_rle(const Mask *mask) {
    Buffer counts = {0}, text = {0};
    Mask again = {.height = mask->height, .width = mask->width};
    assert(!rle_from_mask(&counts, mask) && !rle_format(&text, &counts));
    assert(!rle_parse(&counts, (Bytes){text.data, text.size}) && !rle_to_mask(&again, &counts));
    assert_same(mask, &again);
    free(counts.data);
    free(text.data);
}

static void check_regions(const Mask *mask) {
    size_t *regions = malloc(mask->count * sizeof *regions), count = mask_regions(regions, mask, mask->area % 2);
    Mask *parts = calloc(count, sizeof *parts), again = {0};
    assert(!mask_scatter(parts, count, mask, regions) && !mask_union(&again, parts, count));
    assert(mask_overlap(mask, parts) == parts->area);
    assert_same(mask, &again);
    while (count) free(parts[--count].runs);
    free(parts);
    free(regions);
}

/* The signed areas of an outline's rings sum to the mask's, and a loop of one region stays in the mask. */
static void check_outlines(const Mask *mask) {
    Outlines rings = {0};
    Loops loops = {0};
    assert(!outlines_add(&rings, mask) && !loops_add(&loops, mask, mask->area % 2));
    const Point *points = (const Point *)rings.points.data;
    double twice_area = 0;
    for (size_t ring = 0, at = 0; ring < rings.ring_ends.size / sizeof(int64_t); ring++, at++) {
        for (; at + 1 < (size_t)((int64_t *)rings.ring_ends.data)[ring]; at++) {
            twice_area += points[at].x * points[at + 1].y - points[at + 1].x * points[at].y;
        }
    }
    assert(fabs(twice_area) == 2.0 * mask->area);
    points = (const Point *)loops.points.data;
    for (size_t at = 0; at < loops.points.size / sizeof(Point); at++) {
        assert(mask_contains(mask, (int64_t)points[at].x, (int64_t)points[at].y) || mask->area % 2 == 0);
    }
    Buffer all[] = {rings.points, rings.ring_ends, rings.polygon_ends, rings.mask_ends, loops.points, loops.loop_ends, loops.mask_ends, loops.strays};
    for (size_t i = 0; i < sizeof all / sizeof *all; i++) free(all[i].data);
}

/* Every second row and every column twice, mirrored, with a margin outside the frame. */
static void check_patch(const Mask *mask) {
    int64_t rows[40], columns[70];
    for (int y = 0; y < 40; y++) rows[y] = y && 2 * y < mask->height ? 2 * y : -1;
    for (int x = 0; x < 70; x++) columns[x] = x > 2 && x / 2 < mask->width ? x / 2 : -1;
    Mask patch;
    assert(!masks_resample(&patch, mask, 1, (Patch){rows, columns, 40, 70, true}));
    for (int y = 0; y < 40; y += 3) {
        for (int x = 0; x < 70; x++) assert(mask_contains(&patch, 69 - x, y) == mask_contains(mask, columns[x], rows[y]));
    }
    free(patch.runs);
}

static void assert_sound(const Mask *mask) {
    for (size_t i = 0; i < mask->count; i++) {
        Run run = mask->runs[i], before = i ? mask->runs[i - 1] : (Run){-1, 0, 0};
        assert(0 <= run.y && run.y < mask->height && 0 <= run.x0 && run.x0 < run.x1 && run.x1 <= mask->width);
        assert(before.y < run.y || (before.y == run.y && before.x1 < run.x0));
    }
}

static void finish(Mask *mask, Fault fault) {
    if (!fault) assert_sound(mask), check_edge_delta(mask), check_rle(mask), check_outlines(mask), check_patch(mask);
    if (!fault && mask->area) check_bitpack(mask), check_regions(mask);
    free(mask->runs);
}

/* Headers of every codec. zstd is not ours, so the blob's own bytes stand in for the plane. */
void blob(Bytes input) {
    Header header;
    Mask mask = {0};
    if (header_read(&header, input, MAX_PIXELS)) return;
    uint8_t *plane = malloc(header.plane_size);
    for (size_t i = 0; i < header.plane_size; i++) plane[i] = input.data[input.size - 1 - i % input.size];
    finish(&mask, blob_decode(&mask, &header, plane));
    free(plane);
}

void edges(Bytes input) {
    if (input.size < 4) return;
    Box crop = {1, 1, 2 + input.data[0] * (input.data[1] % 4 ? 1 : 2000), 2 + input.data[2] % 64};
    Header header = {EDGE_DELTA, 0, crop.y1, crop.x1, crop, {input.data + 3, input.size - 3}, 0};
    Mask mask = {0};
    finish(&mask, blob_decode(&mask, &header, NULL));
}

/* A frame, a radius, and then the bits of two masks. Each result is held to another, by what they mean. */
void morphology(Bytes input) {
    if (input.size < 5) return;
    const int32_t height = 1 + input.data[0] % 64, width = 1 + input.data[1] % 80;
    const double radius = input.data[2] == 255 ? MAX_RADIUS : input.data[2] / (input.data[3] % 2 ? 2.0 : 32.0);
    Mask all[8] = {{.height = height, .width = width}, {.height = height, .width = width}};
    Mask *a = all, *b = all + 1, *grown = all + 2, *closed = all + 3, *holes = all + 4, *filled = all + 5, *none = all + 6, *large = all + 7;
    for (size_t bit = 0; bit < 8 * (input.size - 4) && bit < 2u * height * width; bit++) {
        const int32_t y = (int32_t)(bit / width), x = (int32_t)(bit % width);
        if (input.data[4 + bit / 8] << bit % 8 & 128) assert(mask_append(all + y / height, y % height, x, x + 1));
    }
    mask_measure(a), mask_measure(b);
    double distance, sides, moments[3];
    assert(!mask_dilate(grown, a, radius) && !mask_erode(closed, grown, radius) && !mask_distance(&distance, a, b));
    assert(mask_overlap(closed, a) == a->area && mask_overlap(closed, grown) == closed->area);
    assert((mask_overlap(grown, b) > 0) == (distance <= radius));
    assert(!mask_holes(holes, a, INFINITY) && !mask_combine(filled, a, holes, EITHER) && !mask_holes(none, filled, INFINITY));
    assert(filled->area == a->area + holes->area && !none->area);
    assert(!mask_remove_small(large, a, radius) && mask_overlap(large, a) == large->area);
    mask_perimeter(&sides, a), mask_moments(moments, a);
    assert(!a->area || (sides * sides >= 16 * a->area && sides <= 4 * a->area && moments[0] >= 0 && moments[1] >= 0));
    for (size_t i = 0; i < sizeof all / sizeof *all; i++) assert_sound(all + i), free(all[i].runs);
}

/* Which pixels a side of a patch shows: from `start` on in steps of `step` sixteenths, and -1 outside the frame. */
static void fill_side(int64_t *sources, int32_t count, int start, int step, int32_t size) {
    for (int32_t at = 0; at < count; at++) {
        const int64_t source = start + at * step / 16;
        sources[at] = source >= 0 && source < size ? source : -1;
    }
}

/* A frame, a patch's size, corner, steps and mirroring, and then the bits of two masks. */
void patches(Bytes input) {
    if (input.size < 10) return;
    const uint8_t *head = input.data;
    const int32_t height = 1 + head[0] % 64, width = 1 + head[1] % 80;
    Mask masks[2] = {{.height = height, .width = width}, {.height = height, .width = width}}, cut[2];
    for (size_t bit = 0; bit < 8 * (input.size - 9) && bit < 2u * height * width; bit++) {
        const int32_t y = (int32_t)(bit / width), x = (int32_t)(bit % width);
        if (head[9 + bit / 8] << bit % 8 & 128) assert(mask_append(masks + y / height, y % height, x, x + 1));
    }
    mask_measure(masks), mask_measure(masks + 1);
    const int32_t down = 1 + head[2] % 48, across = 1 + head[3] % 48;
    int64_t *rows = malloc(down * sizeof *rows), *columns = malloc(across * sizeof *columns);
    fill_side(rows, down, head[4] % (height + 12) - 8, head[6] % 80, height);
    fill_side(columns, across, head[5] % (width + 12) - 8, head[7] % 80, width);
    const bool is_mirrored = head[8] % 2;
    assert(!masks_resample(cut, masks, 2, (Patch){rows, columns, down, across, is_mirrored}));
    for (int i = 0; i < 2; i++) {
        assert_sound(cut + i);
        for (int32_t at = 0; at < down * across; at++) {
            const int32_t y = at / across, x = at % across;
            assert(mask_contains(cut + i, is_mirrored ? across - 1 - x : x, y) == mask_contains(masks + i, columns[x], rows[y]));
        }
        free(cut[i].runs), free(masks[i].runs);
    }
    free(rows), free(columns);
}

void png(Bytes input) {
    if (input.size < 3) return;
    const int depth = 1 + input.data[1] % 4, size = depth > 2 ? 4 : depth;
    Labels labels = {.width = 1 + input.data[0] % 80};
    const size_t stride = labels.width * depth + 1;
    labels.height = (int32_t)larger((input.size - 2) / stride, 1);
    if (!labels_from_scanlines(&labels, (Bytes){input.data + 2, smaller(input.size - 2, stride * labels.height)}, depth, SIZE_MAX)) {
        Image image = {malloc((size_t)labels.height * labels.width * size), labels.height, labels.width, size};
        Mask masks[3] = {0};
        labels_paint(&labels, image);
        finish(masks, labels_split(masks, &labels, (int64_t[]){labels.spans[0].value}, 1));
        finish(masks + 1, labels_split_bits(masks + 1, &labels, (int64_t[]){input.data[1] / 4}, 1));
        masks[2] = (Mask){.height = labels.height, .width = labels.width};
        finish(masks + 2, mask_from_image(masks + 2, image, 0, 0));
        free(image.data);
    }
    free(labels.spans);
}

void rle(Bytes input) {
    if (input.size < 3) return;
    Mask mask = {.height = input.data[0], .width = input.data[1]};
    Buffer counts = {0};
    Bytes rest = {input.data + 3, input.size - 3};
    Fault fault = input.data[2] % 4 ? rle_parse(&counts, rest) : (buffer_append(&counts, rest.data, rest.size), NULL);
    if (!fault && input.data[2] % 2) { /* Few inputs would sum to the frame by chance. */
        uint64_t left = (uint64_t)mask.height * mask.width;
        for (size_t i = 0; i < counts.size / 8; i++) left -= ((uint64_t *)counts.data)[i];
        buffer_append(&counts, &left, sizeof left);
    }
    finish(&mask, fault ? fault : rle_to_mask(&mask, &counts));
    free(counts.data);
}

/* A frame, a rule, a number of paths, and then doubles. */
void shapes(Bytes input) {
    if (input.size < 4) return;
    const size_t count = (input.size - 4) / sizeof(Point), path_count = 1 + input.data[3] % 4;
    Point *points = malloc(count * sizeof(Point) + 1);
    memcpy(points, input.data + 4, count * sizeof(Point));
    Path paths[4];
    for (size_t i = 0; i < path_count; i++) paths[i] = (Path){points + i * (count / path_count), count / path_count};
    const Rule rule = input.data[2] % 3;
    Mask mask = {.height = input.data[0], .width = input.data[1]};
    finish(&mask, shape_draw(&mask, paths, rule == LINE ? 1 : path_count, rule, &(int64_t){MAX_PIXELS}));
    /* The same paths as one feature of a map, in two parts. */
    FeaturePath parts[4];
    for (size_t i = 0; i < path_count; i++) {
        const int64_t start = paths[i].points - points, ring = ring_is_clockwise(paths[i]) ? CLOCKWISE : ANTICLOCKWISE;
        parts[i] = (FeaturePath){0, i / 2, i == rule ? TRACE : ring, start, start + paths[i].count};
    }
    mask = (Mask){.height = input.data[0], .width = input.data[1]};
    finish(&mask, feature_draw(&mask, points, parts, paths[0].count ? path_count : 0, &(int64_t){MAX_PIXELS}));
    free(points);
}

/* A frame, and then JSON. */
void coco_text(Bytes input) {
    if (input.size < 2) return;
    Mask mask = {.height = input.data[0], .width = input.data[1]};
    Buffer out = {0};
    finish(&mask, draw_coco_object(&mask, &out, (Bytes){input.data + 2, input.size - 2}, &(int64_t){MAX_PIXELS}));
    free(out.data);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    TARGET((Bytes){data, size});
    return 0;
}
