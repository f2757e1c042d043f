/* A memo of decoded masks, looked up by their blobs. The GIL guards it, and a decoded mask never changes. */
#include "../scan.h"
#include "binding.h"

static const char MEMO[] = "arrowseg.masks.memo";

typedef struct {
    Bytes blob;
    uint64_t hash;
    size_t last_call; /* the last call that set out to decode it */
    bool is_decoded;
    Mask mask;
} Entry;

typedef struct {
    Entry *entries;
    size_t count, capacity, calls, bytes;
    uint32_t *slots; /* open addressing over twice the capacity: an entry's index plus one, or zero */
} Memo;

static void free_memo(PyObject *capsule) {
    Memo *memo = PyCapsule_GetPointer(capsule, MEMO);
    for (size_t i = 0; i < memo->count; i++) {
        free((void *)memo->entries[i].blob.data);
        free(memo->entries[i].mask.runs);
    }
    free(memo->entries);
    free(memo->slots);
    free(memo);
}

static PyObject *new_memo(PyObject *module, PyObject *unused) {
    Memo *memo = calloc(1, sizeof *memo);
    PyObject *capsule = memo ? PyCapsule_New(memo, MEMO, free_memo) : PyErr_NoMemory();
    if (!capsule) free(memo);
    return capsule;
}

/* The header and some words of the rest tell compressed blobs apart; find_slot compares them whole. */
static uint64_t hash_blob(Bytes blob) {
    uint64_t hash = blob.size;
    const size_t step = larger(blob.size / 16, 8);
    for (size_t at = 0; at < blob.size; at += at < 24 ? 8 : step) {
        const uint64_t word = blob.size < 8 ? blob.data[at] : load_word(blob.data + smaller(at, blob.size - 8));
        hash = (hash ^ hash >> 32 ^ word) * 0x9e3779b97f4a7c15;
    }
    return hash >> 32;
}

static uint32_t *find_slot(const Memo *memo, Bytes blob, uint64_t hash) {
    for (uint64_t at = hash;; at++) {
        uint32_t *slot = memo->slots + (at & (2 * memo->capacity - 1));
        if (!*slot) return slot;
        const Entry *entry = memo->entries + *slot - 1;
        if (entry->hash == hash && entry->blob.size == blob.size && !memcmp(entry->blob.data, blob.data, blob.size)) return slot;
    }
}

/* The capacity doubles, and so stays a power of two. */
static bool make_room(Memo *memo) {
    size_t capacity = memo->capacity;
    Entry *entries = grow(memo->entries, &capacity, memo->count + 1, sizeof(Entry));
    if (entries) memo->entries = entries;
    uint32_t *slots = entries ? calloc(2 * capacity, sizeof *slots) : NULL;
    if (!slots) return false;
    free(memo->slots);
    memo->slots = slots;
    memo->capacity = capacity;
    for (size_t i = 0; i < memo->count; i++) *find_slot(memo, entries[i].blob, entries[i].hash) = (uint32_t)i + 1;
    return true;
}

/* The index of a blob's entry, which is added if it is new. Or -1, for want of memory. */
static int64_t enter(Memo *memo, Bytes blob) {
    if (memo->count == memo->capacity && !make_room(memo)) return -1;
    const uint64_t hash = hash_blob(blob);
    uint32_t *slot = find_slot(memo, blob, hash);
    if (!*slot) {
        uint8_t *copy = malloc(blob.size + 1);
        if (!copy) return -1;
        memo->entries[memo->count++] = (Entry){.blob = {memcpy(copy, blob.data, blob.size), blob.size}, .hash = hash};
        memo->bytes += blob.size + sizeof(Entry);
        *slot = (uint32_t)memo->count;
    }
    return *slot - 1;
}

/* Replace rows by their entries, and list the blobs to decode. The rows end where those fill the budget. */
static bool look_up(Memo *memo, const Blobs *blobs, Integers *rows, Buffer *missing, int64_t budget, int64_t max_pixels) {
    const size_t call = ++memo->calls;
    for (size_t i = 0; i < rows->count; i++) {
        if ((rows->values[i] = enter(memo, blobs->items[rows->values[i]])) < 0) return PyErr_NoMemory();
        Entry *entry = memo->entries + rows->values[i];
        if (entry->is_decoded || entry->last_call == call) continue;
        entry->last_call = call;
        Header header;
        if (!read_header(&header, entry->blob, max_pixels)) return false;
        budget -= (int64_t)(header.crop.x1 - header.crop.x0) * (header.crop.y1 - header.crop.y0);
        if (budget < 0 && i) rows->count = i;
        else if (!buffer_append(missing, &entry->blob, sizeof(Bytes))) return PyErr_NoMemory();
    }
    return true;
}

/* Decoding lets other threads in. They may move the entries, or decode the same blob first. */
static bool learn(Memo *memo, const Bytes *blobs, size_t count, int64_t max_pixels, PyObject *decompress) {
    Batch *batch;
    PyObject *capsule = new_batch(&batch, count);
    const bool sound = capsule && decode_all(batch, blobs, max_pixels, decompress, ALL_ROWS);
    for (size_t i = 0; sound && i < count; i++) {
        Entry *entry = memo->entries + *find_slot(memo, blobs[i], hash_blob(blobs[i])) - 1;
        if (entry->is_decoded) continue;
        entry->mask = batch->masks[i];
        entry->is_decoded = true;
        batch->masks[i].runs = NULL;
        memo->bytes += entry->mask.capacity * sizeof(Run);
    }
    Py_XDECREF(capsule);
    return sound;
}

/* A batch of the first rows, at least one, that borrows its runs from the memo; and the memo's bytes. */
static PyObject *recall(PyObject *module, PyObject *args) {
    PyObject *owner, *decompress, *capsule = NULL;
    Blobs blobs;
    Integers rows;
    long long budget, max_pixels;
    if (!PyArg_ParseTuple(args, "OO&O&LLO", &owner, to_blobs, &blobs, to_integers, &rows, &budget, &max_pixels, &decompress)) return NULL;
    Memo *memo = PyCapsule_GetPointer(owner, MEMO);
    Buffer missing = {0};
    Batch *batch;
    if (memo && check_rows(rows, blobs.count, 0) && look_up(memo, &blobs, &rows, &missing, budget, max_pixels) &&
        learn(memo, (const Bytes *)missing.data, missing.size / sizeof(Bytes), max_pixels, decompress) &&
        (capsule = new_batch(&batch, rows.count))) {
        batch->owner = Py_NewRef(owner);
        for (size_t i = 0; i < rows.count; i++) batch->masks[i] = memo->entries[rows.values[i]].mask;
    }
    free(missing.data);
    free(rows.values);
    release_blobs(&blobs);
    return capsule ? Py_BuildValue("Nn", capsule, (Py_ssize_t)memo->bytes) : NULL;
}

PyMethodDef MEMO_FUNCTIONS[] = {
    {"new_memo", new_memo, METH_NOARGS, NULL},
    {"recall", recall, METH_VARARGS, NULL},
    {0},
};
