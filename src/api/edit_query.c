/* Reading the model that an editor holds. */
#include "api/edit.h"

#include "api/job.h"
#include "model/schema.h"
#include <stdlib.h>

oxp_status oxp_editor_select(oxp_node *const **nodes, size_t *count, oxp_editor *editor,
                             const char *selector)
{
    OXP_TRY(model_require_unchanged(editor->model));
    editor->answer.count = 0;
    OXP_TRY(edit_select(&editor->answer, editor, selector ? selector : "op=*", NULL));
    *nodes = editor->answer.items;
    *count = editor->answer.count;
    return OXP_OK;
}

oxp_node *const *oxp_editor_selection(const oxp_editor *editor, size_t *count)
{
    *count = editor->selection.count;
    return editor->selection.items;
}

int oxp_editor_has_value(const oxp_editor *editor, const oxp_value *value)
{
    return value->graph->model == editor->model && !VALUE_STATE(editor, value)->gone;
}

static int by_id(const void *left, const void *right)
{
    size_t a = (*(oxp_node *const *)left)->id, b = (*(oxp_node *const *)right)->id;
    return (a > b) - (a < b);
}

oxp_status oxp_editor_consumers(oxp_node *const **nodes, size_t *count, oxp_editor *editor,
                                const oxp_value *value)
{
    if (!oxp_editor_has_value(editor, value))
        return edit_refused("the tensor was removed, or belongs to another model");
    node_list *answer = &editor->answer;
    size_t uses = editor_count_uses((oxp_value *)value);
    answer->count = 0;
    for (size_t i = 0; i < uses; i++)
        OXP_TRY(VEC_PUSH(EDITOR_MEMORY(editor), answer, value->uses.items[i].node));
    if (uses)
        qsort((void *)answer->items, uses, sizeof *answer->items, by_id);
    *count = 0;
    for (size_t i = 0; i < uses; i++)
        if (!i || answer->items[i] != answer->items[*count - 1])
            answer->items[(*count)++] = answer->items[i];
    *nodes = answer->items;
    return OXP_OK;
}

oxp_status oxp_editor_find(const oxp_value **out, oxp_editor *editor, const char *name)
{
    oxp_value *value;
    OXP_TRY(block_require_unchanged(editor->model->file));
    OXP_TRY(editor_find(&value, editor, editor->model->graph, str_of(name)));
    *out = value;
    return OXP_OK;
}

static const char *lend(str text, size_t *size)
{
    *size = text.size;
    return text.size ? text.data : "";
}

int oxp_node_is_removed(const oxp_node *node)
{
    return node->removed;
}

const char *oxp_node_name(const oxp_node *node, size_t *size)
{
    return lend(node->label, size);
}

const char *oxp_node_op(const oxp_node *node, size_t *size)
{
    return lend(node->op_type, size);
}

const char *oxp_node_domain(const oxp_node *node, size_t *size)
{
    return lend(node->domain, size);
}

int64_t oxp_node_index(const oxp_node *node)
{
    return node->index == SIZE_MAX ? -1 : (int64_t)node->index;
}

size_t oxp_node_input_count(const oxp_node *node)
{
    return node->inputs.count;
}

size_t oxp_node_output_count(const oxp_node *node)
{
    return node->outputs.count;
}

const oxp_value *oxp_node_input(const oxp_node *node, size_t slot)
{
    return node_input(node, slot);
}

const oxp_value *oxp_node_output(const oxp_node *node, size_t slot)
{
    return node_output(node, slot);
}

oxp_node *oxp_value_producer(const oxp_value *value)
{
    return value->producer;
}

static oxp_status add_attr(oxp_tensors *plain, oxp_tensors *tensors, const oxp_attr *attr)
{
    if (attr->reference.size || tensor_set_find(plain, attr->name) ||
        tensor_set_find(tensors, attr->name))
        return OXP_OK;
    if (attr->type == ATTR_TENSOR || attr->type == ATTR_SPARSE_TENSOR)
        return tensor_set_add(tensors, attr->name, attr->tensors[0]);
    if (!attr_element_type(attr->type))
        return OXP_OK;
    oxp_tensor *list;
    OXP_TRY(attr_to_tensor(&list, attr));
    oxp_status status = tensor_set_add(plain, attr->name, list);
    tensor_unref(list);
    return status;
}

oxp_status oxp_node_attributes(oxp_tensors **plain, oxp_tensors **tensors, const oxp_node *node)
{
    *plain = *tensors = NULL;
    OXP_TRY(block_require_unchanged(node->graph->model->file));
    oxp_status status = tensor_set_new(plain);
    if (!status)
        status = tensor_set_new(tensors);
    for (size_t i = 0; !status && i < node->attrs.count; i++)
        status = add_attr(*plain, *tensors, &node->attrs.items[i]);
    for (size_t i = 0; !status && node->schema && i < node->schema->row->attr_count; i++)
        status = add_attr(*plain, *tensors, &node->schema->defaults[i]);
    if (status) {
        oxp_tensors_free(*plain);
        oxp_tensors_free(*tensors);
        *plain = *tensors = NULL;
    }
    return status;
}
