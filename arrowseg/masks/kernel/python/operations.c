/* The algebra of masks, over rows of batches. */
#include "binding.h"

static const char MASK[] = "a mask";

static bool check_pairs(const Batch *first, const Batch *second) {
    bool sound = check_count(first, second->count);
    for (size_t i = 0; sound && i < first->count; i++) {
        sound = check_same_frame(first->masks + i, second->masks[i].height, second->masks[i].width);
    }
    return sound;
}

/* A bytearray for results, which the caller fills. */
static PyObject *new_results(void *address, size_t size) {
    PyObject *results = PyByteArray_FromStringAndSize(NULL, size);
    if (results) *(void **)address = PyByteArray_AsString(results);
    return results;
}

static PyObject *overlaps(PyObject *module, PyObject *args) {
    Batch *first, *second;
    if (!PyArg_ParseTuple(args, "O&O&", to_batch, &first, to_batch, &second) || !check_pairs(first, second)) return NULL;
    int64_t *areas;
    PyObject *results = new_results(&areas, first->count * sizeof *areas);
    Py_BEGIN_ALLOW_THREADS
    for (size_t i = 0; results && i < first->count; i++) areas[i] = mask_overlap(first->masks + i, second->masks + i);
    Py_END_ALLOW_THREADS
    return results;
}

static PyObject *combine(PyObject *module, PyObject *args) {
    Batch *first, *second, *batch;
    int truth_table;
    if (!PyArg_ParseTuple(args, "O&O&i", to_batch, &first, to_batch, &second, &truth_table) || !check_pairs(first, second)) return NULL;
    PyObject *capsule = new_batch(&batch, first->count);
    Fault fault = NULL;
    Py_BEGIN_ALLOW_THREADS
    for (size_t i = 0; capsule && !fault && i < batch->count; i++) {
        fault = mask_combine(batch->masks + i, first->masks + i, second->masks + i, truth_table & EITHER);
    }
    Py_END_ALLOW_THREADS
    return finish_capsule(capsule, fault, MASK);
}

/* The masks of a tuple of batches, one after another. */
static bool list_masks(Buffer *masks, PyObject *sources) {
    for (Py_ssize_t i = 0; i < PyTuple_Size(sources); i++) {
        Batch *source;
        if (!to_batch(PyTuple_GetItem(sources, i), &source)) return false;
        if (!buffer_append(masks, source->masks, source->count * sizeof(Mask))) return PyErr_NoMemory();
    }
    return true;
}

/* A batch of some rows of those masks, which borrows their runs. */
static PyObject *gather(PyObject *module, PyObject *args) {
    PyObject *sources, *capsule = NULL;
    Integers rows;
    if (!PyArg_ParseTuple(args, "O!O&", &PyTuple_Type, &sources, to_integers, &rows)) return NULL;
    Buffer masks = {0};
    Batch *batch;
    if (list_masks(&masks, sources) && check_rows(rows, masks.size / sizeof(Mask), 0) && (capsule = new_batch(&batch, rows.count))) {
        batch->owner = Py_NewRef(sources);
        for (size_t i = 0; i < rows.count; i++) batch->masks[i] = ((const Mask *)masks.data)[rows.values[i]];
    }
    free(masks.data);
    free(rows.values);
    return capsule;
}

static bool check_groups(const Batch *batch, Integers sizes) {
    size_t first = 0;
    for (size_t group = 0; group < sizes.count; first += sizes.values[group++]) {
        if (sizes.values[group] < 1 || (uint64_t)sizes.values[group] > batch->count - first) {
            return PyErr_Format(PyExc_ValueError, "group %zu is empty, or runs past the last mask", group);
        }
        const Mask *masks = batch->masks + first;
        for (int64_t i = 1; i < sizes.values[group]; i++) {
            if (!check_same_frame(masks + i, masks->height, masks->width)) return false;
        }
    }
    return true;
}

/* The union of each group of neighbouring masks. */
static PyObject *unite(PyObject *module, PyObject *args) {
    Batch *batch, *united;
    Integers sizes;
    if (!PyArg_ParseTuple(args, "O&O&", to_batch, &batch, to_integers, &sizes)) return NULL;
    PyObject *capsule = check_groups(batch, sizes) ? new_batch(&united, sizes.count) : NULL;
    Fault fault = NULL;
    Py_BEGIN_ALLOW_THREADS
    for (size_t group = 0, first = 0; capsule && !fault && group < sizes.count; first += sizes.values[group++]) {
        fault = mask_union(united->masks + group, batch->masks + first, sizes.values[group]);
    }
    Py_END_ALLOW_THREADS
    free(sizes.values);
    return finish_capsule(capsule, fault, MASK);
}

/* The number of each run's region, for all the masks in a row, and how many regions each has. */
static size_t number_regions(size_t *regions, int64_t *counts, const Batch *batch, const int64_t *diagonals) {
    size_t total = 0;
    for (size_t i = 0; i < batch->count; regions += batch->masks[i++].count) {
        total += counts[i] = mask_regions(regions, batch->masks + i, diagonals[i]);
    }
    return total;
}

/* The regions of all the masks in one batch, and how many each has. */
static PyObject *components(PyObject *module, PyObject *args) {
    Batch *batch, *parts;
    Words diagonals;
    if (!PyArg_ParseTuple(args, "O&O&", to_batch, &batch, to_words, &diagonals) || !check_count(batch, diagonals.count)) return NULL;
    size_t runs = 1, total;
    for (size_t i = 0; i < batch->count; i++) runs += batch->masks[i].count;
    int64_t *counts = NULL;
    size_t *regions = malloc(runs * sizeof *regions);
    PyObject *results = regions ? new_results(&counts, batch->count * sizeof *counts) : PyErr_NoMemory();
    Py_BEGIN_ALLOW_THREADS
    total = results ? number_regions(regions, counts, batch, diagonals.items) : 0;
    Py_END_ALLOW_THREADS
    PyObject *capsule = results ? new_batch(&parts, total) : NULL;
    Fault fault = NULL;
    Py_BEGIN_ALLOW_THREADS
    for (size_t i = 0, part = 0, run = 0; capsule && !fault && i < batch->count; part += counts[i], run += batch->masks[i++].count) {
        fault = mask_scatter(parts->masks + part, counts[i], batch->masks + i, regions + run);
    }
    Py_END_ALLOW_THREADS
    free(regions);
    if ((capsule = finish_capsule(capsule, fault, MASK))) return Py_BuildValue("NN", capsule, results);
    Py_XDECREF(results);
    return NULL;
}

/* How many 8-connected regions each mask has. */
static PyObject *count_regions(PyObject *module, PyObject *args) {
    Batch *batch;
    if (!PyArg_ParseTuple(args, "O&", to_batch, &batch)) return NULL;
    size_t most = 1;
    for (size_t i = 0; i < batch->count; i++) most = larger(most, batch->masks[i].count);
    int64_t *counts = NULL;
    size_t *regions = malloc(most * sizeof *regions);
    PyObject *results = regions ? new_results(&counts, batch->count * sizeof *counts) : PyErr_NoMemory();
    Py_BEGIN_ALLOW_THREADS
    for (size_t i = 0; results && i < batch->count; i++) counts[i] = mask_regions(regions, batch->masks + i, true);
    Py_END_ALLOW_THREADS
    free(regions);
    return results;
}

/* A grid of pixel counts for each group. There are no more groups than masks. */
static PyObject *spread(PyObject *module, PyObject *args) {
    Batch *batch;
    Words words;
    if (!PyArg_ParseTuple(args, "O&O&", to_batch, &batch, to_words, &words) || !check_count(batch, words.count)) return NULL;
    const Integers groups = {(int64_t *)words.items, words.count};
    if (!check_rows(groups, batch->count, 0)) return NULL;
    int64_t *cells = NULL, count = 0;
    for (size_t i = 0; i < groups.count; i++) count = larger(count, groups.values[i] + 1);
    const size_t size = count * GRID * GRID * sizeof *cells;
    PyObject *results = new_results(&cells, size);
    Py_BEGIN_ALLOW_THREADS
    if (results) memset(cells, 0, size);
    for (size_t i = 0; results && i < batch->count; i++) mask_spread(cells + groups.values[i] * GRID * GRID, batch->masks + i);
    Py_END_ALLOW_THREADS
    return results;
}

/* A new mask from each mask and its own double, which is from 0 to `most`. */
static PyObject *remake(PyObject *args, Fault (*make)(Mask *, const Mask *, double), double most) {
    Batch *batch, *made;
    Words words;
    if (!PyArg_ParseTuple(args, "O&O&", to_batch, &batch, to_words, &words) || !check_count(batch, words.count)) return NULL;
    const double *amounts = words.items;
    for (size_t i = 0; i < words.count; i++) {
        if (!(amounts[i] >= 0 && amounts[i] <= most)) return PyErr_Format(PyExc_ValueError, "amount %zu is out of range", i);
    }
    PyObject *capsule = new_batch(&made, batch->count);
    Fault fault = NULL;
    Py_BEGIN_ALLOW_THREADS
    for (size_t i = 0; capsule && !fault && i < batch->count; i++) fault = make(made->masks + i, batch->masks + i, amounts[i]);
    Py_END_ALLOW_THREADS
    return finish_capsule(capsule, fault, MASK);
}

static PyObject *dilate(PyObject *module, PyObject *args) { return remake(args, mask_dilate, MAX_RADIUS); }
static PyObject *erode(PyObject *module, PyObject *args) { return remake(args, mask_erode, MAX_RADIUS); }
static PyObject *holes(PyObject *module, PyObject *args) { return remake(args, mask_holes, INFINITY); }
static PyObject *remove_small(PyObject *module, PyObject *args) { return remake(args, mask_remove_small, INFINITY); }

static PyObject *distances(PyObject *module, PyObject *args) {
    Batch *first, *second;
    if (!PyArg_ParseTuple(args, "O&O&", to_batch, &first, to_batch, &second) || !check_pairs(first, second)) return NULL;
    double *found;
    PyObject *results = new_results(&found, first->count * sizeof *found);
    Fault fault = NULL;
    Py_BEGIN_ALLOW_THREADS
    for (size_t i = 0; results && !fault && i < first->count; i++) fault = mask_distance(found + i, first->masks + i, second->masks + i);
    Py_END_ALLOW_THREADS
    return finish_capsule(results, fault, MASK);
}

static PyObject *contains(PyObject *module, PyObject *args) {
    Batch *batch;
    Integers xs, ys;
    if (!PyArg_ParseTuple(args, "O&O&O&", to_batch, &batch, to_integers, &xs, to_integers, &ys)) return NULL;
    bool *flags;
    PyObject *results = check_count(batch, xs.count) && check_count(batch, ys.count) ? new_results(&flags, batch->count) : NULL;
    for (size_t i = 0; results && i < batch->count; i++) flags[i] = mask_contains(batch->masks + i, xs.values[i], ys.values[i]);
    free(xs.values);
    free(ys.values);
    return results;
}

/* For each mask, the `count` doubles that `measure` writes. */
static PyObject *measure_each(PyObject *args, void (*measure)(double *, const Mask *), size_t count) {
    Batch *batch;
    if (!PyArg_ParseTuple(args, "O&", to_batch, &batch)) return NULL;
    double *numbers;
    PyObject *results = new_results(&numbers, batch->count * count * sizeof *numbers);
    Py_BEGIN_ALLOW_THREADS
    for (size_t i = 0; results && i < batch->count; i++) measure(numbers + count * i, batch->masks + i);
    Py_END_ALLOW_THREADS
    return results;
}

static PyObject *centroids(PyObject *module, PyObject *args) { return measure_each(args, mask_centroid, 2); }
static PyObject *perimeters(PyObject *module, PyObject *args) { return measure_each(args, mask_perimeter, 1); }
static PyObject *moments(PyObject *module, PyObject *args) { return measure_each(args, mask_moments, 3); }

static PyObject *summarise(PyObject *module, PyObject *args) {
    Batch *batch;
    Pixels values;
    if (!PyArg_ParseTuple(args, "O&O&", to_batch, &batch, to_wide_pixels, &values)) return NULL;
    const Image image = values.image;
    bool sound = (image.depth != 4 && (uintptr_t)image.data % image.depth == 0) ||
                 PyErr_Format(PyExc_TypeError, "expected an aligned array of uint8, uint16 or float64");
    for (size_t i = 0; sound && i < batch->count; i++) sound = check_same_frame(batch->masks + i, image.height, image.width);
    Summary *summaries;
    PyObject *results = sound ? new_results(&summaries, batch->count * sizeof *summaries) : NULL;
    Py_BEGIN_ALLOW_THREADS
    for (size_t i = 0; results && i < batch->count; i++) summaries[i] = mask_summarise(batch->masks + i, image);
    Py_END_ALLOW_THREADS
    PyBuffer_Release(&values.view);
    return results;
}

static PyObject *list_runs(PyObject *module, PyObject *args) {
    Batch *batch;
    long long row;
    if (!PyArg_ParseTuple(args, "O&L", to_batch, &batch, &row) || !check_rows((Integers){&(int64_t){row}, 1}, batch->count, 0)) return NULL;
    const Mask *mask = batch->masks + row;
    return PyByteArray_FromStringAndSize((const char *)mask->runs, mask->count * sizeof(Run));
}

/* Whether the numbers that are not -1 lie together, never fall, and could be a frame's. */
static bool is_in_order(Words table) {
    const int64_t *sources = table.items;
    size_t at = 0;
    while (at < table.count && sources[at] == -1) at++;
    for (int64_t least = 0; at < table.count && sources[at] >= least && sources[at] < MAX_SIDE;) least = sources[at++];
    while (at < table.count && sources[at] == -1) at++;
    return at == table.count;
}

static PyObject *resample(PyObject *module, PyObject *args) {
    Batch *batch, *patches;
    Words rows, columns;
    int is_mirrored;
    if (!PyArg_ParseTuple(args, "O&O&O&p", to_batch, &batch, to_words, &rows, to_words, &columns, &is_mirrored)) return NULL;
    if (!check_sides(rows.count, columns.count)) return NULL;
    if (!is_in_order(rows) || !is_in_order(columns)) return PyErr_Format(PyExc_ValueError, "the rows or columns are out of order");
    const Patch patch = {rows.items, columns.items, (int32_t)rows.count, (int32_t)columns.count, is_mirrored};
    PyObject *capsule = new_batch(&patches, batch->count);
    Fault fault = NULL;
    Py_BEGIN_ALLOW_THREADS
    if (capsule) fault = masks_resample(patches->masks, batch->masks, batch->count, patch);
    Py_END_ALLOW_THREADS
    return finish_capsule(capsule, fault, MASK);
}

PyMethodDef ALGEBRA_FUNCTIONS[] = {
    {"resample", resample, METH_VARARGS, NULL},
    {"overlaps", overlaps, METH_VARARGS, NULL},
    {"combine", combine, METH_VARARGS, NULL},
    {"gather", gather, METH_VARARGS, NULL},
    {"unite", unite, METH_VARARGS, NULL},
    {"components", components, METH_VARARGS, NULL},
    {"count_regions", count_regions, METH_VARARGS, NULL},
    {"spread", spread, METH_VARARGS, NULL},
    {"contains", contains, METH_VARARGS, NULL},
    {"centroids", centroids, METH_VARARGS, NULL},
    {"dilate", dilate, METH_VARARGS, NULL},
    {"erode", erode, METH_VARARGS, NULL},
    {"holes", holes, METH_VARARGS, NULL},
    {"remove_small", remove_small, METH_VARARGS, NULL},
    {"distances", distances, METH_VARARGS, NULL},
    {"perimeters", perimeters, METH_VARARGS, NULL},
    {"moments", moments, METH_VARARGS, NULL},
    {"summarise", summarise, METH_VARARGS, NULL},
    {"list_runs", list_runs, METH_VARARGS, NULL},
    {0},
};
