/* From options to edit steps. */
#include "api/edit.h"

#include "edit/select.h"
#include "edit/tensor_text.h"
#include "io/tensor_file.h"
#include <string.h>

typedef struct step {
    oxp_editor *e;
    const oxp_options *options;
    const option *given;
    const char *text; /* never NULL */
    bool *selected;   /* whether the user has chosen nodes at all */
    /* For a step on each selected node: */
    str name;
    const char *value;
    const oxp_tensor *tensor;
    bool known;
    node_list made;
} step;

static oxp_status split_pair(step *s, const char *sign, const char *form)
{
    if (!sign)
        return edit_refused("it takes %s", form);
    s->name = (str){s->text, (size_t)(sign - s->text)};
    s->value = sign + 1;
    return OXP_OK;
}

/* A tensor's name may hold '=', so what exists decides where to split. */
static oxp_status split_after_tensor(step *s, const char *form)
{
    const char *sign = strchr(s->text, '=');
    while (sign && editor_name_is_free(s->e, (str){s->text, (size_t)(sign - s->text)}))
        sign = strchr(sign + 1, '=');
    return split_pair(s, sign ? sign : strchr(s->text, '='), form);
}

static oxp_status need_selection(const step *s)
{
    for (size_t i = 0; i < s->e->selection.count; i++)
        if (!s->e->selection.items[i]->removed)
            return OXP_OK;
    return edit_refused(*s->selected ? "the selected nodes were removed; select others first"
                                     : "no node is selected; put --select before it");
}

static oxp_status on_each_node(step *s, oxp_status (*apply)(step *s, oxp_node *node))
{
    OXP_TRY(need_selection(s));
    for (size_t i = 0; i < s->e->selection.count; i++) {
        oxp_node *node = s->e->selection.items[i];
        if (!node->removed)
            OXP_TRY(error_context(apply(s, node), "%.*s \"%.*s\"", STR_ARG(node->op_type),
                                  STR_ARG(node->label)));
    }
    return OXP_OK;
}

static oxp_status read_one_tensor(oxp_tensors **set, step *s, const char *path)
{
    read_options how = {.watcher = options_monitor(s->options)};
    OXP_TRY(tensor_set_new(set));
    OXP_TRY(tensors_read(*set, path, &how));
    size_t count = (*set)->entries.count;
    s->tensor = count == 1 ? (*set)->entries.items[0].tensor : tensor_set_find(*set, s->name);
    if (!s->tensor)
        return edit_refused("%s holds %zu tensors, and none is called \"%.*s\"", path, count,
                            STR_ARG(s->name));
    return OXP_OK;
}

/* Calls `apply` with s->name and s->tensor, from the file s->value or from the tensors given. */
static oxp_status with_tensors(step *s, oxp_status (*apply)(step *s))
{
    const oxp_tensors *given = s->given->tensors;
    for (size_t i = 0; given && i < given->entries.count; i++) {
        s->name = given->entries.items[i].name;
        /* The caller may change its array once this call returns. */
        oxp_tensor *copy;
        OXP_TRY(editor_copy_tensor(&copy, s->e, given->entries.items[i].tensor));
        s->tensor = copy;
        OXP_TRY(apply(s));
    }
    if (given)
        return OXP_OK;
    oxp_tensors *set = NULL;
    oxp_status status = read_one_tensor(&set, s, s->value);
    if (!status)
        status = apply(s);
    if (set)
        tensor_set_free(set);
    return status;
}

static oxp_status step_select(step *s)
{
    oxp_editor *e = s->e;
    e->selection.count = 0;
    *s->selected = true;
    OXP_TRY(edit_select(&e->selection, e, s->text, s->options));
    return e->selection.count ? OXP_OK : select_nothing_error(e->model, s->text);
}

static oxp_status set_op(step *s, oxp_node *node)
{
    return edit_set_op(s->e, node, str_of(s->text));
}

static oxp_status step_set_op(step *s)
{
    return on_each_node(s, set_op);
}

static oxp_status set_attr(step *s, oxp_node *node)
{
    return s->tensor ? edit_set_attr_tensor(s->e, node, s->name, s->tensor)
                     : edit_set_attr_text(s->e, node, s->name, s->value);
}

static oxp_status set_attrs(step *s)
{
    return on_each_node(s, set_attr);
}

static oxp_status step_set(step *s)
{
    OXP_TRY(need_selection(s));
    if (!s->given->tensors)
        OXP_TRY(split_pair(s, strchr(s->text, '='), "ATTR=VALUE"));
    bool tensors = s->given->tensors || edit_attr_takes_tensor(s->e->selection.items[0], s->name);
    return tensors ? with_tensors(s, set_attrs) : set_attrs(s);
}

static oxp_status unset_attr(step *s, oxp_node *node)
{
    return edit_unset_attr(&s->known, s->e, node, str_of(s->text));
}

static oxp_status step_unset(step *s)
{
    OXP_TRY(on_each_node(s, unset_attr));
    const oxp_node *node = s->e->selection.items[0];
    if (s->known)
        return OXP_OK;
    return node->schema ? attr_unknown(node, str_of(s->text))
                        : edit_refused("no selected node has this attribute");
}

static oxp_status set_input(step *s, oxp_node *node)
{
    int64_t slot;
    if (!str_to_int(&slot, s->name) || slot < 0)
        return edit_refused("\"%.*s\" is not an input's position, such as 0", STR_ARG(s->name));
    return edit_set_input(s->e, node, (size_t)slot, str_of(s->value));
}

static oxp_status step_set_input(step *s)
{
    OXP_TRY(split_pair(s, strchr(s->text, '='), "INDEX=TENSOR"));
    return on_each_node(s, set_input);
}

static oxp_status remove_node(step *s, oxp_node *node)
{
    return edit_remove(s->e, node);
}

static oxp_status step_remove(step *s)
{
    return on_each_node(s, remove_node);
}

static oxp_status insert_after(step *s, oxp_node *node)
{
    oxp_node *inserted;
    OXP_TRY(edit_insert_after(&inserted, s->e, node, str_of(s->text)));
    return VEC_PUSH(EDITOR_MEMORY(s->e), &s->made, inserted);
}

static oxp_status step_insert_after(step *s)
{
    OXP_TRY(on_each_node(s, insert_after));
    s->e->selection = s->made;
    return OXP_OK;
}

static oxp_status step_replace_with(step *s)
{
    OXP_TRY(need_selection(s));
    oxp_model *loaded = NULL;
    if (!s->given->model)
        OXP_TRY(model_load(&loaded, s->text, options_monitor(s->options)));
    oxp_status status =
        edit_replace_with(&s->made, s->e, &s->e->selection, loaded ? loaded : s->given->model);
    model_free(loaded);
    s->e->selection = s->made;
    return status;
}

static oxp_status lower_node(step *s, oxp_node *node)
{
    return edit_can_lower(node) ? edit_lower(&s->made, s->e, node) : OXP_OK;
}

static oxp_status step_lower(step *s)
{
    oxp_editor *e = s->e;
    OXP_TRY(editor_settle(e));
    if (!*s->selected)
        OXP_TRY(edit_select(&e->selection, e, "op=*", s->options));
    value_list read = {0};
    bool any = false;
    for (size_t i = 0; i < e->selection.count; i++) {
        const oxp_node *node = e->selection.items[i];
        if (node->removed || !edit_can_lower(node))
            continue;
        any = true;
        for (size_t k = 0; k < node->inputs.count; k++) {
            oxp_value *input = node->inputs.items[k];
            if (input && !value_constant(input) && !VALUE_STATE(e, input)->measured)
                OXP_TRY(VEC_PUSH(EDITOR_MEMORY(e), &read, input));
        }
    }
    if (!any)
        return edit_refused("no %snode is an AdaptiveAveragePool or a vendor's Upsample",
                            *s->selected ? "selected " : "");
    OXP_TRY(edit_try_measure(e, &read, s->options, "lowering without measured shapes"));
    OXP_TRY(on_each_node(s, lower_node));
    e->selection = s->made;
    *s->selected = true;
    return OXP_OK;
}

static oxp_status take_branch(step *s, oxp_node *node)
{
    return edit_take_branch(&s->made, s->e, node, strcmp(s->text, "then") == 0, NULL);
}

static oxp_status step_take_branch(step *s)
{
    if (strcmp(s->text, "then") != 0 && strcmp(s->text, "else") != 0)
        return edit_refused("it takes then or else");
    OXP_TRY(on_each_node(s, take_branch));
    s->e->selection = s->made;
    return OXP_OK;
}

static oxp_status step_rename(step *s)
{
    OXP_TRY(split_after_tensor(s, "OLD=NEW"));
    return edit_rename(s->e, s->name, str_of(s->value));
}

static oxp_status step_rewire(step *s)
{
    OXP_TRY(split_after_tensor(s, "OLD=NEW"));
    return edit_rewire(s->e, s->name, str_of(s->value));
}

static oxp_status step_add_output(step *s)
{
    return edit_add_output(s->e, str_of(s->text));
}

static oxp_status step_drop_output(step *s)
{
    return edit_drop_output(s->e, str_of(s->text));
}

static oxp_status set_weight(step *s)
{
    /* A raw file takes the type and shape of the weight that it replaces. */
    const oxp_tensor *old = value_constant(editor_lookup(s->e, s->e->model->graph, s->name));
    oxp_tensor *shaped = NULL;
    if (old && s->tensor->kind == KIND_TENSOR && !s->tensor->type)
        OXP_TRY(tensor_from_raw(&shaped, s->tensor, old->type, old->rank, old->dims));
    oxp_status status =
        edit_set_weight(s->e, s->name, shaped ? shaped : s->tensor, options_monitor(s->options));
    tensor_unref(shaped);
    return status;
}

static oxp_status step_set_weight(step *s)
{
    oxp_tensor *typed = NULL;
    if (!s->given->tensors) {
        OXP_TRY(split_after_tensor(s, "NAME=FILE"));
        OXP_TRY(tensor_from_text(&typed, s->value));
    }
    if (!typed)
        return with_tensors(s, set_weight);
    s->tensor = typed;
    oxp_status status = set_weight(s);
    tensor_unref(typed);
    return status;
}

static oxp_status step_set_shape(step *s)
{
    OXP_TRY(split_after_tensor(s, "NAME=1,3,H,W"));
    return edit_set_shape(s->e, s->name, str_of(s->value));
}

static oxp_status step_prune(step *s)
{
    return edit_prune(s->e);
}

static const struct {
    const char *key;
    oxp_status (*apply)(step *s);
} steps[] = {
    {"select", step_select},
    {"set-op", step_set_op},
    {"set", step_set},
    {"unset", step_unset},
    {"set-input", step_set_input},
    {"remove", step_remove},
    {"insert-after", step_insert_after},
    {"replace-with", step_replace_with},
    {"lower", step_lower},
    {"take-branch", step_take_branch},
    {"rename", step_rename},
    {"rewire", step_rewire},
    {"add-output", step_add_output},
    {"drop-output", step_drop_output},
    {"set-weight", step_set_weight},
    {"set-shape", step_set_shape},
    {"prune", step_prune},
};

oxp_status edit_apply_steps(oxp_editor *e, const oxp_options *options)
{
    bool selected = e->selection.count > 0;
    for (size_t i = 0; options && i < options->entries.count; i++) {
        const option *given = &options->entries.items[i];
        step s = {e, options, given, given->text ? given->text : "", &selected};
        for (size_t k = 0; k < COUNT_OF(steps); k++) {
            oxp_status status = strcmp(given->key, steps[k].key) ? OXP_OK : steps[k].apply(&s);
            if (status && k > 0)
                return error_context(status, "%s: --%s%s%s", e->model->path, given->key,
                                     s.text[0] ? " " : "", s.text);
            OXP_TRY(status);
        }
    }
    if (!option_find(options, "from") && !option_find(options, "to"))
        return OXP_OK;
    return error_context(edit_cut_out(e, options), "%s", e->model->path);
}
