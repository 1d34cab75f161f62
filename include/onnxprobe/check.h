/* Is the model still right, and if not, which node is wrong and whose fault is that? */
#ifndef ONNXPROBE_CHECK_H
#define ONNXPROBE_CHECK_H

#include <onnxprobe/options.h>
#include <onnxprobe/report.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The options are the flags of `onnxprobe check`. "input" and "recording" also take tensors in
 * memory, and "against" takes tensors or a model. A mismatch is a report, not an error. When the
 * runtime refuses the model and no fault was found, the error is OXP_E_RUNTIME. With the switch
 * "partial-report", a check that is cancelled gives an incomplete report of what it had found. */
OXP_API OXP_CHECKED oxp_status oxp_check(oxp_report **out, const struct oxp_model *model,
                                         const oxp_options *options);

/* For a framework's adapter. Beside the outputs as "against", it gives oxp_check the option
 * "steps": the framework's inputs and intermediate tensors, in the order computed, under unique
 * names. The JSON calls them "reference_tensor" and "reference_inputs". The two functions below put
 * what the adapter knows into the report, and never change its verdict. */

/* Where a culprit comes from: a module's path ("" for the outermost), what was called there, and a
 * place in the source. Any of them may be NULL. */
OXP_API OXP_CHECKED oxp_status oxp_check_set_origin(oxp_report *report, size_t culprit,
                                                    const char *module, const char *computation,
                                                    const char *source);
/* Adds a note or, with a `trap` such as "training", a warning of that kind under the verdict. */
OXP_API OXP_CHECKED oxp_status oxp_check_add_note(oxp_report *report, const char *trap,
                                                  const char *detail);

/* Number `index` of the inputs that are worth trying after an example, which is the option "input".
 * *about is NULL past the last. Its JSON has "why", in words; "kind", such as "mask" or "length";
 * and "too_long", which is true past the option "longest". *inputs is NULL for those, and where the
 * model has nothing of that kind. The caller frees both.
 *
 * Check such inputs with the example's tensors as the option "varied-from". A difference at padded
 * positions, or in how a tie is broken, is then no fault. */
OXP_API OXP_CHECKED oxp_status oxp_check_witness(oxp_report **about, struct oxp_tensors **inputs,
                                                 const struct oxp_model *model,
                                                 const oxp_options *options, size_t index);

#ifdef __cplusplus
}
#endif
#endif
