/* Changes of a model's inputs and outputs, which break its callers although every value is right.
 */
#ifndef OXP_CHECK_INTERFACE_H
#define OXP_CHECK_INTERFACE_H

#include "check/checker.h"

/* Lists a change once. Under --interface strict it is a fault. */
OXP_CHECKED PRINTF_LIKE(3, 4) oxp_status
    interface_changed(checker *c, str name, const char *format, ...);

/* Each model's inputs and outputs, to the other's: by name, and the rest by
 * position if as many are left. Inputs that have a default are left out. */
typedef struct port_pairs {
    pointer_map inputs, outputs;
} port_pairs;

/* Also lists how the model's ports differ from those of `reference`. */
OXP_CHECKED oxp_status interface_pair(port_pairs *out, arena *memory, checker *c,
                                      const oxp_model *reference);

/* `theirs` in the shape of `own`, if --interface loose lets that pass; else as it is. */
OXP_CHECKED oxp_status interface_fit(oxp_tensor **out, checker *c, const oxp_value *output,
                                     const oxp_tensor *own, const oxp_tensor *theirs);

#endif
