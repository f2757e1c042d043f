/* Label images. */
#include "binding.h"

static const char LABELS[] = "arrowseg.masks.labels", IMAGE[] = "the label image";

static void free_labels(PyObject *capsule) {
    Labels *labels = PyCapsule_GetPointer(capsule, LABELS);
    free(labels->spans);
    free(labels);
}

static PyObject *new_labels(Labels **labels) {
    if (!(*labels = calloc(1, sizeof(Labels)))) return PyErr_NoMemory();
    PyObject *capsule = PyCapsule_New(*labels, LABELS, free_labels);
    if (!capsule) free(*labels);
    return capsule;
}

static int to_labels(PyObject *object, void *labels) {
    return (*(Labels **)labels = PyCapsule_GetPointer(object, LABELS)) != NULL;
}

static PyObject *read_scanlines(PyObject *module, PyObject *args) {
    Py_buffer lines;
    long long height, width, max_runs;
    int depth;
    if (!PyArg_ParseTuple(args, "y*LLiL", &lines, &height, &width, &depth, &max_runs)) return NULL;
    Labels *labels;
    PyObject *capsule = check_sides(height, width) ? new_labels(&labels) : NULL;
    Fault fault = capsule && !(height && width) ? "it has no pixels" : NULL;
    if (capsule && (depth < 1 || depth > 4)) fault = "its pixels are not of 1 to 4 bytes";
    if (capsule && !fault) {
        *labels = (Labels){.height = (int32_t)height, .width = (int32_t)width};
        Py_BEGIN_ALLOW_THREADS
        fault = labels_from_scanlines(labels, (Bytes){lines.buf, lines.len}, depth, max_runs);
        Py_END_ALLOW_THREADS
    }
    PyBuffer_Release(&lines);
    return finish_capsule(capsule, fault, "the PNG");
}

static PyObject *read_labels(PyObject *module, PyObject *args) {
    Pixels pixels;
    long long max_runs;
    if (!PyArg_ParseTuple(args, "O&L", to_wide_pixels, &pixels, &max_runs)) return NULL;
    Labels *labels;
    PyObject *capsule = new_labels(&labels);
    Fault fault = NULL;
    Py_BEGIN_ALLOW_THREADS
    if (capsule) fault = labels_from_image(labels, pixels.image, max_runs);
    Py_END_ALLOW_THREADS
    PyBuffer_Release(&pixels.view);
    return finish_capsule(capsule, fault, IMAGE);
}

static PyObject *recode(PyObject *module, PyObject *args) {
    Labels *labels, *recoded;
    Integers old, new;
    if (!PyArg_ParseTuple(args, "O&O&O&", to_labels, &labels, to_integers, &old, to_integers, &new)) return NULL;
    PyObject *capsule = new_labels(&recoded);
    Fault fault = NULL;
    Py_BEGIN_ALLOW_THREADS
    if (capsule) fault = labels_recode(recoded, labels, old.values, new.values, smaller(old.count, new.count));
    Py_END_ALLOW_THREADS
    free(old.values);
    free(new.values);
    return finish_capsule(capsule, fault, IMAGE);
}

static PyObject *write_labels(PyObject *module, PyObject *args) {
    Labels *labels;
    Pixels canvas;
    if (!PyArg_ParseTuple(args, "O&O&", to_labels, &labels, to_canvas, &canvas)) return NULL;
    bool fits = canvas.image.height == labels->height && canvas.image.width == labels->width;
    Py_BEGIN_ALLOW_THREADS
    if (fits) labels_paint(labels, canvas.image);
    Py_END_ALLOW_THREADS
    PyBuffer_Release(&canvas.view);
    return fits ? Py_NewRef(Py_None) : PyErr_Format(PyExc_ValueError, "the array is not the size of the label image");
}

static PyObject *label_values(PyObject *module, PyObject *args) {
    Labels *labels;
    if (!PyArg_ParseTuple(args, "O&", to_labels, &labels)) return NULL;
    Buffer values = {0};
    Fault fault;
    Py_BEGIN_ALLOW_THREADS
    fault = labels_values(&values, labels);
    Py_END_ALLOW_THREADS
    return take_bytes(&values, fault, IMAGE);
}

static PyObject *split(PyObject *module, PyObject *args) {
    Labels *labels;
    Integers keys;
    int by_bit;
    if (!PyArg_ParseTuple(args, "O&O&p", to_labels, &labels, to_integers, &keys, &by_bit)) return NULL;
    Batch *batch;
    PyObject *capsule = new_batch(&batch, keys.count);
    Fault fault = NULL;
    Py_BEGIN_ALLOW_THREADS
    if (capsule) fault = (by_bit ? labels_split_bits : labels_split)(batch->masks, labels, keys.values, keys.count);
    Py_END_ALLOW_THREADS
    free(keys.values);
    return finish_capsule(capsule, fault, IMAGE);
}

PyMethodDef LABEL_FUNCTIONS[] = {
    {"read_scanlines", read_scanlines, METH_VARARGS, NULL},
    {"read_labels", read_labels, METH_VARARGS, NULL},
    {"recode", recode, METH_VARARGS, NULL},
    {"write_labels", write_labels, METH_VARARGS, NULL},
    {"label_values", label_values, METH_VARARGS, NULL},
    {"split", split, METH_VARARGS, NULL},
    {0},
};
