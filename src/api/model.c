#include "api/job.h"
#include "model/save.h"
#include <onnxprobe/model.h>
#include <string.h>

#define MOST_KEPT_BYTES ((size_t)1 << 30)

static oxp_status keep_content(const oxp_model *model)
{
    size_t room = MOST_KEPT_BYTES;
    block *file;
    for (size_t i = 0; (file = model_file_at(model, i)) && file->size <= room; i++) {
        room -= file->size;
        OXP_TRY(block_keep_content(file));
    }
    return OXP_OK;
}

oxp_status oxp_model_load(oxp_model **out, const char *path, const oxp_options *options)
{
    job_files files;
    job_files_begin(&files);
    oxp_status status = model_load(out, path, options_monitor(options));
    if (!status && option_switch(options, "in-memory"))
        status = keep_content(*out);
    status = job_end(&files, NULL, status);
    if (status) {
        model_free(*out);
        *out = NULL;
    }
    return status;
}

oxp_status oxp_model_from_bytes(oxp_model **out, const void *bytes, size_t size, const char *folder,
                                const oxp_options *options)
{
    *out = NULL;
    block *copy;
    OXP_TRY(block_new(&copy, NULL, size));
    if (size)
        memcpy(copy->data, bytes, size);
    oxp_status status = model_parse(out, copy, "<model>", folder, options_monitor(options));
    block_unref(copy);
    return status;
}

oxp_status oxp_model_save(const oxp_model *model, const char *path, const oxp_options *options)
{
    OXP_TRY(options_accept(options, "external-data "));
    save_options how = {.external_data = option_text(options, "external-data"),
                        .watcher = options_monitor(options)};
    job_files files;
    oxp_status status = job_begin(&files, model, NULL);
    job_may_replace_model(model);
    if (!status)
        status = model_save(model, path, &how);
    return job_end(&files, NULL, status);
}

void oxp_model_free(oxp_model *model)
{
    model_free(model);
}

const oxp_value *oxp_model_input(const oxp_model *model, size_t index)
{
    return index < model->graph->inputs.count ? model->graph->inputs.items[index] : NULL;
}

const oxp_value *oxp_model_output(const oxp_model *model, size_t index)
{
    return index < model->graph->outputs.count ? model->graph->outputs.items[index] : NULL;
}

const char *oxp_value_name(const oxp_value *value, size_t *size)
{
    *size = value->name.size;
    return value->name.size ? value->name.data : "";
}

const oxp_tensor *oxp_value_constant(const oxp_value *value)
{
    return value_constant(value);
}

oxp_kind oxp_value_kind(const oxp_value *value)
{
    return (oxp_kind)value->type.kind;
}

const char *oxp_value_type(const oxp_value *value)
{
    return value->type.dtype ? dtype_name(value->type.dtype) : NULL;
}

int oxp_value_rank(const oxp_value *value)
{
    return value->type.rank;
}

int64_t oxp_value_dim(const oxp_value *value, int axis)
{
    return axis >= 0 && axis < value->type.rank ? value->type.dims[axis].size : -1;
}

const char *oxp_value_symbol(const oxp_value *value, int axis, size_t *size)
{
    str symbol = axis >= 0 && axis < value->type.rank ? value->type.dims[axis].symbol : (str){0};
    *size = symbol.size;
    return symbol.size ? symbol.data : NULL;
}
