/* Compiling kernel_bodies.h with NVRTC. The build embeds its text, and that of what it includes. */
#include "sim/device/libraries.h"

#include <stdio.h>
#include <string.h>

#include "gpu_sources.inc"

static oxp_status explain(const cuda_api *api, nvrtcProgram program, nvrtcResult result,
                          int architecture)
{
    size_t size = 0;
    buffer log = {0};
    if (program && !api->nvrtcGetProgramLogSize(program, &size) && buffer_extend(&log, size + 1))
        log.data[api->nvrtcGetProgramLog(program, log.data) ? 0 : size] = '\0';
    const char *text = log.data && !log.failed ? log.data : "";
    oxp_status status = error_new(
        OXP_E_NO_RUNTIME, "NVRTC could not compile the kernels for sm_%d: %s: %.*s" USE_THE_CPU,
        architecture, api->nvrtcGetErrorString(result), (int)strcspn(text, "\n"), text);
    buffer_free(&log);
    return status;
}

oxp_status cuda_compile(buffer *out, const cuda_api *api, int architecture)
{
    const char *const headers[] = {source_of_kernels, source_of_formulas, source_of_float_bits};
    const char *const names[] = {"sim/device/kernels.h", "sim/device/formulas.h",
                                 "tensor/float_bits.h"};
    char target[48];
    snprintf(target, sizeof target, "--gpu-architecture=sm_%d", architecture);
    /* Without contraction, as on the CPU. */
    const char *const options[] = {target, "--fmad=false", "--std=c++17",
                                   "--device-as-default-execution-space"};
    nvrtcProgram program = NULL;
    size_t size = 0;
    nvrtcResult result = api->nvrtcCreateProgram(
        &program, source_of_kernel_bodies, "kernel_bodies.h", COUNT_OF(headers), headers, names);
    if (!result)
        result = api->nvrtcCompileProgram(program, COUNT_OF(options), options);
    if (!result)
        result = api->nvrtcGetCUBINSize(program, &size);
    if (!result && buffer_extend(out, size))
        result = api->nvrtcGetCUBIN(program, out->data);
    oxp_status status = result ? explain(api, program, result, architecture) : buffer_status(out);
    if (program)
        api->nvrtcDestroyProgram(&program);
    return status;
}
