/* The small languages: selectors, formulas of dimensions, and the values of attributes. */
#include "edit/attr_text.h"
#include "edit/select.h"
#include "inputs/size_formula.h"
#include "target.h"

/* y = Conv(x, w), named conv1, with group = 1. */
static const char one_node[] = "\x08\x08\x3a\x26\x0a\x24\x0a\x01x\x0a\x01w\x12\x01y\x1a\x05"
                               "conv1\x22\x04"
                               "Conv\x2a\x0c\x0a\x05group\x18\x01\xa0\x01\x02\x42\x02\x10\x11";

static int64_t size_by_length(void *context, str symbol)
{
    (void)context;
    return (int64_t)1 << (symbol.size * 7 % 63);
}

static oxp_status exercise(block *file)
{
    static oxp_model *model;
    block *bytes;
    if (!model) {
        OXP_TRY(block_wrap(&bytes, (void *)one_node, sizeof one_node - 1, NULL, NULL));
        expect(!model_parse(&model, bytes, "model", NULL, NULL), "the model loads");
        block_unref(bytes);
    }
    int64_t size;
    size_formula_evaluate(&size, (str){file->data, file->size}, size_by_length, NULL);

    arena memory = {0};
    const char *text = arena_copy(&memory, file->data, file->size);
    oxp_attr attr;
    for (attr_type type = ATTR_UNDEFINED; text && type <= ATTR_STRINGS; type++)
        tolerate(attr_from_text(&attr, &memory, type, text));
    node_list nodes = {0};
    oxp_status status =
        text ? select_nodes(&nodes, &memory, model, text, (select_options){0}) : OXP_OK;
    if (text && !status && !nodes.count && !selector_asks_types(text))
        status = select_nothing_error(model, text);
    arena_free(&memory);
    return status;
}
