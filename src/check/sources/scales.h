/* The scales and zero points of a dump that holds integers. */
#ifndef OXP_CHECK_SOURCES_SCALES_H
#define OXP_CHECK_SOURCES_SCALES_H

#include "base/map.h"
#include "check/limits/grid.h"

/* Start from {0}. */
typedef struct scale_table {
    str_map grids; /* by tensor name: a quant_grid, whose type may be DT_UNKNOWN */
    arena memory;
} scale_table;

/* From a QDQ model, or from JSON: {"name": {"scale": 0.02, "zero_point": 128}, ...}. */
OXP_CHECKED oxp_status scales_read(scale_table *out, const char *path, const monitor *watcher);
void scales_free(scale_table *table);

#endif
