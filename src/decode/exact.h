/* A decoder on the simulator, whose results do not depend on how the tokens are split into calls.
 * So whatever differs there is the file's doing. */
#ifndef OXP_DECODE_EXACT_H
#define OXP_DECODE_EXACT_H

#include "check/precision/unrounded.h"
#include "inputs/decoder/feed.h"

/* Start from {files, sim}. */
typedef struct exact_decoder {
    const decoder_files *files;
    simulator *sim;
    const oxp_node *running; /* the node that a failure is of */
    /* With its rounding taken out, `files` is these copies. */
    decoder_files copies;
    referee referees[FILE_ROLES];
    unrounded_model *unrounded[FILE_ROLES];
    check_findings owner; /* of those */
} exact_decoder;

decoder_runner exact_runner(exact_decoder *exact);
/* Whether a file of it is quantised, or has a floating type of under 32 bits. */
OXP_CHECKED oxp_status decoder_is_lowered(bool *out, const decoder_files *files);
/* Makes `out` the same decoder without its rounding. Free it after a failure too. */
OXP_CHECKED oxp_status exact_unrounded(exact_decoder *out, const exact_decoder *exact);
/* The file's node or value that this one stands for. */
void *exact_origin(const exact_decoder *exact, const void *node_or_value);
void exact_free(exact_decoder *exact);

#endif
