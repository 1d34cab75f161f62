/* The files under a folder. */
#ifndef OXP_IO_FOLDER_H
#define OXP_IO_FOLDER_H

#include "base/arena.h"

typedef VEC(const char *) path_list;

/* Paths relative to `folder`, with those in subfolders too, in natural order. Hidden files and what
 * desktops leave behind are skipped. Symbolic links are followed, but not in a circle. */
OXP_CHECKED oxp_status folder_list(path_list *out, arena *memory, const char *folder);
/* NULL when memory runs out. */
char *path_join(arena *memory, const char *folder, const char *name);
/* As strcmp, but runs of digits compare as numbers: "layer2" comes before "layer10". */
int natural_compare(const char *a, const char *b);

#endif
