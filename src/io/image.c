#include "io/image.h"

#include "base/signature.h"
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define ORIENTATION_TAG 0x112

oxp_status image_new(image *out, int64_t height, int64_t width, int channels, int white)
{
    *out = (image){height, width, channels, white};
    if (height < 1 || width < 1 || height > MAX_IMAGE_PIXELS / width)
        return error_new(OXP_E_LIMIT,
                         "an image %" PRId64 " high and %" PRId64 " wide is outside "
                         "the limit of %" PRId64 " pixels",
                         height, width, MAX_IMAGE_PIXELS);
    out->samples = malloc((size_t)(height * width * channels) * sizeof *out->samples);
    return out->samples ? OXP_OK : error_memory();
}

void image_free(image *picture)
{
    free(picture->samples);
    *picture = (image){0};
}

void image_widen(uint16_t *to, const uint8_t *from, size_t count)
{
    while (count-- > 0)
        to[count] = from[count];
}

bool has_image_ending(str name)
{
    static const char *const endings[] = {".png", ".jpg", ".jpeg", ".jpe",  ".jfif", ".bmp",
                                          ".gif", ".tif", ".tiff", ".webp", ".heic", ".avif",
                                          ".ppm", ".pgm", ".pbm",  ".pnm",  ".dib",  ".heif",
                                          ".jp2", ".jxl", ".tga",  ".exr",  ".dcm"};
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (str_has_suffix(name, endings[i]))
            return true;
    return false;
}

/* 0 past the end. */
static size_t exif_number(str exif, size_t at, size_t size)
{
    size_t value = 0;
    for (size_t i = 0; i < size && at + size <= exif.size; i++)
        value =
            value << 8 | (unsigned char)exif.data[at + (exif.data[0] == 'M' ? i : size - 1 - i)];
    return value;
}

int exif_orientation(str exif)
{
    size_t directory = exif_number(exif, 4, 4);
    size_t entries = exif_number(exif, directory, 2);
    for (size_t i = 0; i < entries; i++) {
        size_t entry = directory + 2 + 12 * i;
        if (exif_number(exif, entry, 2) != ORIENTATION_TAG)
            continue;
        bool is_long = exif_number(exif, entry + 2, 2) == 4;
        size_t value = exif_number(exif, entry + 8, is_long ? 4 : 2);
        return value >= 1 && value <= 8 ? (int)value : 1;
    }
    return 1;
}

static oxp_status turn_upright(image *out, const image *stored, int orientation)
{
    bool transposed = orientation >= 5;
    bool mirrored = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
    bool flipped = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
    OXP_TRY(image_new(out, transposed ? stored->width : stored->height,
                      transposed ? stored->height : stored->width, stored->channels,
                      stored->white));
    uint16_t *to = out->samples;
    for (int64_t y = 0; y < out->height; y++) {
        for (int64_t x = 0; x < out->width; x++) {
            int64_t row = transposed ? x : y;
            int64_t column = transposed ? y : x;
            row = flipped ? stored->height - 1 - row : row;
            column = mirrored ? stored->width - 1 - column : column;
            for (int c = 0; c < stored->channels; c++)
                *to++ = stored->samples[(row * stored->width + column) * stored->channels + c];
        }
    }
    return OXP_OK;
}

oxp_status image_decode(image *out, str bytes)
{
    *out = (image){0};
    signature kind = signature_of(bytes);
    static oxp_status (*const decoders[])(image *, int *, str) = {
        [SIGNATURE_PNG] = decode_png,   [SIGNATURE_JPEG] = decode_jpeg,
        [SIGNATURE_BMP] = decode_bmp,   [SIGNATURE_WEBP] = decode_webp,
        [SIGNATURE_TIFF] = decode_tiff, [SIGNATURE_NETPBM] = decode_netpbm};
    if (kind == SIGNATURE_NONE)
        return error_new(OXP_E_FORMAT, "the file is no PNG, JPEG, BMP, WebP, TIFF or PPM image");
    if ((size_t)kind >= COUNT_OF(decoders) || !decoders[kind])
        return error_new(OXP_E_FORMAT, "the file is %s", signature_text(kind));
    image stored = {0};
    int orientation = 1;
    oxp_status status = decoders[kind](&stored, &orientation, bytes);
    if (!status && orientation == 1) {
        *out = stored;
        return OXP_OK;
    }
    if (!status)
        status = turn_upright(out, &stored, orientation);
    image_free(&stored);
    return status;
}

oxp_status image_with_channels(image *out, const image *from, int channels)
{
    OXP_TRY(image_new(out, from->height, from->width, channels, from->white));
    const uint16_t *in = from->samples;
    uint16_t *to = out->samples;
    int step = from->channels > 1; /* between a pixel's colours */
    for (int64_t i = 0; i < from->height * from->width; i++, in += from->channels) {
        uint32_t red = in[0], green = in[step], blue = in[2 * step];
        if (channels == 1) {
            /* The luma of ITU-R BT.601, in sixteen bits of fraction. */
            *to++ = (uint16_t)((red * 19595 + green * 38470 + blue * 7471 + 0x8000) >> 16);
            continue;
        }
        *to++ = (uint16_t)red;
        *to++ = (uint16_t)green;
        *to++ = (uint16_t)blue;
        if (channels == 4)
            *to++ = from->channels == 4 ? in[3] : (uint16_t)from->white;
    }
    return OXP_OK;
}
