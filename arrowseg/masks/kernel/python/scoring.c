/* What meets what, matching, and curves. */
#include "binding.h"

static const char MATCHING[] = "a matching";

static bool to_candidates(Candidates *candidates, Words starts, Words truths, Py_ssize_t truth_count) {
    bool sound = starts.count && truth_count >= 0 && truth_count <= INT32_MAX;
    *candidates = (Candidates){starts.items, truths.items, starts.count - 1, truth_count};
    for (size_t i = 0; sound && i < starts.count; i++) {
        sound = candidates->starts[i] >= (i ? candidates->starts[i - 1] : 0) && candidates->starts[i] <= (int64_t)truths.count;
    }
    for (size_t i = 0; sound && i < truths.count; i++) sound = candidates->truths[i] >= 0 && candidates->truths[i] < truth_count;
    return sound || PyErr_Format(PyExc_ValueError, "the candidates are out of order or out of range");
}

static PyObject *greedy_matches(PyObject *module, PyObject *args) {
    Words starts, pairs, ious, truths, thresholds;
    Candidates candidates;
    if (!PyArg_ParseTuple(args, "O&O&O&O&O&", to_words, &starts, to_words, &pairs, to_words, &ious, to_words, &truths, to_words, &thresholds)) return NULL;
    if (!to_candidates(&candidates, starts, pairs, truths.count * 8 / sizeof(Truth))) return NULL;
    if (ious.count != pairs.count || thresholds.count > MAX_LANES) return PyErr_Format(PyExc_ValueError, "wrong number of IoUs or thresholds");
    Buffer verdicts = {0};
    if (!buffer_reserve(&verdicts, candidates.predictions * sizeof(Verdict))) return PyErr_NoMemory();
    verdicts.size = candidates.predictions * sizeof(Verdict);
    Fault fault;
    Py_BEGIN_ALLOW_THREADS
    fault = match_greedily((Verdict *)verdicts.data, candidates, ious.items, truths.items, thresholds.items, thresholds.count);
    Py_END_ALLOW_THREADS
    return take_bytes(&verdicts, fault, MATCHING);
}

static PyObject *most_matches(PyObject *module, PyObject *args) {
    Words starts, pairs;
    Py_ssize_t truth_count;
    Candidates candidates;
    if (!PyArg_ParseTuple(args, "O&O&n", to_words, &starts, to_words, &pairs, &truth_count)) return NULL;
    if (!to_candidates(&candidates, starts, pairs, truth_count)) return NULL;
    Buffer partners = {0};
    if (!buffer_reserve(&partners, candidates.predictions * sizeof(int64_t))) return PyErr_NoMemory();
    partners.size = candidates.predictions * sizeof(int64_t);
    Fault fault;
    Py_BEGIN_ALLOW_THREADS
    fault = match_most((int64_t *)partners.data, candidates);
    Py_END_ALLOW_THREADS
    return take_bytes(&partners, fault, MATCHING);
}

/* One curve for each lane. `truths` counts those of each. */
static PyObject *precision_curves(PyObject *module, PyObject *args) {
    Words hits, misses, truths, recalls;
    if (!PyArg_ParseTuple(args, "O&O&O&O&", to_words, &hits, to_words, &misses, to_words, &truths, to_words, &recalls)) return NULL;
    if (hits.count != misses.count || truths.count > MAX_LANES) return PyErr_Format(PyExc_ValueError, "wrong number of misses or lanes");
    Buffer curves = {0};
    if (!buffer_reserve(&curves, truths.count * recalls.count * sizeof(double))) return PyErr_NoMemory();
    curves.size = truths.count * recalls.count * sizeof(double);
    Fault fault = NULL;
    Py_BEGIN_ALLOW_THREADS
    for (size_t lane = 0; !fault && lane < truths.count; lane++) {
        fault = precision_curve((double *)curves.data + lane * recalls.count, hits.items, misses.items, hits.count, (int)lane,
                                ((const int64_t *)truths.items)[lane], recalls.items, recalls.count);
    }
    Py_END_ALLOW_THREADS
    return take_bytes(&curves, fault, MATCHING);
}

static PyObject *meeting_boxes(PyObject *module, PyObject *args) {
    Words first, second;
    Py_ssize_t enough;
    if (!PyArg_ParseTuple(args, "O&O&n", to_words, &first, to_words, &second, &enough)) return NULL;
    Buffer pairs = {0};
    Fault fault;
    Py_BEGIN_ALLOW_THREADS
    fault = boxes_meeting(&pairs, first.items, first.count / (2 * AXES), second.items, second.count / (2 * AXES), enough);
    Py_END_ALLOW_THREADS
    return take_bytes(&pairs, fault, MATCHING);
}

/* Neighbouring pairs, and the blobs that they name, each once. A blob's place is stale unless `members` has it there. */
typedef struct {
    const int64_t *pairs;
    size_t pair_count;
    int64_t *areas;
    uint16_t *places;
    int64_t members[GROUP_BLOBS];
    Buffer bits;
} PairGroup;

static Fault overlap_group(void *context, const Header *headers, const uint8_t *const *planes, size_t count) {
    PairGroup *group = context;
    Box crops[GROUP_BLOBS];
    size_t starts[GROUP_BLOBS];
    Fault fault = NULL;
    group->bits.size = 0;
    for (size_t i = 0; !fault && i < count; i++) {
        starts[i] = group->bits.size;
        fault = blob_pack(&group->bits, crops + i, headers + i, planes[i]);
    }
    if (!fault && !buffer_append(&group->bits, (uint8_t[BITPACK_SLACK]){0}, BITPACK_SLACK)) fault = OUT_OF_MEMORY;
    for (size_t i = 0; !fault && i < group->pair_count; i++) {
        const size_t a = group->places[group->pairs[2 * i]], b = group->places[group->pairs[2 * i + 1]];
        group->areas[i] = bitpack_overlap(crops[a], group->bits.data + starts[a], crops[b], group->bits.data + starts[b]);
    }
    return fault;
}

/* Take as many of the pairs as one group has room for, and count their pixels. A large mask is let in with others, so that
 * it is not expanded again for each pair. */
static bool overlap_some(PairGroup *group, size_t pairs_left, const Bytes *blobs, int64_t max_pixels, PyObject *decompress) {
    Header headers[GROUP_BLOBS];
    size_t count = 0, bytes = 0, taken = 0;
    for (; taken < pairs_left && count + 2 <= GROUP_BLOBS && bytes < 16 * GROUP_BYTES; taken++) {
        const int64_t *pair = group->pairs + 2 * taken;
        for (const int64_t *blob = pair; blob < pair + 2; blob++) {
            if (group->places[*blob] < count && group->members[group->places[*blob]] == *blob) continue;
            if (!read_header(headers + count, blobs[*blob], max_pixels)) return false;
            bytes += larger(larger(headers[count].plane_size, bitpack_size(headers[count].crop)), blobs[*blob].size);
            group->members[group->places[*blob] = count++] = *blob;
        }
        const Header *a = headers + group->places[pair[0]], *b = headers + group->places[pair[1]];
        if (!check_same_frame(&(Mask){.height = a->height, .width = a->width}, b->height, b->width)) return false;
    }
    group->pair_count = taken;
    return with_planes(headers, count, decompress, overlap_group, group);
}

/* The pixels that each pair of blobs shares. A mask is in few pairs, so making its runs would cost more than they save. */
static PyObject *blob_overlaps(PyObject *module, PyObject *args) {
    Blobs blobs;
    Words pairs;
    long long max_pixels;
    PyObject *decompress;
    if (!PyArg_ParseTuple(args, "O&O&LO", to_blobs, &blobs, to_words, &pairs, &max_pixels, &decompress)) return NULL;
    const size_t count = pairs.count / 2;
    Buffer areas = {.data = malloc((count + 1) * sizeof(int64_t)), .size = count * sizeof(int64_t)};
    PairGroup group = {.places = calloc(blobs.count + 1, sizeof *group.places)};
    bool sound = ((areas.data && group.places) || PyErr_NoMemory()) && check_rows((Integers){(int64_t *)pairs.items, pairs.count}, blobs.count, 0);
    for (size_t done = 0; sound && done < count; done += group.pair_count) {
        group.pairs = (const int64_t *)pairs.items + 2 * done;
        group.areas = (int64_t *)areas.data + done;
        sound = overlap_some(&group, count - done, blobs.items, max_pixels, decompress);
    }
    free(group.places);
    free(group.bits.data);
    release_blobs(&blobs);
    return take_bytes(&areas, NULL, MATCHING);
}

/* Each two counts are those of stacks that lie on one frame. */
static bool check_stacks(const Batch *batch, const int64_t *counts, size_t stacks) {
    for (size_t stack = 0, first = 0, next = 0; stack < stacks; stack++) {
        if ((uint64_t)counts[stack] > batch->count - next) return PyErr_Format(PyExc_ValueError, "a stack runs past the last mask");
        if (stack % 2 == 0) first = next;
        for (const size_t end = next + counts[stack]; next < end; next++) {
            if (!check_same_frame(batch->masks + next, batch->masks[first].height, batch->masks[first].width)) return false;
        }
    }
    return true;
}

static PyObject *compare_stacks(PyObject *module, PyObject *args) {
    Batch *batch;
    Words sizes;
    if (!PyArg_ParseTuple(args, "O&O&", to_batch, &batch, to_words, &sizes) || !check_stacks(batch, sizes.items, sizes.count)) return NULL;
    const int64_t *counts = sizes.items;
    Buffer shares = {0}, shown = {.data = calloc(batch->count + 1, sizeof(int64_t)), .size = batch->count * sizeof(int64_t)};
    Fault fault = shown.data ? NULL : OUT_OF_MEMORY;
    Py_BEGIN_ALLOW_THREADS
    for (size_t at = 0, first = 0; !fault && at + 1 < sizes.count; first += counts[at] + counts[at + 1], at += 2) {
        fault = stacks_compare(&shares, (int64_t *)shown.data, batch->masks, first, counts + at);
    }
    Py_END_ALLOW_THREADS
    PyObject *areas = take_bytes(&shown, fault, MATCHING);
    return Py_BuildValue("NN", areas, take_bytes(&shares, NULL, MATCHING));
}

PyMethodDef SCORING_FUNCTIONS[] = {
    {"meeting_boxes", meeting_boxes, METH_VARARGS, NULL},
    {"blob_overlaps", blob_overlaps, METH_VARARGS, NULL},
    {"compare_stacks", compare_stacks, METH_VARARGS, NULL},
    {"greedy_matches", greedy_matches, METH_VARARGS, NULL},
    {"most_matches", most_matches, METH_VARARGS, NULL},
    {"precision_curves", precision_curves, METH_VARARGS, NULL},
    {0},
};
