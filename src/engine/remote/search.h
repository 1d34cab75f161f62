/* Looking for a program or a library in the places where it may be installed. */
#ifndef OXP_ENGINE_REMOTE_SEARCH_H
#define OXP_ENGINE_REMOTE_SEARCH_H

#include "base/arena.h"

typedef struct file_search {
    const char *found;
    /* A file of the owner of this folder is as good as our own. NULL: anyone's is. */
    const char *own;
    arena *memory;
} file_search;

/* NULL when it is unset or empty. */
const char *search_variable(const char *name);
/* The folder of the command or the shared library that this code is part of. */
OXP_CHECKED oxp_status search_own_folder(const char **out, arena *memory);
/* Unless something was found already, takes the newest match of `pattern` under `folder`, which may
 * be NULL. */
OXP_CHECKED oxp_status search_in(file_search *s, const char *folder, const char *pattern);
/* The patterns end with NULL. */
OXP_CHECKED oxp_status search_each(file_search *s, const char *folder, const char *const *patterns);

#endif
