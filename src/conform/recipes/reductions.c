/* Operators that work along an axis. */
#include "conform/recipe.h"

#define SHAPES "shape 2,3,4 1,5,3,2 2,3,17"

static void reduce(draft *d, const char *types, const char *values, value_domain domain)
{
    dtype type = choose_type(d, types);
    choose_values(d, values);
    case_shape shape = choose_shape(d, SHAPES);
    add_data(d, type, shape, domain);
    const char *axes = choose(d, "axes 1 -1 0 0,2 -1,1 -");
    set(d, "axes", axes);
    vary(d, "keepdims 0");
    if (!axes[0])
        vary(d, "noop_with_empty_axes 1");
    /* A long product of integers overflows. */
    d->ruled_out = draft_is(d, "ReduceProd") && !dtype_is_float(type) &&
                   (!axes[0] || shape.dims[shape.rank - 1] > 4);
}

static void reduce_exactly(draft *d)
{
    reduce(d, FLOATS " int32 int64", "large", VALUES_ANY);
}

static void reduce_to_extreme(draft *d)
{
    reduce(d, NUMBERS, "large infinite", VALUES_ANY);
}

static void reduce_floats(draft *d)
{
    reduce(d, FLOATS, "large", VALUES_ANY);
}

static void reduce_positive(draft *d)
{
    reduce(d, FLOATS, "tiny", VALUES_POSITIVE);
}

static void reduce_factors(draft *d)
{
    reduce(d, FLOATS " int32 int64", "", VALUES_FACTOR);
}

static void along_axis(draft *d, const char *types, const char *values)
{
    dtype type = choose_type(d, types);
    choose_values(d, values);
    add_data(d, type, choose_shape(d, SHAPES), VALUES_ANY);
}

static void normalise(draft *d)
{
    along_axis(d, FLOATS, "large tiny");
}

static void pick(draft *d)
{
    along_axis(d, FLOATS " int32", "ties");
}

static void top_k(draft *d)
{
    along_axis(d, FLOATS " int32 int64", "ties large");
    set(d, "K", choose(d, "K 2 1"));
    d->output_count = 2;
}

static void running_sum(draft *d)
{
    along_axis(d, FLOATS " int32 int64", "large");
    set_scalar(d, "axis", DT_INT64, choose(d, "axis 1 -1 0"));
}

const recipe reduction_recipes[] = {
    {"ReduceSum", reduce_exactly},
    {"ReduceMax ReduceMin", reduce_to_extreme},
    {"ReduceMean ReduceL1 ReduceL2 ReduceSumSquare ReduceLogSumExp", reduce_floats},
    {"ReduceLogSum", reduce_positive},
    {"ReduceProd", reduce_factors},
    {"Softmax LogSoftmax", normalise, {"axis 1 0 -2"}},
    {"LpNormalization", normalise, {"axis 1 0", "p 1"}},
    {"Hardmax", pick, {"axis 1 0 -2"}},
    {"ArgMax ArgMin", pick, {"axis 1 -1", "keepdims 0", "select_last_index 1"}},
    {"TopK", top_k, {"axis 1 -2", "largest 0"}},
    {"CumSum", running_sum, {"exclusive 1", "reverse 1"}},
    {0},
};
