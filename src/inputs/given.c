/* The inputs, shapes and ranges that the user gave: which input each is for, and whether it fits.
 */
#include "inputs/slot.h"
#include "io/raw.h"
#include "io/tensor_file.h"
#include <math.h>

#define MOST_LISTED 12

/* Ends the message in `b` with what the model takes, and frees it. */
static oxp_status error_listing_inputs(buffer *b, const oxp_model *model)
{
    const value_list *inputs = &model->graph->inputs;
    size_t count = 0;
    buffer_puts(b, "; the model takes ");
    for (size_t i = 0; i < inputs->count; i++) {
        const oxp_value *input = inputs->items[i];
        if (input->initializer || ++count > MOST_LISTED)
            continue;
        buffer_printf(b, "%s\"%.*s\" ", count > 1 ? ", " : "", STR_ARG(input->name));
        type_format(b, &input->type);
    }
    if (count > MOST_LISTED)
        buffer_printf(b, " and %zu more", count - MOST_LISTED);
    if (count == 0)
        buffer_puts(b, "no input");
    oxp_status status = b->failed ? error_memory() : error_new(OXP_E_ARGUMENT, "%s", b->data);
    buffer_free(b);
    return status;
}

/* Whether `file` is `name` with '_' for the characters that a file's name cannot hold. */
static bool is_mangled(str file, str name)
{
    if (file.size != name.size)
        return false;
    for (size_t i = 0; i < name.size; i++) {
        char c = name.data[i];
        if (file.data[i] != c && !(file.data[i] == '_' && (c == '/' || c == ':' || c == '\\')))
            return false;
    }
    return true;
}

oxp_status inputs_find(const oxp_value **out, const oxp_model *model, str name)
{
    *out = graph_find_value(model->graph, name);
    if (*out && (*out)->is_input)
        return OXP_OK;
    const value_list *inputs = &model->graph->inputs;
    size_t matches = 0;
    for (size_t i = 0; i < inputs->count; i++) {
        if (is_mangled(name, inputs->items[i]->name)) {
            *out = inputs->items[i];
            matches++;
        }
    }
    if (matches == 1)
        return OXP_OK;
    buffer b = {0};
    buffer_printf(&b, "there is no input \"%.*s\"", STR_ARG(name));
    return error_listing_inputs(&b, model);
}

static oxp_status find_slot(input_slot **out, const input_job *job, str name)
{
    const oxp_value *value;
    OXP_TRY(inputs_find(&value, job->model, name));
    *out = map_get(&job->by_name, value->name);
    return OXP_OK;
}

static oxp_status pair_named(input_job *job, const oxp_tensors *given)
{
    for (size_t i = 0; i < given->entries.count; i++) {
        const named_tensor *entry = &given->entries.items[i];
        if (entry->name.size == 0)
            continue;
        input_slot *slot;
        OXP_TRY(find_slot(&slot, job, entry->name));
        if (slot->given)
            return error_new(OXP_E_ARGUMENT, "input \"%.*s\" is given twice",
                             STR_ARG(slot->value->name));
        slot->given = entry->tensor;
    }
    return OXP_OK;
}

static oxp_status pair_unnamed(input_job *job, const oxp_tensors *given)
{
    size_t next = 0;
    for (size_t i = 0; i < given->entries.count; i++) {
        const named_tensor *entry = &given->entries.items[i];
        if (entry->name.size > 0)
            continue;
        while (next < job->count && !slot_is_generated(&job->slots[next]))
            next++;
        if (next == job->count) {
            buffer b = {0};
            buffer_printf(&b, "too many inputs are given (%zu)", given->entries.count);
            return error_listing_inputs(&b, job->model);
        }
        job->slots[next].given = entry->tensor;
    }
    return OXP_OK;
}

/* Settles the slot's shape, which must agree with all that is known of it. */
static oxp_status set_shape(input_slot *slot, const input_job *job, const char *origin, int rank,
                            const int64_t *dims)
{
    bool fits = slot->rank < 0 || slot->rank == rank;
    for (int axis = 0; fits && axis < slot->rank; axis++)
        fits = slot->dims[axis] < 0 || slot->dims[axis] == dims[axis];
    if (!fits) {
        buffer b = {0};
        buffer_printf(&b, "%s \"%.*s\" has the wrong shape %s", origin, STR_ARG(slot->value->name),
                      shape_text(rank, dims).text);
        return error_listing_inputs(&b, job->model);
    }
    slot->rank = rank;
    for (int axis = 0; axis < rank; axis++)
        slot->dims[axis] = dims[axis];
    return OXP_OK;
}

static oxp_status check_kind(const input_slot *slot)
{
    static const char *const kinds[] = {"a tensor", "a sequence", "a map", "an empty optional"};
    const value_type *type = &slot->value->type;
    tensor_kind kind = slot->given->kind;
    if (kind == type->kind || (kind == KIND_NONE && type->optional) || type->source.size == 0)
        return OXP_OK;
    return error_new(OXP_E_ARGUMENT, "input \"%.*s\" is given as %s, but the model takes %s",
                     STR_ARG(slot->value->name), kinds[kind], kinds[type->kind]);
}

static oxp_status check_given(input_job *job)
{
    for (size_t i = 0; i < job->count; i++) {
        input_slot *slot = &job->slots[i];
        if (!slot->given)
            continue;
        OXP_TRY(check_kind(slot));
        if (slot->given->kind == KIND_TENSOR && !slot_is_raw(slot))
            OXP_TRY(set_shape(slot, job, "input", slot->given->rank, slot->given->dims));
    }
    return OXP_OK;
}

/* An option without a name is meant for the only input. */
static oxp_status find_steered(input_slot **out, const input_job *job, const char *flag, str name)
{
    const oxp_value *first = inputs_at(job->model, 0);
    if (name.size == 0 && first && !inputs_at(job->model, 1))
        name = first->name;
    if (name.size > 0)
        return error_context(find_slot(out, job, name), "%s", flag);
    buffer b = {0};
    buffer_printf(&b, "%s must start with NAME=", flag);
    return error_listing_inputs(&b, job->model);
}

static oxp_status apply_shape(input_job *job, const input_shape *shape)
{
    input_slot *slot = NULL;
    oxp_status status = find_steered(&slot, job, "--shape", shape->name);
    if (!slot)
        return status;
    const oxp_tensor *given = slot->given;
    status = set_shape(slot, job, "--shape for", shape->rank, shape->dims);
    if (!status || !given || given->kind != KIND_TENSOR || slot_is_raw(slot))
        return status;
    oxp_error_free(status);
    return error_new(OXP_E_ARGUMENT, "--shape says %s, but the tensor given for \"%.*s\" is %s",
                     shape_text(shape->rank, shape->dims).text, STR_ARG(slot->value->name),
                     SHAPE_OF(given));
}

static oxp_status apply_range(input_job *job, const input_range *range)
{
    input_slot *slot = NULL;
    oxp_status status = find_steered(&slot, job, "--range", range->name);
    if (!slot)
        return status;
    slot->range = range;
    if (!slot_is_generated(slot))
        monitor_warn(job->watcher, "--range has no effect on \"%.*s\", which is not generated",
                     STR_ARG(slot->value->name));
    return OXP_OK;
}

oxp_status input_pair_given(input_job *job)
{
    const input_options *options = job->options;
    if (options->given) {
        OXP_TRY(pair_named(job, options->given));
        OXP_TRY(pair_unnamed(job, options->given));
        OXP_TRY(check_given(job));
    }
    for (size_t i = 0; options->given_only && i < job->count; i++) {
        if (!slot_is_generated(&job->slots[i]))
            continue;
        buffer b = {0};
        buffer_printf(&b, "input \"%.*s\" is not given", STR_ARG(job->slots[i].value->name));
        return error_listing_inputs(&b, job->model);
    }
    for (size_t i = 0; i < options->shapes.count; i++)
        OXP_TRY(apply_shape(job, &options->shapes.items[i]));
    for (size_t i = 0; i < options->ranges.count; i++)
        OXP_TRY(apply_range(job, &options->ranges.items[i]));
    return OXP_OK;
}

/* Floats may round to another floating type. Nothing else may change. */
static bool survives(const oxp_tensor *from, const oxp_tensor *to, size_t index)
{
    double before = tensor_double_at(from, index), after = tensor_double_at(to, index);
    if (dtype_is_float(from->type))
        return dtype_is_float(to->type) ? isfinite(after) || !isfinite(before) : before == after;
    return before == after && tensor_int_at(from, index) == tensor_int_at(to, index);
}

static bool is_number(dtype type)
{
    return dtype_is_float(type) || dtype_is_integer(type);
}

static oxp_status convert_tensor(oxp_tensor **out, const oxp_tensor *given, dtype type)
{
    if (!is_number(given->type) || !is_number(type))
        return error_new(OXP_E_ARGUMENT, "it is given as %s, but the model takes %s",
                         dtype_name(given->type), dtype_name(type));
    if (given->form == FORM_DEVICE)
        return error_new(OXP_E_UNSUPPORTED, "it must come to the host to be converted");
    OXP_TRY(tensor_convert(out, given, type));
    for (size_t i = 0; i < given->count; i++)
        if (!survives(given, *out, i))
            return error_new(OXP_E_ARGUMENT,
                             "it is given as %s, but the model takes %s, which cannot hold %.17g "
                             "(element %zu)",
                             dtype_name(given->type), dtype_name(type), tensor_double_at(given, i),
                             i);
    return OXP_OK;
}

/* `changed` is set to the type that had to be converted, if any. */
static oxp_status convert_value(oxp_tensor **out, dtype *changed, const oxp_tensor *given,
                                const value_type *type)
{
    if (given->kind == KIND_TENSOR && type->dtype != DT_UNKNOWN && given->type != type->dtype) {
        *changed = given->type;
        return convert_tensor(out, given, type->dtype);
    }
    if (given->kind != KIND_SEQUENCE || !type->element || type->element->kind != KIND_TENSOR) {
        *out = tensor_ref(given);
        return OXP_OK;
    }
    arena scratch = {0};
    oxp_tensor **items;
    OXP_TRY(ARENA_NEW(&items, &scratch, given->count));
    oxp_status status = OXP_OK;
    for (size_t i = 0; i < given->count && !status; i++)
        status = convert_value(&items[i], changed, given->items[i], type->element);
    if (!status)
        status = tensor_container(out, KIND_SEQUENCE, type->dtype, (const oxp_tensor *const *)items,
                                  given->count);
    for (size_t i = 0; i < given->count; i++)
        tensor_unref(items[i]);
    arena_free(&scratch);
    return status;
}

oxp_status input_convert_given(oxp_tensor **out, const input_job *job, const input_slot *slot)
{
    const value_type *type = &slot->value->type;
    if (slot_is_raw(slot)) {
        OXP_TRY(tensor_from_raw(out, slot->given, type->dtype, slot->rank, slot->dims));
        raw_warn_of_type(job->watcher, slot->value->name, *out, slot->batch_guessed);
        return OXP_OK;
    }
    dtype changed = DT_UNKNOWN;
    OXP_TRY(convert_value(out, &changed, slot->given, type));
    if (changed != DT_UNKNOWN)
        monitor_warn(job->watcher, "input \"%.*s\" is given as %s, and was converted to %s",
                     STR_ARG(slot->value->name), dtype_name(changed), dtype_name(type->dtype));
    return OXP_OK;
}
