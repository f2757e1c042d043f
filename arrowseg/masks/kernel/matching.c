/* Matching predictions to truths, and the curve of precision over recall. */
#include <float.h>

#include "kernel.h"

/* The free candidate of highest IoU at or above the threshold, or -1. A truth that counts beats every ignored one, and
 * of equal IoUs the later wins. */
static int64_t best_pair(Candidates candidates, size_t prediction, const double *ious, const Truth *truths, const uint64_t *taken,
                         uint64_t lane, double threshold) {
    int64_t best[2] = {-1, -1};
    double highest[2] = {threshold, threshold};
    for (int64_t pair = candidates.starts[prediction]; pair < candidates.starts[prediction + 1]; pair++) {
        const int64_t truth = candidates.truths[pair];
        const bool is_ignored = truths[truth].ignored & lane;
        if ((taken[truth] & lane && !truths[truth].is_crowd) || !(ious[pair] >= highest[is_ignored])) continue;
        best[is_ignored] = pair;
        highest[is_ignored] = ious[pair];
    }
    return best[0] >= 0 ? best[0] : best[1];
}

/* COCO's rule, once for each lane. */
Fault match_greedily(Verdict *verdicts, Candidates candidates, const double *ious, const Truth *truths, const double *thresholds, size_t lanes) {
    uint64_t *taken = calloc(candidates.truth_count + 1, sizeof *taken);
    if (!taken) return OUT_OF_MEMORY;
    for (size_t prediction = 0; prediction < candidates.predictions; prediction++) {
        Verdict verdict = {.first_lane_pair = -1};
        const bool has_candidates = candidates.starts[prediction] < candidates.starts[prediction + 1];
        for (size_t number = 0; has_candidates && number < lanes; number++) {
            const uint64_t lane = (uint64_t)1 << number;
            const int64_t pair = best_pair(candidates, prediction, ious, truths, taken, lane, thresholds[number]);
            if (pair < 0) continue;
            taken[candidates.truths[pair]] |= lane;
            verdict.matched |= lane;
            verdict.on_ignored |= truths[candidates.truths[pair]].ignored & lane;
            if (!number) verdict.first_lane_pair = pair;
        }
        verdicts[prediction] = verdict;
    }
    free(taken);
    return NULL;
}

/* For each truth: the prediction that has it, and the one from which a search reached it. Either may be -1. */
typedef struct {
    int64_t holder, reached_from;
} Seat;

/* Search breadth first for a free truth, through the holders of taken ones. Every truth that is reached is put in `queue`. */
static int64_t find_free_truth(Candidates candidates, int64_t prediction, Seat *seats, int64_t *queue, size_t *queued) {
    for (size_t next = 0;; prediction = seats[queue[next++]].holder) {
        for (int64_t pair = candidates.starts[prediction]; pair < candidates.starts[prediction + 1]; pair++) {
            const int64_t truth = candidates.truths[pair];
            if (seats[truth].reached_from >= 0) continue;
            seats[truth].reached_from = prediction;
            queue[(*queued)++] = truth;
            if (seats[truth].holder < 0) return truth;
        }
        if (next == *queued) return -1;
    }
}

/* A largest matching. A prediction that has a truth never loses it but for another, so the matching is also a largest one
 * for the first n predictions, whatever n is. */
Fault match_most(int64_t *partners, Candidates candidates) {
    Seat *seats = malloc((candidates.truth_count + 1) * sizeof *seats);
    int64_t *queue = malloc((candidates.truth_count + 1) * sizeof *queue);
    const bool room = seats && queue;
    for (size_t truth = 0; room && truth < candidates.truth_count; truth++) seats[truth] = (Seat){-1, -1};
    for (size_t prediction = 0; room && prediction < candidates.predictions; prediction++) {
        size_t queued = 0;
        partners[prediction] = -1;
        int64_t truth = find_free_truth(candidates, prediction, seats, queue, &queued);
        /* Truths that led to no free one never will, so they stay marked. */
        if (truth < 0) continue;
        while (truth >= 0) {
            const int64_t mover = seats[truth].reached_from, left = partners[mover];
            seats[truth].holder = mover;
            partners[mover] = truth;
            truth = left;
        }
        while (queued) seats[queue[--queued]].reached_from = -1;
    }
    free(seats);
    free(queue);
    return room ? NULL : OUT_OF_MEMORY;
}

/* The best precision at or beyond each of the rising `recalls`, for predictions in order of falling score. */
Fault precision_curve(double *curve, const uint64_t *hits, const uint64_t *misses, size_t count, int lane, int64_t truths, const double *recalls, size_t points) {
    /* Precision peaks only at hits, so those are all that is kept. */
    double *at_hit = malloc((count + 1) * sizeof *at_hit);
    if (!at_hit) return OUT_OF_MEMORY;
    size_t found = 0, wrong = 0;
    for (size_t i = 0; i < count; i++) {
        wrong += misses[i] >> lane & 1;
        if (!(hits[i] >> lane & 1)) continue;
        found++;
        at_hit[found - 1] = (double)found / ((double)(found + wrong) + DBL_EPSILON);
    }
    for (size_t hit = found; hit > 1; hit--) at_hit[hit - 2] = fmax(at_hit[hit - 2], at_hit[hit - 1]);
    for (size_t point = 0, hit = 1; point < points; point++) {
        while (hit <= found && (double)hit / (double)truths < recalls[point]) hit++;
        curve[point] = hit <= found ? at_hit[hit - 1] : 0;
    }
    free(at_hit);
    return NULL;
}
