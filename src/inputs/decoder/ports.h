/* Recognising a language model: what its inputs are for, and which output feeds which input. */
#ifndef OXP_INPUTS_DECODER_PORTS_H
#define OXP_INPUTS_DECODER_PORTS_H

#include "inputs/decoder/config.h"

typedef enum port_role {
    PORT_TOKENS, /* ids, or their embeddings */
    PORT_MASK,
    PORT_POSITIONS,
    PORT_CACHE_POSITIONS, /* these count padding too */
    PORT_TOKEN_TYPES,
    PORT_BRANCH, /* of a merged file: true once there is a past */
    PORT_PAST_LENGTH,
    PORT_TOTAL_LENGTH,
    PORT_LOGITS_KEPT, /* 0 asks for all */
    PORT_SOURCE,      /* an encoder's output */
    PORT_SOURCE_MASK,
    PORT_LOGITS, /* the only output among them */
    PORT_ROLES
} port_role;

/* As --port takes it. */
const char *port_role_name(port_role role);

/* One tensor of the KV cache. The files of one model may each have only one of its ends. */
typedef struct cache_link {
    oxp_value *past, *present;
    str key;    /* the same in all files of a model */
    bool cross; /* made once, from the encoder's output */
    /* The rest is of `past`. Without a length axis it keeps its shape, and starts as zeros. */
    int batch_axis, length_axis;
    int64_t dims[MAX_RANK]; /* -1 for those two if they are open, and for what is unknown */
} cache_link;

typedef struct decoder_ports {
    const oxp_model *model;
    oxp_value *of[PORT_ROLES]; /* or NULL */
    VEC(cache_link) cache;
    decoder_config config;
    bool takes_past; /* some output of its own feeds an input */
    /* These are 0 where they are free. */
    int64_t batch, length;             /* the rows and the tokens of a call */
    int64_t capacity;                  /* of a cache of a fixed size */
    int64_t vocabulary;                /* the ids that it takes; 0 if that is not known */
    const oxp_node *grouped_attention; /* its first GroupQueryAttention, or NULL */
} decoder_ports;

/* Finds what there is, which may be nothing: by `wishes`, where it has those names, then by its
 * config, its names and its wiring. `wishes` may be NULL. */
OXP_CHECKED oxp_status decoder_recognise(decoder_ports *out, arena *memory, const oxp_model *model,
                                         const port_wishes *wishes, const monitor *watcher);
/* Refuses a wish that names nothing in this model. */
OXP_CHECKED oxp_status port_wishes_review(const port_wishes *wishes, const oxp_model *model);

bool decoder_knows_input(const decoder_ports *d, const oxp_value *input);
/* NULL unless it is the past of one. */
const cache_link *decoder_link_of(const decoder_ports *d, const oxp_value *input);
const cache_link *decoder_link_named(const decoder_ports *d, str key);
/* `tokens "input_ids", mask "attention_mask", 60 tensors of cache` */
void decoder_describe(buffer *out, const decoder_ports *d);
/* An error that says what was found, and what is unclear. */
NEVER_NULL PRINTF_LIKE(2, 3) oxp_status
    decoder_unclear(const decoder_ports *d, const char *format, ...);

/* cache_links.c */

/* The input that `output` extends or updates, or NULL. */
const oxp_value *cache_input_behind(const oxp_value *output);
OXP_CHECKED oxp_status cache_links_find(decoder_ports *d, arena *memory, const port_wishes *wishes);
/* The output that a PAST=PRESENT gives this input, or NULL. */
oxp_value *cache_wish_output(const port_wish *wish, const oxp_value *input);

#endif
