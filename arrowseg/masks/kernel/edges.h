/* The model of edge_delta: a chance for every decision in every context. */
#ifndef ARROWSEG_EDGES_H
#define ARROWSEG_EDGES_H

#include "rangecoder.h"

/* Where each family of an edge's contexts starts. The first three are for edges on the crop's sides. */
enum { NEW_CONTEXTS = 3, MOVING_CONTEXTS = 8, RESTING_CONTEXTS = 183, EDGE_CONTEXTS = 288 };
enum { LAST_EDGE_EVENT = 108 };

typedef struct {
    Chance calm[8][9];
    Chance event[LAST_EDGE_EVENT + 1][4];
    Chance more[4];
    Chance side[4];
    Chance shift[EDGE_CONTEXTS][5];
    Chance size[16][NUMBER_CHANCES];
    Chance distance[10][NUMBER_CHANCES];
    Chance width[8][NUMBER_CHANCES];
} Model;

extern const Model PRIORS;

#endif
