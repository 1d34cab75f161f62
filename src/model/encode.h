/* From the graph back to protobuf. What the structs say counts; whatever they do not cover, or say
 * the same as the source, is copied from the source byte for byte. */
#ifndef OXP_MODEL_ENCODE_H
#define OXP_MODEL_ENCODE_H

#include "model/model.h"
#include "model/rope.h"

/* A TensorProto that is about to be written. */
typedef struct tensor_site {
    str name;
    const oxp_tensor *tensor;
    str source;    /* empty for a tensor that was made here */
    bool external; /* in the source */
} tensor_site;

/* Start from {0}; any callback may be NULL, and so may the options. */
typedef struct encode_options {
    /* For each initializer and each tensor in an attribute. It adds a TensorProto's fields to
     * `out`, or nothing to leave the tensor as it is. */
    oxp_status (*tensor)(void *context, buffer *out, const tensor_site *site);
    str (*node_name)(void *context, const oxp_node *node);
    /* A type to declare in place of the file's, or NULL. A node's output that the file does not
     * declare gets a value_info. */
    const value_type *(*retype)(void *context, const oxp_value *value);
    void *context;
    bool embed_external; /* an external tensor that `tensor` leaves alone is brought inside */
    bool normalize;      /* nodes in their sorted order, and the standard domain as "" */
    bool no_value_info;  /* leaves it out of subgraphs */
} encode_options;

/* Each adds the message's fields to `out`, without a tag or a length. `node` may be a shallow copy
 * with other attributes, inputs or outputs, or lie in a function's body. */
OXP_CHECKED oxp_status encode_node(buffer *out, const oxp_node *node,
                                   const encode_options *options);
OXP_CHECKED oxp_status encode_function(buffer *out, const oxp_function *function,
                                       const encode_options *options);
/* From the type's fields; its source is not looked at. A rank of -1 leaves the shape out. */
void encode_type(buffer *out, const value_type *type);
void encode_value_info(buffer *out, str name, const value_type *type);
/* The site's TensorProto with its data at `offset` of an external file. Not for strings. */
void encode_tensor_outside(buffer *out, const tensor_site *site, str location, uint64_t offset);

/* The whole ModelProto. The rope borrows from the model, and copies no weights. */
OXP_CHECKED oxp_status encode_model(rope *out, const oxp_model *model,
                                    const encode_options *options);

#endif
