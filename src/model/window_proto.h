/* A window as a ModelProto of its own, whatever graph it lies in. */
#ifndef OXP_MODEL_WINDOW_PROTO_H
#define OXP_MODEL_WINDOW_PROTO_H

#include "base/pointer_map.h"
#include "model/window.h"

typedef enum window_purpose {
    /* For a runtime. Large weights stay in the model's files, as external data. */
    WINDOW_SKELETON,
    /* For a runtime that cannot be pointed at files. */
    WINDOW_EMBEDDED,
    /* To be saved: the weights are inside, and inputs and outputs have the example's shapes. */
    WINDOW_STANDALONE,
} window_purpose;

typedef struct window_proto_options {
    window_purpose purpose;
    /* Those that the window produces become its outputs. */
    oxp_value *const *wanted;
    size_t wanted_count;
    /* A tensor for each input that is not a constant; for WINDOW_STANDALONE for each output too. */
    const frame *example;
    bool annotations, fixed_shapes; /* as in an engine_request */
    bool typed_outputs;  /* even without annotations, outputs keep their declared element type */
    const frame *frozen; /* inputs that become constants; or NULL */
    const pointer_map *output_types; /* by value: its type where the file's is not kept; or NULL */
    int64_t newest_ir_version;       /* 0: the model's own */
} window_proto_options;

/* An input that may be a shape, and whose length is declared even where sizes are not. */
typedef struct window_list {
    const oxp_value *input;
    size_t length;
} window_list;

/* Start from {0}, and free it even after a failure. */
typedef struct window_proto {
    buffer bytes;
    value_list inputs;    /* to be fed, in the order of the graph's inputs */
    value_list constants; /* the other values that it reads */
    value_list outputs;   /* each once */
    VEC(window_list) lists;
    const char *folder; /* where its external data is; NULL when it has none */
    arena memory;
} window_proto;

OXP_CHECKED oxp_status window_to_proto(window_proto *out, const window *w,
                                       const window_proto_options *options);
void window_proto_free(window_proto *proto);

/* False when it has to be made again for `inputs`: they override a constant, or change a list. */
bool window_proto_takes(const window_proto *proto, const frame *inputs);
/* What a runtime knows an input or output by: the value's name, unless a C string cannot hold it.
 */
OXP_CHECKED oxp_status window_port_name(str *out, arena *memory, const oxp_value *value);

#endif
