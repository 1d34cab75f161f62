#include "check/witnesses.h"

#include "check/limits/similarity.h"
#include "check/pairing/twins.h"
#include "check/precision/unrounded.h"
#include "check/sources/sources.h"
#include <math.h>

/* In the simulator's work, for one simulation of every witness. The runtime's link costs three or
 * four such, so it adds a fifth of a second. Two files that differ get a few seconds; a length that
 * only one of them holds, or another size or branch, is worth the last. */
#define RUNTIME_WORK 1e9
#define REFERENCE_WORK 1e10
#define NEEDED_WORK 1e11
enum {
    SIMULATIONS_A_CHECK = 3, /* each node with its bounds, and the whole */
    OTHER_DRAWS = 6,
    MOST_LENGTHS = 6,
    LOW_SIDE = 1, /* an If's else, a Where's second, a Clip's lower bound */
    HIGH_SIDE = 2,
};

oxp_status witnesses_start(witness_search *w, const checker *c, double work)
{
    OXP_TRY(frame_copy(&w->usual, &c->sample.inputs, &c->model->graph->inputs));
    w->work = c->reference ? reference_work(c) : work / SIMULATIONS_A_CHECK;
    w->generated = c->sample.generated && c->sample.generated == w->usual.count;
    return OXP_OK;
}

void witnesses_free(witness_search *w)
{
    frame_clear(&w->usual);
    arena_free(&w->memory);
}

static bool chooses(const checker *c, const oxp_node *node)
{
    return node_is(node, "If") || (node_among(node, "Where Clip") &&
                                   roles_have(&c->referee.roles, node_input(node, 0), ROLE_DATA));
}

static unsigned sides_taken(const oxp_node *node, const frame *scope)
{
    const oxp_tensor *x = frame_get(scope, node_input(node, 0));
    double low = 0.5, high = 0.5;
    if (!tensor_holds_numbers(x) ||
        (node_is(node, "Clip") && !node_clips(&low, &high, node, scope)))
        return LOW_SIDE | HIGH_SIDE;
    tensor_stats stats = tensor_statistics(x);
    return (stats.min < low || isinf(low) ? LOW_SIDE : 0) |
           (stats.max > high || isinf(high) ? HIGH_SIDE : 0);
}

/* A simulation that only watches which ways the data takes. */
typedef struct scout {
    witness_search *w;
    checker *c;
    node_list *reached; /* or NULL */
    bool overflows;
} scout;

static oxp_status watch_node(void *context, bool *done, oxp_tensor **outputs, const oxp_node *node,
                             const frame *scope)
{
    scout *s = context;
    unsigned char *seen = &s->w->sides[node->id];
    unsigned taken =
        *seen != (LOW_SIDE | HIGH_SIDE) && chooses(s->c, node) ? sides_taken(node, scope) : 0;
    if ((taken & ~*seen) && s->reached)
        OXP_TRY(VEC_PUSH(&s->c->found->memory, s->reached, (oxp_node *)node));
    *seen |= taken;
    return referee_stand_in(done, outputs, &s->c->referee, node, scope);
}

static oxp_status watch_output(void *context, const oxp_value *value, const oxp_tensor *tensor)
{
    (void)value;
    ((scout *)context)->overflows |= !tensor_is_finite(tensor);
    return OXP_OK;
}

/* *refusal is why the model's own operators do not take these inputs, or NULL. */
static oxp_status run_scout(const char **refusal, scout *s, const frame *inputs)
{
    const oxp_graph *graph = s->c->model->graph;
    window whole = window_of_graph(graph);
    sim_hooks hooks = {.stand_in = watch_node, .context = s};
    frame_clear(&s->c->referee.draws);
    oxp_status status =
        sim_run_window(s->c->referee.sim, &whole, inputs, graph->outputs.items,
                       graph->outputs.count, (tensor_sink){watch_output, s}, &hooks);
    *refusal = NULL;
    if (!simulator_declined(status) && !runtime_failed(status))
        return status;
    *refusal = arena_printf(&s->c->found->memory, "%s", oxp_error_message(status));
    oxp_error_free(status);
    return *refusal ? OXP_OK : error_memory();
}

/* Whether data has yet to take some way: through an If, or with `any` through whatever chooses. */
static bool sides_are_left(const witness_search *w, const checker *c, bool any)
{
    for (size_t id = 0; id < c->model->node_count; id++) {
        const node_coverage *entry = &c->found->coverage[id];
        if (!entry->node || entry->state == NODE_NOT_EXECUTED ||
            w->sides[id] == (LOW_SIDE | HIGH_SIDE) || !chooses(c, entry->node))
            continue;
        if (node_is(entry->node, "If")
                ? roles_have(&c->referee.roles, node_input(entry->node, 0), ROLE_DATA)
                : any)
            return true;
    }
    return false;
}

static bool tests_runtime(const witness_search *w, const checker *c)
{
    const check_options *options = c->options;
    return options->runtime && w->generated && !options->max_memory &&
           !engine_can(options->runtime).runs_are_costly && !c->deployment.refusal &&
           !c->deployment.outputs_in_doubt;
}

static bool holds_length(const variation_list *lengths, const input_variation *v)
{
    for (size_t i = 0; i < lengths->count; i++) {
        const input_variation *other = &lengths->items[i];
        if (other->length == v->length && !other->table == !v->table &&
            (!v->table || tensors_close(v->table, other->table, dtype_roundoff(DT_BFLOAT16))))
            return true;
    }
    return false;
}

/* Those that only one of two files holds come first, and keep their holder. */
static oxp_status list_lengths(witness_search *w, const checker *c)
{
    variation_list lengths[2] = {0};
    OXP_TRY(variations_of_lengths(&lengths[0], &w->memory, c->model));
    OXP_TRY(reference_differs(c)
                ? variations_of_lengths(&lengths[1], &w->memory, c->options->reference)
                : OXP_OK);
    for (int side = 0; reference_differs(c) && side < 2; side++)
        for (size_t i = 0; i < reference_cuts(c, side)->count; i++)
            OXP_TRY(VEC_PUSH(&w->memory, &lengths[side], reference_cuts(c, side)->items[i]));
    for (size_t pass = 0, common = 0; pass < 3; pass++) {
        const variation_list *from = &lengths[pass == 1];
        for (size_t i = 0; i < from->count; i++) {
            input_variation v = from->items[i];
            bool alone = reference_differs(c) && !holds_length(&lengths[pass != 1], &v);
            if (pass < 2 ? !alone : alone || common++ >= MOST_LENGTHS)
                continue;
            v.holder = alone ? v.holder : NULL;
            OXP_TRY(VEC_PUSH(&w->memory, &w->variations, v));
        }
    }
    return OXP_OK;
}

static oxp_status plan(witness_search *w, checker *c)
{
    OXP_TRY(ARENA_NEW(&w->sides, &w->memory, c->model->node_count));
    OXP_TRY(variations_list(&w->variations, &w->memory, c->model, &w->usual));
    if (weights_fix_a_free_axis(c->model, c->options->reference))
        OXP_TRY(VEC_PUSH(&w->memory, &w->variations,
                         (input_variation){"another size than its weights have", VARY_SIZES,
                                           .other_sizes = 1, .past_weights = true}));
    for (size_t i = 0; i < OTHER_DRAWS; i++)
        OXP_TRY(VEC_PUSH(&w->memory, &w->variations,
                         (input_variation){"another draw, to take a branch", VARY_VALUES,
                                           .amplitude = i % 2 ? 3 : 1}));
    OXP_TRY(list_lengths(w, c));
    const char *refusal;
    bool worth_it = tests_runtime(w, c) && sides_are_left(w, c, w->work < RUNTIME_WORK);
    return worth_it ? run_scout(&refusal, &(scout){w, c}, &w->usual) : OXP_OK;
}

/* Whether the variation has changed what it is about. */
static bool is_new(const witness_search *w, const checker *c, const input_variation *v,
                   const frame *inputs)
{
    const value_list *ports = &c->model->graph->inputs;
    for (size_t i = 0; i < ports->count; i++) {
        const oxp_tensor *now = frame_own(inputs, ports->items[i]),
                         *usual = frame_own(&w->usual, ports->items[i]);
        if (!now || !usual ||
            (v->kind == VARY_MASK && c->domains[ports->items[i]->id].kind != DOMAIN_MASK))
            continue;
        if (v->kind == VARY_SIZES || v->kind == VARY_LENGTH ? !same_structure(now, usual)
                                                            : !tensor_equal(now, usual))
            return true;
    }
    return false;
}

/* Decides which links a witness is worth, at this cost. */
static void choose_links(check_sample *out, const witness_search *w, const checker *c,
                         const input_variation *v, double work)
{
    bool branches = v->kind == VARY_SWITCH || v->kind == VARY_VALUES;
    bool runtime = tests_runtime(w, c) &&
                   (branches ? work < NEEDED_WORK && sides_are_left(w, c, v->kind == VARY_SWITCH)
                             : w->spent + work < RUNTIME_WORK);
    /* A range that was calibrated loses everything at other amplitudes, and float16 overflows. */
    runtime &=
        out->purpose == SAMPLE_OTHER || v->amplitude == 1 || !model_is_lowered(&c->referee.roles);
    /* Probes have tried the other values at each region that differs, but not the other sizes. */
    bool needed = v->kind == VARY_SIZES || (v->kind == VARY_LENGTH && v->holder);
    bool reference =
        reference_differs(c) &&
        (needed ? work < fmax(NEEDED_WORK, v->kind == VARY_SIZES ? 4 * w->work : 0)
                : v->kind != VARY_VALUES &&
                      w->spent + work < (v->kind == VARY_LENGTH ? REFERENCE_WORK : RUNTIME_WORK));
    reference |= v->kind == VARY_ZEROS && c->reference && model_is_lowered(&c->referee.roles) &&
                 w->generated && work < NEEDED_WORK;
    out->skips_runtime = !runtime;
    out->skips_reference = !reference;
}

static oxp_status leave_length(witness_search *w, checker *c, const input_variation *v)
{
    if (!v->holder) {
        w->first_untried = w->untried++ ? w->first_untried : v;
        return OXP_OK;
    }
    const oxp_node *node = v->holder->graph->model == c->model
                               ? v->holder
                               : c->model->graph->outputs.items[0]->producer;
    c->found->suspects++;
    return node ? coverage_unchecked(c->found, node,
                                     "only %s holds the length in %.*s, and %s would cost too much "
                                     "to try; give one with --dim",
                                     v->holder->graph->model->path, STR_ARG(node_label(v->holder)),
                                     v->why)
                : OXP_OK;
}

/* Makes the inputs of a variation, and tells whether they are worth a check. */
static oxp_status consider(bool *worth_it, check_sample *out, witness_search *w, checker *c,
                           input_variation v)
{
    *worth_it = false;
    /* Padding is tried by itself, and a second row is enough where a third costs much. */
    v.padding = v.padding || v.kind == VARY_SWITCH || v.amplitude || v.kind == VARY_ZEROS
                    ? v.padding
                    : PADDING_NONE;
    if (v.kind == VARY_SIZES && !v.past_weights && w->work > RUNTIME_WORK)
        v = (input_variation){"a batch of 2, and other sizes", VARY_SIZES, PADDING_NONE, .batch = 2,
                              .other_sizes = 3};
    if (v.kind != VARY_LENGTH) {
        choose_links(out, w, c, &v, w->work);
        if (out->skips_runtime && out->skips_reference)
            return OXP_OK;
    }
    OXP_TRY(sample_vary(out, c, &v, v.kind == VARY_VALUES ? w->next : 0));
    if (!is_new(w, c, &v, &out->inputs))
        return OXP_OK;
    double work = sample_estimate_work(c, &out->inputs, &w->usual, w->work, v.length);
    choose_links(out, w, c, &v, work);
    if (out->skips_runtime && out->skips_reference)
        return v.kind == VARY_LENGTH ? leave_length(w, c, &w->variations.items[w->next - 1])
                                     : OXP_OK;
    w->spent += work;
    scout s = {w, c, &out->witness->reached};
    if (!out->skips_runtime)
        OXP_TRY(run_scout(&out->witness->skipped, &s, &out->inputs));
    /* Of the larger amplitudes and the other draws, only the first is tried for its own sake. */
    bool optional =
        v.kind == VARY_VALUES || (v.kind == VARY_AMPLITUDE && w->next > 1 &&
                                  w->variations.items[w->next - 2].kind == VARY_AMPLITUDE);
    out->skips_runtime |= out->witness->skipped || (optional && !out->witness->reached.count) ||
                          (s.overflows && out->purpose != SAMPLE_OTHER);
    *worth_it = !out->skips_runtime || !out->skips_reference || out->witness->skipped;
    return OXP_OK;
}

static oxp_status next_variation(bool *done, check_sample *out, witness_search *w, checker *c)
{
    size_t number = out->number;
    OXP_TRY(w->sides ? OXP_OK : plan(w, c));
    for (bool worth_it = false; !worth_it;) {
        if ((*done = w->next == w->variations.count))
            return w->untried ? findings_note(c->found, NULL,
                                              "%s was not tried, since that would cost too much; "
                                              "give one with --dim",
                                              w->first_untried->why)
                              : OXP_OK;
        sample_free(out);
        oxp_status status = consider(&worth_it, out, w, c, w->variations.items[w->next++]);
        if (!error_is(status, OXP_E_ARGUMENT) && !error_is(status, OXP_E_LIMIT))
            OXP_TRY(status);
        oxp_error_free(status);
    }
    out->number = number;
    return OXP_OK;
}

static oxp_status next_witness(bool *done, check_sample *out, void *context, checker *c)
{
    witness_search *w = context;
    *done = true;
    if (!w->pursued)
        OXP_TRY(reference_next_witness(done, out, c, &w->usual));
    w->pursued |= *done;
    bool goes_on = *done && !c->found->faults && (tests_runtime(w, c) || c->reference);
    return goes_on ? next_variation(done, out, w, c) : OXP_OK;
}

sample_source witnesses_source(witness_search *w)
{
    return (sample_source){next_witness, w};
}
