/* Blobs to masks and back. zstd is Python's `zstandard`, reached through the callables that are passed in. */
#include "binding.h"

static const char BLOB[] = "a mask blob";

bool read_header(Header *header, Bytes blob, int64_t max_pixels) {
    Fault fault = header_read(header, blob, max_pixels);
    if (fault != PAST_PIXEL_LIMIT) return !fault || raise_fault(fault, BLOB);
    /* limits.py words this refusal. */
    PyObject *limits = PyImport_ImportModule("arrowseg.diagnostics.limits");
    if (limits) Py_XDECREF(PyObject_CallMethod(limits, "check_frame", "ii", header->height, header->width));
    Py_XDECREF(limits);
    return !PyErr_Occurred() && raise_fault(fault, BLOB);
}

static PyObject *headers(PyObject *module, PyObject *args) {
    Blobs blobs;
    long long max_pixels;
    if (!PyArg_ParseTuple(args, "O&L", to_blobs, &blobs, &max_pixels)) return NULL;
    Buffer table = {0};
    Fault fault = NULL;
    Header header;
    for (size_t i = 0; !fault && i < blobs.count && read_header(&header, blobs.items[i], max_pixels); i++) {
        Box crop = header.crop;
        int64_t row[] = {header.codec, header.height, header.width, crop.y0, crop.x0, crop.y1 - crop.y0, crop.x1 - crop.x0};
        if (!buffer_append(&table, row, sizeof row)) fault = OUT_OF_MEMORY;
    }
    release_blobs(&blobs);
    return take_bytes(&table, fault, BLOB);
}

/* decompress(frames, sizes) for the headers that have a zstd frame: a sequence of their planes. */
static PyObject *expand_frames(PyObject *decompress, const Header *headers, size_t count) {
    uint64_t sizes[GROUP_BLOBS];
    Py_ssize_t found = 0;
    PyObject *frames = PyList_New(0);
    for (size_t i = 0; frames && i < count; i++) {
        if (!headers[i].plane_size) continue;
        PyObject *frame = PyBytes_FromStringAndSize((const char *)headers[i].payload.data, headers[i].payload.size);
        if (!frame || PyList_Append(frames, frame) < 0) Py_CLEAR(frames);
        Py_XDECREF(frame);
        sizes[found++] = headers[i].plane_size;
    }
    if (!frames || !found) return frames;
    return PyObject_CallFunction(decompress, "Ny#", frames, (const char *)sizes, found * (Py_ssize_t)sizeof *sizes);
}

static bool view_plane(Py_buffer *view, PyObject *planes, Py_ssize_t index, const Header *header) {
    PyObject *plane = PySequence_GetItem(planes, index);
    bool viewed = plane && PyObject_GetBuffer(plane, view, PyBUF_SIMPLE) == 0;
    Py_XDECREF(plane);
    if (!viewed || (size_t)view->len == header->plane_size) return viewed;
    PyBuffer_Release(view);
    return raise_fault("its header and its zstd frame differ in size", BLOB);
}

bool with_planes(const Header *headers, size_t count, PyObject *decompress, PlaneWork work, void *context) {
    PyObject *expanded = expand_frames(decompress, headers, count);
    if (!expanded) return false;
    Py_buffer views[GROUP_BLOBS];
    const uint8_t *planes[GROUP_BLOBS];
    size_t viewed = 0;
    bool sound = true;
    for (size_t i = 0; sound && i < count; i++) {
        const bool has_plane = headers[i].plane_size && (sound = view_plane(views + viewed, expanded, viewed, headers + i));
        planes[i] = has_plane ? views[viewed++].buf : NULL;
    }
    Fault fault = NULL;
    Py_BEGIN_ALLOW_THREADS
    if (sound) fault = work(context, headers, planes, count);
    Py_END_ALLOW_THREADS
    while (viewed) PyBuffer_Release(views + --viewed);
    Py_DECREF(expanded);
    return sound && (!fault || raise_fault(fault, BLOB)) && PyErr_CheckSignals() == 0;
}

typedef struct {
    Mask *masks;
    Rows rows;
} Decoding;

static Fault decode_group(void *context, const Header *headers, const uint8_t *const *planes, size_t count) {
    const Decoding *decoding = context;
    Fault fault = NULL;
    for (size_t i = 0; !fault && i < count; i++) {
        Header header = headers[i];
        const uint8_t *plane = planes[i];
        if (plane && header.codec == BITPACK_ZSTD) plane += bitpack_narrow(&header, decoding->rows.first, decoding->rows.end);
        fault = blob_decode(decoding->masks + i, &header, plane);
    }
    return fault;
}

bool decode_all(Batch *batch, const Bytes *blobs, int64_t max_pixels, PyObject *decompress, Rows rows) {
    Header headers[GROUP_BLOBS];
    for (size_t first = 0, count; first < batch->count; first += count) {
        size_t bytes = 0;
        for (count = 0; count < GROUP_BLOBS && bytes < GROUP_BYTES && first + count < batch->count; count++) {
            if (!read_header(headers + count, blobs[first + count], max_pixels)) return false;
            bytes += larger(headers[count].plane_size, blobs[first + count].size);
        }
        if (!with_planes(headers, count, decompress, decode_group, &(Decoding){batch->masks + first, rows})) return false;
    }
    return true;
}

static PyObject *decode(PyObject *module, PyObject *args) {
    Blobs blobs;
    long long max_pixels;
    PyObject *decompress;
    Rows rows = ALL_ROWS;
    if (!PyArg_ParseTuple(args, "O&LO|LL", to_blobs, &blobs, &max_pixels, &decompress, &rows.first, &rows.end)) return NULL;
    Batch *batch;
    PyObject *capsule = new_batch(&batch, blobs.count);
    if (capsule && !decode_all(batch, blobs.items, max_pixels, decompress, rows)) Py_CLEAR(capsule);
    release_blobs(&blobs);
    return capsule;
}

static PyObject *decode_raster(PyObject *module, PyObject *args) {
    const char *blob;
    Py_ssize_t size;
    long long max_pixels;
    PyObject *decompress;
    Header header;
    if (!PyArg_ParseTuple(args, "y#LO", &blob, &size, &max_pixels, &decompress)) return NULL;
    if (!read_header(&header, (Bytes){(const uint8_t *)blob, size}, max_pixels)) return NULL;
    if (header.codec != RASTER_ZSTD) return raise_error("DataError", "this blob holds a mask, where a raster is needed.");
    Py_buffer view;
    PyObject *planes = expand_frames(decompress, &header, 1), *values = NULL;
    if (planes && !header.plane_size) {
        values = PyByteArray_FromStringAndSize(NULL, 0);
    } else if (planes && view_plane(&view, planes, 0, &header)) {
        if ((values = PyByteArray_FromStringAndSize(NULL, header.plane_size))) {
            Image image = {(uint8_t *)PyByteArray_AsString(values), header.height, header.width, header.depth};
            Py_BEGIN_ALLOW_THREADS
            raster_decode(image, view.buf);
            Py_END_ALLOW_THREADS
        }
        PyBuffer_Release(&view);
    }
    Py_XDECREF(planes);
    return values ? Py_BuildValue("Niii", values, header.height, header.width, header.depth) : NULL;
}

/* compress(planes) for the masks that are not empty: a sequence of their zstd frames. */
static PyObject *compress_planes(PyObject *compress, const Mask *masks, size_t count) {
    uint8_t *bits[GROUP_BLOBS];
    PyObject *planes = PyList_New(0);
    for (size_t i = 0; planes && i < count; i++) {
        if (!masks[i].area) continue;
        PyObject *plane = PyBytes_FromStringAndSize(NULL, bitpack_size(masks[i].box));
        if (plane && PyList_Append(planes, plane) == 0) bits[i] = (uint8_t *)PyBytes_AsString(plane);
        else Py_CLEAR(planes);
        Py_XDECREF(plane);
    }
    if (!planes) return NULL;
    Py_BEGIN_ALLOW_THREADS
    for (size_t i = 0; i < count; i++) {
        if (masks[i].area) bitpack_encode(bits[i], masks + i);
    }
    Py_END_ALLOW_THREADS
    return PyObject_CallFunction(compress, "(N)", planes);
}

static bool append_frame(Buffer *out, PyObject *frames, Py_ssize_t index) {
    Py_buffer view;
    PyObject *frame = PySequence_GetItem(frames, index);
    const bool viewed = frame && PyObject_GetBuffer(frame, &view, PyBUF_SIMPLE) == 0;
    Py_XDECREF(frame);
    if (!viewed) return false;
    const bool room = buffer_append(out, view.buf, view.len);
    PyBuffer_Release(&view);
    return room || PyErr_NoMemory();
}

/* The bitpack_zstd blob that is in `out`, unless edge_delta is asked for and is no larger. */
static PyObject *choose_blob(Buffer *out, const Mask *mask, int codec) {
    const size_t plain = out->size;
    if (codec == EDGE_DELTA) {
        Fault fault;
        Py_BEGIN_ALLOW_THREADS
        fault = edges_encode(out, mask);
        Py_END_ALLOW_THREADS
        if (fault) return raise_fault(fault, "a mask");
        if (out->size - plain <= plain) return PyBytes_FromStringAndSize((char *)out->data + plain, out->size - plain);
    }
    return PyBytes_FromStringAndSize((char *)out->data, plain);
}

static bool encode_group(PyObject *blobs, const Mask *masks, size_t count, int codec, PyObject *compress) {
    PyObject *frames = compress_planes(compress, masks, count);
    Buffer out = {0};
    bool sound = frames;
    for (size_t i = 0, next = 0; sound && i < count; i++) {
        out.size = 0;
        sound = (!header_write(&out, masks + i, BITPACK_ZSTD) || PyErr_NoMemory()) && (!masks[i].area || append_frame(&out, frames, next++));
        PyObject *blob = sound ? choose_blob(&out, masks + i, codec) : NULL;
        sound = blob && PyList_Append(blobs, blob) == 0;
        Py_XDECREF(blob);
    }
    free(out.data);
    Py_XDECREF(frames);
    return sound;
}

static PyObject *encode(PyObject *module, PyObject *args) {
    Batch *batch;
    int codec;
    PyObject *compress;
    if (!PyArg_ParseTuple(args, "O&iO", to_batch, &batch, &codec, &compress)) return NULL;
    PyObject *blobs = PyList_New(0);
    for (size_t first = 0, count; blobs && first < batch->count; first += count) {
        size_t bytes = 0;
        for (count = 0; count < GROUP_BLOBS && bytes < GROUP_BYTES && first + count < batch->count; count++) {
            bytes += bitpack_size(batch->masks[first + count].box);
        }
        if (!encode_group(blobs, batch->masks + first, count, codec, compress) || PyErr_CheckSignals() < 0) Py_CLEAR(blobs);
    }
    return blobs;
}

PyMethodDef CODEC_FUNCTIONS[] = {
    {"headers", headers, METH_VARARGS, NULL},
    {"decode", decode, METH_VARARGS, NULL},
    {"decode_raster", decode_raster, METH_VARARGS, NULL},
    {"encode", encode, METH_VARARGS, NULL},
    {0},
};
