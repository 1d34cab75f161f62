/* Feeding a decoder: the inputs of each call, from the tokens and from what earlier calls gave. */
#ifndef OXP_INPUTS_DECODER_FEED_H
#define OXP_INPUTS_DECODER_FEED_H

#include "inputs/decoder/files.h"

/* Rows of tokens are a wide int64 matrix, with this for padding. */
#define PADDING (-1)

/* The elements are not set. */
OXP_CHECKED oxp_status token_rows_new(oxp_tensor **out, int64_t rows, int64_t length);
/* The columns from `first` to `end`. */
OXP_CHECKED oxp_status token_rows_cut(oxp_tensor **out, const oxp_tensor *rows, int64_t first,
                                      int64_t end);
/* Some id that the model takes, the same for the same `seed` and `place`. */
int64_t token_drawn(const decoder_ports *d, uint64_t seed, uint64_t place);

/* Refuses an id that the model does not have. */
OXP_CHECKED oxp_status token_ids_review(const oxp_tensor *ids, const decoder_ports *d);

/* What a decoder has read so far. Start from {0}. */
typedef struct decoder_state {
    oxp_tensor *tokens;               /* rows; NULL before the first call */
    oxp_tensors *cache;               /* by key */
    oxp_tensor *source, *source_mask; /* from the encoder, or NULL */
} decoder_state;

OXP_CHECKED oxp_status decoder_state_copy(decoder_state *out, const decoder_state *state);
void decoder_state_free(decoder_state *state);
int64_t decoder_state_length(const decoder_state *state);

/* One run of one file. Start from {0}. */
typedef struct decoder_call {
    const decoder_ports *file;
    frame inputs, outputs;
    const oxp_value *misfit; /* an input that does not take what it was handed, or NULL */
} decoder_call;

void decoder_call_free(decoder_call *call);

/* Fills in the outputs of a call. */
typedef struct decoder_runner {
    oxp_status (*run)(void *context, decoder_call *call);
    void *context;
} decoder_runner;

/* Sets the inputs with a role that `out` lacks. A file without a cache gets all tokens so far. */
OXP_CHECKED oxp_status decoder_feed(decoder_call *out, const decoder_ports *file,
                                    const decoder_state *state, const oxp_tensor *tokens);
/* Runs the next `tokens`, and adds them to `state`. After a failure `call` holds what failed. */
OXP_CHECKED oxp_status decoder_step(decoder_call *call, decoder_state *state,
                                    const decoder_files *files, decoder_runner runner,
                                    const oxp_tensor *tokens);
/* Gives `state` its source. `source` is rows of tokens, or what else the encoder takes. Without an
 * encoder it is that source itself. */
OXP_CHECKED oxp_status decoder_encode(decoder_call *call, decoder_state *state,
                                      const decoder_files *files, decoder_runner runner,
                                      const oxp_tensor *source);
/* Fails unless it has logits, and each input has a role or is given. */
OXP_CHECKED oxp_status decoder_require_complete(const decoder_files *files);

#endif
