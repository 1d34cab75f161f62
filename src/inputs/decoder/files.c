#include "inputs/decoder/files.h"

#include "base/file.h"
#include "model/validate.h"
#include <string.h>

#define ENCODER "encoder_model"
#define FIRST "decoder_model"
#define LATER "decoder_with_past_model"
#define MERGED "decoder_model_merged"

/* What follows the stem of an Optimum file: ".onnx", "_quantized.onnx". NULL for another name. */
static const char *variant_of(const oxp_model *model)
{
    static const char *const stems[] = {MERGED, LATER, FIRST, ENCODER};
    const char *name = path_base(model->path);
    for (size_t i = 0; i < COUNT_OF(stems); i++)
        if (str_starts_with(str_of(name), stems[i]))
            return name + strlen(stems[i]);
    return NULL;
}

static oxp_status existing(const char **out, arena *memory, const char *folder, const char *stem,
                           const char *variant)
{
    const char *path = arena_printf(memory, "%s/%s%s", folder, stem, variant);
    *out = path && path_exists(path) ? path : NULL;
    return path ? OXP_OK : error_memory();
}

static void take_dims(cache_link *link, const input_options *inputs)
{
    for (int axis = 0; link->past && axis < link->past->type.rank; axis++)
        for (size_t i = 0; i < inputs->dims.count; i++)
            if (axis != link->batch_axis && axis != link->length_axis &&
                str_equal(inputs->dims.items[i].symbol, link->past->type.dims[axis].symbol))
                link->dims[axis] = inputs->dims.items[i].size;
}

static oxp_status recognise(decoder_files *files, file_role role, const oxp_model *model)
{
    OXP_TRY(model_require_runnable(model));
    OXP_TRY(ARENA_NEW(&files->of[role], &files->memory, 1));
    decoder_ports *d = files->of[role];
    OXP_TRY(decoder_recognise(d, &files->memory, model, &files->inputs->wishes, NULL));
    for (size_t i = 0; i < d->cache.count; i++)
        take_dims(&d->cache.items[i], files->inputs);
    return OXP_OK;
}

/* One of the same variant, or else the plain one. */
static oxp_status load_sibling(decoder_files *files, file_role role, const oxp_model *model,
                               const char *stem)
{
    const char *home, *path = NULL, *variant = variant_of(model);
    OXP_TRY(model_home(&home, &files->memory, model));
    if (home && variant)
        OXP_TRY(existing(&path, &files->memory, home, stem, variant));
    if (home && !path && (variant || role == FILE_ENCODER))
        OXP_TRY(existing(&path, &files->memory, home, stem, ".onnx"));
    const char *named = files->of[FILE_FIRST]->config.encoder_file;
    if (home && !path && role == FILE_ENCODER && named && !strchr(named, '/'))
        OXP_TRY(existing(&path, &files->memory, home, named, ""));
    if (!path || paths_same_file(path, model->path))
        return OXP_OK;
    OXP_TRY(model_load(&files->loaded[role], path, files->inputs->watcher));
    return recognise(files, role, files->loaded[role]);
}

static oxp_status review_link(const decoder_files *files, const decoder_ports *d,
                              const cache_link *link)
{
    const cache_link *made = decoder_link_named(files->of[FILE_FIRST], link->key);
    if (!link->cross && !link->present)
        return decoder_unclear(
            d, "no output seems to feed \"%.*s\"; name it with --cache '%.*s=OUTPUT'",
            STR_ARG(link->past->name), STR_ARG(link->past->name));
    if (!made || !made->present)
        return d == files->of[FILE_FIRST]
                   ? decoder_unclear(d,
                                     "\"%.*s\" comes from a file such as " FIRST
                                     ".onnx, which is not beside it",
                                     STR_ARG(link->past->name))
                   : decoder_unclear(files->of[FILE_FIRST], "it has no output for \"%.*s\" of %s",
                                     STR_ARG(link->past->name), d->model->path);
    for (int axis = 0; d == files->of[FILE_FIRST] && axis < link->past->type.rank; axis++)
        if (link->dims[axis] < 0 && axis != link->batch_axis && axis != link->length_axis)
            return decoder_unclear(
                d, "axis %d of \"%.*s\" has no size; give it with --dim %.*s=SIZE", axis,
                STR_ARG(link->past->name), STR_ARG(link->past->type.dims[axis].symbol));
    return OXP_OK;
}

static oxp_status review(const decoder_files *files, const decoder_ports *d)
{
    if (!d->of[PORT_TOKENS] || d->of[PORT_TOKENS]->type.rank < 2)
        return decoder_unclear(
            d, "no input seems to take rows of tokens; name it with --port tokens=NAME");
    for (size_t i = 0; i < d->cache.count; i++)
        OXP_TRY(d->cache.items[i].past ? review_link(files, d, &d->cache.items[i]) : OXP_OK);
    return OXP_OK;
}

oxp_status decoder_files_open(decoder_files *out, const oxp_model *model,
                              const input_options *inputs, bool with_encoder)
{
    *out = (decoder_files){.inputs = inputs};
    OXP_TRY(recognise(out, FILE_FIRST, model));
    decoder_ports *own = out->of[FILE_LATER] = out->of[FILE_FIRST];
    str name = str_of(path_base(model->path));
    if (str_starts_with(name, LATER))
        OXP_TRY(load_sibling(out, FILE_FIRST, model, FIRST));
    else if (!own->takes_past && own->cache.count)
        OXP_TRY(load_sibling(out, FILE_LATER, model, LATER));
    OXP_TRY(review(out, out->of[FILE_FIRST]));
    OXP_TRY(review(out, out->of[FILE_LATER]));
    return with_encoder && out->of[FILE_FIRST]->of[PORT_SOURCE]
               ? load_sibling(out, FILE_ENCODER, model, ENCODER)
               : OXP_OK;
}

void decoder_files_free(decoder_files *files)
{
    for (int role = 0; role < FILE_ROLES; role++)
        model_free(files->loaded[role]);
    arena_free(&files->memory);
    *files = (decoder_files){0};
}

bool decoder_has_step_path(const decoder_files *files)
{
    return files->of[FILE_FIRST] != files->of[FILE_LATER] || files->of[FILE_FIRST]->of[PORT_BRANCH];
}

static oxp_status list_models(path_list *out, arena *memory, const char *folder)
{
    path_list all = {0};
    OXP_TRY(folder_list(&all, memory, folder));
    for (int pass = 0; pass < 2 && !out->count; pass++) {
        for (size_t i = 0; i < all.count; i++) {
            const char *name = all.items[i], *base = path_base(name);
            bool placed = pass ? str_is((str){name, (size_t)(base - name)}, "onnx/") : base == name;
            if (!placed || !str_has_suffix(str_of(name), ".onnx"))
                continue;
            const char *path = path_join(memory, folder, name);
            OXP_TRY(path ? VEC_PUSH(memory, out, path) : error_memory());
        }
    }
    return OXP_OK;
}

static oxp_status take_named(path_list *out, arena *memory, const path_list *models,
                             const char *name)
{
    for (size_t i = 0; name && i < models->count; i++)
        if (strcmp(path_base(models->items[i]), name) == 0)
            return VEC_PUSH(memory, out, models->items[i]);
    return OXP_OK;
}

oxp_status decoder_folder_list(path_list *out, arena *memory, const char *folder,
                               const monitor *watcher)
{
    path_list models = {0};
    decoder_config config;
    OXP_TRY(list_models(&models, memory, folder));
    OXP_TRY(decoder_config_read(&config, memory, folder, watcher));
    OXP_TRY(take_named(out, memory, &models, config.decoder_file));
    if (!out->count) {
        OXP_TRY(take_named(out, memory, &models, FIRST ".onnx"));
        OXP_TRY(out->count ? OXP_OK : take_named(out, memory, &models, LATER ".onnx"));
        OXP_TRY(take_named(out, memory, &models, MERGED ".onnx"));
    }
    OXP_TRY(out->count ? OXP_OK : take_named(out, memory, &models, "model.onnx"));
    if (!out->count && models.count == 1)
        return VEC_PUSH(memory, out, models.items[0]);
    if (!out->count)
        return error_new(OXP_E_ARGUMENT,
                         models.count ? "%s holds several models, and no model.onnx, " FIRST
                                        ".onnx or " MERGED ".onnx; name the decoder's file"
                                      : "%s holds no .onnx file",
                         folder);
    return OXP_OK;
}
