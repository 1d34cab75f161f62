/* Which operators a runtime gets wrong (docs/reference/engines.md). */
#ifndef ONNXPROBE_CONFORM_H
#define ONNXPROBE_CONFORM_H

#include <onnxprobe/options.h>
#include <onnxprobe/report.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The outcome is OXP_OUTCOME_DIFFERENT for a wrong result or a crash, and else
 * OXP_OUTCOME_INCOMPLETE if some operator never ran. Options: those of the engine, "op"
 * (repeatable), "seed", "cases", "opset", "arithmetic" and "reproducer". */
OXP_API OXP_CHECKED oxp_status oxp_conform(oxp_report **out, const oxp_options *options);

#ifdef __cplusplus
}
#endif
#endif
