/* Another model's node, spelled for this one's opset. Exporters lie on either side of opset 18,
 * where the axes of reductions became an input, and of opset 20, which brought Gelu. */
#ifndef OXP_EDIT_OTHER_OPSET_H
#define OXP_EDIT_OTHER_OPSET_H

#include "edit/compose.h"

bool other_opset_needed(const oxp_node *original, const oxp_graph *into);
/* Gives its result, with `x` for its first input. */
oxp_value *other_opset_spell(composer *c, const oxp_node *original, oxp_value *x);

#endif
