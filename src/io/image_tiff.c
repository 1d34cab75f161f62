/* TIFF through libtiff 4.5 or later, which is loaded when it is first needed: with its codecs it
 * would slow every start, and bring the GPL's JBIG into the wheel. */
#include "base/arena.h"
#include "base/checked.h"
#include "io/image.h"
#include "os/library.h"
#include <stdio.h>
#include <string.h>

#define LIBRARY "libtiff.so.6"
#define LARGEST_ALLOCATION ((ptrdiff_t)1 << 30)

/* From the TIFF 6.0 specification. */
enum {
    TAG_WIDTH = 256,
    TAG_HEIGHT = 257,
    TAG_BITS = 258,
    TAG_PHOTOMETRIC = 262,
    TAG_ORIENTATION = 274,
    TAG_SAMPLES = 277,
    TAG_PLANAR = 284,
    TAG_SAMPLE_FORMAT = 339,
    PHOTOMETRIC_GREY = 1,
    PHOTOMETRIC_RGB = 2,
};

typedef struct tiff tiff;
typedef struct tiff_options tiff_options;
typedef int (*tiff_handler)(tiff *, void *context, const char *module, const char *format, va_list);
typedef ptrdiff_t (*tiff_transfer)(void *context, void *bytes, ptrdiff_t size);

/* Each is libtiff's function of that name after "TIFF". */
typedef struct tiff_api {
    tiff_options *(*OpenOptionsAlloc)(void);
    void (*OpenOptionsFree)(tiff_options *);
    void (*OpenOptionsSetMaxSingleMemAlloc)(tiff_options *, ptrdiff_t);
    void (*OpenOptionsSetErrorHandlerExtR)(tiff_options *, tiff_handler, void *);
    void (*OpenOptionsSetWarningHandlerExtR)(tiff_options *, tiff_handler, void *);
    tiff *(*ClientOpenExt)(const char *name, const char *mode, void *context, tiff_transfer read,
                           tiff_transfer write, uint64_t (*seek)(void *, uint64_t, int),
                           int (*close)(void *), uint64_t (*size)(void *), void *map, void *unmap,
                           tiff_options *);
    void (*Close)(tiff *);
    int (*GetFieldDefaulted)(tiff *, uint32_t tag, ...);
    int (*IsTiled)(tiff *);
    ptrdiff_t (*ScanlineSize)(tiff *);
    int (*ReadScanline)(tiff *, void *row, uint32_t number, uint16_t sample);
    int (*ReadRGBAImageOriented)(tiff *, uint32_t width, uint32_t height, uint32_t *pixels,
                                 int orientation, int stop_on_error);
} tiff_api;

typedef struct tiff_job {
    tiff_api api;
    str bytes;
    uint64_t at;
    char problem[200];
    arena memory;
} tiff_job;

static bool load(tiff_api *api, os_library *library)
{
#define LOAD(name) os_library_function((void *)&api->name, library, "TIFF" #name)
    return library && LOAD(OpenOptionsAlloc) && LOAD(OpenOptionsFree) &&
           LOAD(OpenOptionsSetMaxSingleMemAlloc) && LOAD(OpenOptionsSetErrorHandlerExtR) &&
           LOAD(OpenOptionsSetWarningHandlerExtR) && LOAD(ClientOpenExt) && LOAD(Close) &&
           LOAD(GetFieldDefaulted) && LOAD(IsTiled) && LOAD(ScanlineSize) && LOAD(ReadScanline) &&
           LOAD(ReadRGBAImageOriented);
#undef LOAD
}

static ptrdiff_t on_read(void *context, void *to, ptrdiff_t wanted)
{
    tiff_job *job = context;
    uint64_t at = MIN(job->at, job->bytes.size), size = MIN((uint64_t)wanted, job->bytes.size - at);
    memcpy(to, job->bytes.data + at, size);
    job->at += size;
    return (ptrdiff_t)size;
}

static uint64_t on_seek(void *context, uint64_t offset, int origin)
{
    tiff_job *job = context;
    return job->at = offset + (origin == SEEK_CUR   ? job->at
                               : origin == SEEK_END ? job->bytes.size
                                                    : 0);
}

static int on_close(void *context)
{
    (void)context;
    return 0;
}

static uint64_t on_size(void *context)
{
    return ((tiff_job *)context)->bytes.size;
}

/* Without a context it is a warning. Returning 1 keeps libtiff from printing. */
PRINTF_LIKE(4, 0)
static int on_message(tiff *file, void *context, const char *module, const char *format,
                      va_list args)
{
    (void)file;
    (void)module;
    tiff_job *job = context;
    if (job && !job->problem[0])
        vsnprintf(job->problem, sizeof job->problem, format, args);
    return 1;
}

static oxp_status refusal(const tiff_job *job)
{
    return error_new(OXP_E_FORMAT, "the TIFF image cannot be decoded (%s)", job->problem);
}

static uint16_t short_field(const tiff_job *job, tiff *file, uint32_t tag)
{
    uint16_t value = 0;
    job->api.GetFieldDefaulted(file, tag, &value);
    return value;
}

static oxp_status read_rows(image *out, tiff_job *job, tiff *file)
{
    size_t count = (size_t)(out->width * out->channels);
    if ((size_t)job->api.ScanlineSize(file) != count * (1 + (out->white > 255)))
        return refusal(job);
    for (int64_t y = 0; y < out->height; y++) {
        uint16_t *row = out->samples + (size_t)y * count;
        if (job->api.ReadScanline(file, row, (uint32_t)y, 0) != 1)
            return refusal(job);
        if (out->white == 255)
            image_widen(row, (const uint8_t *)row, count);
    }
    return OXP_OK;
}

/* Any other form, in 8 bits. Asking for the file's own orientation leaves the rows as they lie. */
static oxp_status read_converted(image *out, tiff_job *job, tiff *file, int orientation)
{
    uint32_t *pixels;
    OXP_TRY(ARENA_NEW(&pixels, &job->memory, (size_t)(out->height * out->width)));
    if (!job->api.ReadRGBAImageOriented(file, (uint32_t)out->width, (uint32_t)out->height, pixels,
                                        orientation, 1))
        return refusal(job);
    for (int64_t i = 0; i < out->height * out->width * out->channels; i++)
        out->samples[i] = pixels[i / out->channels] >> 8 * (i % out->channels) & 0xff;
    return OXP_OK;
}

static oxp_status read_pixels(image *out, int *orientation, tiff_job *job, tiff *file)
{
    uint32_t width = 0, height = 0;
    job->api.GetFieldDefaulted(file, TAG_WIDTH, &width);
    job->api.GetFieldDefaulted(file, TAG_HEIGHT, &height);
    int bits = short_field(job, file, TAG_BITS), samples = short_field(job, file, TAG_SAMPLES);
    int photometric = short_field(job, file, TAG_PHOTOMETRIC),
        turn = short_field(job, file, TAG_ORIENTATION);
    *orientation = turn >= 1 && turn <= 8 ? turn : 1;
    if (short_field(job, file, TAG_SAMPLE_FORMAT) != 1)
        return error_new(OXP_E_FORMAT,
                         "the TIFF image holds floats or signed numbers; save them as .npy");
    bool plain = (bits == 8 || bits == 16) && !job->api.IsTiled(file) &&
                 (samples == 1 ? photometric == PHOTOMETRIC_GREY
                               : photometric == PHOTOMETRIC_RGB && (samples == 3 || samples == 4) &&
                                     short_field(job, file, TAG_PLANAR) == 1);
    OXP_TRY(image_new(out, height, width, plain ? samples : 3, plain && bits == 16 ? 65535 : 255));
    return plain ? read_rows(out, job, file) : read_converted(out, job, file, *orientation);
}

static oxp_status read_file(image *out, int *orientation, tiff_job *job)
{
    const tiff_api *api = &job->api;
    tiff_options *options = api->OpenOptionsAlloc();
    if (!options)
        return error_memory();
    api->OpenOptionsSetMaxSingleMemAlloc(options, LARGEST_ALLOCATION);
    api->OpenOptionsSetErrorHandlerExtR(options, on_message, job);
    api->OpenOptionsSetWarningHandlerExtR(options, on_message, NULL);
    /* Read only, so nothing is ever written; and not mapped. */
    tiff *file = api->ClientOpenExt("TIFF", "rm", job, on_read, on_read, on_seek, on_close, on_size,
                                    NULL, NULL, options);
    api->OpenOptionsFree(options);
    if (!file)
        return refusal(job);
    oxp_status status = read_pixels(out, orientation, job, file);
    api->Close(file);
    return status;
}

oxp_status decode_tiff(image *out, int *orientation, str bytes)
{
    tiff_job job = {.bytes = bytes};
    os_library *library = os_library_open(LIBRARY);
    oxp_status status =
        load(&job.api, library)
            ? read_file(out, orientation, &job)
            : error_new(OXP_E_UNSUPPORTED,
                        "a TIFF image needs " LIBRARY
                        "; install libtiff 4.5 or later, or convert the image to PNG");
    os_library_close(library);
    arena_free(&job.memory);
    return status;
}
