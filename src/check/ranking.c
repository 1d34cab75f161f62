#include "check/ranking.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct ranked {
    finding *f;
    size_t found_as;
} ranked;

/* Errors within a factor of ten are as grave as each other, and stay in the graph's order. */
static double decade(const finding *f)
{
    return floor(log10(fmin(f->gravity, 0.5)));
}

static int by_gravity(const void *left, const void *right)
{
    const ranked *a = left, *b = right;
    double x = decade(a->f), y = decade(b->f);
    if (x != y)
        return x < y ? 1 : -1;
    return (a->found_as > b->found_as) - (a->found_as < b->found_as);
}

static oxp_status sort_culprits(check_findings *found)
{
    ranked *order;
    OXP_TRY(ARENA_NEW(&order, &found->memory, found->culprits.count));
    for (size_t i = 0; i < found->culprits.count; i++)
        order[i] = (ranked){found->culprits.items[i], i};
    if (found->culprits.count)
        qsort(order, found->culprits.count, sizeof *order, by_gravity);
    for (size_t i = 0; i < found->culprits.count; i++)
        found->culprits.items[i] = order[i].f;
    return OXP_OK;
}

static bool same_cause(const finding *a, const finding *b)
{
    return a->cause && b->cause && a->blame == b->blame && strcmp(a->cause, b->cause) == 0;
}

/* A cure is kept only if it has worked for every node. */
static oxp_status absorb(check_findings *found, finding *into, const finding *f)
{
    for (size_t i = 0; i < f->nodes.count; i++) {
        if (pointer_get(&found->culprit_of, f->nodes.items[i]) == into)
            continue;
        OXP_TRY(VEC_PUSH(&found->memory, &into->nodes, f->nodes.items[i]));
        OXP_TRY(pointer_put(&found->memory, &found->culprit_of, f->nodes.items[i], into));
    }
    if (!f->fix || !into->fix || strcmp(f->fix, into->fix) != 0) {
        into->fix = NULL;
        into->remedy = (remedy){0};
        return OXP_OK;
    }
    for (size_t i = 0; i < f->remedy.edit.count; i++)
        OXP_TRY(VEC_PUSH(&found->memory, &into->remedy.edit, f->remedy.edit.items[i]));
    for (size_t i = 0; i < f->remedy.keep_float.count; i++)
        OXP_TRY(VEC_PUSH(&found->memory, &into->remedy.keep_float, f->remedy.keep_float.items[i]));
    return OXP_OK;
}

/* Takes the later culprits of the same cause out of the list, and puts the cause in the detail. */
static oxp_status gather_cause(check_findings *found, size_t first)
{
    finding *f = found->culprits.items[first];
    size_t kept = first + 1, own = f->nodes.count;
    for (size_t i = kept; i < found->culprits.count; i++) {
        if (same_cause(f, found->culprits.items[i]))
            OXP_TRY(absorb(found, f, found->culprits.items[i]));
        else
            found->culprits.items[kept++] = found->culprits.items[i];
    }
    found->culprits.count = kept;
    buffer text = {0};
    buffer_printf(&text, "%s%s", f->cause, *f->detail ? "; " : "");
    if (*f->detail && own && own < f->nodes.count)
        buffer_printf(&text, "in %.*s, ", STR_ARG(node_label(f->nodes.items[0])));
    buffer_puts(&text, f->detail);
    return finding_text(&f->detail, found, &text);
}

/* A fault of the runtime that no search could place has one place in a model of one node. */
static oxp_status name_only_node(checker *c)
{
    check_findings *found = c->found;
    blame whose = found->blamed[BLAME_RUNTIME] ? BLAME_RUNTIME : BLAME_OPTIMIZER;
    if (found->culprits.count || !found->blamed[whose])
        return OXP_OK;
    finding *f;
    window whole = window_of_graph(c->model->graph);
    OXP_TRY(checker_finding(&f, c, &whole, whose, NULL));
    f->detail = "it is the only node that computes";
    return f->nodes.count == 1 ? findings_add_culprit(found, f) : OXP_OK;
}

oxp_status culprits_rank(checker *c)
{
    check_findings *found = c->found;
    OXP_TRY(name_only_node(c));
    OXP_TRY(sort_culprits(found));
    for (size_t i = 0; i < found->culprits.count; i++)
        if (found->culprits.items[i]->cause)
            OXP_TRY(gather_cause(found, i));
    return OXP_OK;
}
