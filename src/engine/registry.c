/* The back ends, by the names that --engine takes. */
#include "engine/backend.h"

#include <string.h>

extern const engine_backend ort_backend;

/* The first is the default. */
static const engine_kind backends[] = {&ort_backend, &sim_backend};

oxp_status engine_kind_named(engine_kind *out, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(backends); i++) {
        *out = backends[i];
        if (!name || strcmp(name, backends[i]->name) == 0)
            return OXP_OK;
    }
    buffer names = {0};
    for (size_t i = 0; i < COUNT_OF(backends); i++)
        buffer_printf(&names, "%s%s",
                      !i                           ? ""
                      : i + 1 < COUNT_OF(backends) ? ", "
                                                   : " or ",
                      backends[i]->name);
    oxp_status error =
        error_new(OXP_E_ARGUMENT, "--engine takes %s, not \"%s\"", buffer_text(&names), name);
    buffer_free(&names);
    return error;
}
