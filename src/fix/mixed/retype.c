#include "fix/mixed/retype.h"

#include "edit/compose.h"
#include "edit/steps.h"
#include "model/schema.h"
#include "model/traits.h"

/* Outside the operator table. All their floating tensors have one type, which may be float16. */
#define HALF_CONTRIBUTIONS                                                                      \
    "SimplifiedLayerNormalization ms:Gelu ms:FastGelu ms:BiasGelu ms:QuickGelu ms:FusedMatMul " \
    "ms:SkipLayerNormalization ms:SkipSimplifiedLayerNormalization ms:EmbedLayerNormalization " \
    "ms:Attention ms:MultiHeadAttention ms:GroupQueryAttention ms:RotaryEmbedding ms:MatMulNBits"

enum {
    PIECE = 4096
};

bool retype_is_source(const oxp_value *value)
{
    return value_constant(value) || node_among(value->producer, "Cast ConstantOfShape");
}

static bool takes_any_type(const oxp_node *node)
{
    return node_among(node, "Cast Constant ConstantOfShape Shape Size");
}

static bool allows(const op_parameter *parameter, dtype type)
{
    return parameter && parameter_types(parameter)->tensors >> type & 1;
}

bool retype_input_follows(const retyping *how, const oxp_node *node, size_t slot)
{
    if (survey_type(how->seen, node_input(node, slot)) != how->from)
        return false;
    if (node_among(node, "Resize Upsample") && slot > 0) /* coordinates */
        return false;
    return !node->schema || allows(schema_input(node->schema, slot), how->to);
}

static bool output_follows(const retyping *how, const oxp_node *node, size_t slot)
{
    const op_parameter *output = node->schema ? schema_output(node->schema, slot) : NULL;
    for (size_t i = 0; output && output->variable && i < node->inputs.count; i++)
        if (retype_input_follows(how, node, i) &&
            schema_input(node->schema, i)->variable == output->variable)
            return true;
    return !node->schema && slot != 1 && slot != 2; /* a norm's mean and variance stay float32 */
}

static bool has_form(const retyping *how, const oxp_node *node)
{
    if (!node->schema && (!node_among(node, HALF_CONTRIBUTIONS) || how->to == DT_BFLOAT16))
        return false;
    if (node_has_trait(node, TRAIT_QUANTISES) || node_has_trait(node, TRAIT_DEQUANTISES) ||
        node_has_trait(node, TRAIT_QLINEAR) || node_among(node, "BitCast"))
        return false;
    bool any = false,
         caches = node_among(node, "ms:Attention ms:MultiHeadAttention "
                                   "ms:GroupQueryAttention ms:EmbedLayerNormalization");
    for (size_t i = 0; i < node->inputs.count; i++) {
        const oxp_value *input = node->inputs.items[i];
        if (input && how->seen->values[input->id].is_container)
            return false;
        any |= retype_input_follows(how, node, i);
    }
    for (size_t i = 0; i < node->outputs.count; i++) {
        const oxp_value *output = node->outputs.items[i];
        if (output && how->seen->values[output->id].is_container)
            return false;
        if (survey_type(how->seen, output) == how->from && !caches && !output_follows(how, node, i))
            return false;
    }
    return any;
}

static bool any_of_type(const retyping *how, const value_list *values)
{
    for (size_t i = 0; i < values->count; i++)
        if (survey_type(how->seen, values->items[i]) == how->from)
            return true;
    return false;
}

retype_role retype_role_of(const retyping *how, const oxp_node *node)
{
    if (takes_any_type(node) || node_has_body(node) || !how->seen->ran[node->id] ||
        !(any_of_type(how, &node->inputs) || any_of_type(how, &node->outputs)))
        return RETYPE_NO_MATTER;
    return has_form(how, node) ? RETYPE_POSSIBLE : RETYPE_IMPOSSIBLE;
}

/* A value of type `from`. Each pair is indexed by whether the type is `to`. */
typedef struct value_forms {
    bool wanted[2];
    oxp_value *as[2];
} value_forms;

typedef struct retyper {
    oxp_editor *e;
    const retyping *how;
    node_list nodes; /* as they were, at any depth */
    value_forms *forms;
    arena memory;
} retyper;

static bool is_concerned(const retyper *r, const oxp_value *value)
{
    return survey_type(r->how->seen, value) == r->how->from;
}

static bool narrows(const retyper *r)
{
    return r->how->from == DT_FLOAT32;
}

static bool wants_new_type(const retyper *r, const oxp_node *node, size_t slot)
{
    return r->how->chosen[node->id] && retype_input_follows(r->how, node, slot);
}

/* Looks through Casts that change nothing. A repair leaves alone those that it need not touch. */
static oxp_value *behind_idle_casts(const retyper *r, oxp_value *value, bool changed)
{
    while ((changed || narrows(r)) && node_among(value->producer, "Cast") &&
           value->producer->id < r->e->loaded_nodes &&
           is_concerned(r, node_input(value->producer, 0)))
        value = node_input(value->producer, 0);
    return value;
}

static oxp_status note_wishes(void *context, oxp_node *node)
{
    retyper *r = context;
    for (size_t i = 0; i < node->inputs.count && !takes_any_type(node); i++) {
        bool changed = wants_new_type(r, node, i);
        if (is_concerned(r, node->inputs.items[i]))
            r->forms[behind_idle_casts(r, node->inputs.items[i], changed)->id].wanted[changed] =
                true;
    }
    return node->graph->function ? OXP_OK : VEC_PUSH(&r->memory, &r->nodes, node);
}

static oxp_status store_as(oxp_tensor **out, const oxp_tensor *t, dtype type)
{
    OXP_TRY(tensor_new(out, NULL, type, FORM_STORED, t->rank, t->dims));
    double piece[PIECE];
    for (size_t at = 0; at < t->count; at += PIECE) {
        size_t count = MIN(PIECE, t->count - at);
        tensor_read_doubles(piece, t, at, count);
        dtype_round_all(type, piece, count);
        dtype_narrow((*out)->data, type, piece, at, count);
    }
    return OXP_OK;
}

/* Borrowed from the cache, which is keyed by the surveyed model's values. */
static oxp_status converted_literal(const oxp_tensor **out, const retyper *r,
                                    const oxp_value *value, const oxp_value *key)
{
    if ((*out = frame_own(r->how->converted, key)))
        return OXP_OK;
    oxp_tensor *clamped = NULL, *stored = NULL;
    static const double zero = 0;
    const oxp_tensor *literal = value_literal(value);
    oxp_status status =
        literal ? survey_clamp(&clamped, r->how->seen, key, literal)
                : tensor_view(&clamped, NULL, &zero, DT_FLOAT32, FORM_WIDE, 1, (int64_t[]){1});
    if (!status)
        status = store_as(&stored, clamped, r->how->to);
    if (!status)
        status = frame_put(r->how->converted, key, stored);
    *out = stored;
    tensor_unref(stored);
    tensor_unref(clamped);
    return status;
}

static void declare(const retyper *r, oxp_value *value)
{
    r->forms[value->id].as[1] = value;
    value->retyped |= value->type.dtype != DT_UNKNOWN;
    value->type.dtype = value->retyped ? r->how->to : DT_UNKNOWN;
}

static oxp_status retype_in_place(const retyper *r, oxp_value *value, const oxp_tensor *literal)
{
    oxp_node *producer = value->producer;
    declare(r, value);
    if (node_among(producer, "Cast"))
        return edit_set_attr_text(r->e, producer, str_of("to"), dtype_name(r->how->to));
    if (node_among(producer, "ConstantOfShape"))
        return edit_set_attr_tensor(r->e, producer, str_of("value"), literal);
    return edit_set_constant(r->e, value, literal);
}

static oxp_status make_twin(const retyper *r, oxp_value *value, const oxp_tensor *literal)
{
    composer c = {r->e, value->graph, value->name};
    oxp_node *producer = value->producer;
    oxp_value **twin = &r->forms[value->id].as[1];
    if (node_among(producer, "Cast")) {
        *twin = compose_cast(&c, node_input(producer, 0), r->how->to);
    } else if (node_among(producer, "ConstantOfShape")) {
        *twin = compose(&c, "ConstantOfShape", node_input(producer, 0), NULL);
        return c.status ? c.status : edit_set_attr_tensor(r->e, c.last, str_of("value"), literal);
    } else {
        *twin = compose_constant(&c, literal);
    }
    return c.status;
}

/* `key` is the same value in the surveyed model. */
static oxp_status prepare_source(const retyper *r, oxp_value *value, const oxp_value *key)
{
    value_forms *forms = &r->forms[value->id];
    bool clamped = r->how->seen->values[value->id].clamped;
    if (forms->as[0] || forms->as[1])
        return OXP_OK;
    if (!retype_is_source(value) || !(forms->wanted[1] || clamped)) {
        forms->as[0] = value;
        return OXP_OK;
    }
    const oxp_tensor *literal = NULL;
    oxp_value *uncast = node_among(value->producer, "Cast") ? node_input(value->producer, 0) : NULL;
    if (survey_type(r->how->seen, uncast) == r->how->to) {
        *forms = (value_forms){.as = {value, uncast}};
        return OXP_OK;
    }
    if (!uncast)
        OXP_TRY(converted_literal(&literal, r, value, key));
    /* What follows a clamped constant was surveyed with the clamp, so all its readers get that. */
    if (clamped || !(forms->wanted[0] || value->is_output))
        return retype_in_place(r, value, literal);
    forms->as[0] = value;
    return make_twin(r, value, literal);
}

static oxp_status retype_result(const retyper *r, oxp_node *node, size_t slot)
{
    oxp_value *value = node->outputs.items[slot], *inner;
    if (!value->is_output) {
        declare(r, value);
        return OXP_OK;
    }
    OXP_TRY(editor_new_value(&inner, r->e, node->graph, value->name, "/before"));
    editor_produce(node, slot, inner);
    composer c = {r->e, node->graph, value->name};
    compose_cast(&c, inner, r->how->from);
    OXP_TRY(c.status);
    editor_drop_value(r->e, node_output(c.last, 0));
    editor_produce(c.last, 0, value);
    r->forms[value->id] = (value_forms){.as = {value, inner}};
    return OXP_OK;
}

static oxp_status connect_input(const retyper *r, oxp_node *node, size_t slot, const oxp_node *twin)
{
    bool changed = wants_new_type(r, node, slot);
    oxp_value *value = node->inputs.items[slot];
    const oxp_value *key = twin->inputs.items[slot];
    for (oxp_value *source = behind_idle_casts(r, value, changed); value != source;) {
        value = node_input(value->producer, 0);
        key = node_input(key->producer, 0);
    }
    OXP_TRY(prepare_source(r, value, key));
    value_forms *forms = &r->forms[value->id];
    if (takes_any_type(node)) {
        bool is_cast_back = value->producer && value->producer->id >= r->e->loaded_nodes;
        bool as_it_comes = node_among(value->producer, "Cast") && forms->wanted[1];
        changed = !forms->as[0] || is_cast_back || as_it_comes;
    }
    if (!forms->as[changed]) {
        composer c = {r->e, value->graph, value->name};
        forms->as[changed] =
            compose_cast(&c, forms->as[!changed], changed ? r->how->to : r->how->from);
        OXP_TRY(c.status);
    }
    return editor_connect(r->e, node, slot, forms->as[changed]);
}

static bool is_idle_cast(const retyper *r, const oxp_node *node)
{
    return node_among(node, "Cast") && is_concerned(r, node_input(node, 0)) &&
           is_concerned(r, node_output(node, 0));
}

static dtype present_type(const retyper *r, const oxp_value *value)
{
    if (node_among(value->producer, "Cast"))
        return dtype_from_number(node_int(value->producer, "to", 0));
    if (!is_concerned(r, value))
        return value->id < r->how->seen->model->value_count ? DT_UNKNOWN : r->how->to;
    return r->forms[value->id].as[1] == value ? r->how->to : r->how->from;
}

/* Removes a Cast that has lost its readers, or now changes nothing. */
static oxp_status tidy_cast(const retyper *r, oxp_node *node, const oxp_node *twin)
{
    oxp_value *result = node_output(node, 0), *source = node_input(node, 0);
    if (!node_among(node, "Cast") || !result || !source)
        return OXP_OK;
    if (!result->is_output && !editor_count_uses(result) && node_output(twin, 0)->uses.count) {
        editor_drop_node(r->e, node);
        return OXP_OK;
    }
    dtype type = present_type(r, source);
    bool is_ours = narrows(r) || type == r->how->to;
    return is_ours && type == present_type(r, result) ? edit_remove(r->e, node) : OXP_OK;
}

static oxp_status list_node(void *context, oxp_node *node)
{
    oxp_node **by_id = context;
    by_id[node->id] = node;
    return OXP_OK;
}

static oxp_status retype_all(retyper *r)
{
    const oxp_model *surveyed = r->how->seen->model;
    oxp_node **twins;
    OXP_TRY(ARENA_NEW(&twins, &r->memory, surveyed->node_count));
    OXP_TRY(ARENA_NEW(&r->forms, &r->memory, surveyed->value_count));
    OXP_TRY(graph_walk(surveyed->graph, list_node, (void *)twins));
    OXP_TRY(graph_walk(r->e->model->graph, note_wishes, r));
    for (size_t n = 0; n < r->nodes.count; n++) {
        oxp_node *node = r->nodes.items[n];
        for (size_t i = 0; i < node->outputs.count && r->how->chosen[node->id]; i++)
            if (is_concerned(r, node->outputs.items[i]))
                OXP_TRY(retype_result(r, node, i));
    }
    /* Readers look through idle Casts, so those keep their inputs until the end. */
    for (int idle = 0; idle < 2; idle++) {
        for (size_t n = r->nodes.count; n-- > 0;) {
            oxp_node *node = r->nodes.items[n];
            for (size_t i = 0; i < node->inputs.count; i++)
                if (is_idle_cast(r, twins[node->id]) == idle &&
                    is_concerned(r, twins[node->id]->inputs.items[i]))
                    OXP_TRY(connect_input(r, node, i, twins[node->id]));
        }
    }
    for (size_t n = r->nodes.count; n-- > 0;)
        OXP_TRY(tidy_cast(r, r->nodes.items[n], twins[r->nodes.items[n]->id]));
    editor_trust_annotations(r->e);
    return editor_settle(r->e);
}

oxp_status retype_nodes(oxp_editor *e, const retyping *how)
{
    retyper r = {e, how};
    oxp_status status = retype_all(&r);
    arena_free(&r.memory);
    return status;
}
