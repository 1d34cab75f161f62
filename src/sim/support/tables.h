/* Attributes that list keys, labels or weights, and finding an element among keys. */
#ifndef OXP_SIM_SUPPORT_TABLES_H
#define OXP_SIM_SUPPORT_TABLES_H

#include "sim/op.h"

#define NOT_FOUND SIZE_MAX

/* The first of `names` (ended by NULL) that the node has and that is not empty, as a wide tensor of
 * float32, int64, strings or the attribute's own type. Else an empty one. It ends with the call. */
OXP_CHECKED oxp_status table_attribute(const oxp_tensor **out, op_call *call,
                                       const char *const *names);
#define TABLE_ATTRIBUTE(out, call, ...) \
    table_attribute((out), (call), (const char *const[]){__VA_ARGS__, NULL})

/* The same for `name` or `name_as_tensor`, which must hold elements of this class. */
OXP_CHECKED oxp_status table_of_class(const oxp_tensor **out, op_call *call, const char *name,
                                      dtype_class elements);

typedef struct key_table {
    str_map positions;
    char *origin; /* a position is kept as a pointer's distance from here */
} key_table;

/* Fails unless elements of `looked_up` can be compared with `keys`. Of equal keys the last counts.
 * NaN equals NaN. */
OXP_CHECKED oxp_status key_table_new(key_table *out, op_call *call, const oxp_tensor *keys,
                                     dtype looked_up);
/* The position of element `index` of the wide `t` among the keys, or NOT_FOUND. */
size_t key_table_find(const key_table *table, const oxp_tensor *t, size_t index);

/* Between wide tensors of one class. */
void copy_element(oxp_tensor *to, size_t to_index, const oxp_tensor *from, size_t from_index);
/* An output of zeros, or of empty strings. */
OXP_CHECKED oxp_status op_zeroed_output(oxp_tensor **out, op_call *call, size_t slot, dtype type,
                                        int rank, const int64_t *dims);

#endif
