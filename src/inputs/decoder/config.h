/* What genai_config.json or config.json, beside a model or one folder up, says of a decoder. */
#ifndef OXP_INPUTS_DECODER_CONFIG_H
#define OXP_INPUTS_DECODER_CONFIG_H

#include "model/model.h"

/* ROLE=NAME for a port, or PAST=PRESENT for the cache, where `*` or `%d` stands for the same text
 * on both sides. */
typedef struct port_wish {
    str left, right;
} port_wish;

typedef struct port_wishes {
    VEC(port_wish) ports, cache;
} port_wishes;

/* A number is -1 where it is not stated. */
typedef struct decoder_config {
    const char *file; /* its name, or NULL when there is none */
    int64_t head_size, cache_heads, hidden_size, context, window, start_token;
    port_wishes names;
    const char *decoder_file, *encoder_file; /* or NULL */
} decoder_config;

/* A file that cannot be parsed is a warning. `folder` may be NULL. */
OXP_CHECKED oxp_status decoder_config_read(decoder_config *out, arena *memory, const char *folder,
                                           const monitor *watcher);
/* NULL for a model that came from memory. */
OXP_CHECKED oxp_status model_home(const char **out, arena *memory, const oxp_model *model);
/* The file `name` in `folder` or one folder up, or NULL. */
OXP_CHECKED oxp_status file_beside(const char **out, arena *memory, const char *folder,
                                   const char *name);

#endif
