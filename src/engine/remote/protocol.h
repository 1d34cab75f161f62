/* What the library and its worker say to each other. A message is its length, as eight bytes, and
 * protobuf fields. Each request gets one reply. The bulk of the tensors stays in shared memory: the
 * library writes inputs to the outbox, and the runtime computes its results in the heap.
 * python/onnxprobe/adapters/_worker.py repeats the numbers, so add fields at the end. */
#ifndef OXP_ENGINE_REMOTE_PROTOCOL_H
#define OXP_ENGINE_REMOTE_PROTOCOL_H

#include "model/fields.h"
#include "tensor/tensor.h"

#define PROTOCOL_VERSION 4

/* The worker's file descriptors, after the three standard ones. */
enum {
    WORKER_SOCKET = 3,
    WORKER_OUTBOX = 4,
    WORKER_HEAP = 5,
    WORKER_DESCRIPTORS
};

/* The worker's exit status when it finds no memory. Its last line says how much it wanted. */
#define WORKER_STARVED 75

/* Fewer bytes than this travel inside the message. */
#define SMALLEST_SHARED 4096

typedef enum request_kind {
    ASK_OPEN = 1,
    ASK_PREPARE,
    ASK_RUN,
    ASK_CLOSE,
    ASK_BEGIN, /* as ASK_PREPARE, but the reply comes at once, and the session is made meanwhile */
    ASK_AWAIT, /* replies when that session is made, or with the error */
} request_kind;

enum {
    REQUEST_KIND = 1,
    REQUEST_OUTBOX_SIZE,
    REQUEST_RETURNED, /* repeated: places in the heap that the library no longer reads */
    /* ASK_OPEN */
    REQUEST_PROTOCOL,
    REQUEST_LIBRARY,
    REQUEST_PROVIDER,
    REQUEST_THREADS,
    /* ASK_PREPARE */
    REQUEST_MODEL_SIZE, /* of the ModelProto at the start of the outbox */
    REQUEST_FOLDER,     /* of its external data */
    REQUEST_LEVEL,      /* an ort_level */
    REQUEST_CONFIG_KEY, /* repeated, each before its value */
    REQUEST_CONFIG_VALUE,
    REQUEST_TIMED,
    REQUEST_LOG,
    REQUEST_LOOK_INSIDE,
    REQUEST_CANDIDATE, /* repeated: names to expose if they survive the optimiser */
    /* ASK_RUN, ASK_CLOSE and ASK_AWAIT */
    REQUEST_SESSION,
    REQUEST_FEED_NAME, /* repeated, each before its value */
    REQUEST_FEED,
    REQUEST_FETCH, /* repeated */
    /* For an adapter, which gets REQUEST_LIBRARY, _FOLDER and _CONFIG_* in ASK_OPEN. */
    REQUEST_SOURCE,
    REQUEST_MODEL_PATH,
    /* ASK_OPEN */
    REQUEST_CUSTOM_OPS, /* repeated */
    REQUEST_ALLOWANCE,  /* the shared files are on a disk; see evictor.h */
    REQUEST_PLUGIN,
};

enum {
    REPLY_ERROR_CODE = 1,
    REPLY_ERROR,
    REPLY_VERSION,
    REPLY_LIBRARY,
    REPLY_PROVIDER,
    REPLY_TF32,
    REPLY_SESSION,
    REPLY_LOG_LINE, /* repeated: on passes, and on where nodes were placed */
    REPLY_SURVIVOR, /* repeated: positions among the candidates */
    REPLY_NANOSECONDS,
    REPLY_VALUE,      /* repeated: one for each fetch */
    REPLY_ARITHMETIC, /* as --arithmetic takes it */
    REPLY_COSTLY,
    REPLY_STATIC_SHAPES,
    REPLY_DROPS_UNIT_AXES,
};

/* Where a tensor's elements lie. */
typedef struct shared_place {
    enum {
        IN_MESSAGE,
        IN_OUTBOX,
        IN_HEAP
    } region;
    uint64_t offset;                      /* in the region's file */
    uint64_t segment_start, segment_size; /* the part of the heap that holds it */
} shared_place;

/* Sets *out for a tensor of numbers, or leaves it at IN_MESSAGE. */
typedef oxp_status (*tensor_placer)(shared_place *out, void *context, const oxp_tensor *tensor);
/* Gives a reference to memory that starts with the `size` bytes at `place`. */
typedef oxp_status (*place_opener)(block **out, void *context, const shared_place *place,
                                   size_t size);

OXP_CHECKED oxp_status protocol_put_value(buffer *b, uint32_t number, const oxp_tensor *value,
                                          tensor_placer place, void *context);
OXP_CHECKED oxp_status protocol_read_value(oxp_tensor **out, str message, place_opener open_place,
                                           void *context);

/* The least model that runs: no input, and as its output "empty" a sequence of `type`. */
void protocol_put_empty_sequence_model(buffer *b, dtype type);

#endif
