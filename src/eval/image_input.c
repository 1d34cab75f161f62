#include "eval/image_input.h"

input_shape steered_shape(const oxp_value *input, const input_options *steering)
{
    input_shape shape = {.rank = input && input->type.rank <= MAX_RANK ? input->type.rank : -1};
    for (int axis = 0; axis < shape.rank; axis++) {
        const type_dim *dim = &input->type.dims[axis];
        shape.dims[axis] = dim->size;
        for (size_t i = 0; dim->size < 0 && i < steering->dims.count; i++)
            if (str_equal(steering->dims.items[i].symbol, dim->symbol))
                shape.dims[axis] = steering->dims.items[i].size;
    }
    for (size_t i = 0; i < steering->shapes.count; i++) {
        const input_shape *given = &steering->shapes.items[i];
        if (!input || given->name.size == 0 || str_equal(given->name, input->name))
            shape = *given;
    }
    return shape;
}

oxp_status image_recipe_for(image_recipe *out, const image_options *how, const oxp_value *input,
                            const input_options *steering)
{
    input_shape shape = steered_shape(input, steering);
    if (!input)
        return image_recipe_make(out, how, DT_FLOAT32, shape.rank, shape.dims);
    oxp_status status =
        input->type.kind == KIND_TENSOR
            ? image_recipe_make(out, how, input->type.dtype, shape.rank, shape.dims)
            : error_new(OXP_E_ARGUMENT, "an image cannot become a sequence or a map");
    return error_context(status, "input \"%.*s\"", STR_ARG(input->name));
}
