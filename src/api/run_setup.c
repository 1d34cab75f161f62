/* The options that every job which runs a model shares. */
#include "api/input_forms.h"
#include "api/text_options.h"
#include "base/file.h"
#include "io/tensor_file.h"
#include "model/validate.h"
#include <math.h>
#include <string.h>

#define MOST_THREADS 4096
#define LONGEST_TIMEOUT 1e9

static oxp_status malformed(const option *entry, const char *form)
{
    return error_new(OXP_E_ARGUMENT, "--%s takes %s, not \"%s\"", entry->key, form,
                     entry->text ? entry->text : "");
}

static const char *copy_trimmed(arena *memory, const char *start, const char *end)
{
    while (start < end && *start == ' ')
        start++;
    while (end > start && end[-1] == ' ')
        end--;
    return arena_copy(memory, start, (size_t)(end - start));
}

static oxp_status read_settings(setting_list *out, arena *memory, const oxp_options *options,
                                const char *key)
{
    for (const option *entry = NULL; (entry = option_next(options, key, entry));) {
        const char *sign = entry->text ? strchr(entry->text, '=') : NULL;
        if (!sign)
            return malformed(entry, "KEY=VALUE");
        engine_setting setting = {copy_trimmed(memory, entry->text, sign),
                                  copy_trimmed(memory, sign + 1, sign + strlen(sign))};
        if (!setting.key || !setting.value)
            return error_memory();
        if (!setting.key[0])
            return malformed(entry, "KEY=VALUE");
        OXP_TRY(VEC_PUSH(memory, out, setting));
    }
    return OXP_OK;
}

static oxp_status read_engine(run_setup *out, const oxp_options *options)
{
    int level;
    int64_t threads = 0, seed = 0;
    const option *named = option_find(options, "engine");
    OXP_TRY(engine_choose(&out->engine, !named ? NULL : named->text ? named->text : ""));
    OXP_TRY(option_choice(&level, options, "ort-level", ORT_LEVELS));
    OXP_TRY(option_int(&threads, options, "threads", 0, MOST_THREADS));
    OXP_TRY(option_int(&seed, options, "seed", 0, INT64_MAX));
    OXP_TRY(option_double(&out->engine.timeout, options, "timeout", 0, LONGEST_TIMEOUT));
    OXP_TRY(read_settings(&out->engine.ort.config, &out->memory, options, "ort-config"));
    OXP_TRY(read_settings(&out->engine.settings, &out->memory, options, "engine-option"));
    for (const option *entry = NULL; (entry = option_next(options, "ort-custom-ops", entry));) {
        if (!entry->text)
            return malformed(entry, "a library");
        OXP_TRY(VEC_PUSH(&out->memory, &out->engine.ort.custom_ops, entry->text));
    }
    out->engine.ort.plugin = option_text(options, "ort-plugin");
    out->engine.python = option_text(options, "python");
    out->engine.ort.level = option_text(options, "ort-level");
    out->engine.threads = (size_t)threads;
    out->engine.seed = out->inputs.seed = (uint64_t)seed;
    out->engine.ort.library = option_text(options, "ort-library");
    out->engine.device = option_text(options, "device");
    out->engine.ort.provider = option_text(options, "ort-provider");
    out->engine.watcher = out->inputs.watcher = options_monitor(options);
    return engine_review_options(&out->engine);
}

/* Splits NAME=VALUE at the last '=', since only the name may hold one. The name may be absent. */
static str split_name(str *name, const option *entry)
{
    const char *text = entry->text ? entry->text : "", *sign = strrchr(text, '=');
    *name = (str){text, sign ? (size_t)(sign - text) : 0};
    return str_of(sign ? sign + 1 : text);
}

static bool read_size(int64_t *out, str text)
{
    while (text.size && text.data[0] == ' ')
        text = (str){text.data + 1, text.size - 1};
    return str_to_int(out, text) && *out >= 0 && (size_t)*out <= MAX_ELEMENTS;
}

/* "1,3,224,224", "1x3x224x224" or "[1, 3, 224, 224]"; nothing for a scalar. */
static bool read_dims(input_shape *out, str text)
{
    if (text.size >= 2 && text.data[0] == '[' && text.data[text.size - 1] == ']')
        text = (str){text.data + 1, text.size - 2};
    for (size_t at = 0, end = 0; text.size > 0 && at <= text.size; at = ++end) {
        while (end < text.size && text.data[end] != ',' && text.data[end] != 'x')
            end++;
        if (out->rank == MAX_RANK ||
            !read_size(&out->dims[out->rank++], (str){text.data + at, end - at}))
            return false;
    }
    return true;
}

static oxp_status read_shape(run_setup *out, const option *entry)
{
    input_shape shape = {0};
    if (!read_dims(&shape, split_name(&shape.name, entry)))
        return malformed(entry, "NAME=1,3,224,224");
    return VEC_PUSH(&out->memory, &out->inputs.shapes, shape);
}

static oxp_status read_dim(run_setup *out, const option *entry)
{
    input_dim dim;
    if (!read_size(&dim.size, split_name(&dim.symbol, entry)) || dim.symbol.size == 0)
        return malformed(entry, "NAME=SIZE, such as batch=4");
    return VEC_PUSH(&out->memory, &out->inputs.dims, dim);
}

static oxp_status read_range(run_setup *out, const option *entry)
{
    input_range range;
    str text = split_name(&range.name, entry);
    const char *colon = strchr(text.data, ':');
    if (!colon || !str_to_double(&range.low, (str){text.data, (size_t)(colon - text.data)}) ||
        !str_to_double(&range.high, str_of(colon + 1)) || !isfinite(range.low) ||
        !isfinite(range.high) || range.low > range.high)
        return malformed(entry, "NAME=LO:HI, with LO no greater than HI");
    return VEC_PUSH(&out->memory, &out->inputs.ranges, range);
}

/* Where the tensors of one -i go: to `target` when it names an input. */
typedef struct destination {
    const oxp_model *model;
    const oxp_value *target;
    const run_setup *setup;
} destination;

static tensor_kind kind_at(void *context, size_t position, bool *optional)
{
    const destination *to = context;
    const oxp_value *input = to->target ? to->target : inputs_at(to->model, position);
    *optional = input && input->type.optional;
    return input ? input->type.kind : KIND_TENSOR;
}

/* A file without a name goes to the first input that is still free. */
static bool declared_input(declared_tensor *out, void *context, str name, size_t position)
{
    const destination *to = context;
    const oxp_value *input = to->target;
    const oxp_tensors *given = to->setup->given;
    if (name.size > 0) {
        oxp_status unknown = inputs_find(&input, to->model, name);
        input = unknown ? NULL : input;
        oxp_error_free(unknown);
    } else if (!input) {
        for (size_t i = 0; i < given->entries.count; i++)
            position += given->entries.items[i].name.size == 0;
        for (size_t i = 0; (input = inputs_at(to->model, i)); i++)
            if (!tensor_set_find(given, input->name) && position-- == 0)
                break;
    }
    return declare_value(out, input, &to->setup->inputs);
}

/* Both a name and a path may hold '=', so what exists decides where to split. */
static oxp_status split_input(destination *to, const char **path, const char *text)
{
    *path = text;
    const char *first = strchr(text, '=');
    for (const char *sign = first; sign; sign = strchr(sign + 1, '=')) {
        const oxp_value *value =
            graph_find_value(to->model->graph, (str){text, (size_t)(sign - text)});
        if (value && value->is_input && (path_exists(sign + 1) || !path_exists(text))) {
            to->target = value;
            *path = sign + 1;
            return OXP_OK;
        }
    }
    if (!first || path_exists(text) || path_is_row(text))
        return OXP_OK;
    *path = first + 1;
    return error_context(inputs_find(&to->target, to->model, (str){text, (size_t)(first - text)}),
                         "%s", to->model->path);
}

/* An image or a row is made for one input, which becomes the target if none was named. */
static oxp_status read_input_file(oxp_tensors *out, run_setup *setup, destination *to,
                                  const char *path, const oxp_options *options)
{
    bool is_image = path_is_image(path);
    if (!is_image && !path_is_row(path)) {
        read_options how = {ROLE_INPUT, kind_at, to, options_monitor(options), declared_input};
        return tensors_read(out, path, &how);
    }
    if (!to->target)
        to->target = is_image ? input_for_image(to->model, setup)
                              : inputs_at(to->model, setup->given->entries.count);
    if (!to->target)
        return error_new(OXP_E_ARGUMENT, "%s: no input is left for %s", to->model->path, path);
    oxp_tensor *tensor;
    OXP_TRY(is_image ? image_input_read(&tensor, path, to->target, options, &setup->inputs,
                                        options_monitor(options))
                     : row_input_read(&tensor, path, to->target));
    if (is_image && setup->image_count < MOST_IMAGES) {
        setup->images[setup->image_count].path = path;
        setup->images[setup->image_count++].input = to->target;
    }
    oxp_status status = tensor_set_add(out, to->target->name, tensor);
    tensor_unref(tensor);
    return status;
}

static oxp_status give(run_setup *out, const oxp_model *model, str name, const oxp_tensor *tensor)
{
    if (name.size > 0 && tensor_set_find(out->given, name))
        return error_new(OXP_E_ARGUMENT, "%s: input \"%.*s\" is given twice", model->path,
                         STR_ARG(name));
    return tensor_set_add(out->given, name, tensor);
}

static oxp_status give_all(run_setup *out, const destination *to, const oxp_tensors *set,
                           const char *origin)
{
    size_t count = set->entries.count;
    if (!to->target) {
        for (size_t i = 0; i < count; i++)
            OXP_TRY(give(out, to->model, set->entries.items[i].name, set->entries.items[i].tensor));
        return OXP_OK;
    }
    str name = to->target->name;
    const oxp_tensor *tensor =
        count == 1 ? set->entries.items[0].tensor : tensor_set_find(set, name);
    if (!tensor)
        return error_new(OXP_E_ARGUMENT, "%s holds %zu tensors, and none is called \"%.*s\"",
                         origin, count, STR_ARG(name));
    return give(out, to->model, name, tensor);
}

static oxp_status read_input(run_setup *out, const option *entry, const oxp_options *options,
                             const oxp_model *model)
{
    destination to = {.model = model, .setup = out};
    if (entry->tensors)
        return give_all(out, &to, entry->tensors, NULL);
    if (!entry->text || !entry->text[0])
        return malformed(entry, "[NAME=]PATH");
    const char *path;
    oxp_tensors *read;
    OXP_TRY(split_input(&to, &path, entry->text));
    OXP_TRY(tensor_set_new(&read));
    oxp_status status = read_input_file(read, out, &to, path, options);
    if (!status && read->entries.count == 0 && inputs_at(model, 0))
        status = error_new(OXP_E_ARGUMENT, "%s holds no input tensor", path);
    if (!status)
        status = give_all(out, &to, read, path);
    tensor_set_free(read);
    return status;
}

static oxp_status read_model_options(run_setup *out, const oxp_options *options,
                                     const oxp_model *model)
{
    input_options *inputs = &out->inputs;
    inputs->simulator = (sim_options){out->engine.threads, out->engine.seed,
                                      .evict_weights = option_find(options, "max-memory") != NULL};
    OXP_TRY(ARENA_NEW(&inputs->origins, &out->memory, 1));
    inputs->origins->model = model;
    OXP_TRY(ARENA_NEW(&inputs->origins->of, &out->memory, model->value_count));
    return text_options_read(out, options, model);
}

oxp_status run_setup_read(run_setup *out, const oxp_options *options, const oxp_model *model)
{
    *out = (run_setup){0};
    OXP_TRY(read_engine(out, options));
    if (model)
        OXP_TRY(model_require_runnable(model));
    OXP_TRY(tensor_set_new(&out->given));
    out->inputs.given = out->given;
    for (size_t i = 0; options && i < options->entries.count; i++) {
        const option *entry = &options->entries.items[i];
        if (strcmp(entry->key, "shape") == 0)
            OXP_TRY(read_shape(out, entry));
        else if (strcmp(entry->key, "dim") == 0)
            OXP_TRY(read_dim(out, entry));
        else if (strcmp(entry->key, "range") == 0)
            OXP_TRY(read_range(out, entry));
    }
    /* After the shapes, which tell an image its size. */
    for (const option *entry = NULL; model && (entry = option_next(options, "input", entry));)
        OXP_TRY(read_input(out, entry, options, model));
    OXP_TRY(model ? read_model_options(out, options, model) : OXP_OK);
    bool images_possible = !model || out->image_count || option_find(options, "data");
    return images_possible ? OXP_OK : image_options_refuse(options, "no input is an image file");
}

oxp_status run_setup_open_engine(engine **out, const run_setup *setup)
{
    const char *device = setup->engine.device;
    if (setup->engine.kind != ENGINE_SIM && device && strcmp(device, "cpu") != 0)
        return error_new(OXP_E_ARGUMENT, "--device places the simulator: add --engine sim, or move "
                                         "ONNX Runtime with --ort-provider");
    return engine_open(out, &setup->engine);
}

void run_setup_free(run_setup *setup)
{
    if (setup->given)
        tensor_set_free(setup->given);
    input_text_free(&setup->inputs.text);
    tokenizer_close(setup->tokenizer);
    arena_free(&setup->memory);
    *setup = (run_setup){0};
}
