/* Laying out a graph with Graphviz's dot, which is looked for on PATH. */
#ifndef OXP_IO_GRAPHVIZ_H
#define OXP_IO_GRAPHVIZ_H

#include "base/buffer.h"
#include "base/monitor.h"

/* Adds the picture to `out`. `format` is "svg" or "png". */
OXP_CHECKED oxp_status graphviz_render(buffer *out, str dot, const char *format,
                                       const monitor *watcher);

#endif
