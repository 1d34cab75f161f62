#include "api/text_digits.h"

#include "api/dumped.h"
#include "base/random.h"
#include "io/tensor_text.h"
#include "tensor/stats.h"
#include <math.h>

/* The inputs' lost digits are tried at their largest, with random signs. An element may then be off
 * by a few times its own largest change, and a few times the tensor's mean change, since so few
 * draws can all miss. */
#define DRAWS 3
#define OWN_CHANGE_FACTOR 2
#define MEAN_CHANGE_FACTOR 4
/* Where the allowance is more than this share of a tensor's size, the text shows too little of it
 * to vouch for anything; and a difference this many times the allowance is none of the writing's.
 */
#define LARGEST_ALLOWANCE 0.01
#define CLEAR_DIFFERENCE 10

typedef struct restorer {
    oxp_tensors *dump;
    const text_survey *survey;
    text_rounding rounding;
    const oxp_graph *graph;
    engine *simulator;
    frame inputs;
    frame written, restored; /* the dumped tensors so far, over the inputs */
    pointer_map rounded;     /* the values among them that were text */
    rng signs;
    size_t unseen;
    arena memory;
} restorer;

static double rounding_at(const restorer *r, double value)
{
    return r->rounding.absolute + r->rounding.relative * fabs(value);
}

static bool is_known(void *context, const oxp_value *value)
{
    return frame_own(&((restorer *)context)->written, value) != NULL;
}

static oxp_status simulate(oxp_tensor **out, const restorer *r, window w, oxp_value *value,
                           const frame *scope)
{
    frame result = {0};
    oxp_status status =
        engine_run(r->simulator, &(engine_request){w, &value, 1}, scope, frame_sink(&result));
    *out = status ? NULL : tensor_ref(frame_own(&result, value));
    frame_clear(&result);
    return status;
}

static oxp_status jitter(frame *out, restorer *r, const value_list *inputs)
{
    for (size_t i = 0; i < inputs->count; i++) {
        const oxp_tensor *t = frame_own(&r->written, inputs->items[i]);
        if (!pointer_get(&r->rounded, inputs->items[i]))
            continue;
        oxp_tensor *moved;
        OXP_TRY(tensor_new(&moved, NULL, t->type, FORM_WIDE, t->rank, t->dims));
        tensor_read_doubles(moved->f, t, 0, t->count);
        for (size_t k = 0; k < t->count; k++)
            if (isfinite(moved->f[k]))
                moved->f[k] += (rng_next(&r->signs) & 1 ? 1 : -1) * rounding_at(r, moved->f[k]);
        oxp_status status = frame_put(out, inputs->items[i], moved);
        tensor_unref(moved);
        OXP_TRY(status);
    }
    return OXP_OK;
}

/* How far each element of `plain` moves when the window's inputs lose their digits otherwise. */
static oxp_status measure_allowance(double *out, restorer *r, window w, oxp_value *value,
                                    const oxp_tensor *plain)
{
    value_list inputs = {0};
    double mean = 0;
    OXP_TRY(window_inputs(&inputs, &r->memory, &w));
    for (int draw = 0; draw < DRAWS && r->rounded.count > 0; draw++) {
        frame moved = {.outer = &r->written};
        oxp_tensor *other = NULL;
        oxp_status status = jitter(&moved, r, &inputs);
        if (!status)
            status = simulate(&other, r, w, value, &moved);
        for (size_t k = 0; other && other->count == plain->count && k < plain->count; k++) {
            double change = fabs(tensor_double_at(other, k) - tensor_double_at(plain, k));
            out[k] = fmax(out[k], change);
            mean += isfinite(change) ? change / (double)(DRAWS * plain->count) : 0;
        }
        tensor_unref(other);
        frame_clear(&moved);
        OXP_TRY(status);
    }
    for (size_t k = 0; k < plain->count; k++)
        out[k] = OWN_CHANGE_FACTOR * out[k] + MEAN_CHANGE_FACTOR * mean;
    return OXP_OK;
}

/* One dumped tensor, and what the simulator makes of its inputs as written and as restored. */
typedef struct versions {
    oxp_tensor *dumped, *from_written, *from_restored, *result;
} versions;

static oxp_status take_off_the_writing(versions *v, restorer *r, const double *moved)
{
    const oxp_tensor *like = v->from_written;
    double size = 0, allowed = 0, left = 0;
    OXP_TRY(tensor_new(&v->result, NULL, like->type, FORM_WIDE, like->rank, like->dims));
    for (size_t k = 0; k < like->count; k++) {
        double written = tensor_double_at(v->dumped, k), gap = written - tensor_double_at(like, k);
        double allowance = rounding_at(r, written) + moved[k],
               rest = fmax(fabs(gap) - allowance, 0);
        v->result->f[k] = written;
        if (!isfinite(gap) || !isfinite(allowance))
            continue;
        v->result->f[k] =
            dtype_round(like->type, tensor_double_at(v->from_restored, k) + copysign(rest, gap));
        size += written * written;
        allowed += allowance * allowance;
        left += rest * rest;
    }
    bool unseen = sqrt(allowed) > LARGEST_ALLOWANCE * sqrt(size);
    r->unseen += unseen && size > 0;
    if (unseen || sqrt(left) > CLEAR_DIFFERENCE * sqrt(allowed)) {
        tensor_unref(v->result);
        v->result = NULL;
    }
    return OXP_OK;
}

/* Gives the dumped elements the shape of `like`, from channels last if that is far nearer. */
static oxp_status align(oxp_tensor **dumped, bool *turned, const oxp_tensor *like)
{
    oxp_tensor *last = NULL, *forms[2] = {NULL};
    const int64_t *d = like->dims;
    oxp_status status = tensor_reshaped(&forms[0], *dumped, like->rank, d);
    if (!status && like->rank == 4)
        status = tensor_reshaped(&last, *dumped, 4, (int64_t[]){d[0], d[2], d[3], d[1]});
    if (last)
        status = tensor_transposed(&forms[1], last, (int[]){0, 3, 1, 2});
    *turned = forms[1] && 2 * tensor_distance_between(forms[1], like).relative_rms <
                              tensor_distance_between(forms[0], like).relative_rms;
    tensor_unref(*dumped);
    *dumped = forms[*turned];
    tensor_unref(forms[!*turned]);
    tensor_unref(last);
    return status;
}

static oxp_status replace_entry(oxp_tensors *dump, named_tensor *entry, const oxp_tensor *result,
                                bool turned)
{
    oxp_tensor *laid_out = tensor_ref(result);
    if (turned) {
        tensor_unref(laid_out);
        OXP_TRY(tensor_transposed(&laid_out, result, (int[]){0, 2, 3, 1}));
    }
    tensor_unref(entry->tensor);
    entry->tensor = laid_out;
    return entry->name.size ? map_put(&dump->memory, &dump->by_name, entry->name, laid_out)
                            : OXP_OK;
}

static oxp_status restore_versions(versions *v, restorer *r, arena *scratch, oxp_value *value,
                                   named_tensor *entry)
{
    window w;
    double *moved;
    bool turned, is_text = pointer_get(&r->survey->tensors, entry->tensor);
    OXP_TRY(window_behind(&w, scratch, r->graph, &value, 1, is_known, r));
    OXP_TRY(simulate(&v->from_written, r, w, value, &r->written));
    OXP_TRY(v->from_written ? dumped_numbers(&v->dumped, entry->tensor, v->from_written) : OXP_OK);
    if (!v->dumped || !dtype_is_float(v->from_written->type) ||
        v->dumped->type != v->from_written->type)
        return OXP_OK;
    OXP_TRY(align(&v->dumped, &turned, v->from_written));
    OXP_TRY(is_text ? simulate(&v->from_restored, r, w, value, &r->restored) : OXP_OK);
    if (v->from_restored && v->from_restored->count == v->dumped->count) {
        OXP_TRY(ARENA_NEW(&moved, scratch, v->dumped->count));
        OXP_TRY(measure_allowance(moved, r, w, value, v->from_written));
        OXP_TRY(take_off_the_writing(v, r, moved));
        OXP_TRY(pointer_put(&r->memory, &r->rounded, value, value));
    }
    OXP_TRY(frame_put_stored(&r->written, value, v->dumped));
    OXP_TRY(frame_put_stored(&r->restored, value, v->result ? v->result : v->dumped));
    return v->result ? replace_entry(r->dump, entry, v->result, turned) : OXP_OK;
}

static oxp_status restore_value(restorer *r, oxp_value *value, named_tensor *entry)
{
    if (!entry || !value->producer || is_known(r, value))
        return OXP_OK;
    versions v = {0};
    arena scratch = {0};
    oxp_status status = restore_versions(&v, r, &scratch, value, entry);
    oxp_tensor *made[] = {v.dumped, v.from_written, v.from_restored, v.result};
    for (size_t i = 0; i < COUNT_OF(made); i++)
        tensor_unref(made[i]);
    arena_free(&scratch);
    return status;
}

/* As in the check, a recorded input serves where none was given. */
static oxp_status take_inputs(restorer *r, const oxp_tensors *dump, const oxp_model *model,
                              const run_setup *setup)
{
    input_options quiet = setup->inputs;
    quiet.watcher = NULL;
    OXP_TRY(ARENA_NEW(&quiet.made_up, &r->memory, model->value_count));
    OXP_TRY(inputs_make(&r->inputs, NULL, model, &quiet, 0));
    const oxp_value *input;
    for (size_t i = 0; dump && (input = inputs_at(model, i)); i++) {
        const named_tensor *entry = quiet.made_up[input->id] ? find_dumped(dump, input) : NULL;
        const oxp_tensor *made = frame_own(&r->inputs, input);
        oxp_tensor *numbers = NULL, *shaped = NULL, *typed = NULL;
        OXP_TRY(entry ? dumped_numbers(&numbers, entry->tensor, made) : OXP_OK);
        oxp_status status =
            numbers ? tensor_reshaped(&shaped, numbers, made->rank, made->dims) : OXP_OK;
        if (shaped)
            status = tensor_convert(&typed, shaped, made->type);
        if (typed)
            status = frame_put(&r->written, input, typed);
        if (typed && !status)
            status = frame_put(&r->restored, input, typed);
        if (typed && !status && dtype_is_float(typed->type) &&
            pointer_get(&r->survey->tensors, entry->tensor))
            status = pointer_put(&r->memory, &r->rounded, input, r);
        tensor_unref(typed);
        tensor_unref(shaped);
        tensor_unref(numbers);
        OXP_TRY(status);
    }
    return OXP_OK;
}

static oxp_status restore(restorer *r, oxp_tensors *dump, bool saved, const oxp_model *model,
                          const run_setup *setup)
{
    engine_options how = setup->engine;
    how.kind = ENGINE_SIM;
    OXP_TRY(engine_open(&r->simulator, &how));
    OXP_TRY(take_inputs(r, saved ? NULL : dump, model, setup));
    for (size_t i = 0; saved && i < r->graph->outputs.count; i++)
        OXP_TRY(restore_value(r, r->graph->outputs.items[i], find_saved(dump, r->graph, i)));
    for (size_t n = 0; !saved && n < r->graph->nodes.count; n++) {
        const value_list *outputs = &r->graph->nodes.items[n]->outputs;
        for (size_t i = 0; i < outputs->count; i++) {
            oxp_value *value = outputs->items[i];
            bool lone = value && value->is_output && dump->entries.count == 1 &&
                        r->graph->outputs.count == 1;
            OXP_TRY(value ? restore_value(r, value,
                                          lone ? dump->entries.items : find_dumped(dump, value))
                          : OXP_OK);
        }
    }
    return OXP_OK;
}

oxp_status text_digits_restore(oxp_tensors *dump, bool saved, const text_survey *survey,
                               const oxp_model *model, const run_setup *setup)
{
    restorer r = {dump, survey, text_rounding_of(survey->digits), model->graph};
    if (!dump || (r.rounding.absolute == 0 && r.rounding.relative == 0))
        return OXP_OK;
    r.written.outer = r.restored.outer = &r.inputs;
    oxp_status status = restore(&r, dump, saved, model, setup);
    frame_clear(&r.restored);
    frame_clear(&r.written);
    frame_clear(&r.inputs);
    engine_close(r.simulator);
    arena_free(&r.memory);
    if (error_is(status, OXP_E_MEMORY) || error_is(status, OXP_E_CANCELLED))
        return status;
    /* What keeps the simulator from running is the check's to report. */
    oxp_error_free(status);
    monitor_warn(setup->inputs.watcher,
                 "the numbers in the text are rounded by up to %.1g%s, so a smaller fault cannot "
                 "be seen%s; write them with %%.9g",
                 r.rounding.absolute + r.rounding.relative,
                 r.rounding.absolute > 0 ? "" : " of their size",
                 r.unseen ? ", and some tensors are too small to be judged by them" : "");
    return OXP_OK;
}
