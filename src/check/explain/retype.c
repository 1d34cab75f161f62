#include "check/explain/retype.h"

#include "check/explain/budget.h"
#include "check/explain/spelling.h"

static const char CAUSE[] = "a Cast still gives the type that it gave before a conversion";

typedef struct retyping {
    checker *c;
    window whole;     /* with changed copies in the place of some Casts */
    oxp_node **nodes; /* its nodes */
    variant_list changes;
    bool declarations_hold;
    /* For the node that is about to run: the Cast that would make its floating inputs alike. */
    const oxp_node *suspect;
    dtype wanted;
    arena memory;
} retyping;

/* Changes between floating types, which leave the meaning as it is. */
static bool may_change(const retyping *r, const oxp_node *node, dtype to)
{
    if (!node || !node_is(node, "Cast"))
        return false;
    dtype present = dtype_from_number(node_int(node, "to", 0));
    return dtype_is_float(present) && dtype_is_float(to) && present != to &&
           node->graph == r->whole.graph && r->nodes[node->order] == node;
}

static oxp_status change(retyping *r, const oxp_node *cast, dtype to)
{
    variant v = {cast, VARIANT_ATTRIBUTE, {.name = str_of("to"), .type = ATTR_INT, .count = 1}};
    v.attr.ints = arena_copy(&r->memory, &(int64_t){to}, sizeof(int64_t));
    OXP_TRY(v.attr.ints ? VEC_PUSH(&r->memory, &r->changes, v) : error_memory());
    return variant_apply(&r->nodes[cast->order], &r->memory, &v, cast);
}

static dtype floating_type(const frame *scope, const oxp_value *value)
{
    const oxp_tensor *t = frame_get(scope, value);
    return t && t->kind == KIND_TENSOR && dtype_is_float(t->type) ? t->type : DT_UNKNOWN;
}

/* Of two Casts that disagree, the one to the wider type is the one that a conversion forgot. */
static oxp_status find_suspect(void *context, bool *done, oxp_tensor **outputs,
                               const oxp_node *node, const frame *scope)
{
    retyping *r = context;
    r->suspect = NULL;
    for (size_t i = 0; i < node->inputs.count; i++) {
        const oxp_node *source = node_input(node, i) ? node_input(node, i)->producer : NULL;
        while (node_has_trait(source, TRAIT_MOVES) && node_input(source, 0))
            source = node_input(source, 0)->producer;
        for (size_t k = 0; node_is(source, "Cast") && k < node->inputs.count; k++) {
            dtype other = floating_type(scope, node_input(node, k));
            if (may_change(r, source, other) &&
                (!r->suspect || dtype_bits(other) < dtype_bits(r->wanted))) {
                r->suspect = source;
                r->wanted = other;
            }
        }
    }
    return referee_stand_in(done, outputs, &r->c->referee, node, scope);
}

static oxp_status review_types(void *context, const oxp_node *node, node_result *result)
{
    retyping *r = context;
    for (size_t i = 0; i < result->count; i++) {
        const oxp_value *value = node_output(node, i);
        if (value && value->type.kind == KIND_TENSOR && value->type.dtype && result->outputs[i])
            r->declarations_hold &= value->type.dtype == result->outputs[i]->type;
    }
    return OXP_OK;
}

/* First the Casts whose results are declared otherwise, then those that stop a node. */
static oxp_status find_changes(bool *valid, retyping *r, budget *allowance)
{
    for (size_t n = 0; n < r->whole.count; n++) {
        const oxp_value *made = node_output(r->nodes[n], 0);
        if (made && may_change(r, r->nodes[n], made->type.dtype))
            OXP_TRY(change(r, r->nodes[n], made->type.dtype));
    }
    sim_hooks hooks = {.stand_in = find_suspect, .after_node = review_types, .context = r};
    while ((r->changes.count || r->c->sample.stopped) && budget_allows(allowance)) {
        r->declarations_hold = true;
        oxp_status status = sim_run_window(r->c->referee.sim, &r->whole, &r->c->sample.inputs, NULL,
                                           0, (tensor_sink){0}, &hooks);
        *valid = !status && r->declarations_hold && r->changes.count;
        if (!simulator_declined(status) && !runtime_failed(status))
            return status;
        oxp_error_free(status);
        /* Where every node ran as it was, the declaration is what is wrong. */
        if (!r->suspect || !r->c->sample.stopped)
            break;
        OXP_TRY(change(r, r->suspect, r->wanted));
    }
    return OXP_OK;
}

static oxp_status accuse_cast(checker *c, const variant *v)
{
    check_findings *found = c->found;
    finding *f = pointer_get(&found->culprit_of, v->node);
    if (!f) {
        window alone = window_of_node(v->node);
        OXP_TRY(finding_new(&f, found, &alone, c->sample.number));
        f->blame = BLAME_MODEL;
        f->invalid = true;
        OXP_TRY(checker_append(c, f, "invalid: what reads its result takes %s",
                               dtype_name(dtype_from_number(v->attr.ints[0]))));
        OXP_TRY(findings_add_culprit(found, f));
    }
    if (f->cause)
        return OXP_OK;
    f->cause = CAUSE;
    bool possible = true;
    OXP_TRY(variant_spell(&possible, &f->remedy, &found->memory, v, v->node));
    f->remedy.edit.count = possible ? f->remedy.edit.count : 0;
    buffer text = {0};
    buffer_puts(&text, "use ");
    variant_describe(&text, v);
    return finding_text(&f->fix, found, &text);
}

/* The nodes after a changed Cast have just run, and given the declared types. */
static oxp_status acquit_readers(retyping *r)
{
    check_findings *found = r->c->found;
    const node_list *nodes = &r->whole.graph->nodes;
    bool *after;
    OXP_TRY(ARENA_NEW(&after, &r->memory, nodes->count));
    for (size_t n = 0; n < nodes->count; n++) {
        const oxp_node *node = nodes->items[n];
        for (size_t i = 0; i < node_read_count(node); i++)
            if (node_read(node, i) && node_read(node, i)->producer)
                after[n] |= after[node_read(node, i)->producer->order];
        finding *f = after[n] ? pointer_get(&found->culprit_of, node) : NULL;
        bool changed = r->nodes[n] != node;
        if (f && !changed && f->blame == BLAME_MODEL &&
            (f->invalid || node == r->c->sample.stopped))
            OXP_TRY(findings_withdraw(found, f));
        after[n] |= changed;
    }
    return OXP_OK;
}

static oxp_status retype(retyping *r, budget *allowance)
{
    r->nodes = arena_copy(&r->memory, r->whole.nodes, r->whole.count * sizeof *r->nodes);
    if (!r->nodes)
        return error_memory();
    r->whole.nodes = r->nodes;
    bool valid = false;
    OXP_TRY(find_changes(&valid, r, allowance));
    for (size_t i = 0; valid && i < r->changes.count; i++)
        OXP_TRY(accuse_cast(r->c, &r->changes.items[i]));
    return valid ? acquit_readers(r) : OXP_OK;
}

oxp_status retype_casts(checker *c)
{
    bool has_cast = false;
    retyping r = {c, window_of_graph(c->model->graph)};
    for (size_t n = 0; n < r.whole.count; n++)
        has_cast |= node_is(r.whole.nodes[n], "Cast");
    if (!has_cast || !c->found->blamed[BLAME_MODEL])
        return OXP_OK;
    budget allowance = budget_open(c);
    oxp_status status = retype(&r, &allowance);
    arena_free(&r.memory);
    return status ? status : budget_close(&allowance);
}
