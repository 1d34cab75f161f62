/* Reading a job's options. Every function accepts NULL options. Errors name the flag. */
#ifndef OXP_API_OPTIONS_H
#define OXP_API_OPTIONS_H

#include "engine/engine.h"
#include "inputs/inputs.h"
#include <onnxprobe/fix.h>
#include <onnxprobe/options.h>

typedef struct option {
    const char *key;
    const char *text; /* at most one of these three is set */
    const oxp_tensors *tensors;
    const oxp_model *model;
} option;

struct oxp_options {
    VEC(option) entries; /* in the order given */
    monitor watcher;
    oxp_parts_fn spread;
    void *spread_context;
    arena memory;
};

/* Keys that several jobs share, each followed by a space. */
#define ENGINE_KEYS                                                                             \
    "engine engine-option python ort-level ort-config ort-provider ort-library device threads " \
    "timeout ort-custom-ops ort-plugin "
#define IMAGE_KEYS \
    "preset resize crop letterbox letterbox-grey interpolation pixel-range mean std bgr layout "
#define PORT_KEYS "tokenizer port cache "
#define INPUT_KEYS "input shape dim range seed text tokens " PORT_KEYS IMAGE_KEYS

/* Refuses a key that is not among the space-separated `keys`, and suggests the nearest. Refuses a
 * second reference too. */
OXP_CHECKED oxp_status options_accept(const oxp_options *options, const char *keys);
const monitor *options_monitor(const oxp_options *options);

/* Appends the entries with one of these keys, which it borrows, and takes over the callbacks. Start
 * from {0}, and free out->memory. */
OXP_CHECKED oxp_status options_pick(oxp_options *out, const oxp_options *options, const char *keys);

/* The last entry with this key, or NULL. */
const option *option_find(const oxp_options *options, const char *key);
/* The entry with this key that follows `after`, which is NULL for the first. */
const option *option_next(const oxp_options *options, const char *key, const option *after);
bool option_switch(const oxp_options *options, const char *key);
const char *option_text(const oxp_options *options, const char *key); /* or NULL */

/* Each leaves *out as it is when the key is absent. */
OXP_CHECKED oxp_status option_int(int64_t *out, const oxp_options *options, const char *key,
                                  int64_t low, int64_t high);
OXP_CHECKED oxp_status option_double(double *out, const oxp_options *options, const char *key,
                                     double low, double high);
/* A fraction, from "0.5%". It is 1% when the key is absent. */
OXP_CHECKED oxp_status option_percentage(double *out, const oxp_options *options, const char *key,
                                         const monitor *watcher);
/* Bytes, from "512M" or "1.5G". */
OXP_CHECKED oxp_status option_size(size_t *out, const oxp_options *options, const char *key);
/* The position of the value among the space-separated `choices`. */
OXP_CHECKED oxp_status option_choice(int *out, const oxp_options *options, const char *key,
                                     const char *choices);

#define MOST_IMAGES 4

/* What ENGINE_KEYS and INPUT_KEYS say, with the input files read. Free it even after a failure. */
typedef struct run_setup {
    engine_options engine;
    input_options inputs;
    oxp_tensors *given;
    struct tokenizer *tokenizer; /* or NULL */
    struct {
        const char *path;
        const oxp_value *input;
    } images[MOST_IMAGES]; /* the first inputs that were given as image files */
    size_t image_count;
    arena memory;
} run_setup;

/* Also fails, through model_require_runnable, for a model that nothing can run. Without a model,
 * there must be no "input". */
OXP_CHECKED oxp_status run_setup_read(run_setup *out, const oxp_options *options,
                                      const oxp_model *model);
/* For a job that runs only the chosen engine: refuses a device that this engine would ignore. */
OXP_CHECKED oxp_status run_setup_open_engine(engine **out, const run_setup *setup);
void run_setup_free(run_setup *setup);

#endif
