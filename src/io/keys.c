#include "io/keys.h"

#include "io/elements.h"
#include <stdio.h>
#include <string.h>

static const char *const markers[] = {
    [KIND_SEQUENCE] = "[sequence]",
    [KIND_MAP] = "[map]",
    [KIND_NONE] = "[none]",
};

/* Names may hold NULs, which a format string would stop at. */
static oxp_status joined(str *out, arena *memory, str name, const char *suffix)
{
    size_t suffix_size = strlen(suffix);
    char *text;
    OXP_TRY(ARENA_NEW(&text, memory, name.size + suffix_size + 1));
    if (name.size > 0)
        memcpy(text, name.data, name.size);
    memcpy(text + name.size, suffix, suffix_size + 1);
    *out = (str){text, name.size + suffix_size};
    return OXP_OK;
}

static oxp_status item_key(str *out, arena *memory, str name, size_t index)
{
    char suffix[24];
    snprintf(suffix, sizeof suffix, "[%zu]", index);
    return joined(out, memory, name, suffix);
}

static short_text position_key(size_t position)
{
    short_text key;
    snprintf(key.text, sizeof key.text, "arr_%zu", position);
    return key;
}

static oxp_status write_array(tensor_writer *w, str name, const char *suffix, const oxp_tensor *t)
{
    str key;
    OXP_TRY(joined(&key, &w->memory, name, suffix));
    if (map_get(&w->keys, key))
        return error_new(OXP_E_ARGUMENT, "two tensors have this name");
    OXP_TRY(map_put(&w->memory, &w->keys, key, w));
    OXP_TRY(w->format->add(w, key, t, false));
    w->count++;
    return OXP_OK;
}

oxp_status keys_write(tensor_writer *w, str name, const oxp_tensor *value)
{
    short_text position;
    if (name.size == 0) {
        position = position_key(w->unnamed++);
        name = str_of(position.text);
    }
    if (value->kind == KIND_TENSOR)
        return write_array(w, name, "", value);
    oxp_tensor *marker;
    OXP_TRY(tensor_new(&marker, NULL, value->type == DT_UNKNOWN ? DT_FLOAT32 : value->type,
                       value->type == DT_STRING ? FORM_WIDE : FORM_STORED, 1, (int64_t[]){0}));
    oxp_status status = write_array(w, name, markers[value->kind], marker);
    tensor_unref(marker);
    OXP_TRY(status);
    for (size_t i = 0; i < value->count; i++) {
        str key;
        OXP_TRY(item_key(&key, &w->memory, name, i));
        OXP_TRY(keys_write(w, key, value->items[i]));
    }
    return OXP_OK;
}

typedef struct keyed_value {
    str name; /* without the marker */
    tensor_kind kind;
    const oxp_tensor *array;
    oxp_tensor *built;
    bool is_item;
} keyed_value;

typedef struct grouping {
    keyed_value *values;
    str_map by_name;
    arena memory;
} grouping;

static keyed_value value_of(const named_tensor *entry)
{
    keyed_value v = {entry->name, KIND_TENSOR, entry->tensor};
    for (tensor_kind kind = KIND_SEQUENCE; kind <= KIND_NONE && v.array->count == 0; kind++) {
        if (str_has_suffix(entry->name, markers[kind])) {
            v.name.size -= strlen(markers[kind]);
            v.kind = kind;
        }
    }
    return v;
}

static oxp_status build(grouping *g, keyed_value *v, int depth)
{
    if (v->built)
        return OXP_OK;
    if (v->kind == KIND_TENSOR) {
        v->built = tensor_ref(v->array);
        return OXP_OK;
    }
    if (depth > MAX_NESTING)
        return error_new(OXP_E_LIMIT, "sequences are nested more than %d deep", MAX_NESTING);
    VEC(const oxp_tensor *) items = {0};
    while (v->kind != KIND_NONE) {
        str key;
        OXP_TRY(item_key(&key, &g->memory, v->name, items.count));
        keyed_value *item = map_get(&g->by_name, key);
        if (!item)
            break;
        item->is_item = true;
        OXP_TRY(build(g, item, depth + 1));
        OXP_TRY(VEC_PUSH(&g->memory, &items, item->built));
    }
    if (v->kind == KIND_MAP && !tensors_form_map(items.items, items.count))
        return error_new(OXP_E_FORMAT, "the map \"%.*s\" is not a vector of keys and one of values",
                         STR_ARG(v->name));
    return tensor_container(&v->built, v->kind, v->array->type, items.items, items.count);
}

static oxp_status regroup(oxp_tensors *out, grouping *g, const oxp_tensors *arrays)
{
    size_t count = arrays->entries.count;
    for (size_t i = 0; i < count; i++) {
        g->values[i] = value_of(&arrays->entries.items[i]);
        OXP_TRY(map_put(&g->memory, &g->by_name, g->values[i].name, &g->values[i]));
    }
    for (size_t i = 0; i < count; i++)
        OXP_TRY(build(g, &g->values[i], 0));
    /* Some writers sort their keys, which puts arr_10 before arr_2. */
    for (size_t position = 0;; position++) {
        keyed_value *v = map_get(&g->by_name, str_of(position_key(position).text));
        if (!v)
            break;
        v->is_item = true;
        OXP_TRY(tensor_set_add(out, (str){0}, v->built));
    }
    for (size_t i = 0; i < count; i++)
        if (!g->values[i].is_item)
            OXP_TRY(tensor_set_add(out, g->values[i].name, g->values[i].built));
    return OXP_OK;
}

oxp_status keys_read(oxp_tensors *out, const oxp_tensors *arrays)
{
    grouping g = {0};
    OXP_TRY(ARENA_NEW(&g.values, &g.memory, arrays->entries.count));
    oxp_status status = regroup(out, &g, arrays);
    for (size_t i = 0; i < arrays->entries.count; i++)
        tensor_unref(g.values[i].built);
    arena_free(&g.memory);
    return status;
}
