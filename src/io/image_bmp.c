#include "base/checked.h"
#include "io/image.h"
#include <limits.h>
#include <stb_image.h>
#include <string.h>

/* stb_image takes what lies past the end for zeros, so its reads are watched. */
typedef struct source {
    str rest;
    bool ran_out;
} source;

static int on_read(void *context, char *to, int wanted)
{
    source *s = context;
    size_t size = MIN((size_t)MAX(wanted, 0), s->rest.size);
    memcpy(to, s->rest.data, size);
    s->rest = (str){s->rest.data + size, s->rest.size - size};
    s->ran_out |= size == 0 && wanted > 0;
    return (int)size;
}

static void on_skip(void *context, int count)
{
    source *s = context;
    size_t size = MIN((size_t)MAX(count, 0), s->rest.size);
    s->rest = (str){s->rest.data + size, s->rest.size - size};
}

static int at_end(void *context)
{
    return ((source *)context)->rest.size == 0;
}

static oxp_status refusal(void)
{
    const char *reason = stbi_failure_reason();
    return error_new(OXP_E_FORMAT, "the BMP image is damaged, or compressed (%s)",
                     reason ? reason : "");
}

oxp_status decode_bmp(image *out, int *orientation, str bytes)
{
    *orientation = 1;
    int width, height, channels;
    if (!stbi_info_from_memory((const stbi_uc *)bytes.data, (int)MIN(bytes.size, INT_MAX), &width,
                               &height, &channels))
        return refusal();
    /* Rows from the top down have a negative height. */
    int64_t rows = MAX((int64_t)height, -(int64_t)height);
    if (width > 0 && rows * width / 8 > (int64_t)bytes.size)
        return error_new(OXP_E_FORMAT, "the BMP image is cut short");
    OXP_TRY(image_new(out, rows, width, channels == 4 ? 4 : 3, 255));
    source s = {bytes};
    stbi_uc *pixels = stbi_load_from_callbacks(&(stbi_io_callbacks){on_read, on_skip, at_end}, &s,
                                               &width, &height, &channels, out->channels);
    bool whole = pixels && width == out->width && height == out->height;
    if (whole)
        image_widen(out->samples, pixels, (size_t)(out->height * out->width * out->channels));
    stbi_image_free(pixels);
    if (s.ran_out)
        return error_new(OXP_E_FORMAT, "the BMP image is cut short");
    return whole ? OXP_OK : refusal();
}
