#include "check/pairing/catalog.h"

#include <math.h>

enum {
    REACH = 1024, /* entries of one size that are looked at, before and after the expected place */
    SHORTLIST = 4,
};

/* Addresses that stand for sizes; none is NULL. */
static const void *count_key(size_t count)
{
    return (const void *)(count + 1); // NOLINT(performance-no-int-to-ptr)
}

static oxp_status file_under(tensor_catalog *catalog, pointer_map *index, const void *key,
                             catalog_entry *entry)
{
    catalog_list *list = pointer_get(index, key);
    if (!list) {
        OXP_TRY(ARENA_NEW(&list, &catalog->memory, 1));
        OXP_TRY(pointer_put(&catalog->memory, index, key, list));
    }
    return VEC_PUSH(&catalog->memory, list, entry);
}

oxp_status catalog_add(catalog_entry **out, tensor_catalog *catalog, str name,
                       const oxp_tensor *tensor)
{
    catalog_entry *entry;
    OXP_TRY(ARENA_NEW(&entry, &catalog->memory, 1));
    entry->name = name;
    entry->order = catalog->entries.count + 1;
    OXP_TRY(VEC_PUSH(&catalog->memory, &catalog->entries, entry));
    OXP_TRY(tensor_to_form(&entry->tensor, NULL, tensor, FORM_STORED));
    *out = entry;
    if (!tensor_holds_numbers(tensor) || tensor->count == 0)
        return OXP_OK;
    entry->print = fingerprint_of(tensor);
    return file_under(catalog, &catalog->by_count, count_key(tensor->count), entry);
}

oxp_status catalog_place(tensor_catalog *catalog, catalog_entry *entry, oxp_node *node,
                         oxp_value *value)
{
    entry->node = node;
    entry->value = value;
    if (value)
        OXP_TRY(pointer_put(&catalog->memory, &catalog->by_value, value, entry));
    return node ? file_under(catalog, &catalog->by_node, node, entry) : OXP_OK;
}

oxp_status catalog_tie(tensor_catalog *catalog, const oxp_value *value, catalog_entry *entry)
{
    entry->tied = true;
    return pointer_put(&catalog->memory, &catalog->ties, value, entry);
}

void catalog_release(tensor_catalog *catalog)
{
    for (size_t i = 0; i < catalog->entries.count; i++)
        tensor_unref(catalog->entries.items[i]->tensor);
    arena_free(&catalog->memory);
    *catalog = (tensor_catalog){0};
}

const catalog_list *catalog_of_count(const tensor_catalog *catalog, size_t count)
{
    return pointer_get(&catalog->by_count, count_key(count));
}

size_t entries_after(const catalog_list *list, size_t order)
{
    size_t low = 0, high = list->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (list->items[middle]->order <= order)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

catalog_entry *catalog_find_equal(const tensor_catalog *catalog, const oxp_tensor *tensor)
{
    const catalog_list *list = catalog_of_count(catalog, tensor->count);
    for (size_t i = list ? list->count : 0; i-- > 0;)
        if (!list->items[i]->tied && tensor_equal(list->items[i]->tensor, tensor))
            return list->items[i];
    return NULL;
}

/* Keeps the best few in order of their gaps; among equals the earlier one stays ahead. */
static void shortlist_add(catalog_match *best, catalog_match match)
{
    size_t place = SHORTLIST;
    while (place > 0 && (!best[place - 1].entry || match.gap < best[place - 1].gap))
        place--;
    for (size_t i = SHORTLIST - 1; i > place; i--)
        best[i] = best[i - 1];
    if (place < SHORTLIST)
        best[place] = match;
}

catalog_match catalog_nearest(const tensor_catalog *catalog, const oxp_tensor *tensor, size_t order,
                              double widest)
{
    catalog_match best[SHORTLIST] = {0}, chosen = {NULL, widest};
    const catalog_list *list =
        tensor_holds_numbers(tensor) ? catalog_of_count(catalog, tensor->count) : NULL;
    if (!list)
        return chosen;
    fingerprint print = fingerprint_of(tensor);
    size_t next = entries_after(list, order), ahead = MIN(list->count - next, REACH);
    for (size_t k = 0; k < ahead + MIN(next, REACH); k++) {
        catalog_entry *entry = list->items[k < ahead ? next + k : next - 1 - (k - ahead)];
        if (dtype_is_float(entry->tensor->type) != dtype_is_float(tensor->type))
            continue;
        /* The probes are few, so they get more room than the whole tensor. */
        double enough = best[SHORTLIST - 1].entry ? best[SHORTLIST - 1].gap : fmin(8 * widest, 0.5);
        double gap = fingerprint_gap(&print, &entry->print, enough);
        if (gap <= enough)
            shortlist_add(best, (catalog_match){entry, gap});
    }
    for (size_t i = 0; i < SHORTLIST && best[i].entry; i++) {
        bool shape_wins = chosen.entry && shape_equal(best[i].entry->tensor, tensor) &&
                          !shape_equal(chosen.entry->tensor, tensor);
        if (chosen.entry && (best[i].gap > 4 * best[0].gap || (chosen.gap == 0 && !shape_wins)))
            continue;
        double gap = tensor_gap(tensor, best[i].entry->tensor);
        if (gap < chosen.gap || (gap == chosen.gap && shape_wins))
            chosen = (catalog_match){best[i].entry, gap};
    }
    return chosen;
}
