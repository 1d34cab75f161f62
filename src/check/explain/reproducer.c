#include "check/explain/reproducer.h"

#include "base/file.h"
#include "base/job_files.h"
#include "io/tensor_file.h"
#include "io/test_data.h"
#include "model/window_proto.h"

static oxp_status write_tensors(const char *folder, tensor_role role, const value_list *values,
                                const frame *tensors)
{
    tensor_writer *writer;
    OXP_TRY(tensor_writer_open(&writer, folder, role));
    oxp_status status = OXP_OK;
    for (size_t i = 0; !status && i < values->count; i++) {
        const oxp_tensor *tensor = frame_get(tensors, values->items[i]);
        if (tensor)
            status = tensor_writer_add(writer, values->items[i]->name, tensor,
                                       values->items[i]->type.optional);
    }
    if (!status)
        return tensor_writer_commit(writer);
    tensor_writer_abandon(writer);
    return status;
}

static oxp_status write_all(window_proto *proto, arena *memory, const char *folder,
                            const evidence *shown)
{
    const char *model = arena_printf(memory, "%s/model.onnx", folder);
    const char *data = arena_printf(memory, "%s/test_data_set_0/", folder);
    if (!model || !data)
        return error_memory();
    value_list outputs = shown->outputs;
    if (!outputs.count)
        OXP_TRY(window_products(&outputs, memory, &shown->window));
    /* The file declares the outputs as it computes them, which for a wrong file is not as they
     * should be. */
    frame example = shown->file_is_wrong ? shown->wrong : shown->right;
    example.outer = &shown->inputs;
    window_proto_options options = {
        .purpose = shown->outputs.count ? WINDOW_STANDALONE : WINDOW_EMBEDDED,
        .wanted = outputs.items,
        .wanted_count = outputs.count,
        .example = &example,
        .annotations = shown->annotations,
        .fixed_shapes = true,
    };
    OXP_TRY(window_to_proto(proto, &shown->window, &options));
    OXP_TRY(folder_create(data));
    OXP_TRY(file_write(model, buffer_str(&proto->bytes)));
    OXP_TRY(write_tensors(data, ROLE_INPUT, &proto->inputs, &shown->inputs));
    return write_tensors(data, ROLE_OUTPUT, &proto->outputs, &shown->right);
}

static oxp_status may_hold(arena *memory, const char *folder)
{
    const char *model = arena_printf(memory, "%s/model.onnx", folder);
    const char *data = arena_printf(memory, "%s/test_data_set_0", folder);
    if (!model || !data)
        return error_memory();
    OXP_TRY(job_files_may_write(model));
    OXP_TRY(test_data_may_write(memory, data, ROLE_INPUT));
    OXP_TRY(test_data_may_write(memory, data, ROLE_OUTPUT));
    if (!path_exists(model) || path_is_folder(data))
        return OXP_OK;
    return error_new(OXP_E_ARGUMENT,
                     "%s is no earlier reproducer, so it is kept; name another folder", model);
}

oxp_status reproducer_may_write(const char *folder)
{
    arena memory = {0};
    oxp_status status = may_hold(&memory, folder);
    arena_free(&memory);
    return status;
}

oxp_status reproducer_write(const char *folder, const evidence *shown)
{
    window_proto proto = {0};
    arena memory = {0};
    oxp_status status = write_all(&proto, &memory, folder, shown);
    window_proto_free(&proto);
    arena_free(&memory);
    return status;
}

oxp_status reproducer_write_witness(const char *folder, const oxp_graph *graph, const frame *inputs)
{
    arena memory = {0};
    value_list fed = {0};
    const char *path = arena_printf(&memory, "%s/witness.npz", folder);
    oxp_status status = path ? OXP_OK : error_memory();
    for (size_t i = 0; !status && i < graph->inputs.count; i++)
        if (frame_own(inputs, graph->inputs.items[i]))
            status = VEC_PUSH(&memory, &fed, graph->inputs.items[i]);
    if (!status)
        status = write_tensors(path, ROLE_INPUT, &fed, inputs);
    arena_free(&memory);
    return status;
}
