/* Options for any job. Keys and values are the command's long flags without the dashes:
 * oxp_options_add(options, "shape", "x=1,3,224,224"). A job refuses a key that it does not know.
 * Wherever options are taken, NULL means the defaults. */
#ifndef ONNXPROBE_OPTIONS_H
#define ONNXPROBE_OPTIONS_H

#include <onnxprobe/error.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct oxp_options oxp_options;
struct oxp_tensors;
struct oxp_model;

OXP_API OXP_CHECKED oxp_status oxp_options_new(oxp_options **out);
OXP_API void oxp_options_free(oxp_options *options);

/* Copies both. `value` is NULL for a switch. Where a key takes one value, the last one counts. */
OXP_API OXP_CHECKED oxp_status oxp_options_add(oxp_options *options, const char *key,
                                               const char *value);
/* Tensors or a model in memory, for a key that takes their path. Borrowed until the job returns. */
OXP_API OXP_CHECKED oxp_status oxp_options_add_tensors(oxp_options *options, const char *key,
                                                       const struct oxp_tensors *tensors);
OXP_API OXP_CHECKED oxp_status oxp_options_add_model(oxp_options *options, const char *key,
                                                     const struct oxp_model *model);

/* Called often, on the thread that started the job. A result other than 0 cancels the job. `stage`
 * is NULL when there is nothing new to show, and `total` is 0 when it is not known. */
typedef int (*oxp_progress_fn)(void *context, const char *stage, uint64_t done, uint64_t total);
typedef void (*oxp_warning_fn)(void *context, const char *message);
OXP_API void oxp_options_on_progress(oxp_options *options, oxp_progress_fn callback, void *context);
OXP_API void oxp_options_on_warning(oxp_options *options, oxp_warning_fn callback, void *context);

#ifdef __cplusplus
}
#endif
#endif
