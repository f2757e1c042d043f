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
    {"compare_stacks", compare_stacks, METH_VARARGS, NULL},
    {"greedy_matches", greedy_matches, METH_VARARGS, NULL},
    {"most_matches", most_matches, METH_VARARGS, NULL},
    {"precision_curves", precision_curves, METH_VARARGS, NULL},
    {0},
};
