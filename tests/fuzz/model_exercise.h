/* Puts any bytes through the loader, the validator, the writer, the editor, plot and diff. Shared
 * by the fuzz target and the unit test. */
#ifndef OXP_TESTS_MODEL_EXERCISE_H
#define OXP_TESTS_MODEL_EXERCISE_H

#include "base/random.h"
#include "diff/diff.h"
#include "edit/select.h"
#include "edit/steps.h"
#include "model/census.h"
#include "model/save.h"
#include "report/diagram.h"
#include <stdlib.h>
#include <string.h>

#define EXERCISE_STEPS 6

static inline bool succeeded(oxp_status status)
{
    bool fine = !status;
    oxp_error_free(status);
    return fine;
}

/* Whether it lists a change. */
static inline bool exercise_diff(const oxp_model *a, const oxp_model *b)
{
    arena memory = {0};
    model_diff found;
    bool done = succeeded(diff_models(&found, &memory, a, b, &(diff_options){.threads = 1}));
    arena_free(&memory);
    return done && found.changes.count;
}

static inline bool cannot_run(const oxp_model *model)
{
    oxp_status status = model_require_runnable(model);
    bool broken = error_is(status, OXP_E_INVALID);
    oxp_error_free(status);
    return broken;
}

static inline oxp_status format_attrs(void *context, oxp_node *node)
{
    for (size_t i = 0; i < node->attrs.count; i++)
        attr_format(context, &node->attrs.items[i]);
    return OXP_OK;
}

static inline str some_name(const node_list *nodes, rng *dice)
{
    const oxp_node *node = nodes->items[rng_next(dice) % nodes->count];
    const oxp_value *value =
        rng_next(dice) % 2 ? node_input(node, rng_next(dice) % 2) : node_output(node, 0);
    return value ? value->name : str_of("");
}

static inline oxp_status cut_at(oxp_editor *e, str from, str to)
{
    oxp_value *ends[2];
    OXP_TRY(editor_find(&ends[0], e, e->model->graph, from));
    OXP_TRY(editor_find(&ends[1], e, e->model->graph, to));
    graph_cut cut = {{&ends[0], 1, 1}, {&ends[1], 1, 1}};
    OXP_TRY(edit_plan_cut(&cut, e, NULL));
    return edit_cut(e, &cut, NULL);
}

static inline oxp_status some_step(oxp_editor *e, const oxp_model *part, rng *dice)
{
    node_list nodes = {0}, made = {0};
    OXP_TRY(select_nodes(&nodes, EDITOR_MEMORY(e), e->model, "op=*",
                         (select_options){.definitions = true}));
    if (!nodes.count)
        return OXP_OK;
    oxp_node *node = nodes.items[rng_next(dice) % nodes.count];
    str name = some_name(&nodes, dice), other = some_name(&nodes, dice);
    switch (rng_next(dice) % 14) {
    case 0:
        return edit_remove(e, node);
    case 1:
        return edit_insert_after(&node, e, node, str_of("Relu"));
    case 2:
        return edit_set_input(e, node, rng_next(dice) % 3, name);
    case 3:
        return edit_set_attr_text(e, node, str_of("axis"), "1");
    case 4:
        return edit_rename(e, name, str_of("new"));
    case 5:
        return edit_rewire(e, name, other);
    case 6:
        return edit_add_output(e, name);
    case 7:
        return edit_drop_output(e, name);
    case 8:
        return edit_set_shape(e, name, str_of("n,3"));
    case 9:
        return edit_prune(e);
    case 10:
        return edit_replace_with(&made, e, &(node_list){&node, 1, 1}, part);
    case 11:
        return cut_at(e, name, other);
    case 12:
        return part->tensors.count ? edit_set_weight(e, name, part->tensors.items[0], NULL)
                                   : OXP_OK;
    default:
        OXP_TRY(edit_set_op(e, node, str_of("AdaptiveAveragePool")));
        OXP_TRY(edit_set_attr_text(e, node, str_of("output_size"), "2,3"));
        return edit_can_lower(node) ? edit_lower(&made, e, node) : OXP_OK;
    }
}

/* Steps go on after one is refused, as they may from Python. Returns false if an edit that passed
 * validation left a runnable model unable to run. */
static inline bool exercise_editor(const oxp_model *model, uint64_t seed)
{
    oxp_editor *e;
    if (!succeeded(editor_new(&e, model)))
        return true;
    rng dice = {seed};
    for (int i = 0; i < EXERCISE_STEPS; i++) {
        oxp_status status = some_step(e, model, &dice);
        e->spoiled |= error_is(status, OXP_E_MEMORY);
        oxp_error_free(status);
    }
    succeeded(editor_infer(e));
    bool sound = true;
    oxp_model *result = NULL;
    edit_policy policy = {.allow_unknown = true};
    if (succeeded(editor_validate(e, &policy)) && succeeded(editor_annotate(e, NULL)) &&
        succeeded(model_copy(&result, e->model, "result")))
        sound = !succeeded(model_require_runnable(model)) || !cannot_run(result);
    if (result)
        exercise_diff(model, result);
    model_free(result);
    editor_free(e);
    return sound;
}

static inline void exercise_plot(buffer *dot, const oxp_model *model, size_t depth)
{
    const node_list *nodes = &model->graph->nodes;
    for (size_t around = 0; around <= MIN(nodes->count, (size_t)1); around++) {
        diagram d;
        diagram_options options = {{nodes->items, around, around}, 2, depth};
        if (succeeded(diagram_make(&d, model, &options)))
            diagram_write_dot(dot, &d);
        arena_free(&d.memory);
    }
}

/* Returns what went wrong, or NULL. */
static inline const char *exercise_model(const void *data, size_t size)
{
    block *bytes;
    oxp_model *model = NULL, *copy = NULL;
    if (!succeeded(block_wrap(&bytes, (void *)data, size, NULL, NULL)))
        return NULL;
    const char *fault = NULL;
    if (succeeded(model_parse(&model, bytes, "model", NULL, NULL))) {
        arena memory = {0};
        problem_list problems = {0};
        model_census census;
        buffer text = {0};
        succeeded(model_validate(&problems, &memory, model));
        succeeded(model_take_census(&census, &memory, model));
        succeeded(graph_walk(model->graph, format_attrs, &text));
        exercise_plot(&text, model, size % 3);
        buffer_free(&text);
        arena_free(&memory);
        if (succeeded(model_copy(&copy, model, "copy")) &&
            (copy->file->size != size || memcmp(copy->file->data, data, size) != 0))
            fault = "it was not written back byte for byte";
        else if (exercise_diff(model, model))
            fault = "it differs from itself";
        else if (!exercise_editor(model, str_hash((str){data, size})))
            fault = "an edit that passed validation broke it";
    }
    model_free(copy);
    model_free(model);
    block_unref(bytes);
    return fault;
}

#endif
