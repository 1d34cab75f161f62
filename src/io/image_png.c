#include "io/image.h"
#include <png.h>
#include <string.h>

typedef struct png_job {
    str rest;
    oxp_status status;
    png_structp png;
    png_infop info;
} png_job;

static void on_error(png_structp png, png_const_charp message)
{
    png_job *job = png_get_error_ptr(png);
    if (!job->status)
        job->status = error_new(OXP_E_FORMAT, "the PNG image is damaged (%s)", message);
    png_longjmp(png, 1);
}

static void on_warning(png_structp png, png_const_charp message)
{
    (void)png;
    (void)message;
}

static void on_read(png_structp png, png_bytep to, size_t size)
{
    png_job *job = png_get_io_ptr(png);
    if (size > job->rest.size) {
        job->status = error_new(OXP_E_FORMAT, "the PNG image is cut short");
        png_error(png, "");
    }
    memcpy(to, job->rest.data, size);
    job->rest = (str){job->rest.data + size, job->rest.size - size};
}

/* Gamma and colour profiles are left alone, as the loaders that models are trained with do. */
static oxp_status read_pixels(image *out, int *orientation, png_structp png, png_infop info)
{
    png_read_info(png, info);
    bool deep = png_get_bit_depth(png, info) == 16;
    png_set_expand(png);
    if ((png_get_color_type(png, info) & PNG_COLOR_MASK_ALPHA) ||
        png_get_valid(png, info, PNG_INFO_tRNS))
        png_set_gray_to_rgb(png);
    png_set_expand_16(png);
    png_set_swap(png);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    OXP_TRY(image_new(out, png_get_image_height(png, info), png_get_image_width(png, info),
                      png_get_channels(png, info), deep ? 65535 : 255));
    int64_t row_size = out->width * out->channels;
    for (int pass = 0; pass < passes; pass++)
        for (int64_t y = 0; y < out->height; y++)
            png_read_row(png, (png_bytep)(out->samples + y * row_size), NULL);
    png_read_end(png, info);
    /* libpng widened each byte by repeating it. */
    for (int64_t i = 0; !deep && i < out->height * row_size; i++)
        out->samples[i] &= 0xff;
    png_uint_32 exif_size;
    png_bytep exif;
    if (png_get_eXIf_1(png, info, &exif_size, &exif))
        *orientation = exif_orientation((str){(const char *)exif, exif_size});
    return OXP_OK;
}

static void read_guarded(image *out, int *orientation, png_job *job)
{
    if (setjmp(png_jmpbuf(job->png)) == 0)
        job->status = read_pixels(out, orientation, job->png, job->info);
}

oxp_status decode_png(image *out, int *orientation, str bytes)
{
    png_job job = {bytes};
    job.png = png_create_read_struct(PNG_LIBPNG_VER_STRING, &job, on_error, on_warning);
    job.info = job.png ? png_create_info_struct(job.png) : NULL;
    if (job.info) {
        png_set_read_fn(job.png, &job, on_read);
        read_guarded(out, orientation, &job);
    } else if (!job.status) {
        job.status = error_memory();
    }
    png_destroy_read_struct(&job.png, &job.info, NULL);
    return job.status;
}

void encode_png(buffer *out, const uint8_t *pixels, int64_t height, int64_t width)
{
    png_image png = {.version = PNG_IMAGE_VERSION,
                     .width = (png_uint_32)width,
                     .height = (png_uint_32)height,
                     .format = PNG_FORMAT_RGB};
    png_alloc_size_t room = PNG_IMAGE_PNG_SIZE_MAX(png), size = room;
    void *bytes = buffer_extend(out, room);
    if (bytes && png_image_write_to_memory(&png, bytes, &size, 0, pixels, 0, NULL))
        out->size -= room - size;
    else
        out->failed = true;
}
