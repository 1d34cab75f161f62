/* Operators that move, pick or repeat elements. */
#include "conform/recipe.h"

#include <string.h>

static dtype add_moved(draft *d, case_shape shape)
{
    dtype type = choose_type(d, MOVED);
    add_data(d, type, shape, VALUES_ANY);
    return type;
}

static void as_it_is(draft *d)
{
    add_moved(d, SHAPE(2, 3, 4, 5));
}

static void reshape(draft *d)
{
    add_moved(d, SHAPE(2, 3, 4));
    set(d, "shape", choose(d, "shape 2,12 -1 0,-1 0,0,2,2 4,0,-1 1,2,3,2,2"));
}

static void squeeze(draft *d)
{
    add_moved(d, SHAPE(1, 3, 1, 4, 1));
    set(d, "axes", choose(d, "axes 2 - -1 0 4,0"));
}

static void unsqueeze(draft *d)
{
    add_moved(d, SHAPE(2, 3, 4));
    set(d, "axes", choose(d, "axes 1 0 -1 4,0 -2,1"));
}

static void expand(draft *d)
{
    add_moved(d, SHAPE(2, 1, 4));
    set(d, "shape", choose(d, "shape 2,3,4 3,1 1 2,1,3,4"));
}

static void tile(draft *d)
{
    add_moved(d, SHAPE(2, 3, 4));
    set(d, "repeats", choose(d, "repeats 1,2,1 2,1,3 1,1,1"));
}

static void concat(draft *d)
{
    dtype type = choose_type(d, MOVED);
    choose_values(d, "large");
    const char *axis = choose(d, "axis 1 0 -1 2");
    case_shape shape = SHAPE(2, 3, 4, 2), sizes = choose_shape(d, "sizes 3,2 1,17,4 3 2,0,3");
    for (int i = 0; i < sizes.rank; i++) {
        shape.dims[(shape_of(axis).dims[0] + shape.rank) % shape.rank] = sizes.dims[i];
        add_data(d, type, shape, VALUES_ANY);
    }
    set(d, "axis", axis);
}

static void split(draft *d)
{
    case_shape sizes = choose_shape(d, "split - 1,5 2,1,3");
    bool counts = !sizes.rank && takes(d, "num_outputs");
    int64_t size = counts ? choose_int(d, "size 6 7") : 6;
    add_moved(d, SHAPE(size, size, size));
    set(d, "split", list_text(d, sizes));
    d->output_count = (size_t)(sizes.rank ? sizes.rank : choose_int(d, "outputs 2 3"));
    if (counts)
        set(d, "num_outputs", draft_printf(d, "%zu", d->output_count));
}

static void slice(draft *d)
{
    add_moved(d, SHAPE(5, 6, 7));
    const char *range = choose(d, "range 1:4:1 -4:-1:1 1:1000:2 -1000:3:1 4:0:-1 -1:-1000:-2 "
                                  "2:9223372036854775807:1 1000:-9223372036854775807:-1 3:3:1");
    const char *axes = choose(d, "axes 1 - -1 2,0");
    static const char *const names[] = {"starts", "ends", "steps"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        int size = (int)strcspn(range, ":");
        set(d, names[i],
            strchr(axes, ',') ? draft_printf(d, "%.*s,%.*s", size, range, size, range)
                              : draft_printf(d, "%.*s", size, range));
        range += size + (range[size] == ':');
    }
    set(d, "axes", axes);
}

static void pad(draft *d)
{
    dtype type = add_moved(d, SHAPE(2, 3, 4, 5));
    const char *mode = vary(d, d->opset < 19 ? "mode reflect edge" : "mode reflect edge wrap");
    if (vary(d, "axes 3,2 -1,1")[0])
        set(d, "pads", "1,2,2,0");
    else
        set(d, "pads",
            choose(d, mode[0] ? "pads 0,0,1,1,0,0,1,1 0,0,2,0,0,0,1,3 0,1,0,0,0,2,0,0"
                              : "pads 0,0,1,1,0,0,1,1 0,0,2,0,0,0,1,3 0,1,0,0,0,2,0,0 "
                                "1,0,0,0,0,0,0,1 0,0,-1,1,0,0,1,-2"));
    if (!mode[0])
        set_scalar(d, "constant_value", type, choose(d, "constant_value - 3"));
}

static void blocks(draft *d)
{
    const char *size = choose(d, "blocksize 2 3");
    int64_t side = shape_of(size).dims[0], batch = choose_int(d, "batch 1 2");
    add_moved(d, draft_is(d, "DepthToSpace") ? SHAPE(batch, 2 * side * side, 2, 3)
                                             : SHAPE(batch, 2, 2 * side, 3 * side));
    set(d, "blocksize", size);
}

static void trilu(draft *d)
{
    add_moved(d, choose_shape(d, "shape 4,4 2,3,5 2,5,3"));
    set_scalar(d, "k", DT_INT64, choose(d, "k - 1 -2 9"));
}

static void reverse_sequence(draft *d)
{
    add_moved(d, SHAPE(4, 4, 2));
    set(d, "sequence_lens", "1,4,3,2");
    if (vary(d, "batch_axis 0")[0])
        set(d, "time_axis", "1");
}

static void non_zero(draft *d)
{
    d->spread = "ties";
    add_moved(d, choose_shape(d, "shape 3,4 9 2,3,4"));
}

static void compress(draft *d)
{
    add_moved(d, SHAPE(4, 4, 4));
    set_list(d, "condition", DT_BOOL, choose(d, "condition 1,0,1,1 0,1"));
}

/* Each axis of the data has this size, so that indices fit any. */
#define SIDE 4

static void add_indices(draft *d, case_shape shape, bool only_int64)
{
    dtype type =
        only_int64 ? DT_INT64 : dtype_from_name(str_of(choose(d, "index_type int64 int32")));
    add_between(d, type, shape, choose_whether(d, "negative_indices") ? -SIDE : 0, SIDE - 1);
    make_last_constant(d, !choose_is(d, "indices constant fed", "fed"));
}

static void gather(draft *d)
{
    add_moved(d, SHAPE(SIDE, SIDE, SIDE));
    add_indices(d, choose_shape(d, "index_shape 5 scalar 2,3"), false);
}

static void gather_elements(draft *d)
{
    add_moved(d, SHAPE(SIDE, SIDE, SIDE));
    add_indices(d, choose_shape(d, "index_shape 4,4,4 2,3,2"), false);
}

static void gather_nd(draft *d)
{
    add_moved(d, SHAPE(SIDE, SIDE, SIDE));
    add_indices(d, choose_shape(d, "index_shape 4,2 4,1 4,3,2"), true);
}

static const char *vary_reduction(draft *d)
{
    return vary(d, d->opset < 18 ? "reduction add mul" : "reduction add mul max min");
}

/* Without a reduction no place may be written twice. `place` tells apart those that might be. */
static void spread_indices(draft *d, size_t (*place)(size_t at))
{
    oxp_tensor *indices = d->inputs[1].tensor;
    for (size_t i = 0; !d->error && i < indices->count; i++)
        indices->i[i] = (int64_t)((place(i) + 1) % SIDE) - (indices->i[i] < 0 ? SIDE : 0);
}

static size_t diagonal_of_3x3(size_t at)
{
    return at / 3 + at % 3;
}

static void scatter_elements(draft *d)
{
    dtype type = choose_type(d, FLOATS " int32");
    add_data(d, type, SHAPE(SIDE, SIDE), VALUES_ANY);
    add_indices(d, SHAPE(3, 3), false);
    add_data(d, type, SHAPE(3, 3), VALUES_ANY);
    if (!vary_reduction(d)[0] || !choose_whether(d, "repeated_indices"))
        spread_indices(d, diagonal_of_3x3);
}

static size_t row_of_4x1(size_t at)
{
    return at;
}

static size_t row_of_4x2(size_t at)
{
    return at / 2 + at % 2;
}

static void scatter_nd(draft *d)
{
    dtype type = choose_type(d, FLOATS " int32");
    bool deep = choose_int(d, "index_depth 1 2") == 2;
    add_data(d, type, SHAPE(SIDE, SIDE, 2), VALUES_ANY);
    add_indices(d, SHAPE(3, 1 + deep), true);
    add_data(d, type, deep ? SHAPE(3, 2) : SHAPE(3, SIDE, 2), VALUES_ANY);
    bool repeats = vary_reduction(d)[0] && choose_whether(d, "repeated_indices");
    spread_indices(d, deep ? row_of_4x2 : row_of_4x1);
    if (repeats && !d->error)
        memcpy(d->inputs[1].tensor->i + 1 + deep, d->inputs[1].tensor->i,
               (1 + deep) * sizeof(int64_t));
}

static void one_hot(draft *d)
{
    double least = choose_whether(d, "negative_indices") ? -SIDE : 0;
    add_between(d, DT_INT64, SHAPE(2, 5), least, choose_whether(d, "past_depth") ? 6 : SIDE - 1);
    set_scalar(d, "depth", DT_INT64, draft_printf(d, "%d", SIDE));
    set_list(d, "values", DT_FLOAT32, choose(d, "values 0,1 -2,3"));
}

const recipe movement_recipes[] = {
    {"Transpose", as_it_is, {"perm 0,2,3,1 0,3,1,2 1,0,2,3 0,1,3,2 2,0,3,1"}},
    {"Flatten", as_it_is, {"axis 0 2 -1 4"}},
    {"Shape", as_it_is, {"start 1 -3 -9", "end -1 9"}},
    {"Reshape", reshape},
    {"Squeeze", squeeze},
    {"Unsqueeze", unsqueeze},
    {"Expand", expand},
    {"Tile", tile},
    {"Concat", concat},
    {"Split", split, {"axis 1 -1"}},
    {"Slice", slice},
    {"Pad", pad},
    {"DepthToSpace SpaceToDepth", blocks, {"mode CRD"}},
    {"Trilu", trilu, {"upper 0"}},
    {"ReverseSequence", reverse_sequence},
    {"NonZero", non_zero},
    {"Compress", compress, {"axis 0 -1"}},
    {"Gather", gather, {"axis 1 -1"}},
    {"GatherElements", gather_elements, {"axis 1 -1"}},
    {"GatherND", gather_nd, {"batch_dims 1"}},
    {"ScatterElements", scatter_elements, {"axis 1 -1"}},
    {"ScatterND", scatter_nd},
    {"OneHot", one_hot, {"axis 0 1"}},
    {0},
};
