/* From the options "from", "to" and "branch" to a cut. */
#include "api/edit.h"

#include <string.h>

/* An end of the cut, and the value that it means once that is clear. */
typedef struct cut_end {
    const option *given;
    oxp_value *value;
} cut_end;

typedef VEC(cut_end) end_list;

/* Taking one end's branch may leave another end's name with only one meaning, so this goes round.
 */
static oxp_status find_ends(end_list *ends, oxp_editor *e, const oxp_options *options)
{
    int branch = -1;
    OXP_TRY(option_choice(&branch, options, "branch", "else then"));
    bool then = branch == 1;
    value_list found = {0};
    str_map names = {0};
    for (size_t i = 0; i < ends->count; i++)
        OXP_TRY(map_put(EDITOR_MEMORY(e), &names, str_of(ends->items[i].given->text), e));
    for (size_t before = SIZE_MAX; before != found.count;) {
        before = found.count;
        for (size_t i = 0; i < ends->count; i++) {
            cut_end *end = &ends->items[i];
            if (end->value)
                continue;
            str name = str_of(end->given->text);
            oxp_value *inner, *outer = editor_lookup(e, e->model->graph, name);
            size_t count = edit_find_in_branches(&inner, e, name, branch < 0 ? NULL : &then);
            /* The result of an If often has the name that it has in the branches. */
            bool enters = count == 1 && (!outer || branch >= 0);
            end->value = enters && !outer ? inner : outer;
            if (end->value)
                OXP_TRY(VEC_PUSH(EDITOR_MEMORY(e), &found, enters ? inner : outer));
        }
        for (size_t i = before; i < found.count; i++)
            OXP_TRY(edit_bring_out(e, found.items[i], &names, options_monitor(options)));
    }
    return OXP_OK;
}

static oxp_status refuse_end(const oxp_editor *e, const option *given)
{
    str name = str_of(given->text);
    oxp_value *value;
    size_t count = edit_find_in_branches(&value, e, name, NULL);
    if (count > 1)
        return edit_refused(
            "%zu branches have a tensor \"%.*s\"; choose with --branch then or --branch else",
            count, STR_ARG(name));
    if (count == 1)
        return edit_refused("tensor \"%.*s\" lies in the other branch", STR_ARG(name));
    return editor_find(&value, e, e->model->graph, name);
}

static oxp_status read_cut(graph_cut *cut, oxp_editor *e, const oxp_options *options)
{
    end_list ends = {0};
    for (const option *o = options->entries.items;
         o && o < options->entries.items + options->entries.count; o++)
        if (strcmp(o->key, "from") == 0 || strcmp(o->key, "to") == 0)
            OXP_TRY(VEC_PUSH(EDITOR_MEMORY(e), &ends, (cut_end){o}));
    OXP_TRY(find_ends(&ends, e, options));
    for (size_t i = 0; i < ends.count; i++) {
        const cut_end *end = &ends.items[i];
        if (!end->value)
            return error_context(refuse_end(e, end->given), "--%s", end->given->key);
        value_list *side = strcmp(end->given->key, "from") == 0 ? &cut->from : &cut->to;
        OXP_TRY(VEC_PUSH(EDITOR_MEMORY(e), side, end->value));
    }
    return OXP_OK;
}

oxp_status edit_cut_out(oxp_editor *e, const oxp_options *options)
{
    const monitor *watcher = options_monitor(options);
    graph_cut cut = {0};
    value_list ends = {0};
    OXP_TRY(read_cut(&cut, e, options));
    OXP_TRY(edit_plan_cut(&cut, e, watcher));
    for (size_t i = 0; i < cut.from.count + cut.to.count; i++)
        OXP_TRY(
            VEC_PUSH(EDITOR_MEMORY(e), &ends,
                     i < cut.from.count ? cut.from.items[i] : cut.to.items[i - cut.from.count]));
    OXP_TRY(edit_try_measure(e, &ends, options, "the shapes at the cut could not be measured"));
    return edit_cut(e, &cut, watcher);
}
