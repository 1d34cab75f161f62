/* NVRTC, modules and launches. The driver also takes the real NVRTC's machine code, and looks in it
 * for each kernel; but what it runs is the same body, as the C compiler made it. */
#include "fake_parts.h"

#include <elf.h>
#include <stdio.h>

static bool strayed;

static inline void *element_at(const void *array, int64_t index, size_t size)
{
    static double nowhere;
    void *element = resolve((uintptr_t)array + index * size, size, size);
    if (element)
        return element;
    strayed = true;
    return &nowhere;
}

#define AT(type, array, index) (*(type *)element_at(array, index, sizeof(type)))
#include "sim/device/kernel_bodies.h"

/* Backwards, so that a body that counts on an earlier thread's result shows. */
#define THREADS(name)                                                    \
    static void run_##name(const void *arguments, int64_t count)         \
    {                                                                    \
        const name##_arguments k = *(const name##_arguments *)arguments; \
        for (int64_t i = count < k.count ? count : k.count; i-- > 0;)    \
            name##_element(&k, i);                                       \
    }
GPU_KERNELS(THREADS)

#define ENTRY(name) {"oxp_" #name, run_##name},
static struct CUfunc_st {
    const char *name;
    void (*run)(const void *arguments, int64_t count);
} entries[] = {GPU_KERNELS(ENTRY)};

/* Its machine code is the option that names the architecture. */
struct _nvrtcProgram { // NOLINT(bugprone-reserved-identifier): NVIDIA's name
    char image[64];
};

const char *nvrtcGetErrorString(nvrtcResult result)
{
    return result ? "NVRTC_ERROR_INVALID_OPTION" : "NVRTC_SUCCESS";
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram *out, const char *source, const char *name, int count,
                               const char *const *headers, const char *const *names)
{
    (void)source, (void)name, (void)count, (void)headers, (void)names;
    *out = calloc(1, sizeof **out);
    return !*out;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram *program)
{
    free(*program);
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char *const *options)
{
    return count < 1 || snprintf(program->image, sizeof program->image, "%s", options[0]) < 0;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t *out)
{
    (void)program;
    *out = 1;
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char *out)
{
    (void)program;
    *out = '\0';
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t *out)
{
    *out = sizeof program->image;
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char *out)
{
    memcpy(out, program->image, sizeof program->image);
    return NVRTC_SUCCESS;
}

struct CUmod_st {
    bool has[GPU_KERNEL_COUNT];
};

static bool has_code_for(const char *image, const Elf64_Ehdr *header, const char *name)
{
    const Elf64_Shdr *sections = (const Elf64_Shdr *)(image + header->e_shoff);
    for (size_t i = 0; i < header->e_shnum; i++) {
        const char *title = image + sections[header->e_shstrndx].sh_offset + sections[i].sh_name;
        if (strncmp(title, ".text.", 6) == 0 && strcmp(title + 6, name) == 0)
            return sections[i].sh_size > 0;
    }
    return false;
}

static int architecture_of(const char *image, const Elf64_Ehdr *header)
{
    if (!header)
        return strstr(image, "sm_") ? (int)strtol(strstr(image, "sm_") + 3, NULL, 10) : 0;
    /* Version 8 of NVIDIA's format moved it up a byte. */
    return (int)(header->e_flags >> (header->e_ident[EI_ABIVERSION] >= 8 ? 8 : 0) & 0xff);
}

CUresult cuModuleLoadData(CUmodule *out, const void *image)
{
    const Elf64_Ehdr *header = memcmp(image, ELFMAG, SELFMAG) == 0 ? image : NULL;
    if (!counts.depth)
        return INVALID_CONTEXT;
    if (architecture_of(image, header) != architecture() ||
        (header && header->e_machine != EM_CUDA))
        return NO_BINARY_FOR_GPU;
    *out = calloc(1, sizeof **out);
    if (!*out)
        return CUDA_ERROR_OUT_OF_MEMORY;
    for (size_t i = 0; i < GPU_KERNEL_COUNT; i++)
        (*out)->has[i] = !header || has_code_for(image, header, entries[i].name);
    counts.modules++;
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module)
{
    free(module);
    counts.modules -= counts.depth > 0;
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *out, CUmodule module, const char *name)
{
    for (size_t i = 0; i < GPU_KERNEL_COUNT; i++) {
        *out = &entries[i];
        if (module->has[i] && strcmp(name, entries[i].name) == 0)
            return CUDA_SUCCESS;
    }
    return NOT_FOUND;
}

CUresult cuLaunchKernel(CUfunction kernel, unsigned blocks, unsigned blocks_y, unsigned blocks_z,
                        unsigned threads, unsigned threads_y, unsigned threads_z, unsigned shared,
                        CUstream stream, void **parameters, void **extra)
{
    if (!counts.depth)
        return INVALID_CONTEXT;
    if (!blocks || blocks > INT32_MAX || !threads || threads > 1024 ||
        blocks_y * blocks_z * threads_y * threads_z != 1 || shared || stream || extra)
        return INVALID_VALUE;
    counts.launches++;
    strayed = false;
    kernel->run(parameters[0], has_fault("kernel") ? *(const int64_t *)parameters[0] - 1
                                                   : (int64_t)blocks * threads);
    return strayed ? ILLEGAL_ADDRESS : CUDA_SUCCESS;
}

#define FITS(name) _Static_assert(sizeof(name##_arguments) <= 4096, "a launch takes 4 KB");
GPU_KERNELS(FITS)
