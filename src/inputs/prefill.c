/* A decoder's inputs as one consistent call, whose past comes from a prefill. That runs on the
 * simulator, so that a seed gives the same inputs whatever engine they are for. */
#include "base/file.h"
#include "base/random.h"
#include "inputs/decoder/feed.h"
#include "inputs/slot.h"
#include "inputs/variations.h"
#include "sim/sim.h"

#define USUAL_PAST 4
/* In bytes of the file, times tokens: about a second. A witness is not worth more. */
#define MOST_VARIED_WORK 4e10

static input_slot *slot_of(const input_job *job, port_role role)
{
    const oxp_value *input = job->decoder.of[role];
    return input ? map_get(&job->by_name, input->name) : NULL;
}

bool input_needs_past(const input_job *job)
{
    const decoder_ports *d = &job->decoder;
    bool later_file = str_starts_with(str_of(path_base(job->model->path)), "decoder_with_past");
    return d->takes_past && (d->length || later_file);
}

/* 1 or 0 where it is settled which branch a merged file takes, and else -1. */
static int branch_taken(const input_job *job)
{
    const input_slot *branch = slot_of(job, PORT_BRANCH);
    const input_variation *v = job->options->variation;
    if (!branch)
        return -1;
    if (v && v->input == branch->value)
        return v->setting != 0;
    if (branch->given && branch->given->kind == KIND_TENSOR && branch->given->count)
        return tensor_double_at(branch->given, 0) != 0;
    return branch->range && branch->range->low == branch->range->high ? branch->range->low != 0
                                                                      : -1;
}

/* What the given inputs leave no choice about, or -1. Tokens that come alone are a prompt. */
static int64_t implied_past(const input_job *job)
{
    const input_slot *tokens = slot_of(job, PORT_TOKENS), *positions = slot_of(job, PORT_POSITIONS);
    const input_variation *v = job->options->variation;
    if (branch_taken(job) == 0)
        return 0;
    if (tokens->given && frame_own(&job->from_text, tokens->value) && branch_taken(job) < 0)
        return job->text_before;
    if (positions && positions->given && positions->given->kind == KIND_TENSOR &&
        positions->given->count && !slot_is_raw(positions))
        return MIN(MAX(tensor_int_at(positions->given, 0), 0), INT32_MAX);
    if (input_needs_past(job))
        return v && v->length ? v->length - MAX(job->decoder.length, 1) : -1;
    bool whole =
        tokens->given || (v && (v->padding == PADDING_LEFT || v->padding == PADDING_RIGHT ||
                                (v->length && job->decoder.of[PORT_BRANCH])));
    return whole && branch_taken(job) < 0 ? 0 : -1;
}

void input_plan_cache(input_job *job)
{
    job->implied_past = job->decoder.takes_past ? implied_past(job) : -1;
    for (size_t i = 0; i < job->count; i++) {
        input_slot *slot = &job->slots[i];
        for (int axis = 0; slot->link && slot->rank == slot->type->rank && axis < slot->rank;
             axis++)
            if (slot_steered_size(job, slot, axis) < 0)
                slot->dims[axis] = slot->link->dims[axis];
    }
}

typedef struct prefill {
    input_job *job;
    frame *inputs;
    int64_t rows, past, length;
    oxp_tensor *all; /* rows of tokens: the past's, then the call's */
    input_options options;
    oxp_tensors *others; /* the inputs that have no role */
    decoder_files files;
    decoder_state state;
    decoder_call call;
    simulator *sim;
} prefill;

static oxp_status simulate(void *context, decoder_call *call)
{
    const oxp_graph *graph = call->file->model->graph;
    arena scratch = {0};
    value_list presents = {0};
    window needed;
    oxp_status status = OXP_OK;
    for (size_t i = 0; !status && i < call->file->cache.count; i++)
        if (call->file->cache.items[i].present)
            status = VEC_PUSH(&scratch, &presents, call->file->cache.items[i].present);
    if (!status)
        status =
            window_behind(&needed, &scratch, graph, presents.items, presents.count, NULL, NULL);
    if (!status)
        status = sim_run_window(context, &needed, &call->inputs, presents.items, presents.count,
                                frame_sink(&call->outputs), NULL);
    arena_free(&scratch);
    return status;
}

static oxp_status lay_out_tokens(prefill *p)
{
    const input_job *job = p->job;
    const decoder_ports *d = &job->decoder;
    const oxp_tensor *mask = d->of[PORT_MASK] ? frame_own(p->inputs, d->of[PORT_MASK]) : NULL;
    const oxp_tensor *text =
        frame_own(&job->from_text, d->of[PORT_TOKENS]) && slot_of(job, PORT_TOKENS)->given
            ? job->options->text.ids
            : NULL;
    int64_t width = p->past + p->length;
    bool pads =
        mask && mask->rank == 2 && mask->dims[0] == p->rows && mask->dims[1] == width &&
        (slot_of(job, PORT_MASK)->given ||
         (!text && !d->capacity && !slot_of(job, PORT_TOKENS)->given) || job->options->variation);
    OXP_TRY(token_rows_new(&p->all, p->rows, width));
    for (size_t at = 0; at < p->all->count; at++) {
        int64_t column = (int64_t)at % width;
        p->all->i[at] = pads && tensor_double_at(mask, at) == 0 ? PADDING
                        : text && column < job->text_before
                            ? text->i[column]
                            : token_drawn(d, job->options->seed + job->sample, at);
    }
    return OXP_OK;
}

/* For a file that takes the encoder's keys, what the file before it makes them from. */
static oxp_status make_source(prefill *p)
{
    const oxp_value *input = p->files.of[FILE_FIRST]->of[PORT_SOURCE];
    int64_t dims[3] = {p->rows, 0, p->job->decoder.config.hidden_size};
    for (size_t i = 0; i < p->job->count; i++) {
        const input_slot *slot = &p->job->slots[i];
        if (slot->link && slot->link->cross && slot->rank > 1)
            dims[1] =
                slot->dims[slot->link->length_axis < 0 ? slot->rank - 2 : slot->link->length_axis];
    }
    if (!input || p->state.source || input->type.rank != 3)
        return OXP_OK;
    dims[2] = input->type.dims[2].size > 0 ? input->type.dims[2].size : dims[2];
    OXP_TRY(tensor_new(&p->state.source, NULL, DT_FLOAT64, FORM_WIDE, 3, dims));
    rng random = {rng_mix(p->job->options->seed + p->job->sample)};
    for (size_t i = 0; i < p->state.source->count; i++)
        p->state.source->f[i] = rng_normal(&random);
    return OXP_OK;
}

/* Without the file that comes before it, the model is its own, and what it cannot make stays. */
static oxp_status open_files(prefill *p)
{
    input_job *job = p->job;
    p->options = *job->options;
    OXP_TRY(tensor_set_new(&p->others));
    OXP_TRY(tensor_set_new(&p->state.cache));
    p->options.given = p->others;
    oxp_status unclear = decoder_files_open(&p->files, job->model, &p->options, false);
    if (unclear) {
        oxp_error_free(unclear);
        p->files.of[FILE_FIRST] = p->files.of[FILE_LATER] = &job->decoder;
    }
    for (size_t i = 0; i < job->count; i++) {
        const input_slot *slot = &job->slots[i];
        const oxp_tensor *t = frame_own(p->inputs, slot->value);
        if (t && !decoder_knows_input(&job->decoder, slot->value))
            OXP_TRY(tensor_set_add(p->others, slot->value->name, t));
        if (t && unclear && slot->link && !slot->link->present)
            OXP_TRY(tensor_set_add(p->state.cache, slot->link->key, t));
    }
    const oxp_value *source = job->decoder.of[PORT_SOURCE],
                    *mask = job->decoder.of[PORT_SOURCE_MASK];
    p->state.source = source ? tensor_ref(frame_own(p->inputs, source)) : NULL;
    p->state.source_mask = mask ? tensor_ref(frame_own(p->inputs, mask)) : NULL;
    return make_source(p);
}

static oxp_status run_prefill(prefill *p)
{
    const oxp_model *model = p->job->model;
    double bytes = (double)model->file->size;
    for (size_t i = 0; i < model->data_files.count; i++)
        bytes += (double)model->data_files.items[i].file->size;
    if (p->job->options->variation && bytes * (double)(p->past * p->rows) > MOST_VARIED_WORK)
        return error_new(OXP_E_LIMIT, "a prefill of %lld tokens would cost too much",
                         (long long)p->past);
    sim_options how = p->job->options->simulator;
    how.watcher = p->job->options->watcher;
    OXP_TRY(sim_new(&p->sim, &how));
    for (int64_t done = 0, end; done < p->past; done = end) {
        int64_t stride = p->files.of[done ? FILE_LATER : FILE_FIRST]->length;
        end = stride ? MIN(done + stride, p->past) : p->past;
        oxp_tensor *tokens;
        OXP_TRY(token_rows_cut(&tokens, p->all, done, end));
        oxp_status status = decoder_step(&p->call, &p->state, &p->files,
                                         (decoder_runner){simulate, p->sim}, tokens);
        tensor_unref(tokens);
        OXP_TRY(status);
    }
    return OXP_OK;
}

static bool stays(const input_job *job, const input_slot *slot)
{
    const decoder_ports *d = &job->decoder;
    const input_variation *v = job->options->variation;
    return slot->given || slot->range || (v && v->input == slot->value) ||
           !decoder_knows_input(d, slot->value) || slot->value == d->of[PORT_TOKENS] ||
           slot->value == d->of[PORT_SOURCE] || slot->value == d->of[PORT_SOURCE_MASK];
}

static oxp_status replace_inputs(prefill *p)
{
    input_job *job = p->job;
    decoder_call_free(&p->call);
    for (size_t i = 0; i < job->count; i++) {
        input_slot *slot = &job->slots[i];
        const oxp_tensor *t = frame_own(p->inputs, slot->value);
        bool made = slot->link && p->past && tensor_set_find(p->state.cache, slot->link->key) &&
                    tensor_set_find(p->state.cache, slot->link->key) != t;
        bool kept = stays(job, slot) || (slot->link && !slot->link->present && !made);
        OXP_TRY(t && kept ? frame_put(&p->call.inputs, slot->value, t) : OXP_OK);
        slot->prefilled = made && !kept;
    }
    oxp_tensor *tokens;
    OXP_TRY(token_rows_cut(&tokens, p->all, p->past, p->past + p->length));
    oxp_status status = decoder_feed(&p->call, &job->decoder, &p->state, tokens);
    tensor_unref(tokens);
    for (size_t i = 0; !status && i < job->count; i++) {
        const oxp_tensor *t = frame_own(&p->call.inputs, job->slots[i].value);
        status = t ? frame_put_stored(p->inputs, job->slots[i].value, t) : OXP_OK;
    }
    return status;
}

/* False where the user gave the past, or the sizes are not those of a decoder's call. */
static bool read_sizes(prefill *p)
{
    const input_job *job = p->job;
    const decoder_ports *d = &job->decoder;
    const oxp_tensor *tokens = d->takes_past ? frame_own(p->inputs, d->of[PORT_TOKENS]) : NULL;
    if (!tokens || tokens->rank < 2 || !tokens->count)
        return false;
    p->rows = tokens->dims[0];
    p->length = tokens->dims[1];
    p->past = -1;
    bool wanted = false;
    for (size_t i = 0; i < job->count; i++) {
        const input_slot *slot = &job->slots[i];
        if (!slot->link || slot->link->cross)
            continue;
        wanted |= !slot->given && !slot->range;
        if (slot->link->length_axis >= 0 && slot->link->length_axis < slot->rank)
            p->past = slot->dims[slot->link->length_axis];
    }
    if (p->past < 0)
        p->past = job->implied_past >= 0 ? job->implied_past
                  : d->length > 1        ? d->length
                                         : USUAL_PAST;
    if (d->capacity && p->past + p->length > d->capacity)
        p->past = MAX(d->capacity - p->length, 0);
    return wanted;
}

oxp_status input_prefill(frame *inputs, input_job *job)
{
    prefill p = {job, inputs};
    if (!read_sizes(&p))
        return OXP_OK;
    oxp_status status = lay_out_tokens(&p);
    if (!status)
        status = open_files(&p);
    if (!status && p.past)
        status = run_prefill(&p);
    if (!status)
        status = replace_inputs(&p);
    job->prefilled = status ? 0 : p.past;
    decoder_call_free(&p.call);
    decoder_state_free(&p.state);
    decoder_files_free(&p.files);
    tensor_set_free(p.others);
    tensor_unref(p.all);
    if (p.sim)
        sim_free(p.sim);
    if (!error_is(status, OXP_E_INVALID) && !error_is(status, OXP_E_UNSUPPORTED) &&
        !error_is(status, OXP_E_ARGUMENT))
        return status;
    monitor_warn(job->watcher, "the past is made up, since no prefill could be run: %s",
                 oxp_error_message(status));
    oxp_error_free(status);
    return OXP_OK;
}
