/* ModelProto. */
#include "model/loader.h"

#include "base/file.h"
#include <limits.h>
#include <stdlib.h>

oxp_status parse_opsets(opset_list *out, arena *memory, str message, uint32_t number)
{
    wire_reader r = wire_read(message);
    for (wire_field f; message_next(&f, &r, number);) {
        OXP_TRY(message_check(f.bytes));
        int64_t version = message_int(f.bytes, OPSET_VERSION, 0);
        opset_import import = {domain_normal(message_bytes(f.bytes, OPSET_DOMAIN)),
                               (int)MIN(MAX(version, 0), INT_MAX)};
        OXP_TRY(VEC_PUSH(memory, out, import));
    }
    return OXP_OK;
}

/* Tells a file that is no model, or only the start of one, before anything is built. */
static oxp_status check_outline(str bytes)
{
    wire_reader r = wire_read(bytes);
    for (wire_field f; wire_next(&f, &r);)
        continue;
    size_t graphs = message_count(bytes, MODEL_GRAPH);
    if (!r.problem && graphs == 1)
        return OXP_OK;
    OXP_TRY(refuse_foreign_file(bytes));
    if (graphs > 1)
        return error_new(OXP_E_FORMAT,
                         "the file holds %zu main graphs; were models joined into it?", graphs);
    bool starts_right = bytes.data[0] == MODEL_IR_VERSION << 3;
    if (r.problem && (starts_right || graphs))
        return error_new(OXP_E_FORMAT,
                         "the file is truncated or damaged (%s; it has %zu bytes); copy or export "
                         "it again",
                         r.problem, bytes.size);
    if (starts_right)
        return error_new(OXP_E_FORMAT, "the file holds no graph: it is truncated, or it is not "
                                       "an ONNX model");
    return error_new(OXP_E_FORMAT, "this is not an ONNX model");
}

static oxp_status parse_model(loader *l)
{
    oxp_model *model = l->model;
    str bytes = {model->file->data, model->file->size};
    model->ir_version = message_int(bytes, MODEL_IR_VERSION, 0);
    model->producer_name = message_bytes(bytes, MODEL_PRODUCER_NAME);
    model->producer_version = message_bytes(bytes, MODEL_PRODUCER_VERSION);
    OXP_TRY(parse_opsets(&model->opsets, &model->memory, bytes, MODEL_OPSET_IMPORT));
    for (size_t i = 0; l->original && i < l->original->data_files.count; i++)
        OXP_TRY(adopt_data_file(l, l->original->data_files.items[i]));
    OXP_TRY(parse_functions(l, bytes));
    OXP_TRY(parse_graph(&model->graph, l, NULL, message_bytes(bytes, MODEL_GRAPH)));
    return model_link(model);
}

static oxp_status note_disorder(void *context, oxp_node *node)
{
    *(bool *)context |= node->index != node->order;
    return OXP_OK;
}

static oxp_status read_model(oxp_model *model, const char *name, const char *folder,
                             const monitor *watcher, const oxp_model *original)
{
    model->path = arena_printf(&model->memory, "%s", name);
    model->folder = folder ? arena_printf(&model->memory, "%s", folder) : NULL;
    if (!model->path || (folder && !model->folder))
        return error_memory();
    OXP_TRY(check_outline((str){model->file->data, model->file->size}));
    loader l = {.model = model, .original = original};
    oxp_status status = parse_model(&l);
    arena_free(&l.scratch);
    if (error_is(status, OXP_E_FORMAT))
        return error_context(status, "the file is damaged");
    OXP_TRY(status);
    bool disordered = false;
    OXP_TRY(graph_walk(model->graph, note_disorder, &disordered));
    if (disordered && graph_is_acyclic(model->graph))
        monitor_warn(watcher, "%s: the nodes are out of order; they are taken in a sorted order",
                     name);
    return OXP_OK;
}

static oxp_status new_model(oxp_model **out, block *bytes, const char *name, const char *folder,
                            const monitor *watcher, const oxp_model *original)
{
    *out = NULL;
    oxp_model *model = calloc(1, sizeof *model);
    if (!model)
        return error_memory();
    model->file = block_ref(bytes);
    oxp_status status = read_model(model, name, folder, watcher, original);
    if (status) {
        model_free(model);
        return error_context(status, "%s", name);
    }
    *out = model;
    return OXP_OK;
}

oxp_status model_parse(oxp_model **out, block *bytes, const char *name, const char *folder,
                       const monitor *watcher)
{
    return new_model(out, bytes, name, folder, watcher, NULL);
}

oxp_status model_parse_like(oxp_model **out, block *bytes, const char *name,
                            const oxp_model *original)
{
    return new_model(out, bytes, name, original->folder, NULL, original);
}

oxp_status model_load(oxp_model **out, const char *path, const monitor *watcher)
{
    *out = NULL;
    if (path_is_folder(path))
        return error_new(OXP_E_IO, "%s: this is a folder; give the .onnx file in it", path);
    block *file;
    OXP_TRY(block_map_file(&file, path));
    arena scratch = {0};
    const char *folder = path_folder(&scratch, path);
    oxp_status status = folder ? model_parse(out, file, path, folder, watcher) : error_memory();
    arena_free(&scratch);
    block_unref(file);
    return status;
}

void model_free(oxp_model *model)
{
    if (!model)
        return;
    for (size_t i = 0; i < model->tensors.count; i++)
        tensor_unref(model->tensors.items[i]);
    for (size_t i = 0; i < model->data_files.count; i++)
        block_unref(model->data_files.items[i].file);
    block_unref(model->file);
    arena_free(&model->memory);
    free(model);
}
