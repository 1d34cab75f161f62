/* What is left to say about a tensor once its elements are gone. */
#ifndef OXP_TRACE_SUMMARY_H
#define OXP_TRACE_SUMMARY_H

#include "tensor/stats.h"

typedef struct tensor_summary {
    tensor_kind kind;
    dtype type;
    int rank; /* -1 for a container */
    const int64_t *dims;
    size_t items; /* of a sequence; a map's entries */
    tensor_stats stats;
} tensor_summary;

/* Borrows the tensor's `dims`. */
tensor_summary tensor_summarise(const oxp_tensor *t);

#endif
