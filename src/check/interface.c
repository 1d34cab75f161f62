#include "check/interface.h"

#include "check/limits/similarity.h"

oxp_status interface_changed(checker *c, str name, const char *format, ...)
{
    check_findings *found = c->found;
    if (c->sample.witness)
        return OXP_OK;
    buffer text = {0};
    va_list args;
    va_start(args, format);
    buffer_vprintf(&text, format, args);
    va_end(args);
    interface_change change = {name};
    OXP_TRY(finding_text(&change.detail, found, &text));
    for (size_t i = 0; c->sample.number && i < found->interface.count; i++)
        if (str_equal(found->interface.items[i].name, name))
            return OXP_OK;
    if (c->options->interface == INTERFACE_STRICT)
        findings_blame(found, BLAME_MODEL);
    return VEC_PUSH(&found->memory, &found->interface, change);
}

typedef struct port_lists {
    checker *c;
    const char *what; /* "input" or "output" */
    value_list ours, theirs;
    pointer_map *partner_of;
    arena *memory;
} port_lists;

static oxp_status join(const port_lists *p, const oxp_value *ours, const oxp_value *theirs)
{
    OXP_TRY(pointer_put(p->memory, p->partner_of, ours, theirs));
    return pointer_put(p->memory, p->partner_of, theirs, ours);
}

static oxp_status pair_by_name(const port_lists *p)
{
    str_map named = {0};
    for (size_t i = 0; i < p->theirs.count; i++)
        OXP_TRY(map_put(p->memory, &named, p->theirs.items[i]->name, p->theirs.items[i]));
    for (size_t i = 0; i < p->ours.count; i++) {
        const oxp_value *same = map_get(&named, p->ours.items[i]->name);
        OXP_TRY(same ? join(p, p->ours.items[i], same) : OXP_OK);
    }
    return OXP_OK;
}

static oxp_status pair_the_rest(const port_lists *p)
{
    value_list open[2] = {0};
    for (int side = 0; side < 2; side++) {
        const value_list *all = side ? &p->theirs : &p->ours;
        for (size_t i = 0; i < all->count; i++)
            OXP_TRY(pointer_get(p->partner_of, all->items[i])
                        ? OXP_OK
                        : VEC_PUSH(p->memory, &open[side], all->items[i]));
    }
    if (open[0].count != open[1].count) {
        for (size_t i = 0; i < open[1].count; i++)
            OXP_TRY(interface_changed(p->c, open[1].items[i]->name,
                                      "this %s of the reference is lost", p->what));
        for (size_t i = 0; i < open[0].count; i++)
            OXP_TRY(interface_changed(p->c, open[0].items[i]->name,
                                      "this %s is not in the reference", p->what));
        return OXP_OK;
    }
    for (size_t i = 0; i < open[0].count; i++) {
        OXP_TRY(join(p, open[0].items[i], open[1].items[i]));
        OXP_TRY(interface_changed(p->c, open[0].items[i]->name,
                                  "this %s is called \"%.*s\" in the reference", p->what,
                                  STR_ARG(open[1].items[i]->name)));
    }
    return open[0].count
               ? findings_note(p->c->found, NULL,
                               "the %ss have other names in %s, and were paired by position",
                               p->what, open[1].items[0]->graph->model->path)
               : OXP_OK;
}

static bool is_input_symbol(const oxp_graph *graph, str symbol)
{
    for (size_t i = 0; symbol.size && i < graph->inputs.count; i++)
        for (int axis = 0; axis < graph->inputs.items[i]->type.rank; axis++)
            if (str_equal(graph->inputs.items[i]->type.dims[axis].symbol, symbol))
                return true;
    return false;
}

static oxp_status compare_declared(const port_lists *p, const oxp_value *ours,
                                   const oxp_value *theirs)
{
    const value_type *a = &ours->type, *b = &theirs->type;
    if (a->dtype && b->dtype && a->dtype != b->dtype)
        OXP_TRY(interface_changed(p->c, ours->name, "this %s is %s, and %s in the reference",
                                  p->what, dtype_name(a->dtype), dtype_name(b->dtype)));
    for (int axis = 0; a->rank == b->rank && axis < a->rank; axis++) {
        /* An output's size that only a simplifier has worked out was never free. */
        bool was_free = b->dims[axis].size < 0 &&
                        (theirs->is_input || is_input_symbol(theirs->graph, b->dims[axis].symbol));
        if (was_free && a->dims[axis].size >= 0)
            OXP_TRY(interface_changed(
                p->c, ours->name, "axis %d of this %s is frozen at %lld, and free in the reference",
                axis, p->what, (long long)a->dims[axis].size));
    }
    return OXP_OK;
}

/* Places count among the ports that both have, so that a lost one moves no other. */
static oxp_status compare_ports(const port_lists *p)
{
    OXP_TRY(pair_by_name(p));
    OXP_TRY(pair_the_rest(p));
    for (size_t i = 0, k = 0; i < p->ours.count; i++) {
        const oxp_value *theirs = pointer_get(p->partner_of, p->ours.items[i]);
        if (!theirs)
            continue;
        while (k < p->theirs.count && !pointer_get(p->partner_of, p->theirs.items[k]))
            k++;
        if (k < p->theirs.count && p->theirs.items[k++] != theirs)
            OXP_TRY(interface_changed(p->c, p->ours.items[i]->name,
                                      "this %s is in place %zu, where the reference has \"%.*s\"",
                                      p->what, i, STR_ARG(p->theirs.items[k - 1]->name)));
        OXP_TRY(compare_declared(p, p->ours.items[i], theirs));
    }
    return OXP_OK;
}

static oxp_status fed_inputs(value_list *out, arena *memory, const oxp_graph *graph)
{
    for (size_t i = 0; i < graph->inputs.count; i++)
        if (!graph->inputs.items[i]->initializer)
            OXP_TRY(VEC_PUSH(memory, out, graph->inputs.items[i]));
    return OXP_OK;
}

oxp_status interface_pair(port_pairs *out, arena *memory, checker *c, const oxp_model *reference)
{
    port_lists inputs = {c, "input", .partner_of = &out->inputs, .memory = memory};
    OXP_TRY(fed_inputs(&inputs.ours, memory, c->model->graph));
    OXP_TRY(fed_inputs(&inputs.theirs, memory, reference->graph));
    OXP_TRY(compare_ports(&inputs));
    return compare_ports(&(port_lists){c, "output", c->model->graph->outputs,
                                       reference->graph->outputs, &out->outputs, memory});
}

oxp_status interface_fit(oxp_tensor **out, checker *c, const oxp_value *output,
                         const oxp_tensor *own, const oxp_tensor *theirs)
{
    bool reshaped = tensor_holds_numbers(own) && tensor_holds_numbers(theirs) &&
                    own->count == theirs->count && !shape_equal(own, theirs);
    if (reshaped)
        OXP_TRY(interface_changed(c, output->name,
                                  "this output has the shape %s, and %s in the reference",
                                  SHAPE_OF(own), SHAPE_OF(theirs)));
    if (reshaped && c->options->interface == INTERFACE_LOOSE)
        return tensor_reshaped(out, theirs, own->rank, own->dims);
    *out = tensor_ref(theirs);
    return OXP_OK;
}
