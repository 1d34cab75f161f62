/* TensorProto and SparseTensorProto. */
#ifndef OXP_TENSOR_PROTO_H
#define OXP_TENSOR_PROTO_H

#include "tensor/tensor.h"

/* Where a message's bytes live, and how to reach its external data. */
typedef struct proto_source {
    block *owner;
    /* Gives the mapped file for a `location`, borrowed. NULL where external data is not allowed. */
    oxp_status (*open_external)(block **out, void *context, str location);
    void *context;
} proto_source;

/* What a message says of itself. It is filled in as far as it was read, even on failure. */
typedef struct proto_header {
    str name;
    dtype type;
    int rank;
    int64_t dims[MAX_RANK];
    bool external;
    str location;
} proto_header;

/* Raw, external and packed floating data stay in their mapping. `header` may be NULL. */
OXP_CHECKED oxp_status tensor_from_proto(oxp_tensor **out, proto_header *header, str message,
                                         const proto_source *source);
/* Gives the dense tensor. */
OXP_CHECKED oxp_status tensor_from_sparse_proto(oxp_tensor **out, proto_header *header, str message,
                                                const proto_source *source);

/* Each adds the fields of a TensorProto to `b`. */
OXP_CHECKED oxp_status tensor_to_proto(buffer *b, str name, const oxp_tensor *t);
/* All but the payload of raw_data, which the caller writes next in stored form. Not for strings. */
void tensor_to_proto_head(buffer *b, str name, const oxp_tensor *t);
void tensor_to_proto_external(buffer *b, str name, const oxp_tensor *t, str location,
                              uint64_t offset);

#endif
