#include "check/sources/scales.h"

#include "base/file.h"
#include "io/json_text.h"
#include "io/unicode.h"
#include "model/traits.h"

#include <math.h>

static oxp_status enter(scale_table *table, str name, quant_grid grid)
{
    const quant_grid *kept = arena_copy(&table->memory, &grid, sizeof grid);
    const char *key = arena_copy(&table->memory, name.data, name.size);
    return kept && key ? map_put(&table->memory, &table->grids, (str){key, name.size}, (void *)kept)
                       : error_memory();
}

/* A grid goes by the names of the floats on both sides of it, and of its integers. */
static oxp_status enter_node(void *context, oxp_node *node)
{
    if (!node_has_trait(node, TRAIT_QUANTISES) && !node_has_trait(node, TRAIT_DEQUANTISES))
        return OXP_OK;
    quant_grid grid = grid_at(node, 1, DT_UINT8, NULL);
    const oxp_value *ends[] = {node_input(node, 0), node_output(node, 0)};
    for (size_t i = 0; grid.step && i < COUNT_OF(ends); i++)
        if (ends[i])
            OXP_TRY(enter(context, ends[i]->name, grid));
    return OXP_OK;
}

static oxp_status read_model(scale_table *table, const char *path, const monitor *watcher)
{
    oxp_model *model;
    OXP_TRY(model_load(&model, path, watcher));
    oxp_status status = graph_walk(model->graph, enter_node, table);
    model_free(model);
    return status;
}

/* A scale alone, [scale, zero point], or an object. */
static oxp_status read_entry(scale_table *table, const char *name, const json_t *entry)
{
    const json_t *scale = json_is_object(entry)  ? json_object_get(entry, "scale")
                          : json_is_array(entry) ? json_array_get(entry, 0)
                                                 : entry;
    const json_t *zero =
        json_is_object(entry) ? json_object_get(entry, "zero_point") : json_array_get(entry, 1);
    const char *type = json_string_value(json_object_get(entry, "dtype"));
    quant_grid grid = {json_number_value(scale), json_number_value(zero),
                       dtype_from_name(str_of(type))};
    size_t known = json_is_object(entry) ? 1 + (zero != NULL) + (type != NULL) : 0;
    if (!(grid.step > 0) || (zero && !json_is_number(zero)) || grid.zero != floor(grid.zero) ||
        (type && !dtype_is_integer(grid.type)) || json_array_size(entry) > 2 ||
        (!zero && json_object_size(entry) > known))
        return error_new(OXP_E_INVALID,
                         "\"%s\" should be like {\"scale\": 0.02, \"zero_point\": 128}, with one "
                         "positive scale and a whole zero point",
                         name);
    return enter(table, str_of(name), grid);
}

static oxp_status read_json(scale_table *table, str bytes)
{
    str text;
    json_t *root, *entry;
    OXP_TRY(text_decode(&text, &table->memory, bytes));
    OXP_TRY(json_parse(&root, text));
    oxp_status status = OXP_OK;
    const char *name;
    json_object_foreach(root, name, entry)
    {
        status = status ? status : read_entry(table, name, entry);
    }
    json_decref(root);
    return status;
}

oxp_status scales_read(scale_table *out, const char *path, const monitor *watcher)
{
    if (str_has_suffix(str_of(path), ".onnx")) {
        OXP_TRY(read_model(out, path, watcher));
    } else {
        block *file;
        OXP_TRY(block_map_file(&file, path));
        oxp_status status = read_json(out, (str){file->data, file->size});
        block_unref(file);
        OXP_TRY(error_context(status, "%s", path));
    }
    return out->grids.count ? OXP_OK
                            : error_new(OXP_E_ARGUMENT,
                                        "%s holds no scales: give a model with QuantizeLinear "
                                        "nodes, or JSON by tensor name",
                                        path);
}

void scales_free(scale_table *table)
{
    arena_free(&table->memory);
}
