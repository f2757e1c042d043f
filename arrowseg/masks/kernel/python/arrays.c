/* Masks from NumPy arrays, and masks painted into them. */
#include "binding.h"

static PyObject *count_masks(PyObject *module, PyObject *object) {
    Batch *batch;
    return to_batch(object, &batch) ? PyLong_FromSize_t(batch->count) : NULL;
}

static PyObject *measure(PyObject *module, PyObject *args) {
    Batch *batch;
    if (!PyArg_ParseTuple(args, "O&", to_batch, &batch)) return NULL;
    Buffer table = {0};
    Fault fault = NULL;
    for (size_t i = 0; !fault && i < batch->count; i++) {
        const Mask *mask = batch->masks + i;
        int64_t row[] = {mask->height, mask->width, mask->box.x0, mask->box.y0, mask->box.x1, mask->box.y1, mask->area, (int64_t)mask->count};
        if (!buffer_append(&table, row, sizeof row)) fault = OUT_OF_MEMORY;
    }
    return take_bytes(&table, fault, "a mask");
}

/* Reading an array down its columns and turning the runs is far quicker than turning its pixels. */
static Fault read_image(Mask *mask, Image image, int32_t y0, int32_t x0, bool transposed) {
    if (!transposed) return mask_from_image(mask, image, y0, x0);
    Mask columns = {.height = mask->width, .width = mask->height};
    Fault fault = mask_from_image(&columns, image, x0, y0);
    if (!fault) fault = mask_transpose(mask, &columns);
    free(columns.runs);
    return fault;
}

static bool read_crop(Mask *mask, PyObject *crop) {
    Pixels pixels;
    int transposed;
    long long y0, x0, height, width;
    if (!PyArg_Parse(crop, "(O&pLLLL)", to_pixels, &pixels, &transposed, &y0, &x0, &height, &width)) return false;
    Image image = pixels.image;
    int32_t rows = transposed ? image.width : image.height, columns = transposed ? image.height : image.width;
    if (check_sides(height, width) && (y0 < 0 || x0 < 0 || y0 > height - rows || x0 > width - columns)) {
        PyErr_SetString(PyExc_ValueError, "the crop lies outside the frame");
    }
    if (!PyErr_Occurred()) {
        Fault fault;
        *mask = (Mask){.height = (int32_t)height, .width = (int32_t)width};
        Py_BEGIN_ALLOW_THREADS
        fault = read_image(mask, image, (int32_t)y0, (int32_t)x0, transposed);
        Py_END_ALLOW_THREADS
        if (fault) raise_fault(fault, "an array");
    }
    PyBuffer_Release(&pixels.view);
    return !PyErr_Occurred();
}

static PyObject *from_crops(PyObject *module, PyObject *args) {
    PyObject *crops;
    Py_ssize_t count;
    if (!PyArg_ParseTuple(args, "On", &crops, &count)) return NULL;
    Batch *batch;
    PyObject *capsule = new_batch(&batch, larger(count, 0));
    for (Py_ssize_t i = 0; capsule && i < count; i++) {
        PyObject *crop = PyObject_CallMethod(crops, "__next__", NULL);
        if (!crop || !read_crop(batch->masks + i, crop)) Py_CLEAR(capsule);
        Py_XDECREF(crop);
    }
    return capsule;
}

static bool paint_alone(const Mask *mask, Image image, bool cropped, bool value) {
    Box box = cropped ? mask->box : (Box){0, 0, mask->width, mask->height};
    if (!cropped && !check_same_frame(mask, image.height, image.width)) return false;
    if (image.height != box.y1 - box.y0 || image.width != box.x1 - box.x0) {
        return PyErr_Format(PyExc_ValueError, "the array is not the size of the mask's box");
    }
    Py_BEGIN_ALLOW_THREADS
    mask_paint(mask, image, box.y0, box.x0, value);
    Py_END_ALLOW_THREADS
    return true;
}

/* This runs once per streamed mask, so it takes its arguments without a format string. */
static PyObject *paint(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    Batch *batch;
    Pixels canvas;
    if (count != 5) return PyErr_Format(PyExc_TypeError, "paint takes 5 arguments");
    int64_t row = PyLong_AsLongLong(args[1]);
    if (PyErr_Occurred() || !to_batch(args[0], &batch) || !check_rows((Integers){&row, 1}, batch->count, 0)) return NULL;
    if (!to_canvas(args[2], &canvas)) return NULL;
    bool painted = paint_alone(batch->masks + row, canvas.image, args[3] == Py_True, args[4] == Py_True);
    PyBuffer_Release(&canvas.view);
    return painted ? Py_NewRef(args[2]) : NULL;
}

static bool check_value(int64_t value, int depth) {
    if (depth == 8 || (value >= 0 && value >> 8 * depth == 0)) return true;
    return raise_error("UsageError", "%lld does not fit a label map of uint%d.", (long long)value, 8 * depth);
}

static bool check_layers(const Batch *batch, Integers rows, Integers values, Image image) {
    if (rows.count != values.count) return raise_error("UsageError", "There are %zu masks but %zu values.", rows.count, values.count);
    bool sound = check_rows(rows, batch->count, -1);
    for (size_t i = 0; sound && i < rows.count; i++) {
        if (rows.values[i] < 0) continue;
        sound = check_value(values.values[i], image.depth) && check_same_frame(batch->masks + rows.values[i], image.height, image.width);
    }
    return sound;
}

static PyObject *paint_labels(PyObject *module, PyObject *args) {
    Batch *batch;
    Integers rows, values;
    long long fill;
    Pixels canvas;
    if (!PyArg_ParseTuple(args, "O&O&O&LO&", to_batch, &batch, to_integers, &rows, to_integers, &values, &fill, to_canvas, &canvas)) {
        return NULL;
    }
    Image image = canvas.image;
    bool sound = check_value(fill, image.depth) && check_layers(batch, rows, values, image);
    if (sound) {
        Py_BEGIN_ALLOW_THREADS
        fill_pixels(image.data, (size_t)image.height * image.width, image.depth, fill);
        for (size_t i = 0; i < rows.count; i++) {
            if (rows.values[i] >= 0) mask_paint(batch->masks + rows.values[i], image, 0, 0, values.values[i]);
        }
        Py_END_ALLOW_THREADS
    }
    free(rows.values);
    free(values.values);
    PyBuffer_Release(&canvas.view);
    return sound ? Py_NewRef(Py_None) : NULL;
}

PyMethodDef PIXEL_FUNCTIONS[] = {
    {"count", count_masks, METH_O, NULL},
    {"measure", measure, METH_VARARGS, NULL},
    {"from_crops", from_crops, METH_VARARGS, NULL},
    {"paint", (PyCFunction)(void (*)(void))paint, METH_FASTCALL, NULL},
    {"paint_labels", paint_labels, METH_VARARGS, NULL},
    {0},
};
