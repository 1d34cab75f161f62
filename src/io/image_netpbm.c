/* PBM, PGM and PPM: three numbers and the samples. libnetpbm exits on a bad file, and stb_image
 * ignores the value that stands for white. */
#include "base/checked.h"
#include "io/image.h"
#include <string.h>

#define LARGEST_NUMBER ((int64_t)1 << 32)

static void skip(str *text, size_t count)
{
    *text = (str){text->data + count, text->size - count};
}

/* After blanks and comments. Negative if there is none. */
static int64_t take_number(str *text, size_t most_digits)
{
    for (bool comment = false; text->size > 0; skip(text, 1)) {
        char c = text->data[0];
        comment = c == '#' || (comment && c != '\n' && c != '\r');
        if (!comment && (unsigned char)c > ' ')
            break;
    }
    int64_t number = -1;
    for (; text->size > 0 && most_digits > 0 && text->data[0] >= '0' && text->data[0] <= '9';
         most_digits--) {
        number = MIN(10 * MAX(number, 0) + (text->data[0] - '0'), LARGEST_NUMBER);
        skip(text, 1);
    }
    return number;
}

static int64_t binary_sample(const unsigned char *raster, int64_t i, int64_t width, int64_t white,
                             bool bits)
{
    if (bits)
        return raster[i / width * ((width + 7) / 8) + i % width / 8] >> (7 - i % width % 8) & 1;
    return white > 255 ? raster[2 * i] << 8 | raster[2 * i + 1] : raster[i];
}

oxp_status decode_netpbm(image *out, int *orientation, str bytes)
{
    *orientation = 1;
    int form = bytes.data[1] - '1';
    bool plain = form < 3, bits = form % 3 == 0;
    skip(&bytes, 2);
    int64_t width = take_number(&bytes, SIZE_MAX), height = take_number(&bytes, SIZE_MAX);
    int64_t white = bits ? 1 : take_number(&bytes, SIZE_MAX);
    if (width < 0 || height < 0 || white < 1 || white > 65535 || bytes.size == 0)
        return error_new(OXP_E_FORMAT, "the header of the PPM image is damaged");
    skip(&bytes, 1);
    OXP_TRY(image_new(out, height, width, form % 3 == 2 ? 3 : 1, white > 255 ? 65535 : 255));
    int64_t count = height * width * out->channels;
    if (!plain &&
        (int64_t)bytes.size < (bits ? height * ((width + 7) / 8) : count * (1 + (white > 255))))
        return error_new(OXP_E_FORMAT, "the PPM image is cut short");
    for (int64_t i = 0; i < count; i++) {
        int64_t value =
            plain ? take_number(&bytes, bits ? 1 : SIZE_MAX)
                  : binary_sample((const unsigned char *)bytes.data, i, width, white, bits);
        if (value < 0)
            return error_new(OXP_E_FORMAT, "the PPM image is cut short");
        value = bits ? !value : MIN(value, white);
        out->samples[i] =
            (uint16_t)(white == out->white ? value : (value * out->white + white / 2) / white);
    }
    return OXP_OK;
}
