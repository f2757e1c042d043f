/* What the files that face Python share. A function that returns false or NULL has set an exception. */
#ifndef ARROWSEG_BINDING_H
#define ARROWSEG_BINDING_H

#define Py_LIMITED_API 0x030b0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "../kernel.h"

/* Python holds a Batch or Labels in a capsule and never changes it, so threads may share one. */
typedef struct {
    size_t count;
    PyObject *owner; /* if set, the runs are borrowed from it */
    Mask masks[];
} Batch;

typedef struct {
    int64_t *values;
    size_t count;
} Integers;

/* Items of eight bytes, in a bytes object, which is never changed and is aligned for them. */
typedef struct {
    const void *items;
    size_t count;
} Words;

typedef struct {
    Py_buffer view;
    Image image;
} Pixels;

/* Blobs whose bytes stay put while the GIL is released. */
typedef struct {
    Bytes *items;
    size_t count;
    Py_buffer data;
} Blobs;

/* arguments.c. The to_ functions are "O&" converters; each release_ function undoes one. */
PyObject *raise_error(const char *class_name, const char *format, ...);
PyObject *raise_fault(Fault fault, const char *subject);
PyObject *new_batch(Batch **batch, size_t count);
PyObject *finish_capsule(PyObject *capsule, Fault fault, const char *subject);
PyObject *take_bytes(Buffer *buffer, Fault fault, const char *subject);
bool check_sides(int64_t height, int64_t width);
bool check_count(const Batch *batch, size_t count);
bool check_rows(Integers rows, size_t count, int64_t lowest);
bool check_same_frame(const Mask *mask, int32_t height, int32_t width);
int to_batch(PyObject *object, void *batch);
int to_integers(PyObject *object, void *integers);
int to_words(PyObject *object, void *words);
int to_pixels(PyObject *object, void *pixels);
int to_wide_pixels(PyObject *object, void *pixels);
int to_canvas(PyObject *object, void *pixels);
int to_blobs(PyObject *object, void *blobs);
void release_blobs(Blobs *blobs);

/* codecs.c. A mask may be decoded without what lies outside the rows that are wanted. */
typedef struct {
    long long first, end;
} Rows;
#define ALL_ROWS ((Rows){0, MAX_SIDE})

/* Blobs pass through zstd a group at a time: enough to take the GIL rarely, little enough to stay in the cache. */
enum { GROUP_BYTES = 1 << 20, GROUP_BLOBS = 256 };

/* Work on a group's expanded planes, which runs without the GIL. A blob with no zstd frame has NULL. */
typedef Fault (*PlaneWork)(void *context, const Header *headers, const uint8_t *const *planes, size_t count);

bool with_planes(const Header *headers, size_t count, PyObject *decompress, PlaneWork work, void *context);
bool read_header(Header *header, Bytes blob, int64_t max_pixels);
bool decode_all(Batch *batch, const Bytes *blobs, int64_t max_pixels, PyObject *decompress, Rows rows);

extern PyMethodDef CODEC_FUNCTIONS[], MEMO_FUNCTIONS[], PIXEL_FUNCTIONS[], RLE_FUNCTIONS[], LABEL_FUNCTIONS[], ALGEBRA_FUNCTIONS[],
    DRAWING_FUNCTIONS[], SCORING_FUNCTIONS[];

#endif
