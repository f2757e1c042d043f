/* Which boxes meet. A tree over one side's boxes keeps the work near the number of pairs, however their sizes differ. */
#include "kernel.h"

enum { LEAF_BOXES = 8 };

/* A node has the bounds of some neighbours in the list. Those of its halves are at twice its number, and the next. */
typedef struct {
    const Extent *boxes;
    Extent *nodes;
} Tree;

static inline bool meet(const Extent *a, const Extent *b) {
    bool meets = true;
    for (int axis = 0; axis < AXES; axis++) meets &= (a->low[axis] < b->high[axis]) & (b->low[axis] < a->high[axis]);
    return meets;
}

static void enclose(Extent *bounds, const Extent *box) {
    for (int axis = 0; axis < AXES; axis++) {
        if (box->low[axis] < bounds->low[axis]) bounds->low[axis] = box->low[axis];
        if (box->high[axis] > bounds->high[axis]) bounds->high[axis] = box->high[axis];
    }
}

static const Extent *build(Tree tree, size_t node, size_t first, size_t count) {
    Extent bounds = {{INFINITY, INFINITY, INFINITY}, {-INFINITY, -INFINITY, -INFINITY}};
    for (size_t i = 0; count <= LEAF_BOXES && i < count; i++) enclose(&bounds, tree.boxes + first + i);
    if (count > LEAF_BOXES) {
        enclose(&bounds, build(tree, 2 * node, first, count / 2));
        enclose(&bounds, build(tree, 2 * node + 1, first + count / 2, count - count / 2));
    }
    return memcpy(tree.nodes + node, &bounds, sizeof bounds);
}

static bool search(Buffer *pairs, const Extent *box, size_t number, Tree tree, size_t node, size_t first, size_t count) {
    if (!meet(box, tree.nodes + node)) return true;
    if (count > LEAF_BOXES) {
        return search(pairs, box, number, tree, 2 * node, first, count / 2) &&
               search(pairs, box, number, tree, 2 * node + 1, first + count / 2, count - count / 2);
    }
    for (size_t i = first; i < first + count; i++) {
        if (meet(box, tree.boxes + i) && !buffer_append(pairs, (int64_t[]){number, i}, 2 * sizeof(int64_t))) return false;
    }
    return true;
}

/* Two int64 for each pair, in order. It stops after the box of `first` that brings the pairs to `enough`.
 * It is quick if neighbours in `second` lie near each other. */
Fault boxes_meeting(Buffer *pairs, const Extent *first, size_t first_count, const Extent *second, size_t second_count, size_t enough) {
    const Tree tree = {second, malloc((4 * second_count / LEAF_BOXES + 2) * sizeof(Extent))};
    bool room = tree.nodes && build(tree, 1, 0, second_count);
    for (size_t i = 0; room && i < first_count && pairs->size / (2 * sizeof(int64_t)) < enough; i++) {
        room = search(pairs, first + i, i, tree, 1, 0, second_count);
    }
    free(tree.nodes);
    return room ? NULL : OUT_OF_MEMORY;
}
