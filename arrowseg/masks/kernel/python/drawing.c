/* Masks from nested lists of coordinates, and outlines from masks. */
#include "binding.h"

static const char WRONG_FORM[] = "wrong form";

/* Every shape of a batch. While they are read the points still move, so each path has only its count. */
typedef struct {
    Buffer points, paths, path_counts;
} Shapes;

static Fault read_number(double *number, PyObject *numbers, Py_ssize_t index) {
    PyObject *item = PySequence_GetItem(numbers, index);
    if (!item) return WRONG_FORM;
    *number = PyFloat_AsDouble(item);
    Py_DECREF(item);
    if (*number != -1 || !PyErr_Occurred()) return NULL;
    return PyErr_ExceptionMatches(PyExc_OverflowError) ? WILD_COORDINATE : WRONG_FORM;
}

static Fault read_point(Buffer *points, PyObject *numbers, Py_ssize_t first) {
    Point point;
    Fault fault = read_number(&point.x, numbers, first);
    if (!fault) fault = read_number(&point.y, numbers, first + 1);
    if (fault) return fault;
    return buffer_append(points, &point, sizeof point) ? NULL : OUT_OF_MEMORY;
}

static Fault read_pair(Buffer *points, PyObject *path, Py_ssize_t index) {
    PyObject *pair = PySequence_GetItem(path, index);
    Fault fault = pair && PySequence_Size(pair) == 2 ? read_point(points, pair, 0) : WRONG_FORM;
    Py_XDECREF(pair);
    return fault;
}

/* x, y, x, y, ... if it is flat, and otherwise pairs. */
static Fault read_path(Shapes *shapes, PyObject *path, bool is_flat) {
    const Py_ssize_t size = PySequence_Size(path), count = is_flat ? size / 2 : size;
    if (size < 0 || (is_flat && size % 2)) return WRONG_FORM;
    for (Py_ssize_t i = 0; i < count; i++) {
        Fault fault = is_flat ? read_point(&shapes->points, path, 2 * i) : read_pair(&shapes->points, path, i);
        if (fault) return fault;
    }
    return buffer_append(&shapes->paths, &(Path){.count = count}, sizeof(Path)) ? NULL : OUT_OF_MEMORY;
}

/* A line is one path, and a polygon a sequence of them. */
static Fault read_shape(Shapes *shapes, PyObject *shape, Rule rule) {
    const Py_ssize_t count = rule == LINE ? 1 : PySequence_Size(shape);
    if (count < 0) return WRONG_FORM;
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *path = rule == LINE ? Py_NewRef(shape) : PySequence_GetItem(shape, i);
        Fault fault = path ? read_path(shapes, path, rule == COCO_POLYGONS) : WRONG_FORM;
        Py_XDECREF(path);
        if (fault) return fault;
    }
    return buffer_append(&shapes->path_counts, &count, sizeof count) ? NULL : OUT_OF_MEMORY;
}

/* `*done` counts the shapes before the one at fault. */
static Fault read_shapes(Shapes *shapes, PyObject *given, Rule rule, size_t *done) {
    if (!buffer_reserve(&shapes->points, 0) || !buffer_reserve(&shapes->paths, 0)) return OUT_OF_MEMORY;
    for (*done = 0; *done < (size_t)PyTuple_Size(given); ++*done) {
        Fault fault = read_shape(shapes, PyTuple_GetItem(given, *done), rule);
        if (fault) return fault;
    }
    Path *paths = (Path *)shapes->paths.data;
    const Point *points = (const Point *)shapes->points.data;
    for (size_t i = 0; i < shapes->paths.size / sizeof *paths; points += paths[i++].count) paths[i].points = points;
    return NULL;
}

static Fault draw_shapes(Batch *batch, const Shapes *shapes, Mask frame, Rule rule, int64_t budget, size_t *done) {
    const Path *paths = (const Path *)shapes->paths.data;
    const Py_ssize_t *counts = (const Py_ssize_t *)shapes->path_counts.data;
    for (*done = 0; *done < batch->count; paths += counts[(*done)++]) {
        batch->masks[*done] = frame;
        Fault fault = shape_draw(batch->masks + *done, paths, counts[*done], rule, &budget);
        if (fault) return fault;
    }
    return NULL;
}

/* The index of a shape and its fault. What Python raised over a value of the wrong type says no more than that. */
static PyObject *refusal(size_t index, Fault fault) {
    if (fault == OUT_OF_MEMORY) return PyErr_NoMemory();
    if (PyErr_Occurred() && (!PyErr_ExceptionMatches(PyExc_Exception) || PyErr_ExceptionMatches(PyExc_MemoryError))) return NULL;
    PyErr_Clear();
    return Py_BuildValue("ns", (Py_ssize_t)index, fault);
}

static PyObject *draw(PyObject *module, PyObject *args) {
    PyObject *given;
    int rule;
    long long height, width, max_runs;
    if (!PyArg_ParseTuple(args, "O!iLLL", &PyTuple_Type, &given, &rule, &height, &width, &max_runs) || !check_sides(height, width)) return NULL;
    if (rule < COCO_POLYGONS || rule > LINE) return PyErr_Format(PyExc_ValueError, "there is no rule %d", rule);
    Batch *batch;
    PyObject *capsule = new_batch(&batch, PyTuple_Size(given));
    if (!capsule) return NULL;
    Shapes shapes = {0};
    size_t done = 0;
    Fault fault = read_shapes(&shapes, given, rule, &done);
    Py_BEGIN_ALLOW_THREADS
    if (!fault) fault = draw_shapes(batch, &shapes, (Mask){.height = (int32_t)height, .width = (int32_t)width}, rule, max_runs, &done);
    Py_END_ALLOW_THREADS
    free(shapes.points.data);
    free(shapes.paths.data);
    free(shapes.path_counts.data);
    if (!fault) return capsule;
    Py_DECREF(capsule);
    return refusal(done, fault);
}

enum { PATH_WORDS = sizeof(FeaturePath) / 8 };

static bool check_paths(Words numbers, Words words) {
    const FeaturePath *paths = words.items;
    for (size_t i = 0; i < words.count / PATH_WORDS; i++) {
        if (paths[i].start >= 0 && paths[i].start < paths[i].end && paths[i].end <= (int64_t)numbers.count / 2) continue;
        PyErr_SetString(PyExc_ValueError, "a path is not among the points");
        return false;
    }
    return true;
}

/* The index just past the paths of the feature that starts at `first`. */
static size_t feature_end(const FeaturePath *paths, size_t count, size_t first) {
    size_t end = first;
    while (end < count && paths[end].feature == paths[first].feature) end++;
    return end;
}

static PyObject *draw_features(PyObject *module, PyObject *args) {
    Words numbers, words;
    long long height, width, max_runs;
    if (!PyArg_ParseTuple(args, "O&O&LLL", to_words, &numbers, to_words, &words, &height, &width, &max_runs)) return NULL;
    if (!check_sides(height, width) || !check_paths(numbers, words)) return NULL;
    const FeaturePath *paths = words.items;
    const size_t count = words.count / PATH_WORDS;
    size_t features = 0, done = 0;
    for (size_t first = 0; first < count; first = feature_end(paths, count, first)) features++;
    Batch *batch;
    PyObject *capsule = new_batch(&batch, features);
    if (!capsule) return NULL;
    int64_t budget = larger(max_runs, 0);
    Fault fault = NULL;
    Py_BEGIN_ALLOW_THREADS
    for (size_t first = 0, end; first < count; first = end, done++) {
        end = feature_end(paths, count, first);
        batch->masks[done] = (Mask){.height = (int32_t)height, .width = (int32_t)width};
        if ((fault = feature_draw(batch->masks + done, numbers.items, paths + first, end - first, &budget))) break;
    }
    Py_END_ALLOW_THREADS
    if (!fault) return capsule;
    Py_DECREF(capsule);
    return refusal(done, fault);
}

/* A byte for each path. */
static PyObject *clockwise(PyObject *module, PyObject *args) {
    Words numbers, words;
    if (!PyArg_ParseTuple(args, "O&O&", to_words, &numbers, to_words, &words) || !check_paths(numbers, words)) return NULL;
    const FeaturePath *paths = words.items;
    const size_t count = words.count / PATH_WORDS;
    Buffer flags = {0};
    if (!buffer_reserve(&flags, count)) return PyErr_NoMemory();
    for (size_t i = 0; i < count; i++) {
        flags.data[flags.size++] = ring_is_clockwise((Path){(const Point *)numbers.items + paths[i].start, paths[i].end - paths[i].start});
    }
    return take_bytes(&flags, NULL, NULL);
}

/* Free the buffers and give a tuple of their contents. */
static PyObject *take_all(Buffer *buffers, size_t count, Fault fault) {
    PyObject *all = fault ? raise_fault(fault, "a mask") : PyTuple_New(count);
    for (size_t i = 0; i < count; i++) {
        PyObject *bytes = take_bytes(buffers + i, NULL, NULL);
        if (!bytes || PyTuple_SetItem(all, i, bytes) < 0) Py_CLEAR(all);
    }
    return all;
}

static PyObject *outlines(PyObject *module, PyObject *args) {
    Batch *batch;
    if (!PyArg_ParseTuple(args, "O&", to_batch, &batch)) return NULL;
    Outlines out = {0};
    Fault fault = NULL;
    Py_BEGIN_ALLOW_THREADS
    for (size_t i = 0; !fault && i < batch->count; i++) fault = outlines_add(&out, batch->masks + i);
    Py_END_ALLOW_THREADS
    return take_all((Buffer[]){out.points, out.ring_ends, out.polygon_ends, out.mask_ends}, 4, fault);
}

static PyObject *loops(PyObject *module, PyObject *args) {
    Batch *batch;
    Integers by_region;
    if (!PyArg_ParseTuple(args, "O&O&", to_batch, &batch, to_integers, &by_region)) return NULL;
    const bool sound = check_count(batch, by_region.count);
    Loops out = {0};
    Fault fault = NULL;
    Py_BEGIN_ALLOW_THREADS
    for (size_t i = 0; sound && !fault && i < batch->count; i++) fault = loops_add(&out, batch->masks + i, by_region.values[i]);
    Py_END_ALLOW_THREADS
    free(by_region.values);
    return sound ? take_all((Buffer[]){out.points, out.loop_ends, out.mask_ends, out.strays}, 4, fault) : NULL;
}

/* The text of each path. `ends` counts the points up to the end of each. */
static PyObject *share_texts(PyObject *module, PyObject *args) {
    Words numbers, ends;
    Point size;
    int digits;
    if (!PyArg_ParseTuple(args, "O&O&ddi", to_words, &numbers, to_words, &ends, &size.x, &size.y, &digits)) return NULL;
    if (digits < 1 || digits > 15) return PyErr_Format(PyExc_ValueError, "a share has 1 to 15 digits");
    Buffer text = {0};
    PyObject *texts = PyList_New(ends.count);
    int64_t start = 0;
    for (size_t i = 0; texts && i < ends.count; i++) {
        const int64_t end = ((const int64_t *)ends.items)[i];
        PyObject *own = NULL;
        text.size = 0;
        if (end < start || end > (int64_t)numbers.count / 2) PyErr_SetString(PyExc_ValueError, "the ends are out of order");
        else if (format_shares(&text, (Path){(const Point *)numbers.items + start, end - start}, size, digits)) PyErr_NoMemory();
        else own = PyBytes_FromStringAndSize((const char *)text.data, text.size);
        if (!own || PyList_SetItem(texts, i, own) < 0) Py_CLEAR(texts);
        start = end;
    }
    free(text.data);
    return texts;
}

PyMethodDef DRAWING_FUNCTIONS[] = {
    {"share_texts", share_texts, METH_VARARGS, NULL},
    {"draw", draw, METH_VARARGS, NULL},
    {"draw_features", draw_features, METH_VARARGS, NULL},
    {"clockwise", clockwise, METH_VARARGS, NULL},
    {"outlines", outlines, METH_VARARGS, NULL},
    {"loops", loops, METH_VARARGS, NULL},
    {0},
};
