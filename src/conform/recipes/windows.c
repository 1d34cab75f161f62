/* Convolutions and pools. Their menus are written for two spatial axes. */
#include "conform/recipe.h"

typedef struct sliding {
    int axes;
    case_shape size, kernel, strides, dilations, before, after;
    bool pads_itself;
} sliding;

/* One axis keeps the last number, and three repeat the first. */
static case_shape per_axis(const sliding *s, const int64_t *two)
{
    return s->axes == 1   ? SHAPE(two[1])
           : s->axes == 2 ? SHAPE(two[0], two[1])
                          : SHAPE(two[0], two[0], two[1]);
}

static case_shape joined(case_shape a, case_shape b)
{
    for (int i = 0; i < b.rank; i++)
        a.dims[a.rank++] = b.dims[i];
    return a;
}

/* `absent` stands for each number where the attribute is left out. */
static case_shape set_per_axis(draft *d, const sliding *s, const char *name, const char *options,
                               int64_t absent)
{
    case_shape two = {0};
    if (takes(d, name))
        two = choose_shape(d, draft_printf(d, "%s %s", name, options));
    if (two.rank)
        set(d, name, list_text(d, per_axis(s, two.dims)));
    return per_axis(s, two.rank ? two.dims : SHAPE(absent, absent).dims);
}

/* With the plain stride and size a window is left over, so that ceil_mode and auto_pad tell. */
static sliding choose_window(draft *d, const char *kernels, bool may_pad_itself)
{
    sliding s = {(int)choose_int(d, "spatial_axes 2 1 3")};
    s.size = per_axis(&s, choose_shape(d, "size 7,6 8,8 5,9").dims);
    s.kernel = set_per_axis(d, &s, "kernel_shape", kernels, 0);
    s.strides = set_per_axis(d, &s, "strides", "2,2 - 3,1", 1);
    s.dilations = set_per_axis(d, &s, "dilations", "- 2,2 1,2", 1);
    case_shape pads = choose_shape(d, "pads - 1,1,1,1 0,1,1,0");
    s.before = per_axis(&s, pads.dims);
    s.after = per_axis(&s, pads.dims + 2);
    if (pads.rank)
        set(d, "pads", list_text(d, joined(s.before, s.after)));
    else if (may_pad_itself)
        s.pads_itself = vary(d, "auto_pad SAME_UPPER SAME_LOWER VALID")[0];
    return s;
}

static int64_t reach(const sliding *s, int axis)
{
    return (s->kernel.dims[axis] - 1) * s->dilations.dims[axis] + 1;
}

/* The formula for SAME then gives a padding below 0, and the text does not say what that means. */
static bool strides_past_window(const sliding *s)
{
    bool past = false;
    for (int axis = 0; axis < s->axes; axis++)
        past |= s->strides.dims[axis] > reach(s, axis);
    return past;
}

static bool last_window_is_padding(const sliding *s)
{
    bool found = false;
    for (int axis = 0; axis < s->axes; axis++) {
        int64_t end = s->before.dims[axis] + s->size.dims[axis],
                stride = MAX(s->strides.dims[axis], 1);
        found |= (end + s->after.dims[axis] - reach(s, axis) + stride - 1) / stride * stride >= end;
    }
    return found;
}

static void pool(draft *d)
{
    dtype type = choose_type(d, FLOATS " int8 uint8");
    sliding s = choose_window(d, "3,3 2,2 3,2", true);
    case_shape front = SHAPE(choose_int(d, "batch 1 2"), choose_int(d, "channels 2 17"));
    add_data(d, type, joined(front, s.size), VALUES_ANY);
    bool rounds_up = !s.pads_itself && vary(d, "ceil_mode 1")[0];
    /* Only opset 22 says that such a window is dropped. */
    d->ruled_out = (rounds_up && d->opset < 22 && last_window_is_padding(&s)) ||
                   (s.pads_itself && strides_past_window(&s));
    if (draft_is(d, "MaxPool") && type == DT_FLOAT32 && choose_whether(d, "indices")) {
        d->output_count = 2;
        /* The text does not say what column-major means for three axes. */
        if (s.axes < 3)
            vary(d, "storage_order 1");
    }
}

static void global_pool(draft *d)
{
    dtype type = choose_type(d, FLOATS);
    add_data(d, type, choose_shape(d, "shape 1,2,3,4 2,17,5,3 2,3,7 1,2,3,2,3"), VALUES_ANY);
}

typedef struct channels {
    int64_t in, out, groups;
} channels;

static channels choose_channels(draft *d)
{
    case_shape counts = choose_shape(d, "channels 2,4 4,4 18,6");
    const char *groups = vary(d, counts.dims[0] == 4 ? "group 2 4" : "group 2");
    return (channels){counts.dims[0], counts.dims[1],
                      groups[0] ? MAX(shape_of(groups).dims[0], 1) : 1};
}

static void add_filters(draft *d, dtype type, case_shape shape, int64_t biases)
{
    add_weight(d, type, shape, VALUES_ANY);
    make_last_constant(d, !choose_is(d, "weights constant fed", "fed"));
    if (choose_whether(d, "bias"))
        add_weight(d, type, SHAPE(biases), VALUES_ANY);
}

static void conv(draft *d)
{
    dtype type = choose_type(d, FLOATS);
    sliding s = choose_window(d, "3,3 1,1 2,2 3,2", true);
    channels c = choose_channels(d);
    add_data(d, type, joined(SHAPE(choose_int(d, "batch 1 2"), c.in), s.size), VALUES_ANY);
    add_filters(d, type, joined(SHAPE(c.out, c.in / c.groups), s.kernel), c.out);
    d->ruled_out = s.pads_itself && strides_past_window(&s);
}

static void conv_transpose(draft *d)
{
    dtype type = choose_type(d, FLOATS);
    sliding s = choose_window(d, "3,3 2,2 3,2", true);
    channels c = choose_channels(d);
    add_data(d, type, joined(SHAPE(choose_int(d, "batch 1 2"), c.in), s.size), VALUES_ANY);
    add_filters(d, type, joined(SHAPE(c.in, c.out / c.groups), s.kernel), c.out);
    d->ruled_out = s.pads_itself && strides_past_window(&s);
    if (s.pads_itself)
        return;
    case_shape extra = set_per_axis(d, &s, "output_padding", "- 1,1 1,0", 0), size = s.size;
    bool padded = false;
    for (int axis = 0; axis < s.axes; axis++) {
        d->ruled_out |= extra.dims[axis] >= s.strides.dims[axis];
        padded |= s.before.dims[axis] || s.after.dims[axis] || extra.dims[axis];
        size.dims[axis] = (size.dims[axis] - 1) * s.strides.dims[axis] + reach(&s, axis) - 1;
    }
    if (!padded && choose_whether(d, "output_shape"))
        set(d, "output_shape", list_text(d, size));
}

static void conv_integer(draft *d)
{
    dtype type = choose_type(d, "uint8 int8");
    sliding s = choose_window(d, "3,3 2,2", false);
    channels c = choose_channels(d);
    add_data(d, type, joined(SHAPE(1, c.in), s.size), VALUES_ANY);
    add_weight(d, type, joined(SHAPE(c.out, c.in / c.groups), s.kernel), VALUES_ANY);
    set_scalar(d, "x_zero_point", type, choose(d, "x_zero_point - 3"));
    set_scalar(d, "w_zero_point", type, choose(d, "w_zero_point - 2"));
}

const recipe window_recipes[] = {
    {"MaxPool AveragePool LpPool", pool, {"count_include_pad 1", "p 1 3"}},
    {"GlobalAveragePool GlobalMaxPool GlobalLpPool", global_pool, {"p 1 3"}},
    {"Conv", conv},
    {"ConvTranspose", conv_transpose},
    {"ConvInteger", conv_integer},
    {0},
};
