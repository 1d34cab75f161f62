#include "api/input_forms.h"
#include <onnxprobe/image.h>

static oxp_status load(oxp_tensor **out, run_setup *setup, const char *path, const oxp_model *model,
                       const char *name, const oxp_options *options)
{
    OXP_TRY(options_accept(options, IMAGE_KEYS "shape dim "));
    OXP_TRY(run_setup_read(setup, options, NULL));
    const oxp_value *input = model ? input_for_image(model, setup) : NULL;
    if (name && !model)
        return error_new(OXP_E_ARGUMENT, "an input is named, but no model is given");
    if (name)
        OXP_TRY(inputs_find(&input, model, str_of(name)));
    if (model && !input)
        return error_new(OXP_E_ARGUMENT, "%s has no input", model->path);
    return image_input_read(out, path, input, options, &setup->inputs, NULL);
}

oxp_status oxp_image_load(oxp_tensor **out, const char *path, const oxp_model *model,
                          const char *input, const oxp_options *options)
{
    *out = NULL;
    run_setup setup = {0};
    oxp_status status = load(out, &setup, path, model, input, options);
    run_setup_free(&setup);
    return status;
}
