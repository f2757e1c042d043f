/* From Python objects to checked C values, and from results and faults back. */
#include "binding.h"

static const char BATCH[] = "arrowseg.masks.batch";

PyObject *raise_error(const char *class_name, const char *format, ...) {
    PyObject *errors = PyImport_ImportModule("arrowseg.diagnostics.errors");
    PyObject *type = errors ? PyObject_GetAttrString(errors, class_name) : NULL;
    if (type) {
        va_list values;
        va_start(values, format);
        PyErr_FormatV(type, format, values);
        va_end(values);
    }
    Py_XDECREF(type);
    Py_XDECREF(errors);
    return NULL;
}

/* limits.py words this refusal. */
static PyObject *refuse_runs(void) {
    PyObject *limits = PyImport_ImportModule("arrowseg.diagnostics.limits");
    PyObject *message = limits ? PyObject_CallMethod(limits, "too_many_runs", "s", "its rows hold more runs of equal pixels") : NULL;
    if (message) raise_error("DataError", "%U", message);
    Py_XDECREF(message);
    Py_XDECREF(limits);
    return NULL;
}

PyObject *raise_fault(Fault fault, const char *subject) {
    if (fault == OUT_OF_MEMORY) return PyErr_NoMemory();
    if (fault == PAST_RUN_LIMIT) return refuse_runs();
    return raise_error("DataError", "%s is damaged: %s. Restore it from its source.", subject, fault);
}

static void free_batch(PyObject *capsule) {
    Batch *batch = PyCapsule_GetPointer(capsule, BATCH);
    for (size_t i = 0; !batch->owner && i < batch->count; i++) free(batch->masks[i].runs);
    Py_XDECREF(batch->owner);
    free(batch);
}

/* A capsule that owns `count` zeroed masks. */
PyObject *new_batch(Batch **batch, size_t count) {
    if (count > (PTRDIFF_MAX - sizeof(Batch)) / sizeof(Mask)) return PyErr_NoMemory();
    if (!(*batch = calloc(1, sizeof(Batch) + count * sizeof(Mask)))) return PyErr_NoMemory();
    (*batch)->count = count;
    PyObject *capsule = PyCapsule_New(*batch, BATCH, free_batch);
    if (!capsule) free(*batch);
    return capsule;
}

/* The capsule, unless there was a fault or an exception while it was being filled. */
PyObject *finish_capsule(PyObject *capsule, Fault fault, const char *subject) {
    if (!fault && !PyErr_Occurred()) return capsule;
    Py_XDECREF(capsule);
    return fault ? raise_fault(fault, subject) : NULL;
}

/* Free a buffer and give its content as a bytearray, which NumPy can wrap as a writable array. */
PyObject *take_bytes(Buffer *buffer, Fault fault, const char *subject) {
    PyObject *result = NULL;
    if (fault) raise_fault(fault, subject);
    else if (!PyErr_Occurred()) result = PyByteArray_FromStringAndSize((char *)buffer->data, buffer->size);
    free(buffer->data);
    return result;
}

bool check_sides(int64_t height, int64_t width) {
    if (height >= 0 && width >= 0 && height <= MAX_SIDE && width <= MAX_SIDE) return true;
    return raise_error("DataError", "a frame cannot be %lld x %lld pixels: each side is from 0 to 2^30.",
                       (long long)width, (long long)height);
}

bool check_count(const Batch *batch, size_t count) {
    return batch->count == count || raise_error("UsageError", "%zu masks cannot be paired with %zu values.", batch->count, count);
}

bool check_rows(Integers rows, size_t count, int64_t lowest) {
    for (size_t i = 0; i < rows.count; i++) {
        if (rows.values[i] < lowest || rows.values[i] >= (int64_t)count) {
            return PyErr_Format(PyExc_IndexError, "there is no mask %lld among %zu", (long long)rows.values[i], count);
        }
    }
    return true;
}

bool check_same_frame(const Mask *mask, int32_t height, int32_t width) {
    if (mask->height == height && mask->width == width) return true;
    return raise_error("DataError", "frame sizes differ: %d x %d pixels, and %d x %d. "
                       "Use masks of one sample together, or resize them first.", mask->width, mask->height, width, height);
}

int to_batch(PyObject *object, void *batch) { return (*(Batch **)batch = PyCapsule_GetPointer(object, BATCH)) != NULL; }

int to_words(PyObject *object, void *words) {
    char *data;
    Py_ssize_t size;
    if (PyBytes_AsStringAndSize(object, &data, &size) < 0) return 0;
    *(Words *)words = (Words){data, size / 8};
    return 1;
}

/* Each converter below is called again with NULL if a later argument turns out wrong. */

int to_integers(PyObject *object, void *address) {
    Integers *integers = address;
    if (!object) {
        free(integers->values);
        return 0;
    }
    PyObject *items = PySequence_Tuple(object);
    if (!items) return 0;
    integers->count = PyTuple_Size(items);
    if (!(integers->values = malloc((integers->count + 1) * sizeof(int64_t)))) PyErr_NoMemory();
    for (size_t i = 0; integers->values && i < integers->count; i++) {
        integers->values[i] = PyLong_AsLongLong(PyTuple_GetItem(items, i));
        if (integers->values[i] == -1 && PyErr_Occurred()) break;
    }
    Py_DECREF(items);
    return PyErr_Occurred() ? to_integers(NULL, address) : Py_CLEANUP_SUPPORTED;
}

static int view_image(PyObject *object, Pixels *pixels, int flags, int deepest) {
    Py_buffer *view = &pixels->view;
    if (!object) {
        PyBuffer_Release(view);
        return 0;
    }
    if (PyObject_GetBuffer(object, view, flags) < 0) return 0;
    Py_ssize_t depth = view->itemsize;
    if (view->ndim != 2 || depth < 1 || depth > deepest || depth & (depth - 1)) {
        PyErr_SetString(PyExc_TypeError, "expected a 2-D array of unsigned integers");
    } else if (check_sides(view->shape[0], view->shape[1])) {
        pixels->image = (Image){view->buf, (int32_t)view->shape[0], (int32_t)view->shape[1], (int)depth};
        return Py_CLEANUP_SUPPORTED;
    }
    return view_image(NULL, pixels, flags, deepest);
}

int to_pixels(PyObject *object, void *pixels) { return view_image(object, pixels, PyBUF_ND, 4); }
int to_wide_pixels(PyObject *object, void *pixels) { return view_image(object, pixels, PyBUF_ND, 8); }
int to_canvas(PyObject *object, void *pixels) { return view_image(object, pixels, PyBUF_ND | PyBUF_WRITABLE, 8); }

void release_blobs(Blobs *blobs) {
    free(blobs->items);
    PyBuffer_Release(&blobs->data);
}

static bool slice_blobs(Blobs *blobs, const Py_buffer *offsets, Py_ssize_t width, Py_ssize_t first, Py_ssize_t count) {
    if ((width != 4 && width != 8) || first < 0 || count < 0 || (count && count >= offsets->len / width - first)) {
        return raise_fault("it has too few offsets", "an Arrow array");
    }
    if (!(blobs->items = malloc((count + 1) * sizeof(Bytes)))) return PyErr_NoMemory();
    for (blobs->count = 0; blobs->count < (size_t)count; blobs->count++) {
        const char *at = (const char *)offsets->buf + (first + blobs->count) * width;
        uint64_t start = 0, end = 0;
        memcpy(&start, at, width);
        memcpy(&end, at + width, width);
        if (start > end || end > (uint64_t)blobs->data.len) return raise_fault("an offset lies outside it", "an Arrow array");
        blobs->items[blobs->count] = (Bytes){(const uint8_t *)blobs->data.buf + start, end - start};
    }
    return true;
}

/* Arrow's binary layout: (data, offsets, bytes per offset, index of the first blob, number of blobs). */
int to_blobs(PyObject *object, void *address) {
    Blobs *blobs = address;
    Py_buffer offsets;
    Py_ssize_t width, first, count;
    if (object) {
        blobs->items = NULL;
        if (!PyArg_Parse(object, "(y*y*nnn)", &blobs->data, &offsets, &width, &first, &count)) return 0;
        bool sound = slice_blobs(blobs, &offsets, width, first, count);
        PyBuffer_Release(&offsets);
        if (sound) return Py_CLEANUP_SUPPORTED;
    }
    release_blobs(blobs);
    return 0;
}
