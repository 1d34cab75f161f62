/* The back ends, by the names that --engine takes. */
#include "engine/backend.h"

#include <string.h>
#include <strings.h>

extern const engine_backend ort_backend, openvino_backend, opencv_backend, mnn_backend,
    ncnn_backend, python_backend, command_backend;

/* The first is the default. */
static const engine_kind backends[] = {
    &ort_backend, &sim_backend,  &openvino_backend, &opencv_backend,
    &mnn_backend, &ncnn_backend, &python_backend,   &command_backend,
};

static oxp_status unknown(const char *wish)
{
    buffer names = {0};
    for (size_t i = 0; i < COUNT_OF(backends); i++) {
        buffer_puts(&names, !i ? "" : i + 1 < COUNT_OF(backends) ? ", " : " or ");
        buffer_puts(&names, backends[i]->name);
        if (backends[i]->target)
            buffer_printf(&names, backends[i]->needs_target ? ":%s" : "[:%s]", backends[i]->target);
    }
    oxp_status error =
        error_new(OXP_E_ARGUMENT, "--engine takes %s, not \"%s\"", buffer_text(&names), wish);
    buffer_free(&names);
    return error;
}

oxp_status engine_choose(engine_options *out, const char *wish)
{
    out->kind = backends[0];
    out->target = NULL;
    if (!wish)
        return OXP_OK;
    size_t size = strcspn(wish, ":");
    out->target = wish[size] && wish[size + 1] ? wish + size + 1 : NULL;
    for (size_t i = 0; i < COUNT_OF(backends); i++) {
        out->kind = backends[i];
        if (strlen(out->kind->name) == size && strncasecmp(wish, out->kind->name, size) == 0 &&
            (out->target ? out->kind->target != NULL : !out->kind->needs_target))
            return OXP_OK;
    }
    return unknown(wish);
}

oxp_status engine_review_options(const engine_options *options)
{
    const ort_options *ort = &options->ort;
    engine_kind kind = options->kind ? options->kind : backends[0];
    if (options->settings.count && !kind->takes_settings)
        return error_new(OXP_E_ARGUMENT, "--engine %s takes no --engine-option%s", kind->name,
                         kind == &ort_backend ? "; see --ort-config and --ort-provider" : "");
    /* A check that passed would seem to vouch for them. */
    if (kind->takes_settings &&
        (ort->provider || ort->plugin || ort->config.count || ort->custom_ops.count))
        return error_new(OXP_E_ARGUMENT,
                         "--ort-provider, --ort-plugin, --ort-config and --ort-custom-ops are for "
                         "ONNX Runtime; --engine %s takes --engine-option",
                         kind->name);
    return OXP_OK;
}
