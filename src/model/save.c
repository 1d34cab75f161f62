#include "model/save.h"

#include "base/file.h"
#include "model/encode.h"
#include "model/loader.h"
#include "os/file.h"
#include "os/path.h"
#include <string.h>

#define PROTOBUF_LIMIT ((uint64_t)INT32_MAX - 16)
#define SMALLEST_MOVED 1024 /* bytes; shape inference cannot read external tensors */
#define DATA_ALIGNMENT 64
#define PAGE_ALIGNMENT 4096 /* lets a runtime map a large tensor */
#define LARGE_TENSOR (1 << 20)
#define WRITE_STEP ((size_t)8 << 20)

typedef struct saver {
    const oxp_model *model;
    save_options options;
    const char *path, *folder;
    VEC(out_file *) staged; /* whole on the disk, and committed in this order */
    arena memory;
} saver;

/* One way of writing the model. */
typedef struct layout {
    const saver *saver;
    const char *location; /* the file that gathers the weights; NULL leaves them where they are */
    bool move_inline;     /* or only those that are external already */
    rope model, data;
    uint64_t external_bytes;
} layout;

static oxp_status place_tensor(void *context, buffer *out, const tensor_site *site)
{
    static const char zeros[PAGE_ALIGNMENT];
    layout *l = context;
    const oxp_tensor *t = site->tensor;
    size_t size = t->type == DT_STRING ? 0 : dtype_stored_size(t->type, t->count);
    l->external_bytes += site->external ? size : 0;
    if (!l->location || size < SMALLEST_MOVED || !(site->external || l->move_inline))
        return OXP_OK;
    uint64_t alignment = size >= LARGE_TENSOR ? PAGE_ALIGNMENT : DATA_ALIGNMENT;
    OXP_TRY(rope_add(&l->data, (str){zeros, -l->data.size % alignment}));
    encode_tensor_outside(out, site, str_of(l->location), l->data.size);
    return rope_add_elements(&l->data, t);
}

static const value_type *retype(void *context, const oxp_value *value)
{
    const save_options *options = &((layout *)context)->saver->options;
    return options->retype(options->context, value);
}

static oxp_status lay_out(layout *l, const char *location)
{
    rope_free(&l->model);
    rope_free(&l->data);
    l->location = location;
    l->external_bytes = 0;
    encode_options options = {.tensor = place_tensor,
                              .retype = l->saver->options.retype ? retype : NULL,
                              .context = l,
                              .embed_external = location != NULL};
    return encode_model(&l->model, l->saver->model, &options);
}

block *model_file_at(const oxp_model *model, size_t index)
{
    if (index == 0)
        return model->file;
    return index <= model->data_files.count ? model->data_files.items[index - 1].file : NULL;
}

static void evict(const oxp_model *model, str bytes)
{
    const block *file;
    for (size_t i = 0; (file = model_file_at(model, i)); i++) {
        if ((uintptr_t)bytes.data - (uintptr_t)file->data < file->size)
            block_evict(file, bytes.data, bytes.size);
    }
}

static oxp_status stage(saver *s, const char *path, const str *pieces, size_t count)
{
    OXP_TRY(VEC_PUSH(&s->memory, &s->staged, NULL));
    out_file **file = &s->staged.items[s->staged.count - 1];
    OXP_TRY(out_file_open(file, path));
    for (size_t i = 0; i < count; i++) {
        for (size_t done = 0; done < pieces[i].size; done += WRITE_STEP) {
            str part = {pieces[i].data + done, MIN(WRITE_STEP, pieces[i].size - done)};
            OXP_TRY(out_file_write(*file, part.data, part.size));
            if (part.size < LARGE_TENSOR)
                continue;
            evict(s->model, part);
            OXP_TRY(monitor_tick(s->options.watcher, NULL, 0, 0));
        }
    }
    return OXP_OK;
}

static oxp_status beside_model(const char **out, saver *s, str location)
{
    *out = arena_printf(&s->memory, "%s/%.*s", s->folder, STR_ARG(location));
    return *out ? OXP_OK : error_memory();
}

static oxp_status stage_data(saver *s, str location, const str *pieces, size_t count)
{
    const char *path;
    OXP_TRY(beside_model(&path, s, location));
    const char *folder = path_folder(&s->memory, path);
    if (!folder)
        return error_memory();
    if (memchr(location.data, '/', location.size) && path_is_folder(s->folder))
        OXP_TRY(folder_create(folder));
    return stage(s, path, pieces, count);
}

static oxp_status stage_layout(saver *s, const layout *l, bool with_data)
{
    if (l->model.size > PROTOBUF_LIMIT)
        return error_new(OXP_E_LIMIT, "%s: even without its weights the model is over 2 GB",
                         s->path);
    if (with_data && l->data.size)
        OXP_TRY(stage_data(s, str_of(l->location), l->data.pieces.items, l->data.pieces.count));
    return stage(s, s->path, l->model.pieces.items, l->model.pieces.count);
}

static bool is_own_data(const oxp_model *model, const char *path)
{
    for (size_t i = 0; i < model->data_files.count; i++)
        if (paths_same_file(model->data_files.items[i].file->path, path))
            return true;
    return false;
}

static bool file_holds(const char *path, const str *pieces, size_t count, uint64_t size)
{
    os_facts facts = os_link_facts(path);
    if (facts.kind != OS_REGULAR || facts.size != size)
        return false;
    block *file;
    oxp_status status = block_map_file(&file, path);
    if (status) {
        oxp_error_free(status);
        return false;
    }
    bool same = file->size == size;
    const char *at = file->data;
    for (size_t i = 0; same && i < count; at += pieces[i++].size) {
        same = !memcmp(at, pieces[i].data, pieces[i].size);
        block_evict(file, at, pieces[i].size);
    }
    block_unref(file);
    return same;
}

/* Gathers the weights in OUT.data, or OUT.2.data and so on where another file has that name: some
 * model may need it. One that holds the same bytes is used again. */
static oxp_status stage_gathered(saver *s, layout *l, bool reuse)
{
    for (unsigned attempt = 1;; attempt++) {
        const char *base = path_base(s->path), *path;
        const char *location = attempt == 1 ? arena_printf(&s->memory, "%s.data", base)
                                            : arena_printf(&s->memory, "%s.%u.data", base, attempt);
        if (!location)
            return error_memory();
        OXP_TRY(beside_model(&path, s, str_of(location)));
        OXP_TRY(lay_out(l, location));
        if (!l->data.size || !path_exists(path))
            return stage_layout(s, l, true);
        if (reuse && file_holds(path, l->data.pieces.items, l->data.pieces.count, l->data.size))
            return stage_layout(s, l, false);
    }
}

/* Stages a copy of each data file under its old name, which keeps the model's bytes as they are.
 * That is not possible where a name is taken, and not worth it where most of the data is unused. */
static oxp_status stage_copies(bool *done, saver *s, const layout *l)
{
    const oxp_model *model = s->model;
    VEC(const data_file *) missing = {0};
    uint64_t missing_bytes = 0;
    *done = false;
    for (size_t i = 0; i < model->data_files.count; i++) {
        const data_file *data = &model->data_files.items[i];
        str bytes = {data->file->data, data->file->size};
        const char *path;
        OXP_TRY(beside_model(&path, s, data->location));
        /* A link that leads out of the folder serves only a model that is such a link itself, and
         * what we write is none. */
        if ((path_lies_under(data->file->path, s->folder) && block_is_at(data->file, path)) ||
            file_holds(path, &bytes, 1, bytes.size))
            continue;
        if (path_exists(path) || str_is(data->location, path_base(s->path)))
            return OXP_OK;
        missing_bytes += bytes.size;
        OXP_TRY(VEC_PUSH(&s->memory, &missing, data));
    }
    bool unchanged = l->model.pieces.count == 1 && l->model.size == model->file->size;
    if (!unchanged && l->external_bytes < missing_bytes / 2)
        return OXP_OK;
    for (size_t i = 0; i < missing.count; i++) {
        str bytes = {missing.items[i]->file->data, missing.items[i]->file->size};
        OXP_TRY(stage_data(s, missing.items[i]->location, &bytes, 1));
    }
    *done = true;
    return stage_layout(s, l, false);
}

static oxp_status stage_by_default(saver *s, layout *l)
{
    OXP_TRY(lay_out(l, NULL));
    l->move_inline = l->model.size > s->options.size_limit;
    bool done = false;
    if (!l->move_inline)
        OXP_TRY(stage_copies(&done, s, l));
    if (done)
        return OXP_OK;
    OXP_TRY(stage_gathered(s, l, true));
    if (l->move_inline)
        monitor_warn(s->options.watcher, "%s: too large for one file, so the weights are in %s",
                     s->path, l->location);
    return OXP_OK;
}

/* Two files cannot be replaced in one step. Where both exist, the model first moves to data under
 * a spare name, which *spare gives for removing, so that it is whole between any two steps. */
static oxp_status stage_named(const char **spare, saver *s, layout *l)
{
    const char *location = s->options.external_data, *path;
    const char *folder = path_folder(&s->memory, location);
    if (!folder)
        return error_memory();
    if (strchr(location, '/') && paths_same_file(folder, s->folder))
        location = path_base(location);
    if (!location_is_inside(str_of(location)))
        return error_new(OXP_E_ARGUMENT, "external data \"%s\" must lie in the folder of %s",
                         location, s->path);
    OXP_TRY(beside_model(&path, s, str_of(location)));
    if (!strcmp(location, path_base(s->path)) || paths_same_file(path, s->path))
        return error_new(OXP_E_ARGUMENT, "external data \"%s\" needs a name of its own", location);
    bool in_place = paths_same_file(s->path, s->model->file->path);
    if (paths_same_file(path, s->model->file->path) || (!in_place && is_own_data(s->model, path)))
        return error_new(OXP_E_ARGUMENT, "%s belongs to %s; give the external data another name",
                         path, s->model->path);
    l->move_inline = true;
    if (path_exists(path) && path_exists(s->path)) {
        OXP_TRY(stage_gathered(s, l, false));
        if (l->data.size)
            OXP_TRY(beside_model(spare, s, str_of(l->location)));
    }
    OXP_TRY(lay_out(l, location));
    return stage_layout(s, l, true);
}

static oxp_status refuse_lost_data(const oxp_graph *graph)
{
    for (entry_kind kind = ENTRY_INITIALIZER; kind < ENTRY_KINDS; kind++) {
        for (size_t i = 0; i < graph->entries[kind].count; i++) {
            const oxp_value *value = graph->entries[kind].items[i].value;
            if (value->damage)
                return error_new(OXP_E_INVALID, "%s: initializer \"%.*s\": %s", graph->model->path,
                                 STR_ARG(value->name), value->damage);
        }
    }
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const oxp_node *node = graph->nodes.items[i];
        if (node->damage)
            return node_error_context(error_new(OXP_E_INVALID, "%s", node->damage), node);
        for (subgraph_cursor at = {0}; node_next_subgraph(&at, node);)
            OXP_TRY(refuse_lost_data(at.graph));
    }
    return OXP_OK;
}

static oxp_status save(saver *s, layout *l)
{
    if (!(s->folder = path_folder(&s->memory, s->path)))
        return error_memory();
    if (is_own_data(s->model, s->path))
        return error_new(OXP_E_ARGUMENT, "%s holds the weights of %s; write to another file",
                         s->path, s->model->path);
    OXP_TRY(refuse_lost_data(s->model->graph));
    const char *spare = NULL;
    OXP_TRY(s->options.external_data ? stage_named(&spare, s, l) : stage_by_default(s, l));
    for (size_t i = 0; s->staged.count > 1 && i < s->staged.count; i++)
        OXP_TRY(out_file_sync(s->staged.items[i]));
    for (size_t i = 0; i < s->staged.count; i++) {
        out_file *file = s->staged.items[i];
        s->staged.items[i] = NULL;
        OXP_TRY(out_file_commit(file));
    }
    if (spare)
        os_remove_file(spare);
    return OXP_OK;
}

oxp_status model_save(const oxp_model *model, const char *path, const save_options *options)
{
    saver s = {.model = model, .options = options ? *options : (save_options){0}, .path = path};
    if (!s.options.size_limit)
        s.options.size_limit = PROTOBUF_LIMIT;
    layout l = {.saver = &s};
    oxp_status status = save(&s, &l);
    for (size_t i = 0; i < s.staged.count; i++)
        out_file_abandon(s.staged.items[i]);
    rope_free(&l.model);
    rope_free(&l.data);
    arena_free(&s.memory);
    return status;
}

oxp_status model_reload(oxp_model **out, const oxp_model *model)
{
    return model_parse_like(out, model->file, model->path, model);
}

oxp_status model_copy(oxp_model **out, const oxp_model *model, const char *name)
{
    rope message = {0};
    block *bytes = NULL;
    oxp_status status = encode_model(&message, model, NULL);
    if (!status && message.pieces.count == 1 && message.size == model->file->size &&
        message.pieces.items[0].data == model->file->data)
        bytes = block_ref(model->file);
    else if (!status && !(status = block_new(&bytes, NULL, message.size)))
        rope_flatten(bytes->data, &message);
    if (!status)
        status = model_parse_like(out, bytes, name, model);
    block_unref(bytes);
    rope_free(&message);
    return status;
}
