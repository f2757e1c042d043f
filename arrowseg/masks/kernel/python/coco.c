/* Masks from COCO's run-length counts and objects, and back to counts. */
#include "binding.h"

static const char RLE[] = "a run-length encoding";

/* (height, width, counts, whether the counts are COCO's text rather than int64 values) */
static bool read_rle(Mask *mask, PyObject *rle, Buffer *counts) {
    long long height, width;
    const char *data;
    Py_ssize_t size;
    int is_text;
    if (!PyTuple_Check(rle)) return PyErr_Format(PyExc_TypeError, "an RLE is a tuple");
    if (!PyArg_ParseTuple(rle, "LLy#p", &height, &width, &data, &size, &is_text) || !check_sides(height, width)) return false;
    *mask = (Mask){.height = (int32_t)height, .width = (int32_t)width};
    Fault fault;
    Py_BEGIN_ALLOW_THREADS
    counts->size = 0;
    if (is_text) fault = rle_parse(counts, (Bytes){(const uint8_t *)data, size});
    else fault = buffer_append(counts, data, size) ? NULL : OUT_OF_MEMORY;
    if (!fault) fault = rle_to_mask(mask, counts);
    Py_END_ALLOW_THREADS
    return !fault || raise_fault(fault, RLE);
}

static PyObject *from_rle(PyObject *module, PyObject *args) {
    PyObject *rles;
    if (!PyArg_ParseTuple(args, "O!", &PyTuple_Type, &rles)) return NULL;
    Batch *batch;
    Buffer counts = {0};
    PyObject *capsule = new_batch(&batch, PyTuple_Size(rles));
    for (size_t i = 0; capsule && i < batch->count; i++) {
        if (!read_rle(batch->masks + i, PyTuple_GetItem(rles, i), &counts)) Py_CLEAR(capsule);
    }
    free(counts.data);
    return capsule;
}

static PyObject *rle_counts(PyObject *module, PyObject *args) {
    Batch *batch;
    long long row;
    if (!PyArg_ParseTuple(args, "O&L", to_batch, &batch, &row) || !check_rows((Integers){&(int64_t){row}, 1}, batch->count, 0)) return NULL;
    Buffer counts = {0};
    Fault fault;
    Py_BEGIN_ALLOW_THREADS
    fault = rle_from_mask(&counts, batch->masks + row);
    Py_END_ALLOW_THREADS
    return take_bytes(&counts, fault, RLE);
}

/* Every mask's string, each followed by a space, which no string contains. */
static Fault write_strings(Buffer *out, const Batch *batch) {
    Buffer counts = {0}, text = {0};
    Fault fault = NULL;
    for (size_t i = 0; !fault && i < batch->count; i++) {
        if ((fault = rle_from_mask(&counts, batch->masks + i)) || (fault = rle_format(&text, &counts))) break;
        if (!buffer_append(out, text.data, text.size) || !buffer_append(out, " ", 1)) fault = OUT_OF_MEMORY;
    }
    free(counts.data);
    free(text.data);
    return fault;
}

static PyObject *rle_strings(PyObject *module, PyObject *args) {
    Batch *batch;
    if (!PyArg_ParseTuple(args, "O&", to_batch, &batch)) return NULL;
    Buffer text = {0};
    Fault fault;
    Py_BEGIN_ALLOW_THREADS
    fault = write_strings(&text, batch);
    Py_END_ALLOW_THREADS
    PyObject *strings = fault ? raise_fault(fault, RLE) : PyList_New(batch->count);
    const char *start = (char *)text.data;
    for (size_t i = 0; strings && i < batch->count; i++) {
        const char *end = memchr(start, ' ', (char *)text.data + text.size - start);
        PyObject *string = PyUnicode_DecodeASCII(start, end - start, NULL);
        if (!string || PyList_SetItem(strings, i, string) < 0) Py_CLEAR(strings);
        start = end + 1;
    }
    free(text.data);
    return strings;
}

/* The objects go to `out` as one list. */
static Fault draw_each_object(Batch *batch, Buffer *out, const Bytes *objects, int64_t budget) {
    Fault fault = buffer_append(out, "[", 1) ? NULL : OUT_OF_MEMORY;
    for (size_t i = 0; !fault && i < batch->count; i++) {
        fault = i && !buffer_append(out, ",", 1) ? OUT_OF_MEMORY : draw_coco_object(batch->masks + i, out, objects[i], &budget);
    }
    return fault || buffer_append(out, "]", 1) ? fault : OUT_OF_MEMORY;
}

/* `sizes` has the height and the width of each object's frame. */
static PyObject *draw_objects(PyObject *module, PyObject *args) {
    Blobs objects;
    Words sizes;
    long long max_runs;
    if (!PyArg_ParseTuple(args, "O&O&L", to_blobs, &objects, to_words, &sizes, &max_runs)) return NULL;
    Batch *batch;
    PyObject *capsule = new_batch(&batch, objects.count);
    if (capsule && !check_count(batch, sizes.count / 2)) Py_CLEAR(capsule);
    for (size_t i = 0; capsule && i < batch->count; i++) {
        const int64_t *size = (const int64_t *)sizes.items + 2 * i;
        if (check_sides(size[0], size[1])) batch->masks[i] = (Mask){.height = (int32_t)size[0], .width = (int32_t)size[1]};
        else Py_CLEAR(capsule);
    }
    Buffer out = {0};
    Fault fault = NULL;
    Py_BEGIN_ALLOW_THREADS
    if (capsule) fault = draw_each_object(batch, &out, objects.items, larger(max_runs, 0));
    Py_END_ALLOW_THREADS
    release_blobs(&objects);
    PyObject *json = take_bytes(&out, fault, "an object");
    if (json) return Py_BuildValue("NN", capsule, json);
    Py_XDECREF(capsule);
    return NULL;
}

PyMethodDef RLE_FUNCTIONS[] = {
    {"draw_objects", draw_objects, METH_VARARGS, NULL},
    {"from_rle", from_rle, METH_VARARGS, NULL},
    {"rle_counts", rle_counts, METH_VARARGS, NULL},
    {"rle_strings", rle_strings, METH_VARARGS, NULL},
    {0},
};
