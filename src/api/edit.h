/* What the parts of the editing API share. */
#ifndef OXP_API_EDIT_H
#define OXP_API_EDIT_H

#include "api/options.h"
#include "edit/steps.h"
#include <onnxprobe/edit.h>

#define NODE_STEP_KEYS \
    "set-op set unset set-input remove insert-after replace-with lower take-branch "
#define STEP_KEYS \
    "select " NODE_STEP_KEYS "rename rewire add-output drop-output set-weight set-shape prune "
#define CUT_KEYS "from to branch "

/* Applies the options that are steps, and then the cut. */
OXP_CHECKED oxp_status edit_apply_steps(oxp_editor *e, const oxp_options *options);
OXP_CHECKED oxp_status edit_cut_out(oxp_editor *e, const oxp_options *options);

/* Appends the matches. The model is run if the selector asks for types that no run has shown. */
OXP_CHECKED oxp_status edit_select(node_list *out, oxp_editor *e, const char *selector,
                                   const oxp_options *options);

typedef enum measure_kind {
    MEASURE_TYPES, /* over several runs, for value_state.measured */
    MEASURE_SIZES, /* in one run, for value_state.seen */
} measure_kind;

/* Runs the model as it now is on ONNX Runtime, or failing that on the simulator. That it does not
 * run is no error: *why_not is then set, and the caller frees it. */
OXP_CHECKED oxp_status edit_measure(oxp_status *why_not, oxp_editor *e, const value_list *wanted,
                                    measure_kind kind, const oxp_options *options);
/* The same for types that cannot be inferred; not running is a warning that begins with
 * `consequence`. */
OXP_CHECKED oxp_status edit_try_measure(oxp_editor *e, const value_list *wanted,
                                        const oxp_options *options, const char *consequence);

#endif
