/* The other sides that a file can be held against. Each judges the present sample. */
#ifndef OXP_CHECK_SOURCES_SOURCES_H
#define OXP_CHECK_SOURCES_SOURCES_H

#include "check/checker.h"

/* Another runtime's or a chip's tensors against the simulator. */
OXP_CHECKED oxp_status link_recording(checker *c);
/* The file against a framework's values. */
OXP_CHECKED oxp_status link_framework(checker *c);
/* The file against another model. */
OXP_CHECKED oxp_status link_reference(checker *c);

#endif
