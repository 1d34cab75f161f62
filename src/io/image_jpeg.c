#include "io/image.h"
#include <setjmp.h>
#include <stdio.h>
#include <string.h>

/* These need <stdio.h> before them. */
#include <jpeglib.h>

#include <jerror.h>

/* Each scan of a progressive file passes over the whole image. Real ones have about ten. */
#define MAX_SCANS 500

typedef struct jpeg_job {
    struct jpeg_decompress_struct decoder;
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
    oxp_status status;
} jpeg_job;

static _Noreturn void give_up(j_common_ptr decoder, oxp_status status)
{
    jpeg_job *job = decoder->client_data;
    job->status = status;
    longjmp(job->escape, 1);
}

static void on_error(j_common_ptr decoder)
{
    char message[JMSG_LENGTH_MAX];
    decoder->err->format_message(decoder, message);
    give_up(decoder,
            decoder->err->msg_code == JERR_OUT_OF_MEMORY
                ? error_memory()
                : error_new(OXP_E_FORMAT, "the JPEG image cannot be decoded (%s)", message));
}

/* libjpeg would go on, and make the missing part grey. */
static void on_message(j_common_ptr decoder, int level)
{
    if (level < 0 && decoder->err->msg_code == JWRN_JPEG_EOF)
        give_up(decoder, error_new(OXP_E_FORMAT, "the JPEG image is cut short"));
}

static void on_progress(j_common_ptr decoder)
{
    if (((j_decompress_ptr)decoder)->input_scan_number > MAX_SCANS)
        give_up(decoder,
                error_new(OXP_E_LIMIT, "the JPEG image has more than %d scans", MAX_SCANS));
}

static int find_orientation(const struct jpeg_decompress_struct *decoder)
{
    static const char prefix[] = "Exif\0";
    for (jpeg_saved_marker_ptr m = decoder->marker_list; m; m = m->next)
        if (m->data_length > sizeof prefix && memcmp(m->data, prefix, sizeof prefix) == 0)
            return exif_orientation(
                (str){(const char *)m->data + sizeof prefix, m->data_length - sizeof prefix});
    return 1;
}

/* Files hold each ink inverted, as Photoshop began to. */
static void inks_to_rgb(uint16_t *to, const JSAMPLE *inks, int64_t width)
{
    for (int64_t x = 0; x < width; x++, inks += 4)
        for (int c = 0; c < 3; c++)
            *to++ = (uint16_t)((inks[c] * inks[3] + 127) / 255);
}

static oxp_status read_pixels(image *out, int *orientation, jpeg_job *job, str bytes)
{
    j_decompress_ptr decoder = &job->decoder;
    jpeg_create_decompress(decoder);
    decoder->progress = &job->progress;
    jpeg_mem_src(decoder, (const unsigned char *)bytes.data, bytes.size);
    jpeg_save_markers(decoder, JPEG_APP0 + 1, 0xffff);
    jpeg_read_header(decoder, TRUE);
    *orientation = find_orientation(decoder);
    bool inks = decoder->out_color_space == JCS_CMYK;
    bool grey = decoder->out_color_space == JCS_GRAYSCALE;
    if (!inks && !grey)
        decoder->out_color_space = JCS_RGB;
    OXP_TRY(image_new(out, decoder->image_height, decoder->image_width, grey ? 1 : 3, 255));
    jpeg_start_decompress(decoder);
    JSAMPARRAY rows = decoder->mem->alloc_sarray(
        (j_common_ptr)decoder, JPOOL_IMAGE, decoder->output_width * decoder->output_components, 1);
    int64_t row_size = out->width * out->channels;
    for (int64_t y = 0; y < out->height; y++) {
        jpeg_read_scanlines(decoder, rows, 1);
        const JSAMPLE *restrict row = rows[0];
        uint16_t *restrict to = out->samples + y * row_size;
        if (inks) {
            inks_to_rgb(to, row, out->width);
            continue;
        }
        for (int64_t i = 0; i < row_size; i++)
            to[i] = row[i];
    }
    return OXP_OK;
}

static void read_guarded(image *out, int *orientation, jpeg_job *job, str bytes)
{
    if (setjmp(job->escape) == 0)
        job->status = read_pixels(out, orientation, job, bytes);
}

oxp_status decode_jpeg(image *out, int *orientation, str bytes)
{
    jpeg_job job = {.progress.progress_monitor = on_progress};
    job.decoder.client_data = &job;
    job.decoder.err = jpeg_std_error(&job.errors);
    job.errors.error_exit = on_error;
    job.errors.emit_message = on_message;
    read_guarded(out, orientation, &job, bytes);
    jpeg_destroy_decompress(&job.decoder);
    return job.status;
}
