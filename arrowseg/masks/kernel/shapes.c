/* A shape's mask, from the masks of its paths. */
#include "shapes.h"

const char WILD_COORDINATE[] = "wild coordinate";

/* Written so that NaN fails. */
static bool is_tame(Path path) {
    for (size_t i = 0; i < path.count; i++) {
        if (!(fabs(path.points[i].x) <= MAX_COORDINATE && fabs(path.points[i].y) <= MAX_COORDINATE)) return false;
    }
    return true;
}

static Fault draw_path(Mask *mask, Path path, Rule rule, int64_t *budget) {
    if (!is_tame(path)) return WILD_COORDINATE;
    if (!path.count) return NULL;
    if (rule == COCO_POLYGONS) return draw_coco_ring(mask, path, budget);
    return rule == RINGS ? draw_ring(mask, path, budget) : draw_line(mask, path, budget);
}

/* The union of the paths, or with `cut_out` the first less the others. Halving keeps the work at n log n runs. */
static Fault draw_paths(Mask *mask, const Path *paths, size_t count, Rule rule, bool cut_out, int64_t *budget) {
    if (count <= 1) return count ? draw_path(mask, *paths, rule, budget) : NULL;
    const size_t half = cut_out ? 1 : count / 2;
    Mask first = {.height = mask->height, .width = mask->width}, second = first;
    Fault fault = draw_paths(&first, paths, half, rule, false, budget);
    if (!fault) fault = draw_paths(&second, paths + half, count - half, rule, false, budget);
    if (!fault) fault = mask_combine(mask, &first, &second, cut_out ? FIRST_ALONE : EITHER);
    free(first.runs);
    free(second.runs);
    return fault;
}

Fault draw_coco_shape(Mask *mask, Mask *columns, const Path *paths, size_t count, int64_t *budget) {
    *columns = (Mask){.height = mask->width, .width = mask->height};
    const Fault fault = draw_paths(columns, paths, count, COCO_POLYGONS, false, budget);
    return fault ? fault : mask_transpose(mask, columns);
}

Fault shape_draw(Mask *mask, const Path *paths, size_t count, Rule rule, int64_t *budget) {
    Mask columns = {0};
    const Fault fault = rule == COCO_POLYGONS ? draw_coco_shape(mask, &columns, paths, count, budget)
                                              : draw_paths(mask, paths, count, rule, rule == RINGS, budget);
    free(columns.runs);
    return fault;
}
