#include "check/pairing/decompose.h"

#include "base/words.h"
#include "check/limits/referee.h"
#include <string.h>

/* A recipe is a list of steps "name=Operator,operand,operand". An operand is an earlier step, a
 * number, the node's input x, w or b, or its attribute e (epsilon). Reductions keep their axes,
 * which are the node's `axis` and, in a normalisation, those after it. */
static const struct recipe {
    const char *op_type;
    const char *attribute, *setting; /* a string that it must have, or NULL */
    const char *steps;
} recipes[] = {
    {"Gelu ms:Gelu", "approximate", "none",
     "s=Div,x,1.41421356 f=Erf,s p=Add,f,1 q=Mul,x,p h=Mul,p,0.5 g=Mul,x,0.5"},
    {"Gelu", "approximate", "tanh",
     "s=Mul,x,x c=Mul,s,x k=Mul,c,0.044715 i=Add,x,k a=Mul,i,0.79788456 t=Tanh,a p=Add,t,1 "
     "q=Mul,x,p h=Mul,p,0.5 g=Mul,x,0.5"},
    {"LayerNormalization", NULL, NULL,
     "m=ReduceMean,x d=Sub,x,m s=Mul,d,d v=ReduceMean,s a=Add,v,e r=Sqrt,a i=Reciprocal,r "
     "n=Div,d,r y=Mul,n,w"},
    {"RMSNormalization", NULL, NULL,
     "s=Mul,x,x v=ReduceMean,s a=Add,v,e r=Sqrt,a i=Reciprocal,r n=Div,x,r"},
    {"SimplifiedLayerNormalization", NULL, NULL,
     "s=Mul,x,x v=ReduceMean,s a=Add,v,e r=Sqrt,a i=Reciprocal,r n=Div,x,r"},
    {"Softmax", NULL, NULL, "m=ReduceMax,x d=Sub,x,m p=Exp,d s=ReduceSum,p"},
    {"LogSoftmax", NULL, NULL, "m=ReduceMax,x d=Sub,x,m p=Exp,d s=ReduceSum,p l=Log,s q=Div,p,s"},
    {"HardSwish", NULL, NULL, "a=Add,x,3 p=Max,a,0 c=Min,p,6 h=Div,c,6 m=Mul,x,c"},
    {"Mish", NULL, NULL, "s=Softplus,x t=Tanh,s"},
    {"Swish", NULL, NULL, "s=Sigmoid,x"},
    {"Gemm", NULL, NULL, "p=Gemm,x,w"},
};

enum {
    LETTERS = 26,
    RECIPE_OPSET = 11, /* reductions still take their axes as an attribute */
};

static const struct recipe *recipe_for(const oxp_node *node)
{
    for (size_t i = 0; i < COUNT_OF(recipes); i++) {
        const struct recipe *r = &recipes[i];
        if (node_among(node, r->op_type) &&
            (!r->attribute || str_is(node_string(node, r->attribute, "none"), r->setting)))
            return r;
    }
    return NULL;
}

bool node_decomposes(const oxp_node *node)
{
    return recipe_for(node) != NULL;
}

typedef struct decomposition {
    simulator *sim;
    const oxp_node *node;
    const oxp_tensor *x;
    oxp_tensor *named[LETTERS];
} decomposition;

static oxp_status number(oxp_tensor **out, const decomposition *k, double value)
{
    OXP_TRY(tensor_new(out, NULL, k->x->type, FORM_WIDE, 0, NULL));
    (*out)->f[0] = dtype_round(k->x->type, value);
    return OXP_OK;
}

static oxp_status operand(oxp_tensor **out, const decomposition *k, str word)
{
    double value;
    if (str_to_double(&value, word))
        return number(out, k, value);
    if (str_is(word, "e"))
        return number(out, k, node_float(k->node, "epsilon", 1e-5));
    *out = tensor_ref(k->named[word.data[0] - 'a']);
    return *out ? OXP_OK : error_new(OXP_E_UNSUPPORTED, "the node lacks an input");
}

/* `step` is "Operator,operand,operand". */
static oxp_status run_step(oxp_tensor **out, const decomposition *k, str step)
{
    oxp_node made = node_as(k->node, (str){step.data, strcspn(step.data, ",")}, RECIPE_OPSET);
    int64_t axes[MAX_RANK], axis = node_int(k->node, "axis", -1);
    oxp_attr reduced = {.name = str_of("axes"), .type = ATTR_INTS, .ints = axes};
    bool to_the_end = !str_has_suffix(k->node->op_type, "Softmax") || k->node->opset < 13;
    for (axis += axis < 0 ? k->x->rank : 0; axis >= 0 && axis < k->x->rank;
         axis = to_the_end ? axis + 1 : -1)
        axes[reduced.count++] = axis;
    if (!str_equal(made.op_type, k->node->op_type)) {
        made.attrs.items = &reduced;
        made.attrs.count = str_starts_with(made.op_type, "Reduce");
    }

    oxp_tensor *inputs[2] = {0};
    size_t count = 0;
    oxp_status status = OXP_OK;
    for (size_t at = made.op_type.size; !status && at < step.size;) {
        str word = {step.data + at + 1, strcspn(step.data + at + 1, ", ")};
        status = operand(&inputs[count++], k, word);
        at += word.size + 1;
    }
    if (!status)
        status = run_on_tensors(out, k->sim, &made, (const oxp_tensor *const *)inputs, count);
    tensor_unref(inputs[0]);
    tensor_unref(inputs[1]);
    return status;
}

static oxp_status run_steps(tensor_catalog *catalog, decomposition *k, oxp_node *node,
                            const char *steps)
{
    for (str step; words_next(&step, &steps);) {
        oxp_tensor **slot = &k->named[step.data[0] - 'a'];
        catalog_entry *entry;
        OXP_TRY(run_step(slot, k, (str){step.data + 2, step.size - 2}));
        OXP_TRY(catalog_add(&entry, catalog, node_label(node), *slot));
        OXP_TRY(catalog_place(catalog, entry, node, NULL));
    }
    return OXP_OK;
}

oxp_status decompose_into_catalog(tensor_catalog *catalog, simulator *sim, oxp_node *node,
                                  const frame *scope)
{
    const struct recipe *recipe = recipe_for(node);
    decomposition k = {sim, node, frame_get(scope, node_input(node, 0))};
    if (!recipe || !tensor_holds_numbers(k.x) || !dtype_is_float(k.x->type))
        return OXP_OK;
    k.named['x' - 'a'] = tensor_ref(k.x);
    k.named['w' - 'a'] = tensor_ref(frame_get(scope, node_input(node, 1)));
    oxp_status status = run_steps(catalog, &k, node, recipe->steps);
    for (size_t i = 0; i < LETTERS; i++)
        tensor_unref(k.named[i]);
    if (!error_is(status, OXP_E_INVALID) && !error_is(status, OXP_E_UNSUPPORTED))
        return status;
    /* The node itself runs next, and tells what is wrong with it. */
    oxp_error_free(status);
    return OXP_OK;
}
