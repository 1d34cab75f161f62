/* The other side's tensors, in the order in which they were made, to be found by their values. */
#ifndef OXP_CHECK_PAIRING_CATALOG_H
#define OXP_CHECK_PAIRING_CATALOG_H

#include "base/pointer_map.h"
#include "check/limits/similarity.h"
#include "model/model.h"

typedef struct catalog_entry {
    oxp_tensor *tensor;
    str name;
    size_t order;
    fingerprint print;
    /* When the other side is a model: the node that made it, and its value there. A step inside an
     * operator has the node alone. */
    oxp_node *node;
    oxp_value *value;
    bool paired;
    bool tied; /* it is known to be some value's counterpart */
} catalog_entry;

typedef VEC(catalog_entry *) catalog_list;

/* Start from {0}. */
typedef struct tensor_catalog {
    catalog_list entries;
    pointer_map by_count; /* to an catalog_list */
    pointer_map by_value; /* the other model's */
    pointer_map by_node;  /* to an catalog_list */
    pointer_map ties;     /* from this model's values */
    arena memory;
} tensor_catalog;

/* Keeps the tensor in its stored form. The name is borrowed. */
OXP_CHECKED oxp_status catalog_add(catalog_entry **out, tensor_catalog *catalog, str name,
                                   const oxp_tensor *tensor);
/* Says where in the other model an entry comes from. Either may be NULL. */
OXP_CHECKED oxp_status catalog_place(tensor_catalog *catalog, catalog_entry *entry, oxp_node *node,
                                     oxp_value *value);
/* Says that `value` must equal the entry. */
OXP_CHECKED oxp_status catalog_tie(tensor_catalog *catalog, const oxp_value *value,
                                   catalog_entry *entry);
void catalog_release(tensor_catalog *catalog);

/* Those with as many elements, in order; or NULL. */
const catalog_list *catalog_of_count(const tensor_catalog *catalog, size_t count);
/* The first of `list` that comes after `order`. */
size_t entries_after(const catalog_list *list, size_t order);
catalog_entry *catalog_find_equal(const tensor_catalog *catalog, const oxp_tensor *tensor);

typedef struct catalog_match {
    catalog_entry *entry; /* NULL when nothing is within `widest` */
    double gap;
} catalog_match;

/* The entry whose elements are nearest to the tensor's. Among equals it takes one of the same
 * shape, and then the first after `order`. */
catalog_match catalog_nearest(const tensor_catalog *catalog, const oxp_tensor *tensor, size_t order,
                              double widest);

#endif
