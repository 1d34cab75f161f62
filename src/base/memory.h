/* Linux grants more memory than it has, and kills the process that then uses it. So a large request
 * is first held against what is there. */
#ifndef OXP_BASE_MEMORY_H
#define OXP_BASE_MEMORY_H

#include "base/error.h"

/* Whether the system, and the container if there is one, have room for `size` more bytes. Costs
 * nothing for a small size. */
bool memory_has_room(size_t size);

#endif
