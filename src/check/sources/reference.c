/* The file against another model, both on the simulator. */
#include "check/pairing/decompose.h"
#include "check/pairing/sweep.h"
#include "check/precision/cost.h"
#include "check/precision/originals.h"
#include "check/sources/sources.h"
#include "model/validate.h"

/* A difference this large that leaves no trace in the outputs is another way to the same end. */
#define PLAINLY_DIFFERENT 1e-2

typedef struct reference_link {
    checker *c;
    const oxp_model *model;
    referee referee;
    frame values; /* of its main graph */
    tensor_catalog catalog;
    unrounded_model unrounded;
    arithmetic rounding;
    bool same_grids;
    pointer_map output_of; /* by our output */
    str_map our_operators; /* those that need no expanding, to their counts' difference */
    node_list our_draws;
    size_t draws;
    arena memory;
} reference_link;

static oxp_status fed_inputs(value_list *out, arena *memory, const oxp_graph *graph)
{
    for (size_t i = 0; i < graph->inputs.count; i++)
        if (!graph->inputs.items[i]->initializer)
            OXP_TRY(VEC_PUSH(memory, out, graph->inputs.items[i]));
    return OXP_OK;
}

static oxp_value *named_in(const value_list *list, str name)
{
    const oxp_graph *graph = list->count ? list->items[0]->graph : NULL;
    oxp_value *value = graph ? graph_find_value(graph, name) : NULL;
    for (size_t i = 0; value && i < list->count; i++)
        if (list->items[i] == value)
            return value;
    return NULL;
}

/* Maps each of `from` to one of `to`: by name, and the rest by position if as many are left. */
static oxp_status pair_ports(pointer_map *out, reference_link *link, const value_list *from,
                             const value_list *to, const char *what)
{
    value_list open_from = {0}, open_to = {0};
    for (size_t i = 0; i < from->count; i++) {
        oxp_value *same = named_in(to, from->items[i]->name);
        OXP_TRY(same ? pointer_put(&link->memory, out, from->items[i], same)
                     : VEC_PUSH(&link->memory, &open_from, from->items[i]));
    }
    for (size_t i = 0; i < to->count; i++)
        if (!named_in(from, to->items[i]->name))
            OXP_TRY(VEC_PUSH(&link->memory, &open_to, to->items[i]));
    if (!open_from.count || open_from.count != open_to.count)
        return OXP_OK;
    for (size_t i = 0; i < open_from.count; i++)
        OXP_TRY(pointer_put(&link->memory, out, open_from.items[i], open_to.items[i]));
    return findings_note(link->c->found, NULL,
                         "the %s have other names in %s, and were paired by position", what,
                         link->model->path);
}

static oxp_status feed(reference_link *link, oxp_value *input, const oxp_tensor *ours)
{
    const value_type *declared = &input->type;
    bool fits = ours->kind != KIND_TENSOR || declared->rank < 0 || declared->rank == ours->rank;
    for (int axis = 0; fits && ours->kind == KIND_TENSOR && axis < declared->rank; axis++)
        fits = declared->dims[axis].size < 0 || declared->dims[axis].size == ours->dims[axis];
    if (!fits) {
        buffer text = {0};
        type_format(&text, declared);
        oxp_status error =
            error_new(OXP_E_ARGUMENT,
                      "%s: its input \"%.*s\" is %s, but the model's is %s; "
                      "set a size that both take with --shape or --dim",
                      link->model->path, STR_ARG(input->name), buffer_text(&text), SHAPE_OF(ours));
        buffer_free(&text);
        return error;
    }
    oxp_tensor *typed = NULL;
    if (tensor_holds_numbers(ours) && declared->dtype && declared->dtype != ours->type)
        OXP_TRY(
            error_context(tensor_convert(&typed, ours, declared->dtype), "%s", link->model->path));
    catalog_entry *entry;
    oxp_status status = frame_put(&link->values, input, typed ? typed : ours);
    if (!status)
        status = catalog_add(&entry, &link->catalog, input->name, typed ? typed : ours);
    tensor_unref(typed);
    return status ? status : catalog_place(&link->catalog, entry, NULL, input);
}

static oxp_status feed_inputs(reference_link *link)
{
    checker *c = link->c;
    value_list ours = {0}, theirs = {0};
    pointer_map source_of = {0};
    OXP_TRY(fed_inputs(&ours, &link->memory, c->model->graph));
    OXP_TRY(fed_inputs(&theirs, &link->memory, link->model->graph));
    OXP_TRY(pair_ports(&source_of, link, &theirs, &ours, "inputs"));
    for (size_t i = 0; i < theirs.count; i++) {
        const oxp_value *source = pointer_get(&source_of, theirs.items[i]);
        if (source)
            OXP_TRY(feed(link, theirs.items[i], frame_get(&c->sample.inputs, source)));
        else if (theirs.items[i]->uses.count)
            return error_new(OXP_E_ARGUMENT, "%s needs an input \"%.*s\", which %s does not have",
                             link->model->path, STR_ARG(theirs.items[i]->name), c->model->path);
    }
    return OXP_OK;
}

/* Inside a loop only the first trip is kept. */
static oxp_status collect(void *context, const oxp_node *node, node_result *result)
{
    reference_link *link = context;
    for (size_t i = 0; i < result->count; i++) {
        oxp_value *value = node_output(node, i);
        if (!value || value_constant(value) || pointer_get(&link->catalog.by_value, value))
            continue;
        catalog_entry *entry = NULL;
        if (roles_have(&link->referee.roles, value, ROLE_DATA) || value->is_output) {
            OXP_TRY(catalog_add(&entry, &link->catalog, value->name, result->outputs[i]));
            OXP_TRY(catalog_place(&link->catalog, entry, (oxp_node *)node, value));
        }
        OXP_TRY(frame_put_stored(&link->values, value, entry ? entry->tensor : result->outputs[i]));
    }
    return OXP_OK;
}

static oxp_status before_node(void *context, bool *done, oxp_tensor **outputs, const oxp_node *node,
                              const frame *scope)
{
    reference_link *link = context;
    const size_t *spare = map_get(&link->our_operators, node->op_type);
    if (spare && *spare && !pointer_get(&link->catalog.by_node, node))
        OXP_TRY(decompose_into_catalog(&link->catalog, link->referee.sim, (oxp_node *)node, scope));
    return referee_stand_in(done, outputs, &link->referee, node, scope);
}

/* A shared draw hides what the node was asked to draw, so that is compared apart. An input that is
 * computed is left to the sweep. */
static oxp_status draws_alike(bool *out, reference_link *link, const oxp_node *ours,
                              const oxp_node *theirs)
{
    static const struct {
        const char *name;
        double usual;
    } moments[] = {{"mean", 0}, {"scale", 1}, {"low", 0}, {"high", 1}};
    *out = true;
    for (size_t i = 0; i < COUNT_OF(moments); i++)
        *out &= node_float(ours, moments[i].name, moments[i].usual) ==
                node_float(theirs, moments[i].name, moments[i].usual);
    for (size_t i = 0; node_among(ours, "Dropout Bernoulli Multinomial") && i < 2; i++) {
        const oxp_value *input = node_input(ours, i), *other = node_input(theirs, i);
        catalog_entry *entry = other ? pointer_get(&link->catalog.by_value, other) : NULL;
        const oxp_tensor *own = frame_get(&link->c->sample.inputs, input);
        if (input && !own && entry)
            OXP_TRY(catalog_tie(&link->catalog, input, entry));
        else if (own && other)
            *out &= tensor_gap(own, frame_get(&link->values, other)) < dtype_roundoff(DT_BFLOAT16);
    }
    return OXP_OK;
}

static oxp_status compare_draws(reference_link *link, const oxp_node *ours, oxp_node *theirs)
{
    checker *c = link->c;
    bool alike;
    OXP_TRY(draws_alike(&alike, link, ours, theirs));
    if (alike)
        return OXP_OK;
    finding *f;
    window alone = window_of_node(ours);
    OXP_TRY(checker_finding(&f, c, &alone, BLAME_MODEL, NULL));
    OXP_TRY(VEC_PUSH(&c->found->memory, &f->reference_nodes, theirs));
    OXP_TRY(checker_append(c, f,
                           "it draws from another distribution than the reference's node: an "
                           "attribute or an input differs"));
    return findings_add_culprit(c->found, f);
}

/* The reference's k-th random node gets the draw of ours. */
static oxp_status share_draw(reference_link *link, const oxp_node *node)
{
    const oxp_node *ours =
        link->draws < link->our_draws.count ? link->our_draws.items[link->draws++] : NULL;
    for (size_t i = 0; i < node->outputs.count; i++) {
        const oxp_tensor *drawn =
            ours ? frame_own(&link->c->referee.draws, node_output(ours, i)) : NULL;
        if (node->outputs.items[i] &&
            !(drawn && str_equal(ours->op_type, node->op_type) && !node_has_body(node)))
            return error_new(OXP_E_UNSUPPORTED,
                             "%s: %.*s draws random numbers that no node of %s can be "
                             "made to share, so the two cannot be compared",
                             link->model->path, STR_ARG(node_label(node)), link->c->model->path);
        if (node->outputs.items[i])
            OXP_TRY(frame_put(&link->referee.draws, node->outputs.items[i], drawn));
    }
    return ours ? compare_draws(link, ours, (oxp_node *)node) : OXP_OK;
}

static oxp_status run_reference_node(reference_link *link, const oxp_node *node)
{
    sim_hooks hooks = {.stand_in = before_node, .after_node = collect, .context = link};
    node_result result;
    if (node_is_random(node))
        OXP_TRY(share_draw(link, node));
    oxp_status status = sim_run_node(&result, link->referee.sim, node, &link->values, &hooks);
    if (error_is(status, OXP_E_UNSUPPORTED) && link->referee.runtime) {
        oxp_error_free(status);
        OXP_TRY(referee_hand_over(&link->referee, node));
        OXP_TRY(findings_note(link->c->found, NULL,
                              "the simulator cannot run the reference's %.*s, so "
                              "the runtime ran it",
                              STR_ARG(node->op_type)));
        status = sim_run_node(&result, link->referee.sim, node, &link->values, &hooks);
    }
    if (!status)
        status = collect(link, node, &result);
    node_result_free(&result);
    return status;
}

static oxp_status count_theirs(void *context, oxp_node *node)
{
    reference_link *link = context;
    size_t *count = map_get(&link->our_operators, node->op_type);
    if (!count && node_decomposes(node)) {
        OXP_TRY(ARENA_NEW(&count, &link->memory, 1));
        OXP_TRY(map_put(&link->memory, &link->our_operators, node->op_type, count));
    }
    if (count)
        ++*count;
    return OXP_OK;
}

static oxp_status discount_ours(void *context, oxp_node *node)
{
    reference_link *link = context;
    size_t *count = map_get(&link->our_operators, node->op_type);
    if (count && *count)
        --*count;
    return node_is_random(node) && !node->graph->parent
               ? VEC_PUSH(&link->memory, &link->our_draws, node)
               : OXP_OK;
}

static oxp_status simulate_reference(reference_link *link)
{
    const node_list *nodes = &link->model->graph->nodes;
    OXP_TRY(graph_walk(link->model->graph, count_theirs, link));
    OXP_TRY(graph_walk(link->c->model->graph, discount_ours, link));
    if (link->our_draws.count && !link->c->referee.draws.count)
        OXP_TRY(checker_fix_draws(link->c));
    OXP_TRY(feed_inputs(link));
    for (size_t i = 0; i < nodes->count; i++) {
        OXP_TRY(
            monitor_tick(link->c->options->watcher, "simulating the reference", i, nodes->count));
        OXP_TRY(run_reference_node(link, nodes->items[i]));
    }
    return OXP_OK;
}

static oxp_status tie_outputs(reference_link *link)
{
    checker *c = link->c;
    const value_list *ours = &c->model->graph->outputs, *theirs = &link->model->graph->outputs;
    OXP_TRY(pair_ports(&link->output_of, link, ours, theirs, "outputs"));
    if (!link->output_of.count)
        return error_new(OXP_E_ARGUMENT,
                         "%s has %zu outputs and %s has %zu, and they share no name",
                         c->model->path, ours->count, link->model->path, theirs->count);
    for (size_t i = 0; i < ours->count; i++) {
        oxp_value *output = ours->items[i], *other = pointer_get(&link->output_of, output);
        catalog_entry *entry = other ? pointer_get(&link->catalog.by_value, other) : NULL;
        if (other && !entry)
            OXP_TRY(
                catalog_add(&entry, &link->catalog, other->name, frame_get(&link->values, other)));
        if (entry) {
            OXP_TRY(catalog_tie(&link->catalog, output, entry));
            OXP_TRY(frame_put(&c->sample.expected, output, entry->tensor));
        }
    }
    if (link->output_of.count < theirs->count)
        OXP_TRY(findings_note(c->found, NULL, "%zu of the reference's outputs are not in the model",
                              theirs->count - link->output_of.count));
    return OXP_OK;
}

/* An output that the reference lacks may still be one of its inner tensors. */
static oxp_status settle_extra_outputs(reference_link *link, sweep_pair *const *pairs, size_t count)
{
    checker *c = link->c;
    for (size_t i = 0; i < count; i++)
        if (pairs[i]->value->is_output && !frame_own(&c->sample.expected, pairs[i]->value) &&
            same_structure(pairs[i]->entry->tensor, pairs[i]->adopted))
            OXP_TRY(frame_put(&c->sample.expected, pairs[i]->value, pairs[i]->entry->tensor));
    const value_list *outputs = &c->model->graph->outputs;
    for (size_t i = 0; i < outputs->count; i++)
        if (!frame_own(&c->sample.expected, outputs->items[i]) && outputs->items[i]->producer)
            OXP_TRY(coverage_unchecked(c->found, outputs->items[i]->producer,
                                       "the reference has nothing like its output \"%.*s\"",
                                       STR_ARG(outputs->items[i]->name)));
    return OXP_OK;
}

/* With culprits found, whether each output is wrong for it. */
static oxp_status judge_outputs(bool *all_agree, reference_link *link, arithmetic model)
{
    checker *c = link->c;
    const value_list *outputs = &c->model->graph->outputs;
    envelope e = {&c->referee, model, c->sample.whole.window, &c->sample.inputs};
    oxp_status status = envelope_add_targets(&e, outputs->items, outputs->count);
    if (!status)
        status = envelope_simulate(&e);
    *all_agree = true;
    for (size_t i = 0; !status && i < outputs->count; i++) {
        const oxp_value *output = outputs->items[i];
        const oxp_tensor *theirs = frame_own(&c->sample.expected, output);
        judgement j = {0};
        if (theirs)
            status = envelope_judge(&j, &e, output, theirs, NULL);
        *all_agree &=
            !status && judgement_passes(&j) && envelope_looseness(&e, output) < PLAINLY_DIFFERENT;
        if (!status && !judgement_passes(&j))
            status = checker_disagrees(c, output, envelope_find(&e, output)->right, theirs, &j);
        judgement_free(&j);
    }
    envelope_free(&e);
    return status;
}

/* The nodes behind the outputs whose agreement is worth something. */
static oxp_status find_witnessed(window *out, reference_link *link)
{
    checker *c = link->c;
    const value_list *outputs = &c->model->graph->outputs;
    value_list telling = {0};
    for (size_t i = 0; i < outputs->count; i++) {
        const oxp_tensor *theirs = frame_own(&c->sample.expected, outputs->items[i]);
        if (theirs && !tensor_tells_little(theirs))
            OXP_TRY(VEC_PUSH(&link->memory, &telling, outputs->items[i]));
    }
    return window_behind(out, &link->memory, c->model->graph, telling.items, telling.count, NULL,
                         NULL);
}

static oxp_status weigh_culprits(reference_link *link, sweep_pair *const *pairs, size_t count,
                                 arithmetic model)
{
    checker *c = link->c;
    size_t differing = 0;
    for (size_t i = 0; i < count; i++)
        differing += pairs[i]->differs;
    bool all_agree = false;
    if (differing && c->sample.simulated)
        OXP_TRY(judge_outputs(&all_agree, link, model));
    window witnessed = {0};
    if (all_agree)
        OXP_TRY(find_witnessed(&witnessed, link));
    /* One step that is undone by a later one, such as a scale moved across many layers. */
    for (size_t i = 0; all_agree && differing > 1 && i < count; i++) {
        finding *f = pairs[i]->culprit;
        if (!f || f->blame != BLAME_MODEL || f->sample != c->sample.number ||
            pairs[i]->gap < PLAINLY_DIFFERENT || !window_produces(&witnessed, pairs[i]->value))
            continue;
        OXP_TRY(checker_append(c, f, "the outputs agree all the same"));
        OXP_TRY(findings_pardon(c->found, f));
    }
    return OXP_OK;
}

static oxp_status note_quantised_reference(const reference_link *link)
{
    const checker *c = link->c;
    if (!link->referee.roles.quantised || link->same_grids)
        return OXP_OK;
    return findings_note(
        c->found, NULL, "%s",
        c->referee.roles.quantised
            ? "the two are quantised differently, so only a fault larger than their "
              "noise shows: check each against the float original"
            : "only the reference is quantised, so its losses may show as the "
              "model's faults: check the quantised file against the float one");
}

static oxp_status conclude(void *context, sweep_pair *const *pairs, size_t count)
{
    reference_link *link = context;
    checker *c = link->c;
    precision_job job = {c, &link->referee, &link->values, &link->output_of, pairs, count};
    if (c->referee.unrounded) {
        c->referee.unrounded = NULL;
        OXP_TRY(precision_measure(&job, &link->unrounded));
    }
    OXP_TRY(settle_extra_outputs(link, pairs, count));
    OXP_TRY(checker_simulate(c));
    OXP_TRY(weigh_culprits(link, pairs, count, link->rounding));
    OXP_TRY(note_quantised_reference(link));
    if (!c->sample.simulated)
        return OXP_OK;
    OXP_TRY(sweep_accumulate(c, pairs, count));
    return precision_review(&job);
}

static oxp_status take_out_rounding(reference_link *link)
{
    checker *c = link->c;
    if (!c->referee.roles.quantised || link->referee.roles.quantised)
        return OXP_OK;
    OXP_TRY(checker_simulate(c));
    if (!c->sample.simulated)
        return OXP_OK;
    OXP_TRY(unrounded_init(&link->unrounded, &c->referee, &link->referee, &link->values));
    c->referee.unrounded = &link->unrounded.calls;
    return OXP_OK;
}

static oxp_status compare(reference_link *link)
{
    checker *c = link->c;
    OXP_TRY(model_require_runnable(link->model));
    OXP_TRY(referee_init(&link->referee, link->model, c->referee.sim, c->referee.runtime));
    OXP_TRY(simulate_reference(link));
    OXP_TRY(tie_outputs(link));
    OXP_TRY(take_out_rounding(link));
    OXP_TRY(originals_share_grids(&link->same_grids, &c->referee, &link->referee));
    link->rounding = arithmetic_of_simulation();
    link->rounding.converted = !link->same_grids;
    pairing_policy policy = {c,
                             &link->catalog,
                             link->rounding,
                             "reference",
                             BLAME_MODEL,
                             .other = &link->referee,
                             .other_values = &link->values,
                             .quantised = !link->same_grids && (c->referee.roles.quantised ||
                                                                link->referee.roles.quantised),
                             .conclude = conclude,
                             .context = link,
                             .same_grids = link->same_grids};
    size_t faults;
    return sweep_model(&faults, &policy);
}

oxp_status link_reference(checker *c)
{
    reference_link link = {.c = c, .model = c->options->reference};
    oxp_status status = compare(&link);
    c->referee.unrounded = NULL;
    unrounded_free(&link.unrounded);
    catalog_release(&link.catalog);
    frame_clear(&link.values);
    referee_free(&link.referee);
    arena_free(&link.memory);
    return status;
}
