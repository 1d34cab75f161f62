/* Another runtime's or a chip's dump against the simulator. */
#include "check/pairing/sweep.h"

#include "check/sources/profile.h"
#include "check/sources/sources.h"
#include "io/tensor_file.h"
#include <string.h>

/* More than storing an input in bfloat16 does to it. */
#define OTHER_INPUT_GAP 0.01

/* By rank: tensors that fit channels-last, less those that fit the file's layout. */
typedef struct layout_poll {
    int all[MAX_RANK + 1], convolved[MAX_RANK + 1];
} layout_poll;

typedef struct recording_link {
    checker *c;
    tensor_catalog catalog;
    str_map by_key;        /* our values, under the spellings that dumps use */
    pointer_map source_of; /* by entry: its tensor in the recording */
    pointer_map adapted;   /* entries */
    frame sizes;   /* our tensors, while raw files need their sizes, and integers our types */
    size_t turned; /* tensors that were taken as channels-last */
    bool polled;
    layout_poll poll;
    profile profile;
    VEC(oxp_tensor *) converted;
    arena memory;
} recording_link;

/* Stands for a key that several values share. */
static const char AMBIGUOUS[] = "";

/* A name's letters and digits, with one '_' for each run of anything else, and none at the ends. */
static oxp_status mangled(str *out, arena *memory, str name)
{
    char *key;
    OXP_TRY(ARENA_NEW(&key, memory, name.size + 1));
    size_t size = 0;
    for (size_t i = 0; i < name.size; i++) {
        unsigned char byte = (unsigned char)name.data[i];
        bool letter = (byte | 0x20) >= 'a' && (byte | 0x20) <= 'z';
        if (letter || (byte >= '0' && byte <= '9') || byte >= 0x80)
            key[size++] = (char)(letter ? byte | 0x20 : byte);
        else if (size && key[size - 1] != '_')
            key[size++] = '_';
    }
    *out = (str){key, size - (size && key[size - 1] == '_')};
    return OXP_OK;
}

static oxp_status enter_name(str_map *index, arena *memory, str name, oxp_value *value)
{
    str key;
    OXP_TRY(mangled(&key, memory, name));
    const void *earlier = map_get(index, key);
    return map_put(memory, index, key, earlier && earlier != value ? (void *)AMBIGUOUS : value);
}

static oxp_status index_names(recording_link *link, str_map *by_node)
{
    const oxp_graph *graph = link->c->model->graph;
    for (size_t i = 0; i < graph->inputs.count; i++)
        OXP_TRY(enter_name(&link->by_key, &link->memory, graph->inputs.items[i]->name,
                           graph->inputs.items[i]));
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const oxp_node *node = graph->nodes.items[n];
        for (size_t i = 0; i < node->outputs.count; i++)
            if (node->outputs.items[i])
                OXP_TRY(enter_name(&link->by_key, &link->memory, node->outputs.items[i]->name,
                                   node->outputs.items[i]));
        if (node->outputs.count == 1 && node->outputs.items[0] && node->name.size)
            OXP_TRY(enter_name(by_node, &link->memory, node->name, node->outputs.items[0]));
    }
    return OXP_OK;
}

/* Dumps also add ":0" after a name, or a running number before it. */
static oxp_status find_named(oxp_value **out, recording_link *link, const str_map *by_node,
                             str name)
{
    *out = name.size ? graph_find_value(link->c->model->graph, name) : NULL;
    str key;
    OXP_TRY(mangled(&key, &link->memory, name));
    size_t digits = 0;
    while (digits < key.size && key.data[digits] >= '0' && key.data[digits] <= '9')
        digits++;
    bool numbered = digits && digits + 1 < key.size && key.data[digits] == '_';
    str spellings[] = {
        key,
        str_has_suffix(key, "_0") ? (str){key.data, key.size - 2} : key,
        numbered ? (str){key.data + digits + 1, key.size - digits - 1} : key,
    };
    for (size_t i = 0; !*out && key.size && i < 2 * COUNT_OF(spellings); i++) {
        void *hit = map_get(i % 2 ? by_node : &link->by_key, spellings[i / 2]);
        if (hit == AMBIGUOUS)
            break;
        *out = hit;
    }
    return OXP_OK;
}

/* Channels-last elements in the order and the shape of `own`. */
static oxp_status channels_first(oxp_tensor **out, const oxp_tensor *dumped, const oxp_tensor *own)
{
    int64_t dims[MAX_RANK];
    int perm[MAX_RANK];
    for (int axis = 0; axis < own->rank; axis++) {
        perm[axis] = axis == 0 ? 0 : axis == 1 ? own->rank - 1 : axis - 1;
        dims[perm[axis]] = own->dims[axis];
    }
    oxp_tensor *shaped;
    OXP_TRY(tensor_reshaped(&shaped, dumped, own->rank, dims));
    oxp_status status = tensor_transposed(out, shaped, perm);
    tensor_unref(shaped);
    return status;
}

static bool is_raw(const oxp_tensor *t)
{
    return t->kind == KIND_TENSOR && t->type == DT_UNKNOWN;
}

static oxp_status give_type(oxp_tensor **out, str name, const oxp_tensor *raw,
                            const oxp_tensor *own)
{
    static const dtype floats[] = {DT_FLOAT32, DT_FLOAT16, DT_FLOAT64};
    dtype type = own->type;
    for (size_t i = 0; i < COUNT_OF(floats) && dtype_stored_size(type, own->count) != raw->count;
         i++)
        if (dtype_stored_size(floats[i], own->count) == raw->count)
            type = dtype_is_float(own->type)         ? floats[i]
                   : i == 0 && own->type == DT_INT64 ? DT_INT32
                                                     : type;
    return error_context(tensor_from_raw(out, raw, type, own->rank, own->dims),
                         "the recording's \"%.*s\"", STR_ARG(name));
}

static void replace_tensor(catalog_entry *entry, oxp_tensor *tensor)
{
    tensor_unref(entry->tensor);
    entry->tensor = tensor;
}

/* 1 if the dumped tensor is channels-last, -1 if it is as the file has it, and 0 if it may be
 * either. The values decide, and where neither reading fits them, the shape. */
static int layout_vote(bool raw, const oxp_tensor *dumped, const oxp_tensor *turned,
                       const oxp_tensor *own)
{
    double plain = tensor_gap(dumped, own), last = tensor_gap(turned, own);
    if (MIN(plain, last) < MAX(plain, last) / 2)
        return last < plain ? 1 : -1;
    bool shaped_so = dumped->rank == own->rank && dumped->dims[own->rank - 1] == own->dims[1];
    return raw ? 0 : shaped_so - shape_equal(dumped, own);
}

static bool was_raw(const recording_link *link, const catalog_entry *entry)
{
    return is_raw(((const named_tensor *)pointer_get(&link->source_of, entry))->tensor);
}

static oxp_status take_vote(void *context, const oxp_value *value, const oxp_tensor *own)
{
    recording_link *link = context;
    const catalog_entry *entry = pointer_get(&link->catalog.ties, value);
    /* A Transpose that was skipped looks just like another layout. */
    if (!tensor_holds_numbers(own) || own->rank < 3 || node_is(value->producer, "Transpose"))
        return OXP_OK;
    bool raw = is_raw(entry->tensor);
    oxp_tensor *typed = raw ? NULL : tensor_ref(entry->tensor), *turned = NULL;
    if (raw)
        OXP_TRY(give_type(&typed, entry->name, entry->tensor, own));
    oxp_status status = OXP_OK;
    if (tensor_holds_numbers(typed) && typed->count == own->count)
        status = channels_first(&turned, typed, own);
    int vote = turned ? layout_vote(was_raw(link, entry), typed, turned, own) : 0;
    link->poll.all[own->rank] += vote;
    link->poll.convolved[own->rank] += node_among(value->producer, "Conv ConvTranspose") ? vote : 0;
    tensor_unref(typed);
    tensor_unref(turned);
    return status;
}

/* A dump has one layout, which all its tensors vote on. Those before a node that cannot be
 * simulated must do. */
static oxp_status poll_layout(recording_link *link)
{
    checker *c = link->c;
    value_list made = {0}, dumped = {0};
    link->polled = true;
    OXP_TRY(window_products(&made, &link->memory, &c->sample.whole.window));
    for (size_t i = 0; i < made.count; i++)
        if (pointer_get(&link->catalog.ties, made.items[i]))
            OXP_TRY(VEC_PUSH(&link->memory, &dumped, made.items[i]));
    envelope none = {&c->referee};
    oxp_status status = envelope_simulate_part(&none, &c->sample.whole.window, &c->sample.inputs,
                                               &dumped, (tensor_sink){take_vote, link});
    if (!simulator_declined(status))
        return status;
    oxp_error_free(status);
    return OXP_OK;
}

/* A runtime that keeps images channels-last still has some tensors as the file does, such as its
 * outputs. One that does not has none channels-last. */
static oxp_status is_channels_last(bool *out, recording_link *link, int vote, int rank)
{
    if (vote > 0 && !link->polled)
        OXP_TRY(poll_layout(link));
    *out = vote >= 0 && (link->poll.all[rank] > 0 || link->poll.convolved[rank] > 0);
    return OXP_OK;
}

static oxp_status adapt(void *context, catalog_entry *entry, const oxp_tensor *own)
{
    recording_link *link = context;
    if (pointer_get(&link->adapted, entry) || !tensor_holds_numbers(own) ||
        entry->tensor->kind != KIND_TENSOR)
        return OXP_OK;
    OXP_TRY(pointer_put(&link->memory, &link->adapted, entry, entry));
    oxp_tensor *next = NULL;
    bool raw = entry->tensor->type == DT_UNKNOWN;
    if (raw) {
        OXP_TRY(give_type(&next, entry->name, entry->tensor, own));
        replace_tensor(entry, next);
    }
    if (entry->tensor->count != own->count || !tensor_holds_numbers(entry->tensor))
        return OXP_OK;
    next = NULL;
    if (own->rank >= 3)
        OXP_TRY(channels_first(&next, entry->tensor, own));
    int vote = next ? layout_vote(was_raw(link, entry), entry->tensor, next, own) : -1;
    bool turn = vote > 0;
    oxp_status status =
        entry->tied && !entry->paired ? is_channels_last(&turn, link, vote, own->rank) : OXP_OK;
    if (status || !turn) {
        tensor_unref(next);
        OXP_TRY(status);
        OXP_TRY(tensor_reshaped(&next, entry->tensor, own->rank, own->dims));
    }
    link->turned += turn && tensor_gap(next, entry->tensor) > 0;
    replace_tensor(entry, next);
    return OXP_OK;
}

static oxp_status add_loose(recording_link *link, const named_tensor *dumped, const oxp_tensor *t)
{
    catalog_entry *entry;
    oxp_tensor *other = NULL;
    int64_t count = (int64_t)(t->count / sizeof(float));
    if (t->kind == KIND_TENSOR && t->type == DT_UNKNOWN && t->count % sizeof(float) == 0)
        OXP_TRY(tensor_from_raw(&other, t, DT_FLOAT32, 1, &count));
    else if (tensor_holds_numbers(t) && t->rank == 4)
        OXP_TRY(tensor_transposed(&other, t, (const int[]){0, 3, 1, 2}));
    const oxp_tensor *readings[] = {t, other};
    oxp_status status = OXP_OK;
    for (size_t i = 0; !status && i < COUNT_OF(readings) && readings[i]; i++) {
        status = catalog_add(&entry, &link->catalog, dumped->name, readings[i]);
        if (!status)
            status = pointer_put(&link->memory, &link->source_of, entry, dumped);
    }
    tensor_unref(other);
    return status;
}

static oxp_status note_other_input(recording_link *link, const oxp_value *input,
                                   catalog_entry *entry, const oxp_tensor *given)
{
    if (entry->tensor->type == DT_UNKNOWN)
        return OXP_OK;
    OXP_TRY(adapt(link, entry, given));
    return tensor_gap(entry->tensor, given) < OTHER_INPUT_GAP
               ? OXP_OK
               : findings_note(link->c->found, NULL,
                               "the recording holds other values for the input \"%.*s\" than were "
                               "given; without -i, its own are used",
                               STR_ARG(input->name));
}

/* A recorded input serves where the user gave none. */
static oxp_status take_input(recording_link *link, const oxp_value *input, catalog_entry *entry)
{
    checker *c = link->c;
    const oxp_tensor *made = frame_own(&c->sample.inputs, input);
    entry->paired = true;
    if (!made)
        return OXP_OK;
    if (!c->sample.made_up[input->id])
        return note_other_input(link, input, entry, made);
    bool shaped =
        entry->tensor->rank == made->rank && input->type.rank == made->rank && entry->tensor->type;
    for (int axis = 0; shaped && axis < made->rank; axis++)
        shaped = input->type.dims[axis].size < 0 ||
                 input->type.dims[axis].size == entry->tensor->dims[axis];
    if (!shaped)
        OXP_TRY(adapt(link, entry, made));
    if (!shaped && !shape_equal(entry->tensor, made))
        return OXP_OK;
    oxp_tensor *typed;
    OXP_TRY(tensor_convert(&typed, entry->tensor, made->type));
    oxp_status status = frame_put(&c->sample.inputs, input, typed);
    tensor_unref(typed);
    c->sample.made_up[input->id] = false;
    c->sample.generated--;
    return status;
}

static bool is_small_integers(const oxp_tensor *t)
{
    return tensor_holds_numbers(t) && dtype_is_integer(t->type) && t->type != DT_BOOL &&
           dtype_bits(t->type) <= 16;
}

static const quant_grid *grid_of(const recording_link *link, str name, const oxp_value *value)
{
    const str_map *scales = link->c->options->scales;
    const quant_grid *grid = scales ? map_get(scales, name) : NULL;
    return grid || !scales || !value ? grid : map_get(scales, value->name);
}

static oxp_status keep(recording_link *link, oxp_tensor *made)
{
    oxp_status status = VEC_PUSH(&link->memory, &link->converted, made);
    if (status)
        tensor_unref(made);
    return status;
}

/* A dumped tensor with a type, and in real numbers where the file has those. */
static oxp_status readable(const oxp_tensor **out, recording_link *link, const named_tensor *dumped,
                           const oxp_value *value)
{
    const quant_grid *grid = grid_of(link, dumped->name, value);
    const oxp_tensor *own = frame_get(&link->sizes, value), *t = *out = dumped->tensor;
    bool wants_reals = own ? tensor_holds_numbers(own) && dtype_is_float(own->type) : !value;
    oxp_tensor *made;
    if (is_raw(t) && tensor_holds_numbers(own) && value->producer) {
        dtype small = grid && grid->type ? grid->type : grid && grid->zero > 0 ? DT_UINT8 : DT_INT8;
        OXP_TRY(grid && wants_reals && t->count == dtype_stored_size(small, own->count)
                    ? tensor_from_raw(&made, t, small, own->rank, own->dims)
                    : give_type(&made, dumped->name, t, own));
        OXP_TRY(keep(link, made));
        *out = t = made;
    }
    if (grid && value && wants_reals)
        OXP_TRY(pointer_put(&link->profile.memory, &link->profile.step_of, value, &grid->step));
    if (!wants_reals || !is_small_integers(t))
        return OXP_OK;
    if (!grid)
        return !own || tensor_tells_little(own)
                   ? OXP_OK
                   : error_new(OXP_E_ARGUMENT,
                               "%s: \"%.*s\" holds %s where the model has real numbers: give its "
                               "scale and zero point with --scales",
                               link->c->options->recording_name, STR_ARG(dumped->name),
                               dtype_name(t->type));
    OXP_TRY(grid_to_reals(&made, *grid, t));
    OXP_TRY(keep(link, made));
    *out = made;
    return OXP_OK;
}

static oxp_status fill_catalog(recording_link *link)
{
    const oxp_tensors *dump = link->c->options->recording;
    str_map by_node = {0};
    OXP_TRY(index_names(link, &by_node));
    for (size_t i = 0; i < dump->entries.count; i++) {
        const named_tensor *dumped = &dump->entries.items[i];
        oxp_value *value;
        OXP_TRY(find_named(&value, link, &by_node, dumped->name));
        const oxp_tensor *t;
        OXP_TRY(readable(&t, link, dumped, value));
        if (!value || pointer_get(&link->catalog.ties, value)) {
            OXP_TRY(add_loose(link, dumped, t));
            continue;
        }
        catalog_entry *entry;
        OXP_TRY(catalog_add(&entry, &link->catalog, dumped->name, t));
        OXP_TRY(pointer_put(&link->memory, &link->source_of, entry, dumped));
        OXP_TRY(value->producer || value->is_output ? catalog_tie(&link->catalog, value, entry)
                                                    : OXP_OK);
        OXP_TRY(value->producer ? OXP_OK : take_input(link, value, entry));
    }
    return OXP_OK;
}

static oxp_status list_unpaired(recording_link *link)
{
    check_findings *found = link->c->found;
    const oxp_tensors *dump = link->c->options->recording;
    pointer_map used = {0};
    for (size_t i = 0; i < link->catalog.entries.count; i++) {
        const catalog_entry *entry = link->catalog.entries.items[i];
        if (entry->paired)
            OXP_TRY(pointer_put(&link->memory, &used, pointer_get(&link->source_of, entry), entry));
    }
    found->unpaired.count = 0;
    for (size_t i = 0; i < dump->entries.count; i++)
        if (!pointer_get(&used, &dump->entries.items[i]))
            OXP_TRY(VEC_PUSH(&found->memory, &found->unpaired, dump->entries.items[i].name));
    return OXP_OK;
}

static oxp_status conclude(void *context, sweep_pair *const *pairs, size_t count)
{
    recording_link *link = context;
    checker *c = link->c;
    bool any_agrees = false;
    for (size_t i = 0; i < count; i++) {
        const sweep_pair *pair = pairs[i];
        any_agrees |= !pair->differs && roles_have(&c->referee.roles, pair->value, ROLE_DATA);
        if (pair->differs && c->sample.generated && !any_agrees)
            return checker_needs_inputs(c, c->options->recording_name);
        if (pair->value->is_output)
            OXP_TRY(frame_put(&c->sample.candidate, pair->value, pair->adopted));
    }
    if (!count)
        return error_new(OXP_E_ARGUMENT,
                         "%s: none of its %zu tensors can be paired with one of the model's, "
                         "by name or by value%s",
                         c->options->recording_name, c->options->recording->entries.count,
                         c->sample.generated ? "; give its inputs with -i" : "");
    OXP_TRY(profile_conclude(&link->profile, pairs, count));
    c->sample.whole.model = link->profile.base;
    OXP_TRY(list_unpaired(link));
    if (c->found->unpaired.count)
        OXP_TRY(findings_note(c->found, NULL,
                              "%zu of the recording's tensors, such as \"%.*s\", could not be "
                              "paired with any of the model's",
                              c->found->unpaired.count, STR_ARG(c->found->unpaired.items[0])));
    if (link->turned)
        OXP_TRY(findings_note(c->found, NULL, "the recording holds its channels last (NHWC)"));
    if (c->referee.foreign.count)
        return OXP_OK;
    OXP_TRY(checker_simulate(c));
    OXP_TRY(c->sample.simulated ? sweep_accumulate(c, pairs, count) : OXP_OK);
    const value_list *outputs = &c->model->graph->outputs;
    for (size_t i = 0; c->sample.simulated && c->found->faults && i < outputs->count; i++)
        OXP_TRY(checker_judge_candidate(c, outputs->items[i]));
    return OXP_OK;
}

static oxp_status compare(recording_link *link)
{
    checker *c = link->c;
    const oxp_tensors *dump = c->options->recording;
    bool raw = false;
    for (size_t i = 0; i < dump->entries.count; i++)
        raw |= c->options->scales || is_small_integers(dump->entries.items[i].tensor) ||
               is_raw(dump->entries.items[i].tensor);
    oxp_status status =
        raw ? referee_simulate_all(&link->sizes, &c->referee, &c->sample.whole.window) : OXP_OK;
    if (!simulator_declined(status))
        OXP_TRY(status);
    oxp_error_free(status);

    arithmetic model = profile_declared(c);
    OXP_TRY(fill_catalog(link));
    frame_clear(&link->sizes);
    pairing_policy policy = {c,
                             &link->catalog,
                             model,
                             "recording",
                             BLAME_RUNTIME,
                             .catalog_is_tested = true,
                             .adapt = adapt,
                             .conclude = conclude,
                             .context = link};
    size_t faults;
    profile_open(&link->profile, &policy);
    return sweep_model(&faults, &policy);
}

oxp_status link_recording(checker *c)
{
    recording_link link = {.c = c, .sizes = {.outer = &c->sample.inputs}};
    oxp_status status = compare(&link);
    frame_clear(&link.sizes);
    catalog_release(&link.catalog);
    profile_free(&link.profile);
    for (size_t i = 0; i < link.converted.count; i++)
        tensor_unref(link.converted.items[i]);
    arena_free(&link.memory);
    return status;
}
